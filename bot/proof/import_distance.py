"""Measures how far each file is from a change, along imports. It reads the words of lines, and so only estimates."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from itertools import filterfalse

from bot.languages import has_test_name, is_code, layout_of
from bot.workspace import Tree, Workspace

# It starts with a line break, because a search for that is several times faster than one for `^`.
_IMPORT = re.compile(
    rb"\n[ \t]*+(?:(?:pub )?(?:import|from|use|mod)|require\w*|# *include|(?:export [^\n=(]{1,300}|\}) from"
    rb"|(?:(?:const|let|var) [^\n=]{1,300}|module\.exports |\} )= (?:await import|require))"
    rb"([ (][^\r\n]{0,300}+(?:(?<=\()[^)]{0,5000})?)"  # The rest of the line, and a block that it opens.
)
_FOLDER_ALONE = re.compile(r"""["']\.[./]*["']""")
_WORD = re.compile(r"[\w-]+")


def import_distances(workspace: Workspace, tree: Tree, changed: Collection[str]) -> dict[str, float]:
    """The cost of the cheapest way from each file to a changed one. Files with no way are left out.

    An import costs more the more files its importer imports, so a way through a package's front file is a long one.
    """
    importers = _importers(workspace, tree, changed)
    imports = Counter(user for users in importers.values() for user in users)
    distances: dict[str, float] = {}
    waiting = [(0.0, path) for path in sorted(changed)]
    while waiting:
        distance, path = heapq.heappop(waiting)
        if path not in distances:
            distances[path] = distance
            for user in importers[path].difference(distances):
                heapq.heappush(waiting, (distance + 1 + math.log(imports[user]) / 2, user))
    return distances


def _importers(workspace: Workspace, tree: Tree, changed: Collection[str]) -> defaultdict[str, set[str]]:
    code = list(filter(is_code, workspace.paths(tree)))
    named = defaultdict(list)
    for path in {*code, *changed}:  # A deleted file may still be imported.
        if not has_test_name(path):
            for name in layout_of(path).import_names(path):
                named[name].append((path, frozenset(path.split("/")[:-1])))

    @cache
    def meant(line: str, folder: str) -> list[str]:
        """Of the files that share a name, a line means those whose folders it names, or else those near `folder`."""
        words, near = set(_WORD.findall(line)), set(folder.split("/"))
        found = []
        for word in words & named.keys():
            fits = {path: (len(above & words), -len(above - words - near), len(above)) for path, above in named[word]}
            best = max(fits.values())
            found += [path for path, fit in fits.items() if fit == best]
        return found

    importers = defaultdict(set)
    for user, content in workspace.read_many(tree, code):
        layout, folder = layout_of(user), user.rpartition("/")[0]
        text = b"\n".join(_IMPORT.findall(b"\n" + content)).decode(errors="replace")
        for line in _FOLDER_ALONE.sub(layout.package_file, text).split("\n"):
            for path in meant(line, folder):
                importers[path].add(user)
    for package in _packages({*code, *changed}):
        for path in filterfalse(has_test_name, package):
            importers[path] |= package
    return importers


def _packages(paths: Collection[str]) -> Collection[set[str]]:
    """The groups of files that see each other without an import."""
    folders = defaultdict(set)
    for path in paths:
        if layout_of(path).folder_is_package:
            folders[layout_of(path).package_of(path)].add(path)
    return folders.values()
