"""What opens the planner's first message: enough of the repository to fix an easy bug without reading more."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from bot.locate.blocks import Source
from bot.locate.clues import Clues, read_clues
from bot.locate.excerpts import Candidate, choose_lines, rank_blocks, show
from bot.locate.habits import changelog, instructions, is_changelog, uses_hypothesis
from bot.locate.kinds import Kind, is_code, kind_of
from bot.locate.nearby_tests import rank_tests, sample_lines
from bot.locate.ranking import Ranked, rank_files
from bot.locate.sightings import sightings
from bot.locate.words import scaled

CHARACTERS_PER_TOKEN = 4
_LISTED_FILES = 8
_OUTLINED_FILES = 3


def brief(issue: str, files: Mapping[str, bytes], budget_tokens: int) -> str:
    """Each part has a share of the budget, and the code gets all that the others leave."""
    budget = budget_tokens * CHARACTERS_PER_TOKEN
    clues, ranked = read_clues(issue), rank_files(issue, files)
    best = _worth_listing(ranked)
    sources = scaled({Source(each.path, files[each.path]): each.score for each in best})
    candidates = rank_blocks(clues, sources)
    listing = ", ".join(f"{source.path} ({len(source.lines)} lines)" for source in sources)
    opening = _section("Likely files, best first", listing) or _section("Files at the top level", _top_level(files))
    closing = [
        _section("Outlines, as name:line", _outlines(candidates, budget // 12)),
        _section("Tests", _tests(clues, files, ranked, candidates, budget // 7)),
        _section("The repository's instructions", instructions(files, best[0].path if best else "", budget // 5)),
        _section("Changelog", changelog(files, budget // 35)),
    ]
    room = budget - len(opening) - sum(len(section) + 2 for section in closing)
    chosen = choose_lines(clues, candidates, room - budget // 20)
    code = _section("Likeliest code, word for word", "\n".join(show(source, lines) for source, lines in chosen.items()))
    rare = _section("Other lines with the issue's rarer words", sightings(clues, sources, chosen, budget // 25))
    text = "\n\n".join(filter(None, [opening, code, rare, *closing]))
    return text if len(text) <= budget else text[:budget].rpartition("\n")[0]


def _worth_listing(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Tests and the changelog have parts of their own. Other files that are not code count only at the very top."""
    others = (each for each in ranked if kind_of(each.path) is not Kind.TEST and not is_changelog(each.path))
    return [each for place, each in enumerate(others) if place < 3 or is_code(each.path)][:_LISTED_FILES]


def _section(title: str, body: str) -> str:
    return f"## {title}\n{body}" if body else ""


def _top_level(files: Mapping[str, bytes]) -> str:
    entries = Counter("".join(path.partition("/")[:2]) for path in sorted(files))
    return ", ".join(name for name, _ in entries.most_common(40))


def _outlines(candidates: Sequence[Candidate], budget: int) -> str:
    """Where not every name fits, the likeliest stay."""
    named = [each for each in candidates if each.block.name]
    sources = list(dict.fromkeys(each.source for each in named))[:_OUTLINED_FILES]
    kept: dict[Source, list[Candidate]] = {source: [] for source in sources}
    budget -= sum(len(source.path) + 12 for source in sources)
    for each in (each for each in named if each.source in kept):
        is_new_owner = all(other.block.owner != each.block.owner for other in kept[each.source])
        budget -= len(each.block.name) + 6 + is_new_owner * (len(each.block.owner) + 3)
        if budget < 0:
            break
        kept[each.source].append(each)
    return "\n".join(_outline(source, entries) for source, entries in kept.items() if entries)


def _outline(source: Source, entries: Sequence[Candidate]) -> str:
    blocks = sorted((each.block for each in entries), key=lambda block: block.lines.start)
    groups = []
    for owner, members in groupby(blocks, key=lambda block: block.owner):
        names = " ".join(f"{block.name}:{block.lines.start}" for block in members)
        groups.append(f"{owner}({names})" if owner else names)
    is_whole = len(blocks) == sum(bool(block.name) for block in source.blocks)
    return f"{source.path}{'' if is_whole else ' (in part)'}: {' '.join(groups)}"


def _tests(
    clues: Clues, files: Mapping[str, bytes], ranked: Sequence[Ranked], likely: Sequence[Candidate], budget: int
) -> str:
    paths = rank_tests(files, ranked, likely)[:3]
    if not paths:
        return ""
    source = Source(paths[0], files[paths[0]])
    habit = " The project uses hypothesis, so a property test fits." if uses_hypothesis(files) else ""
    summary = f"Nearest test files: {', '.join(paths)}.{habit}"
    # In a small file the model can see for itself whether an old expectation conflicts with the issue.
    is_small = len(source.content) <= budget * 1.75
    lines = set(range(1, len(source.lines) + 1)) if is_small else sample_lines(clues, source, budget - len(summary))
    return "\n".join(filter(None, [summary, show(source, lines)]))
