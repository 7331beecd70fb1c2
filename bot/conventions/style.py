"""A project's style of titles, and how to bring a title into it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

TYPES = ("fix", "feat", "docs", "test", "refactor", "perf", "style", "build", "ci", "chore", "revert")
HEAD = re.compile(r"(?P<type>[\w./,*-]+)(?:\((?P<scope>[^()]*)\))?(?P<breaks>!?): +(?=\S)")
TAG = re.compile(r"(\[[A-Za-z ]+\]:?|[A-Z]{2,}:|:\w+:|[\u2190-\u2bff\U0001f300-\U0001faff]\ufe0f?) +(?=\S)")
# Words for each kind of change, the best first.
_WORDS = {
    "fix": ("fix", "bug", "bugfix", "fixed", "fixes", "hotfix", "🐛", "patch"),
    "feat": ("feat", "feature", "enh", "new", "add", "added", "imp", "sparkles", "✨"),
    "docs": ("docs", "doc", "documentation", "memo", "📝"),
    "test": ("test", "tests", "tst", "white_check_mark", "✅"),
    "chore": ("chore", "maint", "mnt", "misc", "refactor", "build", "style", "wrench", "🔧"),
}
_TEST = re.compile(r"(?i)(^|[/_.-])(tests?|testing|specs?)([/_.-]|$)")
_PROSE = re.compile(r"(?i)\.(md|rst|txt|adoc)$|^(docs?|\.?change\w*(\.d)?|news|releasenotes)/")
_VAGUE = ("src", "lib", "index", "__init__", "mod", "main", "packages", "pkg", "internal")

Case = Literal["", "lower", "upper", "never upper", "all lower"]  # The last two are linters' rules.


@dataclass(frozen=True)
class Style:
    types: tuple[str, ...] = ()  # Of Conventional Commits, if the project uses them.
    scopes: tuple[str, ...] = ()  # The only ones allowed, if there are any.
    scope: Literal["optional", "required", "forbidden"] = "optional"
    areas: tuple[str, ...] = ()  # Those seen, if titles are `area: subject`.
    tags: tuple[str, ...] = ()  # Those seen, if titles start with one such as `BUG:`.
    numbered: str = ""  # How a title starts with the number, such as `[Fix #{}] `.
    is_plain: bool = False  # Titles are seen to have no `fix:` or the like.
    case: Case = ""  # Of the subject.
    full_stop: bool | None = None
    title_length: int = 100
    line_length: int | None = None  # In the body.
    examples: tuple[str, ...] = ()


def fitted(title: str, style: Style, kind: str, paths: Sequence[str], start: str = "") -> str:
    """Return the title in this style, after `start`. `kind` is `fix`, `feat` or `chore`."""
    if kind == "chore" and paths:
        kind = "docs" if all(map(_PROSE.search, paths)) else "test" if all(map(_TEST.search, paths)) else kind
    head, subject = _split(title, style, kind, paths)
    is_retyped = style.types and not title.startswith(head)
    subject = _cased(subject, style.case or ("lower" if is_retyped else ""))
    if style.full_stop is not None:
        subject = subject.rstrip(".!?:,; ") or "update"
    stop = "." if style.full_stop else ""
    room = max(style.title_length - len(start + head + stop), 10)
    if len(subject) > room:
        subject = (subject[:room].rpartition(" ")[0] or subject[: room - 1]).rstrip(".,:; ") + "…"
    return start + head + subject + stop


def _split(title: str, style: Style, kind: str, paths: Sequence[str]) -> tuple[str, str]:
    """Return the start that the title should have, and its subject."""
    found = HEAD.match(title)
    subject = title[found.end() :] if found else title
    word = found["type"] if found else ""
    meant = next((name for name, words in _WORDS.items() if word.lower() in words), "")
    is_type = bool(meant) or word.lower() in TYPES
    if style.types:
        own = next((each for each in style.types if each.lower() == word.lower()), "")
        scope = (found["scope"] or ("" if own or is_type else word.lower())) if found else ""
        scope = _scope(scope, style, paths)
        name = own or _word_for(meant or kind, style.types) or style.types[0]
        return f"{name}{f'({scope})' if scope else ''}{found['breaks'] if found else ''}: ", subject
    if style.tags:
        if (tag := TAG.match(title)) and (tag[1] in style.tags or not is_type):
            return tag[0], title[tag.end() :]
        chosen = _word_for(meant or kind, style.tags)
        return (f"{chosen} ", subject if is_type else title) if chosen else ("", title)
    if style.areas:
        if found and (word in style.areas or not is_type):
            return found[0], subject
        area = _area(paths, style.areas) or _area(paths)
        return f"{area}: " if area else "", subject
    return (found[0], subject) if found else ("", title)


def _word_for(kind: str, choices: Sequence[str]) -> str:
    by_word = {each.strip("[]: \ufe0f").lower(): each for each in reversed(choices)}
    words = (*_WORDS[kind], *(_WORDS["chore"] if kind in ("docs", "test") else ()))
    return next((by_word[word] for word in words if word in by_word), "")


def _scope(given: str, style: Style, paths: Sequence[str]) -> str:
    if style.scope == "forbidden":
        return ""
    if given and (not style.scopes or set(re.split(r", ?", given)) <= set(style.scopes)):
        return given
    if style.scope == "optional":
        return ""
    general = [each for each in style.scopes if each in ("core", "all", "general", "misc")]
    return _area(paths, style.scopes) or next(iter([*general, *style.scopes]), "core")


def _area(paths: Sequence[str], known: Sequence[str] = ()) -> str:
    """Name the part of the project that changed, by one of the `known` names if there are any."""
    sources = [path for path in paths if not _TEST.search(path) and not _PROSE.search(path)]
    for path in map(PurePosixPath, sources or paths):
        parts = [*path.parent.parts, path.stem]
        names = ["/".join(parts[start:end]) for end in range(len(parts), 0, -1) for start in range(end)]
        if matching := [each for name in (path.name, *names) for each in known if each.lower() == name.lower()]:
            return matching[0]
        if not known:
            folders_first = [*reversed(parts[1:-1]), parts[-1], parts[0]]
            return re.sub(
                r"[^\w.-]", "", next((each for each in folders_first if each not in _VAGUE), parts[-1])
            ).lower()
    return ""


def _cased(subject: str, case: Case) -> str:
    """Names from the code keep their letters, if need be as a code span, which linters pass over."""
    first, space, rest = subject.partition(" ")
    if case == "all lower":
        return re.sub(r"(`[^`]*`)|[^`]+", lambda part: part[1] or part[0].lower(), subject)
    is_word = re.fullmatch(r"[^\W\d_]+([-'][^\W\d_]+)*,?", first) and first[1:] == first[1:].lower()
    if case and is_word:
        return (first[0].upper() if case == "upper" else first[0].lower()) + subject[1:]
    return f"`{first}`{space}{rest}" if case == "never upper" and first[:1].isupper() else subject
