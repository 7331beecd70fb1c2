"""Commit messages and titles. GitHub acts on what they say, though they are not Markdown."""

import re
import textwrap

from bot.core.markdown import printable
from bot.core.result import Result
from bot.core.text import one_line

_TRAILER = "Miracle-Request"
_JOINER = "\u2060"  # Unseen, and GitHub reads no mention, reference, trailer or `[skip ci]` across it.
_LIVE = re.compile(
    r"@|#(?=\d)|GH-(?=\d)|:(?=//)|(issues|pull)/(?=\d)|-(?=(by|checks):)|<(?=!--)|\[(?=(skip|no|ci|actions) )",
    re.IGNORECASE,
)


def inert_line(words: str, limit: int) -> str:
    return _LIVE.sub(rf"\g<0>{_JOINER}", one_line(printable(words), limit))


def title_of(result: Result, issue: int | None) -> str:
    return inert_line(result.title, 100) or (f"Address issue {issue}" if issue else "Make the requested change")


def commit_message(result: Result, issue: int | None, request: str) -> str:
    summary = textwrap.fill(inert_line(result.summary, 2000), 72, break_long_words=False, break_on_hyphens=False)
    trailers = (f"Miracle-Issue: #{issue}\n" if issue else "") + f"{_TRAILER}: {request}"
    return "\n\n".join(filter(None, [title_of(result, issue), summary, trailers])) + "\n"


def words_if_made_for(message: str, request: str = "[0-9a-f]+") -> tuple[str, str] | None:
    """The title and summary of a commit that `commit_message` wrote for this request, or by default for any."""
    if not re.search(rf"\n\n(Miracle-Issue: #\d+\n)?{_TRAILER}: {request}$", message):
        return None
    title, *summary, _ = message.replace(_JOINER, "").split("\n\n")
    return title, " ".join(" ".join(summary).split())
