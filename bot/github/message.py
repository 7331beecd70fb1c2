"""The title and the commit message, in which GitHub finds nothing of the model's to act on."""

import re
import textwrap
from collections.abc import Callable

from bot.conventions import Conventions
from bot.core.markdown import printable
from bot.core.result import Result
from bot.core.text import one_line

TRAILER = "Miracle-Request"
_JOINER = "\u2060"  # Invisible. GitHub reads no mention, reference, trailer or `[skip ci]` across it.
_ACTED_ON_BY_GITHUB = re.compile(
    r"@|#(?=\d)|GH-(?=\d)|:(?=//)|(issues|pull)/(?=\d)|-(?=(by|checks):)|<(?=!--)|\[(?=(skip|no|ci|actions) )",
    re.IGNORECASE,
)


def commit_message(
    result: Result,
    issue: int | None,
    request: str,
    conventions: Conventions,
    *,
    author: str,
    is_allowed: Callable[[str], bool],
) -> str:
    """`author` is `NAME <EMAIL>`, for the sign-off. `is_allowed` says whether GitHub's rules take a message."""
    summary = textwrap.fill(_inert_line(result.summary, 2000), 72, break_long_words=False, break_on_hyphens=False)
    trailers = (f"Miracle-Issue: #{issue}\n" if issue else "") + f"{TRAILER}: {request}"
    trailers += f"\nSigned-off-by: {author}" if conventions.signs_off else ""
    return "\n\n".join(filter(None, [title_of(result, issue, conventions), summary, trailers])) + "\n"


def read_commit_message(message: str, request: str = "[0-9a-f]+") -> tuple[str, str] | None:
    """Return the title and summary, if `commit_message` wrote the message for this request (by default, for any)."""
    if not re.search(rf"\n\n(Miracle-Issue: #\d+\n)?{TRAILER}: {request}(\n[\w-]+: .*)*$", message):
        return None
    title, *summary, _ = message.replace(_JOINER, "").split("\n\n")
    return title, " ".join(" ".join(summary).split())


def title_of(result: Result, issue: int | None, conventions: Conventions) -> str:
    return _inert_line(result.title, 100) or (f"Address issue {issue}" if issue else "Make the requested change")


def _inert_line(words: str, limit: int) -> str:
    """Return the model's words as one line in which GitHub finds nothing to act on."""
    return _ACTED_ON_BY_GITHUB.sub(rf"\g<0>{_JOINER}", one_line(printable(words), limit))
