"""Tells which file each section of a patch means, and writes the sections again with git's usual `a/` and `b/`.

A section names its file twice. What differs between the two names is a prefix, and what they share is the path.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from bot.core.text import one_line
from bot.workspace.diff_text import BadPatch, FileDiff
from bot.workspace.files import folders_of

_NOTHING = "/dev/null"
_USUAL_PREFIXES = {f"{letter}/" for letter in "abciwo12"}  # git's own, with those of `diff.mnemonicPrefix`.
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*+)"')
_TIME = re.compile(rb"\t.*|(?<! ) ++(\d{4}-\d\d-\d\d \d\d:\d\d[\d:.]*( [+-]\d{4})?)?$")
_MOVE = re.compile(rb"(rename|copy) (from|to) ")
# How `diff -N` dates a file that is absent, in any time zone.
_EPOCH = re.compile(rb"\s(1970-01-01|1969-12-31|Jan +1 \S+ 1970|Dec 31 \S+ 1969)\b")
_LONGEST_NAMES = 20_000

ListFiles = Callable[[], Collection[str]]


@dataclass(frozen=True)
class _Names:
    """A section's two names, each cut into a prefix and the path that they share."""

    old: str
    new: str
    path: str
    creates: bool
    deletes: bool

    @property
    def prefixes(self) -> tuple[str, str]:
        return self.old.removesuffix(self.path), self.new.removesuffix(self.path)

    @property
    def is_certain(self) -> bool:
        """Any other prefix may be longer than it looks, as in `old/project/` and `new/project/`."""
        return bool(self.path) and (self.old == self.new or _USUAL_PREFIXES.issuperset(self.prefixes))

    def longer_paths(self) -> Iterator[str]:
        """A prefix may end in a folder of the project, as in `diff -ruN src.orig src`."""
        for prefix in reversed(self.prefixes):
            yield from (prefix[start.end() :] + self.path for start in re.finditer("(?<![^/])(?=[^/])", prefix))


def for_git(sections: Sequence[FileDiff], list_files: ListFiles) -> list[bytes]:
    """Return the diff for `git apply`. If an editor gave it CRLF, a second form is for files that have CRLF too."""
    paths = _Locator(sections, list_files).paths()
    choices = (False, True) if any(section.saved_with_crlf for section in sections) else (False,)
    return [
        b"".join(
            line + b"\n"
            for section, path in zip(sections, paths, strict=True)
            for line in (*_headers(section, path), *section.binary, *section.body(keeps_crlf))
        )
        for keeps_crlf in choices
    ]


class _Locator:
    """It looks at the project's files only if the names leave a doubt."""

    def __init__(self, sections: Sequence[FileDiff], list_files: ListFiles) -> None:
        self._sections, self._list_files = sections, list_files

    def paths(self) -> list[str]:
        """Return each section's path, or nothing for one that says where it moves a file."""
        named = {index: _names_of(each) for index, each in enumerate(self._sections) if not _moved(each)}
        # A file that is on one side only may have that side's name twice, or no second name.
        shown = {each.prefixes for each in named.values() if each.path and _NOTHING not in (each.old, each.new)}
        named = {index: self._with_both_names(each, shown) for index, each in named.items()}
        for index, each in named.items():
            if self._sections[index].names and each.path and not each.is_certain:
                self._refuse_glued(each)
        old = {index: self._by_either_name(each) for index, each in named.items() if not each.creates}
        homes = {named[index].prefixes: each.path.removesuffix(named[index].path) for index, each in old.items()}
        named = {index: old.get(index) or self._placed(each, homes) for index, each in named.items()}
        extra = self._more_prefix([each for each in named.values() if not each.is_certain])
        paths = {
            index: each.path if each.is_certain else each.path.removeprefix(extra) for index, each in named.items()
        }
        tops = {path[:2] for path in paths.values()}
        if ("", "") in homes and tops <= _USUAL_PREFIXES and tops.isdisjoint(self._top_folders):  # `a/` on both sides.
            paths = {index: path[2:] for index, path in paths.items()}
        return [paths.get(index, "") for index in range(len(self._sections))]

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self._list_files())

    @cached_property
    def _top_folders(self) -> frozenset[str]:
        return frozenset(f"{path.partition('/')[0]}/" for path in self._files if "/" in path)

    @cached_property
    def _folders(self) -> set[str]:
        return folders_of(self._files)

    def _with_both_names(self, names: _Names, shown: Collection[tuple[str, str]]) -> _Names:
        if names.creates or names.deletes:
            name, side = (names.new, 1) if names.creates else (names.old, 0)
            fitting = (pair for pair in shown if name.startswith(pair[side]))
            if pair := max(fitting, key=lambda pair: (len(pair[side]), pair), default=None):
                path = name.removeprefix(pair[side])
                return replace(names, old=pair[0] + path, new=pair[1] + path, path=path)
            if _NOTHING in (names.old, names.new) or (names.creates and not names.path):
                return self._by_one_name(names, name)
        return names

    def _placed(self, names: _Names, homes: Mapping[tuple[str, str], str]) -> _Names:
        """A new file goes to the folder in which the old files with its prefixes were found."""
        if names.is_certain:
            return names
        if home := homes.get(names.prefixes):
            return _at(names, home + names.path)
        if home is None:
            for path in names.longer_paths():
                if path.removesuffix(f"/{names.path}") in self._folders:
                    raise _ambiguous(names.path, path)
        return names

    def _refuse_glued(self, names: _Names) -> None:
        """With `--src-prefix=old-`, the path's first folder looks like a part of the prefix."""
        shared = os.path.commonprefix([prefix[::-1] for prefix in names.prefixes])[::-1]
        if glued := [folder for folder in self._top_folders if shared.endswith(folder)]:
            raise _ambiguous(names.path, max(glued, key=len) + names.path)

    def _by_one_name(self, names: _Names, name: str) -> _Names:
        top, _, rest = name.partition("/")
        if not rest:
            return _at(names, name)
        is_usual, is_folder = f"{top}/" in _USUAL_PREFIXES, f"{top}/" in self._top_folders
        if names.deletes and (name in self._files) != (rest in self._files and not (is_folder and not is_usual)):
            return _at(names, name if name in self._files else rest)
        if is_usual == is_folder:
            raise _ambiguous(name, rest)
        return _at(names, rest if is_usual else name)

    def _by_either_name(self, names: _Names) -> _Names:
        """One of the two may be the project's file and the other a copy of it, such as `calc.py.orig`."""
        if names.is_certain:
            return names
        whole = [names.new, names.old]
        tops, _, rests = zip(*(name.partition("/") for name in whole), strict=True)
        if names.path:
            whole = list(names.longer_paths())
        elif tops[0] != tops[1] and _USUAL_PREFIXES.issuperset(f"{top}/" for top in tops):
            whole = list(rests)
        found = [path for path in dict.fromkeys([names.path, *whole]) if path in self._files]
        if len(found) > 1:
            raise _ambiguous(*found[:2])
        if found and found != [names.path]:
            return _at(names, found[0])
        if not names.path:
            raise BadPatch(f"compares `{_shown(names.old)}` with `{_shown(names.new)}`, and this commit has neither")
        return names

    def _more_prefix(self, doubtful: Sequence[_Names]) -> str:
        """Return the folders at the start of all these paths that are not the project's."""
        if not doubtful:
            return ""
        shared = os.path.commonprefix([each.path for each in doubtful])
        starts = [shared[: found.end()] for found in re.finditer("/", shared)]
        needed = {each.path for each in doubtful} - {each.path for each in doubtful if each.creates}
        if needed:
            fitting = (at for at in ["", *starts] if all(path.removeprefix(at) in self._files for path in needed))
            return next(fitting, "")
        if starts and starts[0] not in self._top_folders:
            raise _ambiguous(doubtful[0].path, doubtful[0].path.removeprefix(starts[0]))
        return ""


def _at(names: _Names, path: str) -> _Names:
    return replace(names, old=path, new=path, path=path)


def _ambiguous(first: str, second: str) -> BadPatch:
    remedy = "Make it with `git diff --binary --src-prefix=a/ --dst-prefix=b/`."
    return BadPatch(f"is ambiguous: it may mean `{_shown(first)}` or `{_shown(second)}`", remedy)


def _shown(name: str) -> str:
    return one_line(os.fsencode(name).decode(errors="replace"))


def _names_of(section: FileDiff) -> _Names:
    old, new = (_unquoted(_without_time(line)) for line in (section.old, section.new))
    if section.names and not (old and new and _NOTHING not in (old, new)):
        old, new = max(_pairs(section.names), key=lambda pair: len(_shared_path(*pair)), default=("", ""))
    old, new = (re.sub(r"(?<![^/])\./|(?<=/)/", "", name) for name in (old, new))
    path = "" if _NOTHING in (old, new) else _shared_path(old, new)
    return _Names(old, new, path, *_absent_sides(section))


def _absent_sides(section: FileDiff) -> tuple[bool, bool]:
    """Whether there is no file before, and whether there is none after."""
    if section.names:
        kinds = {header.partition(b" mode ")[0] for header in section.headers}
        return (
            b"new file" in kinds or section.old == b"/dev/null",
            b"deleted file" in kinds or section.new == b"/dev/null",
        )
    old, new = (
        _without_time(line) == b"/dev/null" or bool(_EPOCH.search(line) and empty in section.hunks[0])
        for line, empty in ((section.old, b"@@ -0,0 "), (section.new, b" +0,0 @@"))
    )
    return old, new


def _pairs(names: bytes) -> Iterator[tuple[str, str]]:
    """A name may hold spaces, so any space may be the one between the two."""
    for space in re.finditer(b" ", names[:_LONGEST_NAMES]):
        yield _unquoted(names[: space.start()]), _unquoted(names[space.end() : _LONGEST_NAMES])


def _shared_path(old: str, new: str) -> str:
    pairs = zip(reversed(old.split("/")), reversed(new.split("/")), strict=False)
    return "/".join(reversed([name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]))


def _moved(section: FileDiff) -> list[str]:
    """The two paths of a rename or a copy. git writes these with no prefix."""
    return [_unquoted(header[found.end() :]) for header in section.headers if (found := _MOVE.match(header))]


def _headers(section: FileDiff, path: str) -> list[bytes]:
    moved = _moved(section) or [path]
    old, new = _quoted(f"a/{moved[0]}"), _quoted(f"b/{moved[-1]}")
    creates, deletes = _absent_sides(section)
    # Without a first line of its own, a plain diff would be read as the rest of the section before it.
    first = b"diff --git %b %b" % (old, new) if section.names else b"diff"
    sides = [b"--- " + (b"/dev/null" if creates else old), b"+++ " + (b"/dev/null" if deletes else new)]
    return [first, *section.headers, *(sides if section.hunks else ())]


def _without_time(line: bytes) -> bytes:
    return _TIME.sub(b"", line[:_LONGEST_NAMES], count=1)


def _unquoted(name: bytes) -> str:
    quoted = _QUOTED.fullmatch(name)
    return os.fsdecode(quoted[1].decode("unicode_escape").encode("latin-1") if quoted else name)


def _quoted(name: str) -> bytes:
    return b'"%b"' % re.sub(rb'[\0-\x1f"\\]', lambda found: b"\\%03o" % found[0][0], os.fsencode(name))
