"""Writes the start of the planner's first message: enough code and tests to fix an easy bug without reading more."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from bot.languages import LANGUAGES, has_test_name
from bot.locate.excerpts import RankedBlock, choose_lines, cost_of, import_lines, rank_blocks, shortened, show
from bot.locate.files import TEST_MARKER, Kind, Source, is_code, kind_of, module_parts
from bot.locate.query import Query, TermCounter, parse_issue, scaled, terms_in
from bot.locate.ranking import Ranked, rank_files
from bot.syntax.base import Block

CHARACTERS_PER_TOKEN = 4
_LISTED_FILES = 8
_OUTLINED_FILES = 3

_NOT_A_SUBJECT = frozenset({"test", "spec", "src", "lib"})

_PROSE = re.compile(r"\s*(#|//|/?\*|:param|>>>)|.*://")
_MOST_LINES_OF_A_RARE_WORD = 8  # In all the listed files together.
_HITS_PER_FILE = 3
_LONGEST_HIT = 120

_FOR_AGENTS = ("agents.md", "claude.md", ".github/copilot-instructions.md")
_CONTRIBUTING = re.compile(r"(\.github/|docs/)?contributing(\.\w+)?", re.IGNORECASE)
_CHANGELOG = re.compile(r"(docs?/)?(change[-_]?log|changes|history|news)(\.(md|rst|txt))?", re.IGNORECASE)
_FRAGMENT = re.compile(r"(^|/)(changelog(\.d)?|changes|news(fragments)?|\.changeset)/(?!readme|_|\.)[^/]+$", re.I)
_ABOUT_PATCHES = re.compile(r"\b(tests?|change ?log|style|docstrings?|type (hints|annotations)|conventions?)\b", re.I)
_ABOUT_PROCESS = re.compile(r"\b(install|clone|fork|virtual ?env|tox|pre-commit|bug report|release)\b|://", re.I)
_UNRELEASED = re.compile(r"unreleased|upcoming|development|next (release|version)|\.dev|\bTBD\b", re.I)
_CHANGELOG_LINES = 14


def brief(issue: str, files: Mapping[str, bytes], budget_tokens: int) -> str:
    """Return the briefing. Each part has a share of the budget, and the code gets what the others leave."""
    budget = budget_tokens * CHARACTERS_PER_TOKEN
    query, ranked = parse_issue(issue), rank_files(issue, files)
    best = _worth_listing(ranked)
    sources = scaled({Source(each.path, files[each.path]): each.score for each in best})
    candidates = rank_blocks(query, sources)
    listing = ", ".join(f"{source.path} ({len(source.lines)} lines)" for source in sources)
    opening = _section("Likely files, best first", listing) or _section("Files at the top level", _top_level(files))
    closing = [
        _section("Outlines, as name:line", _outlines(candidates, budget // 12)),
        _section("Tests", _tests(query, files, ranked, candidates, budget // 7)),
        _section("The repository's instructions", _instructions(files, best[0].path if best else "", budget // 5)),
        _section("Changelog", _changelog(files, budget // 35)),
    ]
    room = budget - len(opening) - sum(len(section) + 2 for section in closing)
    chosen = choose_lines(query, candidates, room - budget // 20)
    code = _section("Likeliest code, word for word", "\n".join(show(source, lines) for source, lines in chosen.items()))
    rare = _section("Other lines with the issue's rarer words", _grep_hits(query, sources, chosen, budget // 25))
    text = "\n\n".join(filter(None, [opening, code, rare, *closing]))
    return text if len(text) <= budget else text[:budget].rpartition("\n")[0]


def _worth_listing(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Leave out tests and the changelog, which have their own parts, and non-code files below the top three."""
    others = (each for each in ranked if kind_of(each.path) is not Kind.TEST and not _is_changelog(each.path))
    return [each for place, each in enumerate(others) if place < 3 or is_code(each.path)][:_LISTED_FILES]


def _section(title: str, body: str) -> str:
    return f"## {title}\n{body}" if body else ""


def _top_level(files: Mapping[str, bytes]) -> str:
    entries = Counter("".join(path.partition("/")[:2]) for path in sorted(files))
    return ", ".join(name for name, _ in entries.most_common(40))


def _outlines(candidates: Sequence[RankedBlock], budget: int) -> str:
    """List the names that the best files define. If not all fit, the likeliest are kept."""
    named = [each for each in candidates if each.block.name]
    sources = list(dict.fromkeys(each.source for each in named))[:_OUTLINED_FILES]
    kept: dict[Source, list[Block]] = {source: [] for source in sources}
    budget -= sum(len(source.path) + 12 for source in sources)
    for each in (each for each in named if each.source in kept):
        is_new_owner = all(other.owner != each.block.owner for other in kept[each.source])
        budget -= len(each.block.name) + 6 + is_new_owner * (len(each.block.owner) + 3)
        if budget < 0:
            break
        kept[each.source].append(each.block)
    return "\n".join(_outline(source, blocks) for source, blocks in kept.items() if blocks)


def _outline(source: Source, blocks: Sequence[Block]) -> str:
    groups = []
    for owner, members in groupby(sorted(blocks, key=lambda block: block.lines.start), key=lambda block: block.owner):
        names = " ".join(f"{block.name}:{block.lines.start}" for block in members)
        groups.append(f"{owner}({names})" if owner else names)
    is_whole = len(blocks) == sum(bool(block.name) for block in source.blocks)
    return f"{source.path}{'' if is_whole else ' (in part)'}: {' '.join(groups)}"


def _tests(
    query: Query, files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[RankedBlock], budget: int
) -> str:
    paths = _rank_tests(files, ranked, likely)[:3]
    if not paths:
        return ""
    source = Source(paths[0], files[paths[0]])
    library = _property_test_library(files)
    advice = f" The project uses {library}, so a property test fits." if library else ""
    summary = f"Nearest test files: {', '.join(paths)}.{advice}"
    # In a small file the model can see for itself whether an old expectation conflicts with the issue.
    is_small = len(source.content) <= budget * 1.75
    lines = set(range(1, len(source.lines) + 1)) if is_small else _sample_lines(query, source, budget - len(summary))
    return "\n".join(filter(None, [summary, show(source, lines)]))


def _rank_tests(files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[RankedBlock]) -> list[str]:
    """Rank test files by their match with the issue, and by being named after the likeliest source files."""
    tests = [path for path in files if kind_of(path) is Kind.TEST and is_code(path) and files[path].strip()]
    tests = list(filter(has_test_name, tests)) or tests
    tests = [path for path in tests if TEST_MARKER.search(files[path])] or tests
    own = {each.path: each.score for each in ranked}
    matching = scaled({path: own.get(path, 0) for path in tests})
    weights: dict[str, float] = defaultdict(float)
    for candidate in likely[:10]:
        weights[candidate.source.path] += candidate.score
    subjects = scaled(weights)

    def score(path: str) -> float:
        likeness = (_name_similarity(path, subject) * weight for subject, weight in subjects.items())
        return matching[path] + max(likeness, default=0)

    return sorted(tests, key=lambda path: (-score(path), path))


def _sample_lines(query: Query, source: Source, budget: int) -> set[int]:
    """Choose lines that show the style of a test file: its imports, the nearest test and, if they fit, its end."""
    lines = import_lines(source, budget // 3)
    candidates = [each for each in rank_blocks(query, {source: 1}) if each.block.name and not each.block.is_constant]
    tests = [each for each in candidates if "test" in each.block.name.lower()] or candidates
    room = budget - cost_of(source, lines)
    # A whole test shows the style better than part of a closer one.
    whole = (each for each in tests[:5] if cost_of(source, set(each.block.lines)) <= room * 0.9)
    if nearest := next(whole, tests[0] if tests else None):
        lines |= shortened(query, source, nearest.block, room)
    last = max((number for number, line in enumerate(source.lines, 1) if line.strip()), default=0)
    ending = set(range(1, last + 1)[-4:])
    return lines | ending if cost_of(source, lines | ending) <= budget else lines


def _name_similarity(test: str, subject: str) -> float:
    one, other = module_parts(test), module_parts(subject)
    return _overlap(one[-1:], other[-1:]) / 2 + _overlap(one[:-1], other[:-1]) / 4


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    one, other = (set(terms_in(" ".join(parts).replace("_", " "))) - _NOT_A_SUBJECT for parts in (first, second))
    return len(one & other) / (len(one | other) or 1)


def _grep_hits(query: Query, sources: Iterable[Source], shown: Mapping[Source, set[int]], budget: int) -> str:
    """Return single lines that hold the issue's rarest words, and are not shown already."""
    counter = TermCounter(query.terms)
    terms = {
        (source, number): found
        for source in sources
        for number in _code_lines(source)
        if (found := counter.count(source.lines[number - 1].encode()).counts)
    }
    spread = Counter(term for found in terms.values() for term in found)
    scores = {
        (source, number): sum(
            query.terms[term] / spread[term] ** 0.5 for term in found if spread[term] <= _MOST_LINES_OF_A_RARE_WORD
        )
        for (source, number), found in terms.items()
        if number not in shown.get(source, ())
    }
    lines: list[str] = []
    taken: Counter[Source] = Counter()
    for source, number in sorted(filter(scores.get, scores), key=lambda place: -scores[place]):
        line = f"{source.path}:{number}: {source.lines[number - 1].strip()[:_LONGEST_HIT]}"
        if taken[source] < _HITS_PER_FILE and len(line) < budget:
            lines.append(line)
            taken[source] += 1
            budget -= len(line) + 1
    return "\n".join(lines)


def _code_lines(source: Source) -> list[int]:
    """Leave out comments and docstrings, which match an issue's words by chance."""
    numbers = (n for block in source.blocks for n in block.lines if n not in block.docstring)
    return [n for n in numbers if not _PROSE.match(source.lines[n - 1])] if is_code(source.path) else []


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


def _changelog(files: Mapping[str, bytes], budget: int) -> str:
    """Show how the project records a change: in a file of its own, or at the top of a changelog."""
    fragments = sorted(path for path in files if _FRAGMENT.search(path) and not is_code(path))
    if fragments:
        [(folder, _)] = Counter(map(posixpath.dirname, fragments)).most_common(1)
        sample = max(path for path in fragments if posixpath.dirname(path) == folder)
        return f"Each change has a file in {folder}/, such as:\n{_head(Source(sample, files[sample]), budget)}"
    path = min(filter(_CHANGELOG.fullmatch, files), key=lambda path: (-len(files[path]), path), default=None)
    head = _head(Source(path, files[path]), budget) if path else ""
    return head if not head or _UNRELEASED.search(head) else f"{path} lists only released versions."


def _is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.fullmatch(path) or (_FRAGMENT.search(path) and not is_code(path)))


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
    for path in sorted(filter(_CONTRIBUTING.fullmatch, files), key=lambda path: (-len(files[path]), path))[:1]:
        yield path, _advice_on_patches("\n".join(Source(path, files[path]).lines))


def _advice_on_patches(text: str) -> str:
    passages = (" ".join(passage.split()) for passage in re.split(r"\n\s*\n|\n(?=\s*(?:[-*]|\d+\.) )", text))
    sentences = (passage for passage in passages if passage.endswith(".") or passage.startswith(("- ", "* ")))
    advice = [each for each in sentences if _ABOUT_PATCHES.search(each) and not _ABOUT_PROCESS.search(each)]
    return "\n".join(advice[:4])


def _head(source: Source, budget: int) -> str:
    count = min(len(source.lines), _CHANGELOG_LINES)
    while len(source.text(range(1, count + 1))) > max(budget, 0):
        count -= 1
    return show(source, set(range(1, count + 1)))
