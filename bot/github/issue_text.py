"""An issue and its comments as the text of a task."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from bot.core.rendering import render
from bot.core.text import excerpt
from bot.github.api import Api
from bot.github.commands import parse_command
from bot.github.git import origin_repository
from bot.github.records import Account, Comment, Issue
from bot.github.transport import Transport
from bot.github.visible import visible_text

MAX_LOOKUPS = 5  # Of people who only commented. Any more count as strangers.
COMMENT_CHARACTERS = 8_000
ROOM_CHARACTERS = 24_000  # For maintainers' comments, and as much again for everyone else's.


@dataclass(frozen=True)
class Remark:
    author: str
    text: str
    by_maintainer: bool
    is_request: bool
    comment: Comment


def task_text(
    issue: Issue, comments: Sequence[Comment], is_maintainer: Callable[[Account], bool], unseen: Set[Comment]
) -> str:
    """Bare commands and Miracle's comments add nothing, so asking again gives the same text, and a run can resume.

    `unseen` are the comments that were written or changed after the request.
    """
    remarks = that_fit(remarks_in(comments, is_maintainer, unseen))
    return render("github/task.md", title=visible_text(issue.title), body=visible_text(issue.body), remarks=remarks)


def remarks_in(
    comments: Sequence[Comment], is_maintainer: Callable[[Account], bool], unseen: Set[Comment]
) -> list[Remark]:
    """Oldest first. On a line, a bare command counts, and so does a bot's remark, which such a command may mean."""
    looked_up: dict[Account, bool] = {}
    remarks = []
    for comment in reversed(comments):
        command, author = parse_command(comment.body), comment.author
        words = command.words if command else visible_text(comment.body)
        if not (words or comment.spot) or comment.is_marked or (command and command.verb not in ("fix", "plan")):
            continue
        if author not in looked_up and len(looked_up) < (4 * MAX_LOOKUPS if command or comment.spot else MAX_LOOKUPS):
            looked_up[author] = is_maintainer(author)
        trusted = looked_up.get(author, False)
        if trusted or not (comment in unseen or command or (author.is_bot and not comment.spot)):
            remarks.append(Remark(author.login, excerpt(words, COMMENT_CHARACTERS), trusted, bool(command), comment))
    return remarks[::-1]


def that_fit(remarks: Sequence[Remark]) -> list[Remark]:
    """The newest."""
    room = {True: ROOM_CHARACTERS, False: ROOM_CHARACTERS}
    kept = []
    for remark in reversed(remarks):
        room[remark.by_maintainer] -= len(remark.text)
        if room[remark.by_maintainer] >= 0:
            kept.append(remark)
    return kept[::-1]


def fetch_issue_text(checkout: Path, number: int, environ: Mapping[str, str]) -> str:
    """For `miracle fix --issue`. A public repository needs no token."""
    transport = Transport(
        environ.get("GITHUB_API_URL") or "https://api.github.com", environ.get("GITHUB_TOKEN", "").strip()
    )
    api = Api(transport, environ.get("GITHUB_REPOSITORY") or origin_repository(checkout, environ))

    def is_maintainer(account: Account) -> bool:
        with transport.nicety("look up a commenter's permission"):
            return not account.is_bot and api.can_write(account.login)
        return False

    return task_text(api.issue(number), api.comments(number), is_maintainer, unseen=frozenset())
