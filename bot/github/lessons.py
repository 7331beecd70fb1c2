"""Lessons on GitHub: learning from reviews, following each lesson's pull request, and storing what was published."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.lesson import Lesson
from bot.core.result import Result
from bot.core.secrets import Secrets
from bot.github.actions import ActionsJob
from bot.github.client.api import Api
from bot.github.client.records import Comment
from bot.github.clone import Clone
from bot.github.commands import parse_command, visible_text
from bot.memory import Memory
from bot.memory.lessons import make_lesson, own_words

MAX_REMARKS = 20  # The latest ones of each pull request.
MAX_REVIEWERS = 5  # Each costs a request.
MAX_PULLS_READ = 2  # In one run. Each costs two requests.


@dataclass(frozen=True)
class ReviewReader:
    """Makes lessons from the reviews of pull requests."""

    api: Api
    clone: Clone
    secrets: Secrets
    this_pull: int | None = None  # The one that the run works on, whose comments are already at hand.

    def lessons_in(self, pull: int, comments: Iterable[Comment]) -> Iterator[Lesson]:
        """Take anyone's comments, oldest first, and yield a lesson for each wish of a person with write access."""
        wishes = [(comment, words) for comment in comments if (words := _wish(comment))]
        reviewers = list(dict.fromkeys(comment.author.login for comment, _ in reversed(wishes)))[:MAX_REVIEWERS]
        maintainers = set(filter(self.api.can_write, reviewers))
        for comment, words in [each for each in wishes if each[0].author.login in maintainers][-MAX_REMARKS:]:
            path = comment.anchor.path if comment.anchor else ""
            is_new = bool(path) and self.clone.read(self.clone.branch_tip(self.clone.default_branch), path) is None
            yield make_lesson(
                "review",
                f"{pull} {comment.key}",
                f"On {path}: {words}" if path else words,
                f"{comment.author.login} on pull request {pull}",
                self.secrets,
                cue=words,
                files=[path] if path else [],
                files_are_new=is_new,
                state="open",
                pull=pull,
            )

    def news(self, stored: Sequence[Lesson]) -> list[Lesson]:
        """Return new and changed lessons for the pull requests that were open when they were last read.

        A merge, a close or a plain review starts no run, so a later run has to look for them.
        """
        waiting: dict[int, list[Lesson]] = {}
        for lesson in stored:
            if lesson.pull and lesson.pull != self.this_pull:
                waiting.setdefault(lesson.pull, []).append(lesson)
        news: list[Lesson] = []
        if not waiting:
            return news
        with self.api.best_effort("learn what became of earlier pull requests"):
            unread = []
            for pull in [pull for pull in self.api.recently_changed_pulls() if pull.number in waiting]:
                lessons = waiting[pull.number]
                if pull.is_declined:
                    news += [lesson.model_copy(update={"state": "closed"}) for lesson in lessons]
                elif pull.is_merged or not pull.updated_at or pull.updated_at > max(each.pull_read for each in lessons):
                    unread.append(pull)
            for pull in sorted(unread, key=lambda pull: pull.is_open)[:MAX_PULLS_READ]:
                update = {"state": "open" if pull.is_open else "kept", "pull_read": pull.updated_at}
                lessons = self._with_reviews(pull.number, waiting[pull.number])
                news += [lesson.model_copy(update=update) for lesson in lessons]
        return news

    def _with_reviews(self, pull: int, known: Sequence[Lesson]) -> list[Lesson]:
        lessons = {lesson.id: lesson for lesson in known}
        comments = (each for each in self.api.review_comments(pull, pages=1) if each.state != "dismissed")
        for lesson in self.lessons_in(pull, sorted(comments, key=lambda each: (each.created_at, each.place == "line"))):
            if lesson.id not in lessons or lessons[lesson.id].text != lesson.text:
                lessons[lesson.id] = lesson
        return list(lessons.values())


def keep_lessons(memory: Memory | None, result: Result, actions: ActionsJob, *, may_push: bool = True) -> None:
    """Store the lessons of a published result, and show the memory's warnings."""
    if memory is None:
        return
    with suppress(MiracleError, KeyboardInterrupt):  # Not even a late cancel changes the ending.
        if may_push and result.error != "cancelled":
            memory.keep(list(_as_published(result)))
    while memory.problems:
        actions.annotate("warning", memory.problems.pop(0))


def _as_published(result: Result) -> Iterator[Lesson]:
    """A lesson from the run itself counts only if its patch was still `proven` when it reached a pull request."""
    number = re.search(r"\d+$", result.pull_request or "")
    for lesson in result.learned:
        if lesson.state != "open" or lesson.pull:
            yield lesson
        elif number and result.verdict is Verdict.PROVEN:
            yield lesson.model_copy(update={"pull": int(number[0])})


def _wish(comment: Comment) -> str:
    """Return what a reviewer asks for in their own words, or "" if the comment is no review."""
    command = parse_command(comment.body)
    if comment.is_marked or comment.author.is_bot or not comment.author.login:
        return ""
    if comment.place == "issue" and not (command and command.verb == "fix"):
        return ""
    return own_words(command.words if command else visible_text(comment.body))
