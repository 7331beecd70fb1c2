"""Memory in the action: what reviews teach, what becomes of a lesson with its pull request, and who stores it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.lesson import Lesson
from bot.core.result import Result
from bot.github.commands import parse_command
from bot.github.lesson_store import RefStore
from bot.github.records import Comment, Pull, text
from bot.github.visible import visible_text
from bot.memory import Memory, open_memory
from bot.memory.lessons import make_lesson, own_words

if TYPE_CHECKING:
    from bot.github.session import Session

MOST_REMARKS = 20  # Of one pull request, the latest.
MOST_REVIEWERS = 5  # Each costs a request.
MOST_PULLS_READ = 2  # In one run. Each costs two requests.

Remark = tuple[Comment, str]  # With the path of the file that it is on, if any.


def action_memory(session: "Session") -> Memory | None:
    runner, store = session.runner, RefStore(session.clone)
    memory = open_memory(session.settings.memory, runner.secrets, runner.variable, runner.repository, store)
    return memory and replace(memory, waits_for_publisher=True, news=partial(_news, session))


def learn_from_review(session: "Session", pull: int, remarks: Iterable[Remark]) -> None:
    """Takes anyone's remarks, oldest first, and learns from those of people with write access."""
    if session.memory:
        session.memory.this_pull = pull
        with session.api.transport.nicety("learn from the review"):
            session.memory.learn(list(_review_lessons(session, pull, remarks)))


def keep_lessons(session: "Session", result: Result) -> None:
    """Once the result is published. The work job leaves this to the publish job, which reads its sealed result."""
    stores = session.options.mode in ("all", "publish") and result.error != "cancelled"
    with suppress(MiracleError, KeyboardInterrupt):  # Neither broken settings nor a late cancel changes the ending.
        if stores and result.learned and session.memory:
            session.memory.keep(list(_as_published(result)))
    memory = vars(session).get("memory")  # Not opened for this alone: the settings may be what failed.
    if memory:
        memory.this_pull = None  # The job may go on to another task.
        while memory.problems:
            session.runner.annotate("warning", memory.problems.pop(0))


def _as_published(result: Result) -> Iterator[Lesson]:
    """What the run itself taught counts only if it was still `proven` when it reached a pull request."""
    number = re.search(r"\d+$", result.pull_request or "")
    for lesson in result.learned:
        if lesson.state != "open" or lesson.pull:
            yield lesson
        elif number and result.verdict is Verdict.PROVEN:
            yield lesson.model_copy(update={"pull": int(number[0])})


def _review_lessons(session: "Session", pull: int, remarks: Iterable[Remark]) -> Iterator[Lesson]:
    said = [(comment, path, words) for comment, path in remarks if (words := _wish(comment))]
    reviewers = list(dict.fromkeys(comment.author.login for comment, _, _ in reversed(said)))[:MOST_REVIEWERS]
    maintainers = set(filter(session.api.can_write, reviewers))
    for comment, path, words in [each for each in said if each[0].author.login in maintainers][-MOST_REMARKS:]:
        is_new = bool(path) and session.clone.read(session.branch_tip(session.default_branch), path) is None
        yield make_lesson(
            "review",
            f"{pull} {comment.key}",
            f"On {path}: {words}" if path else words,
            f"{comment.author.login} on pull request {pull}",
            session.runner.secrets,
            cue=words,
            files=[path] if path else [],
            files_are_new=is_new,
            state="open",
            pull=pull,
        )


def _wish(comment: Comment) -> str:
    command = parse_command(comment.body)
    if comment.is_marked or comment.author.is_bot or not comment.author.login:
        return ""
    if comment.place == "issue" and not (command and command.verb == "fix"):  # Talk, and no review.
        return ""
    return own_words(command.words if command else visible_text(comment.body))


def _news(session: "Session", stored: Sequence[Lesson]) -> list[Lesson]:
    """For the pull requests that were open when last seen: their fate, and their reviews, which start no run."""
    waiting: dict[int, list[Lesson]] = {}
    for lesson in stored:
        if lesson.pull and lesson.pull != (session.memory and session.memory.this_pull):  # That one was just read.
            waiting.setdefault(lesson.pull, []).append(lesson)
    news: list[Lesson] = []
    if not waiting:
        return news
    with session.api.transport.nicety("learn what became of earlier pull requests"):
        unread = []
        for pull, changed_at in _latest_pulls(session):
            lessons = waiting.get(pull.number)
            if lessons and not (pull.is_open or pull.is_merged):
                news += [lesson.model_copy(update={"state": "closed"}) for lesson in lessons]
            elif lessons and (pull.is_merged or not changed_at or changed_at > max(each.pull_read for each in lessons)):
                unread.append((pull, changed_at))
        for pull, changed_at in sorted(unread, key=lambda each: each[0].is_open)[:MOST_PULLS_READ]:
            update = {"state": "open" if pull.is_open else "kept", "pull_read": changed_at}
            news += [
                each.model_copy(update=update) for each in _with_reviews(session, pull.number, waiting[pull.number])
            ]
    return news


def _with_reviews(session: "Session", pull: int, known: Sequence[Lesson]) -> Iterable[Lesson]:
    lessons = {lesson.id: lesson for lesson in known}
    for lesson in _review_lessons(session, pull, _remarks_on(session, pull)):
        if lesson.id not in lessons or lessons[lesson.id].text != lesson.text:
            lessons[lesson.id] = lesson
    return lessons.values()


def _latest_pulls(session: "Session") -> Iterator[tuple[Pull, str]]:
    parameters = {"state": "all", "sort": "updated", "direction": "desc"}
    for item in session.api.transport.pages(f"/repos/{session.runner.repository}/pulls", parameters, limit=1):
        yield Pull.read(item), text(item, "updated_at")


def _remarks_on(session: "Session", pull: int) -> list[Remark]:
    remarks = []
    for place, listing in (("review", "reviews"), ("line", "comments")):
        items = session.api.transport.pages(f"/repos/{session.runner.repository}/pulls/{pull}/{listing}", limit=1)
        sent = (item for item in items if text(item, "state").upper() not in ("PENDING", "DISMISSED"))
        remarks += [(Comment.read(item, place), text(item, "path")) for item in sent]
    return sorted(remarks, key=lambda remark: remark[0].created_at)
