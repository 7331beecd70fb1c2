"""Matches file paths against patterns. There is one dialect, that of `.gitignore`, and pathspec reads it.

`*`, `?` and `[a-z]` match within a name, and `**` stands for any number of folders. A pattern with no `/` matches a
file's name at any depth; any other starts at the root. `folder/` and `folder/**` mean every file below the folder.

Unlike in `.gitignore`, a pattern that matches a folder does not match the files in it unless it ends in one of those
two ways, and `!`, `#`, `^`, `\\` and spaces stand for themselves. Only `[!a]` negates.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache

from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

# No path contains these characters.
_END = "\0"  # Added to patterns and paths as a last name, so that a pattern must match the whole path.
_FLAT_SLASH = "\ud800"
_NO_SLASH = "\ud801"  # Put before each set, since pathspec lets a set such as `[!a]` match `/`.

_BACKSLASH_OR_SET = re.compile(r"\\|\[(!?+)(\]?+[^\]/]*)\]")
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
_DOUBLE_STAR = {"**/": "{,*/**/}", "**": "{*,*/**/*}"}


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether any of the patterns matches the file at this path."""
    return bool(_compile(tuple(patterns)).match(f"{path}/{_END}"))


def matches_across_folders(path: str, patterns: Iterable[str]) -> bool:
    """Like `matches`, but every pattern starts at the root, and wildcards match `/` too."""
    return matches(path.replace("/", _FLAT_SLASH), (pattern.replace("/", _FLAT_SLASH) for pattern in patterns))


def matches_ending(path: str, patterns: Collection[str]) -> bool:
    """Whether a pattern matches the file's name or, if it has a `/`, the end of its path across folders."""
    names = (pattern for pattern in patterns if "/" not in pattern)
    endings = [f"*/{pattern}" for pattern in patterns if "/" in pattern]
    return matches(path.rpartition("/")[2], names) or (bool(endings) and matches_across_folders(f"/{path}", endings))


def in_test_paths(path: str, patterns: Iterable[str]) -> bool:
    """Whether `test.paths` names this file, or a folder that holds it."""
    trimmed = (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    return matches_across_folders(path, (form for p in trimmed for form in (p, f"{p}/*", p.replace("**/", ""))))


def report_patterns(pattern: str) -> list[str]:
    """Translate `test.report` for `matches`. It starts at the root, and a folder means the XML files in it.

    It also takes `{a,b}`, and `**` inside a name. `[!a]` does not negate, since the files that match are deleted.
    """
    pattern = re.sub(r"\*\*/?", lambda stars: _DOUBLE_STAR[stars[0]], pattern.replace("[!", f"[{_END}!"))
    return [f"/{choice}{ending}" for choice in _expand_braces(pattern) for ending in ("", "/**/*.xml") if choice]


def _expand_braces(pattern: str) -> set[str]:
    if not (braces := _INNERMOST_BRACES.search(pattern)):
        return {pattern}
    start, end = pattern[: braces.start()], pattern[braces.end() :]
    return {expanded for choice in braces[1].split(",") for expanded in _expand_braces(start + choice + end)}


@cache
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Join the patterns into one expression. A malformed pattern matches nothing."""
    expressions = []
    for pattern in filter(None, patterns):
        with suppress(re.error, ValueError):
            expression, _ = GitIgnoreBasicPattern.pattern_to_regex(_as_gitignore(pattern))
            expressions.append(re.compile(str(expression).replace(_NO_SLASH, "(?!/)")).pattern)
    # With DOTALL, `**` also passes a folder that has a line break in its name.
    return re.compile("|".join(expressions) or "(?!)", re.DOTALL)


def _as_gitignore(pattern: str) -> str:
    start = "/" if "/" in pattern.rstrip("/") or pattern.startswith("/") else "**/"
    pattern = re.sub(r"/(\*\*)?\Z", "/**/*", pattern).removeprefix("/")
    return f"{start}{_BACKSLASH_OR_SET.sub(_escape, pattern)}/{_END}"


def _escape(found: re.Match[str]) -> str:
    """Make `\\` and a set's leading `^` literal, and drop backward ranges such as `z-a`, which pathspec rejects."""
    if found[0] == "\\":
        return "\\\\"
    members = re.sub(r"(.)-(.)", lambda span: span[0] if span[1] <= span[2] else "", found[2])
    return f"{_NO_SLASH}[{found[1]}{'' if members.startswith((']', '-')) else _END}{members}]"
