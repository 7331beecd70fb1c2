"""Orders test files by how near they are to a change."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import suppress
from itertools import chain, pairwise

from bot.languages import is_code, layout_of, syntax_of
from bot.proof.import_distance import import_distances
from bot.workspace import PathError, Tree, Workspace, read_inside

Scores = Mapping[str, float]

# Each signal gives its nearest test this much, and the others their share of it. `benchmarks/order.py` measures them.
WEIGHTS = {"path": 1, "words": 1, "edited": 0.5, "defined": 0.5, "reaches": 1, "imports": 0.5, "history": 1, "ran": 2}
MOST_COMMITS = 5000
LARGEST_COMMIT = 30  # Files. A sweeping commit does not show what belongs together.
LARGEST_FILE = 1_000_000
LARGEST_RECORD = 100_000_000

_PATH_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_ONLY_NAMES = re.sub(rb"\W", b" ", bytes(range(256)))


def nearest_first(workspace: Workspace, base: Tree, tree: Tree, tests: Collection[str]) -> list[str]:
    """All of `tests`, nearest to the change `base..tree` first. Those that the change touches lead."""
    paths = {change.path for change in workspace.changes(base, tree)}
    totals = dict.fromkeys(sorted(set(tests) - paths), 0.0)
    # Beside other files, a changed test says little of the other tests. Beside code, so does a change log.
    changed = paths.difference(tests) or paths
    changed = set(filter(is_code, changed)) or changed
    if changed and len(totals) > 1:
        for signal, scores in _signals(workspace, base, tree, sorted(changed), totals.keys()).items():
            best = max(scores.get(test, 0) for test in totals) or 1
            for test in totals:
                totals[test] += WEIGHTS[signal] * scores.get(test, 0) / best
    return [*sorted(paths.intersection(tests)), *sorted(totals, key=lambda test: -totals[test])]


def _signals(workspace: Workspace, base: Tree, tree: Tree, changed: list[str], tests: Set[str]) -> dict[str, Scores]:
    distances = import_distances(workspace, tree, changed)
    return {
        "path": _by_path(changed, tests),
        **_by_names(workspace, tree, _changed_names(workspace, base, tree, changed), tests),
        "reaches": dict.fromkeys(distances, 1),  # In a small project, this outweighs a word shared by chance.
        "imports": {path: 1 / (1 + distance) for path, distance in distances.items()},
        "history": _by_history(workspace.past_changes(base, MOST_COMMITS), set(changed)),
        "ran": _by_coverage(workspace, changed, tests),
    }


def _by_path(changed: Collection[str], tests: Set[str]) -> Scores:
    """Score the rare words that a test's path shares with the changed paths. Its other words count against it."""
    sought = set(chain.from_iterable(map(_path_words, changed)))
    words = {test: _path_words(test) for test in tests}
    holders = Counter(chain.from_iterable(words.values()))

    def weight(some: set[str]) -> float:
        return math.fsum(math.log(len(tests) / holders[word]) for word in some)

    return {test: weight(own & sought) / math.sqrt(1 + weight(own)) for test, own in words.items()}


def _path_words(path: str) -> set[str]:
    return {word.lower().rstrip("s") for word in _PATH_WORD.findall(re.sub(r"\.\w+$", "", path))}


def _by_names(workspace: Workspace, tree: Tree, sought: Mapping[str, set[bytes]], tests: Set[str]) -> dict[str, Scores]:
    """Score each kind of name. The tests that mention a name share one point."""
    every = set(chain.from_iterable(sought.values()))
    holders = defaultdict(list)
    for test, content in workspace.read_many(tree, tests):
        for name in every.intersection(_names(content[:LARGEST_FILE])):
            holders[name].append(test)
    return {kind: _shared_out([holders[name] for name in sorted(names)]) for kind, names in sought.items()}


def _changed_names(workspace: Workspace, base: Tree, tree: Tree, changed: list[str]) -> dict[str, set[bytes]]:
    """The words in the changed lines, the definitions around those lines, and all that the changed files define."""
    names: dict[str, set[bytes]] = {"words": set(), "edited": set(), "defined": set()}
    versions = [dict(workspace.read_many(each, changed)) for each in (base, tree)]
    for path in changed:
        old, new = (version.get(path, b"")[:LARGEST_FILE] for version in versions)
        before, after = set(_blocks(path, old)), set(_blocks(path, new))
        names["words"].update(*map(_names, set(old.splitlines()) ^ set(new.splitlines())))
        names["edited"].update(*(scope for scope, _ in before ^ after))
        names["defined"].update(*(scope for scope, _ in before | after))
        names["defined"].update(_names(layout_of(path).module_name(path).encode(errors="replace")))
    return names


def _blocks(path: str, content: bytes) -> Iterator[tuple[tuple[bytes, ...], bytes]]:
    """Cut code at its definitions. Yield each piece after its name and the names of those that it is indented in."""
    text = b"\n" + content
    found = list(syntax_of(path).definition.finditer(text)) if is_code(path) else []
    scope: dict[int, bytes] = {}
    for match, (start, end) in zip(found, pairwise([*(each.start() for each in found), len(text)]), strict=True):
        indent = len(match[0]) - len(match[0].lstrip())
        scope = {outer: name for outer, name in scope.items() if outer < indent} | {indent: match[match.lastindex or 0]}
        yield tuple(scope.values()), text[start:end].strip()


def _names(text: bytes) -> list[bytes]:
    return text.translate(_ONLY_NAMES).split()


def _by_history(commits: list[list[str]], changed: set[str]) -> Scores:
    """Each changed file has one point for the files that were committed with it. A small commit counts for more."""
    commits = [paths for paths in commits if len(paths) <= LARGEST_COMMIT and not changed.isdisjoint(paths)]
    counts = Counter(chain.from_iterable(commits))
    scores: dict[str, float] = defaultdict(float)
    for paths in commits:
        share = sum(1 / counts[path] for path in paths if path in changed) / len(paths)
        for path in paths:
            scores[path] += share
    return scores


def _by_coverage(workspace: Workspace, changed: list[str], tests: Set[str]) -> Scores:
    """If the checkout has a record of it, the tests that ran a changed file share one point."""
    groups: list[Collection[str]] = []
    for layout in dict.fromkeys(map(layout_of, changed)):
        with suppress(PathError):  # Too large.
            if layout.coverage_file and (data := read_inside(workspace.checkout, layout.coverage_file, LARGEST_RECORD)):
                groups += layout.covering_tests(data, changed, tests).values()
    return _shared_out(groups)


def _shared_out(groups: Collection[Collection[str]]) -> Scores:
    scores: dict[str, float] = defaultdict(float)
    for group in groups:
        for test in group:
            scores[test] += 1 / len(group)
    return scores
