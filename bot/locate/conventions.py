"""Finds a repository's conventions: its instructions for contributors, its changelog and its kind of tests."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from bot.languages import LANGUAGES
from bot.locate.blocks import Source
from bot.locate.excerpts import show
from bot.locate.files import is_code

_FOR_AGENTS = ("agents.md", "claude.md", ".github/copilot-instructions.md")
_CONTRIBUTING = re.compile(r"(\.github/|docs/)?contributing(\.\w+)?", re.IGNORECASE)
_CHANGELOG = re.compile(r"(docs?/)?(change[-_]?log|changes|history|news)(\.(md|rst|txt))?", re.IGNORECASE)
_FRAGMENT = re.compile(r"(^|/)(changelog(\.d)?|changes|news(fragments)?|\.changeset)/(?!readme|_|\.)[^/]+$", re.I)
_ABOUT_PATCHES = re.compile(r"\b(tests?|change ?log|style|docstrings?|type (hints|annotations)|conventions?)\b", re.I)
_ABOUT_PROCESS = re.compile(r"\b(install|clone|fork|virtual ?env|tox|pre-commit|bug report|release)\b|://", re.I)
_UNRELEASED = re.compile(r"unreleased|upcoming|development|next (release|version)|\.dev|\bTBD\b", re.I)
_CHANGELOG_LINES = 14


def instructions(files: Mapping[str, bytes], likeliest: str, budget: int) -> str:
    """Return the instructions for contributors. Those nearest to the likeliest file come first."""
    sections = []
    for path, text in _instruction_texts(files, likeliest):
        room = budget - len(path) - 40
        if text and room > 0:
            cut = text if len(text) <= room else text[:room].rsplit("\n", 1)[0] + "\n(cut short)"
            sections.append(f"--- {path}\n{cut}")
            budget -= len(sections[-1]) + 1
    return "\n".join(sections)


def changelog(files: Mapping[str, bytes], budget: int) -> str:
    """Show how the project records a change: in a file of its own, or at the top of a changelog."""
    fragments = sorted(path for path in files if _FRAGMENT.search(path) and not is_code(path))
    if fragments:
        [(folder, _)] = Counter(map(posixpath.dirname, fragments)).most_common(1)
        sample = max(path for path in fragments if posixpath.dirname(path) == folder)
        return f"Each change has a file in {folder}/, such as:\n{_head(Source(sample, files[sample]), budget)}"
    path = min(filter(_CHANGELOG.fullmatch, files), key=lambda path: (-len(files[path]), path), default=None)
    head = _head(Source(path, files[path]), budget) if path else ""
    return head if not head or _UNRELEASED.search(head) else f"{path} lists only released versions."


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.fullmatch(path) or (_FRAGMENT.search(path) and not is_code(path)))


def property_test_library(files: Mapping[str, bytes]) -> str | None:
    """Return the name of a library for property tests that the project imports."""
    for language in LANGUAGES:
        for name, import_line in language.hints.property_tests.items():
            sources = (content for path, content in files.items() if path.endswith(language.suffixes))
            if any(name.encode() in each and re.search(f"(?m)^{import_line}".encode(), each) for each in sources):
                return name
    return None


def _instruction_texts(files: Mapping[str, bytes], likeliest: str) -> Iterator[tuple[str, str]]:
    by_lower_case = {path.lower(): path for path in files}
    parts = likeliest.lower().split("/")
    folders = ("/".join(parts[:depth]) for depth in reversed(range(len(parts))))
    wanted = (posixpath.join(folder, name) for folder in folders for name in _FOR_AGENTS)
    seen = set()
    for path in (by_lower_case[name] for name in wanted if name in by_lower_case):
        text = "\n".join(Source(path, files[path]).lines).strip()
        # One is often a copy of another, or only points to it.
        if text not in seen and text.lower().lstrip("@./") not in _FOR_AGENTS:
            seen.add(text)
            yield path, text
    for path in sorted(filter(_CONTRIBUTING.fullmatch, files), key=lambda path: (-len(files[path]), path))[:1]:
        yield path, _advice_on_patches("\n".join(Source(path, files[path]).lines))


def _advice_on_patches(text: str) -> str:
    passages = (" ".join(passage.split()) for passage in re.split(r"\n\s*\n|\n(?=\s*(?:[-*]|\d+\.) )", text))
    sentences = (passage for passage in passages if passage.endswith(".") or passage.startswith(("- ", "* ")))
    return "\n".join(
        [each for each in sentences if _ABOUT_PATCHES.search(each) and not _ABOUT_PROCESS.search(each)][:4]
    )


def _head(source: Source, budget: int) -> str:
    count = min(len(source.lines), _CHANGELOG_LINES)
    while len(source.text(range(1, count + 1))) > max(budget, 0):
        count -= 1
    return show(source, set(range(1, count + 1)))
