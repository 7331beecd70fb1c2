"""Writes the start of the planner's first message: enough code and tests to fix an easy bug without reading more."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from bot.languages import LANGUAGES, has_test_name
from bot.locate.blocks import RankedBlock, rank_blocks
from bot.locate.excerpts import choose_lines, cost_of, lines_of, show, surroundings
from bot.locate.files import TEST_MARKER, Kind, Source, is_code, kind_of, module_parts
from bot.locate.query import TITLE_WEIGHT, Query, parse_issue, scaled, terms_in
from bot.locate.ranking import Ranked, rank_files
from bot.syntax.base import Block

CHARACTERS_PER_TOKEN = 4
_LISTED_FILES = 5
_OUTLINED_BLOCKS = 16
_LONGEST_TEST = 1200

_NOT_A_SUBJECT = frozenset({"test", "spec", "src", "lib"})
_FOR_AGENTS = ("agents.md", "claude.md", ".github/copilot-instructions.md")
# Old entries match an issue's words well, and are never what is wrong.
_HISTORY = re.compile(r"(^|/)(\.?change([-_]?log|s|set)|history|news(fragments)?)[./]|^(changes|news)$", re.IGNORECASE)


def brief(issue: str, files: Mapping[str, bytes], budget_tokens: int) -> str:
    """Return the briefing. The budget is a ceiling: code is shown only if it is likely enough for its length."""
    budget = budget_tokens * CHARACTERS_PER_TOKEN
    query, ranked = parse_issue(issue), rank_files(issue, files)
    best = _worth_listing(ranked)
    sources = scaled({Source(each.path, files[each.path]): each.score for each in best})
    candidates = rank_blocks(query, sources)
    listing = ", ".join(f"{source.path} ({len(source.lines)} lines)" for source in sources)
    chosen = choose_lines(candidates, budget // 2)
    sections = [
        _section("Likely files, best first", listing) or _section("Files at the top level", _top_level(files)),
        _section("Likeliest code, word for word", "\n".join(show(source, lines) for source, lines in chosen.items())),
        _section("Other likely definitions, as name:lines", _outlines(candidates, chosen)),
        _section("Tests", _tests(query, files, ranked, candidates)),
        _section("The repository's instructions", _instructions(files, best[0].path if best else "", budget // 5)),
    ]
    text = ""
    for section in filter(None, sections):
        if len(longer := f"{text}\n\n{section}".lstrip()) <= budget:
            text = longer
    return text


def _worth_listing(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Leave out tests, which have their own part, changelogs, and other files without code below the top three."""
    others = (each for each in ranked if kind_of(each.path) is not Kind.TEST)
    others = (each for each in others if is_code(each.path) or not _HISTORY.search(each.path))
    return [each for place, each in enumerate(others) if place < 3 or is_code(each.path)][:_LISTED_FILES]


def _section(title: str, body: str) -> str:
    return f"## {title}\n{body}" if body else ""


def _top_level(files: Mapping[str, bytes]) -> str:
    entries = Counter("".join(path.partition("/")[:2]) for path in sorted(files))
    return ", ".join(name for name, _ in entries.most_common(40))


def _outlines(candidates: Sequence[RankedBlock], shown: Mapping[Source, set[int]]) -> str:
    """Name the likeliest blocks that are not shown, with their lines, so that the model can read just those."""
    rest = [each for each in candidates if each.block.name and each.block.lines.start not in shown.get(each.source, ())]
    kept = defaultdict(list)
    for each in rest[:_OUTLINED_BLOCKS]:
        kept[each.source.path].append(each.block)
    return "\n".join(f"{path}: {_outline(blocks)}" for path, blocks in kept.items())


def _outline(blocks: Sequence[Block]) -> str:
    groups = []
    for owner, members in groupby(sorted(blocks, key=lambda block: block.lines.start), key=lambda block: block.owner):
        names = " ".join(f"{block.name}:{block.lines.start}-{block.lines[-1]}" for block in members)
        groups.append(f"{owner}({names})" if owner else names)
    return " ".join(groups)


def _tests(query: Query, files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[RankedBlock]) -> str:
    paths = _rank_tests(files, ranked, likely)[:3]
    if not paths:
        return ""
    source = Source(paths[0], files[paths[0]])
    library = _property_test_library(files)
    advice = f" The project uses {library}, so a property test fits." if library else ""
    lines = _nearest_test(query, source, likely)
    sample = show(source, lines | surroundings(source, lines))
    return f"Nearest test files: {', '.join(paths)}.{advice}\n{sample}".rstrip()


def _rank_tests(files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[RankedBlock]) -> list[str]:
    """Rank test files by their match with the issue, and by being named after the likeliest source files."""
    tests = [path for path in files if kind_of(path) is Kind.TEST and is_code(path) and files[path].strip()]
    tests = list(filter(has_test_name, tests)) or tests
    tests = [path for path in tests if TEST_MARKER.search(files[path])] or tests
    own = {each.path: each.score for each in ranked}
    matching = scaled({path: own.get(path, 0) for path in tests})
    weights: dict[str, float] = defaultdict(float)
    for candidate in likely[:10]:
        weights[candidate.source.path] += candidate.chance
    subjects = scaled(weights)

    def score(path: str) -> float:
        likeness = (_name_similarity(path, subject) * weight for subject, weight in subjects.items())
        return matching[path] + max(likeness, default=0)

    return sorted(tests, key=lambda path: (-score(path), path))


def _nearest_test(query: Query, source: Source, likely: Sequence[RankedBlock]) -> set[int]:
    """Return the lines of a short test that is near to the issue and to the likeliest code."""
    subjects = dict.fromkeys(terms_in(" ".join(each.block.name for each in likely[:1])), float(TITLE_WEIGHT))
    blocks = [each.block for each in rank_blocks(replace(query, terms=query.terms | subjects), {source: 1})]
    functions = [block for block in blocks if block.name and not block.is_constant]
    tests = [block for block in functions if TEST_MARKER.search(source.text(block.lines).encode())] or functions
    return next((lines for lines in map(lines_of, tests) if cost_of(source, lines) <= _LONGEST_TEST), set())


def _name_similarity(test: str, subject: str) -> float:
    one, other = module_parts(test), module_parts(subject)
    return _overlap(one[-1:], other[-1:]) / 2 + _overlap(one[:-1], other[:-1]) / 4


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    one, other = (set(terms_in(" ".join(parts).replace("_", " "))) - _NOT_A_SUBJECT for parts in (first, second))
    return len(one & other) / (len(one | other) or 1)


def _instructions(files: Mapping[str, bytes], likeliest: str, budget: int) -> str:
    """Return the instructions for contributors. Those nearest to the likeliest file come first."""
    sections = []
    for path, text in _instruction_texts(files, likeliest):
        room = budget - len(path) - 40
        if text and room > 0:
            cut = text if len(text) <= room else text[:room].rsplit("\n", 1)[0] + "\n(cut short)"
            sections.append(f"--- {path}\n{cut}")
            budget -= len(sections[-1]) + 1
    return "\n".join(sections)


def _property_test_library(files: Mapping[str, bytes]) -> str | None:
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
