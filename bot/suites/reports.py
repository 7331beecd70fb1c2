"""JUnit files that a command leaves in the tree, and the source files that their tests come from."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from shlex import quote

from bot.suites.call import Call, read_limited, read_text, walk
from bot.suites.junit import REPORT_LIMIT, merge_attempts, read_report, too_large
from bot.suites.protocol import Case

_SOURCE = re.compile(r"\.(py|java|kt|groovy|scala|rb|php|cs|rs|[cm]?[jt]sx?|exs|swift|c|cc|cpp)$")
_TITLED_TESTS = re.compile(r"_test\.go$|(test|spec).*\.[cm]?[jt]sx?$")
_DECLARATION = re.compile(r"""^func (\w+)\(|\b(?:it|test)(?:\.\w+)?\(\s*(["'`])(.+?)\2""", re.MULTILINE)
_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")", "[": "[", "]": "]"}


@cache
def glob(pattern: str) -> re.Pattern[str]:
    parts = _GLOB_PARTS | ({",": "|"} if "{" in pattern else {}) | {"-": "-"}
    try:
        return re.compile("".join(parts.get(p, re.escape(p)) for p in re.findall(r"\*\*/?|.", pattern)))
    except re.error:
        return re.compile(re.escape(pattern))


def _matching(call: Call, patterns: Sequence[str]) -> list[str]:
    """By the first pattern that matches anything. One that names a folder means the XML files in it."""
    files = walk(call.dirs.tree) if patterns else []
    for pattern in patterns:
        if found := [f for f in files if glob(pattern).fullmatch(f) or glob(f"{pattern}/**/*.xml").fullmatch(f)]:
            return found
    return []


def remove_reports(call: Call, patterns: Sequence[str]) -> str:
    """Shell lines after which any report is this run's. They run in the sandbox, where a link leads nowhere."""
    old = [f"{call.inside.tree}/{file}\0" for pattern in patterns for file in _matching(call, [pattern])]
    return f"xargs -0 rm -f < {quote(call.put('old-reports', ''.join(old)))} || exit\n" if old else ""


def fresh_reports(call: Call, patterns: Sequence[str]) -> list[bytes]:
    reports: list[bytes] = []
    size = 0
    for file in _matching(call, patterns):
        if (content := read_limited(call.dirs.tree, file)) is not None:
            reports.append(content)
            if (size := size + len(content)) > REPORT_LIMIT:
                raise too_large()
    return reports


def cases_from(call: Call, reports: Sequence[bytes]) -> list[Case]:
    finder = _FileFinder(call)
    cases = (case for report in reports for case in merge_attempts(read_report(report)))
    return [replace(case, file=finder.file_of(case)) for case in cases]


class _FileFinder:
    """Reports name a file by path, by module or by class, if at all."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._find = cache(self._search)

    def file_of(self, case: Case) -> str | None:
        classname, _, name = case.id.partition("::")
        hints = (classname, case.file or "", name if case.load_error else "")
        return next(filter(None, map(self._find, hints)), None) or self._declaring(classname, name)

    def _search(self, hint: str) -> str | None:
        if not hint:
            return None
        for path in (self._call.tree_path(hint), posixpath.normpath(hint)):
            if path in self._files:
                return path
        parts = re.split(r"[.\\]", hint.partition("$")[0])
        modules = ("/".join(parts[:length]) for length in range(min(len(parts), 20), 0, -1))
        return next(filter(None, map(self._module, modules)), None)

    def _module(self, name: str) -> str | None:
        files = self._modules.get(name, [])
        exact = [file for file in files if _SOURCE.sub("", file) in (name, self._call.project.rooted(name))]
        return files[0] if len(files) == 1 else exact[0] if len(exact) == 1 else None

    def _declaring(self, package: str, name: str) -> str | None:
        """The file with a Go function or a JavaScript test of this name, which may follow its suite's."""
        endings = (name.split(" ", cut)[-1] for cut in range(min(name.count(" "), 20) + 1))
        files = next(filter(None, map(self._declared.get, [*endings, name.partition("/")[0]])), [])
        fitting = [file for file in files if package.endswith(posixpath.dirname(file))]
        return max(fitting or files, key=lambda file: file.count("/"), default=None)

    @cached_property
    def _files(self) -> frozenset[str]:
        return frozenset(self._call.files)

    @cached_property
    def _modules(self) -> dict[str, list[str]]:
        """Source files by every ending of their path, without the extension."""
        modules: dict[str, list[str]] = {}
        for file in filter(_SOURCE.search, self._call.files):
            parts = _SOURCE.sub("", file).split("/")
            for start in range(len(parts)):
                modules.setdefault("/".join(parts[start:]), []).append(file)
        return modules

    @cached_property
    def _declared(self) -> dict[str, list[str]]:
        tests: dict[str, list[str]] = {}
        for file in filter(_TITLED_TESTS.search, self._call.files):
            for function, _, title in _DECLARATION.findall(read_text(self._call.dirs, file)):
                tests.setdefault(function or title, []).append(file)
        return tests
