"""The title and the commit message, in which GitHub finds nothing of the model's to act on."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import replace

from bot.conventions import Conventions
from bot.conventions.style import TYPES, Style, fitted
from bot.core.markdown import printable
from bot.core.result import Result
from bot.core.text import one_line
from bot.github.clone import BASE_TRAILER, NAME, TRAILER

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
    base: str = "",
) -> str:
    """`author` is `NAME <EMAIL>`, for the sign-off. `is_allowed` says whether GitHub's rules take a message."""
    style = conventions.style
    width = min(style.line_length or 72, 72)
    lines = textwrap.wrap(_inert_line(result.summary, 2000), width, break_long_words=False, break_on_hyphens=False)
    if style.line_length:
        lines = [piece for line in lines for piece in textwrap.wrap(line, style.line_length, break_on_hyphens=False)]
    trailers = [issue and f"Miracle-Issue: #{issue}", f"{TRAILER}: {request}", base and f"{BASE_TRAILER}: {base}"]
    trailers.append(_disclosure(result, conventions, author))
    body = "\n\n".join(filter(None, ["\n".join(lines), "\n".join(str(each) for each in trailers if each)]))
    sign_off = f"Signed-off-by: {author}\n"
    endings = [sign_off] if conventions.signs_off else ["", sign_off]
    messages = [f"{title}\n\n{body}\n{ending}" for title in _titles(result, issue, style) for ending in endings]
    return next(filter(is_allowed, messages), messages[0])


def read_commit_message(message: str, request: str = "[0-9a-f]+") -> tuple[str, str] | None:
    """Return the title and summary, if `commit_message` wrote the message for this request (by default, for any)."""
    if not re.search(rf"\n\n(Miracle-Issue: #\d+\n)?{TRAILER}: {request}(\n[\w-]+: .*)*$", message):
        return None
    title, *summary, _ = message.replace(_JOINER, "").split("\n\n")
    return title, " ".join(" ".join(summary).split())


def _title(result: Result, issue: int | None, style: Style) -> str:
    start = style.numbered.format(issue) if issue else ""
    words = _inert_line(result.title.removeprefix(start), 100)
    words = words or (f"Address issue {issue}" if issue else "Make the requested change")
    kind = result.plan.kind if result.plan else "bug" if issue or result.proof.fixed else "chore"
    return fitted(words, style, {"bug": "fix", "feature": "feat"}.get(kind, "chore"), result.files_modified, start)


def _titles(result: Result, issue: int | None, style: Style) -> list[str]:
    """Return the natural title, then other forms that a ruleset may demand."""
    is_merge = re.fullmatch(r"Merge \S+ into \S+", result.title)  # Linters pass over these.
    typed = Style(types=style.types or TYPES, scopes=style.scopes, case="never upper", full_stop=False)
    others = [typed, replace(typed, scope="required"), replace(typed, scope="forbidden"), Style(case="upper")]
    others += [replace(each, title_length=length) for length in (72, 50) for each in (style, typed)]
    titles = [_title(result, issue, each) for each in (Style() if is_merge else style, *others)]
    numbered = [form.format(title, issue) for form in ("{} (#{})", "#{1} {0}") for title in titles[:2] if issue]
    return list(dict.fromkeys([*titles, *numbered]))


def _disclosure(result: Result, conventions: Conventions, author: str) -> str:
    if not (asked := conventions.disclosure):
        return ""
    address = "".join(author.partition("<")[1:])
    line = asked.line(NAME, _inert_line(result.model or "", 60), address)
    return line if len(line) <= (conventions.style.line_length or len(line)) else asked.line(NAME, "", address)


def _inert_line(words: str, limit: int) -> str:
    """Return the model's words as one line in which GitHub finds nothing to act on."""
    return _ACTED_ON_BY_GITHUB.sub(rf"\g<0>{_JOINER}", one_line(printable(words), limit))
