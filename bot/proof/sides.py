"""Which files belong to the tests, by their paths."""

import re
import sys
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from bot.settings import SuiteSettings
from bot.suites import SuiteRunner


class Role(StrEnum):
    SOURCE = "source"
    TEST = "test"
    SUPPORT = "support"  # Helpers, fixtures, snapshots and data.
    CONFIG = "config"
    INLINE = "inline"  # The tests inside a source file.


_CODE = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".go", ".rs", ".java", ".kt")
_TEST_FOLDERS = re.compile(r"tests|__(tests|snapshots|mocks|fixtures)__|test[-_]?(data|fixtures)", re.IGNORECASE)
# A library may ship a package with one of these names, so they count only where tests lie in them.
_POSSIBLE_TEST_FOLDERS = re.compile(r"test|testing|specs?|e2e|t|\w+[-_]tests?|tests?[-_]\w+", re.IGNORECASE)
_USUAL_TEST_FOLDER = re.compile(r"^test/|(^|/)src/(test|\w+Test|testFixtures)/")
_SUPPORT_FILES = re.compile(
    r"\.(snap|snapshot|ambr|golden)$|(^|[-_])(tests?|dev)[-_]requirements\.txt$|^requirements[-_](tests?|dev)\.txt$"
)
_RUST_TEST_MODULE = re.compile(r"(\w+_)?tests\.rs")
_CONFIG_FILES = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|\.coveragerc|\.mocharc\.\w+|junit-platform\.properties"
    r"|(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.\w+"
)
# Python loads these by itself, or in place of the runner.
_STARTUP_FILES = re.compile(
    r"(^|/)(site|user)customize(\.py$|/)|\.pth$"
    r"|^((src|tests?)/)?(_?pytest|pluggy|unittest|doctest)(\.pyc?$|/__(init|main)__\.py$)"
)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def module_name(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return folder.rpartition("/")[2] if name == "__init__.py" else name.partition(".")[0]


def runs_at_startup(path: str) -> bool:
    return bool(_STARTUP_FILES.search(path))


class Sides:
    def __init__(self, runner: SuiteRunner, settings: SuiteSettings, paths: Iterable[str]) -> None:
        self._runner, self._settings = runner, settings
        self.paths = frozenset(paths)
        self.tests = frozenset(filter(runner.collects, self.paths))
        self._folders = {str(folder): True for folder in map(_nearest_test_folder, self.tests) if folder}

    def role(self, path: str) -> Role:
        """The role of the whole file. Files that hold both sides count as source here."""
        local = self.local(path)
        name = PurePosixPath(path).name
        shadows = runs_at_startup(local) and (path not in self.paths or "customize" in path)
        if _CONFIG_FILES.fullmatch(name) or shadows or self._runner.configures(path):
            return Role.CONFIG
        if self._runner.collects(path) or _RUST_TEST_MODULE.fullmatch(name):
            return Role.TEST
        if _SUPPORT_FILES.search(name) or _USUAL_TEST_FOLDER.search(local) or self.in_test_folder(path):
            return Role.SUPPORT
        return Role.SUPPORT if any(_matches(path, pattern) for pattern in self._settings.paths) else Role.SOURCE

    def local(self, path: str) -> str:
        return path.removeprefix(f"{self._settings.directory}/")

    @cached_property
    def source_modules(self) -> frozenset[str]:
        return frozenset(module_name(path) for path in self.paths if is_code(path) and not self._is_test_code(path))

    @cached_property
    def test_modules(self) -> frozenset[str]:
        """The names that only test code can be imported by."""
        names = {module_name(path) for path in self.paths if path.endswith(".py") and self._is_test_code(path)}
        return frozenset(names - self.source_modules - sys.stdlib_module_names)

    def _is_test_code(self, path: str) -> bool:
        return path in self.tests or path.endswith("conftest.py") or self.in_test_folder(path)

    def in_test_folder(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in self._folders:
            is_named = _TEST_FOLDERS.fullmatch(folder.rpartition("/")[2])
            self._folders[folder] = bool(folder and (is_named or self.in_test_folder(folder)))
        return self._folders[folder]


def _nearest_test_folder(path: str) -> PurePosixPath | None:
    if path.endswith(".go"):
        return None  # Go keeps tests beside the source, whatever the package is called.
    for folder in PurePosixPath(path).parents:
        if _TEST_FOLDERS.fullmatch(folder.name) or _POSSIBLE_TEST_FOLDERS.fullmatch(folder.name):
            return folder
    return None


def _matches(path: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./").rstrip("/")
    return any(fnmatchcase(path, form) for form in (pattern, f"{pattern}/*", pattern.replace("**/", "")))
