"""Which files belong to the tests, by their paths."""

import re
import sys
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from bot.config.settings import SuiteSettings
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
_POSSIBLE_TEST_FOLDERS = re.compile(r"(__)?tests?(__)?|testing|specs?|e2e|t|\w+[-_]tests?|tests?[-_]\w+", re.IGNORECASE)
_TEST_MARK = re.compile(r"^test_|[-_.](test|spec)(?=\.\w+$)")
_USUAL_TEST_FOLDER = re.compile(r"^test/|(^|/)src/(test|\w+Test|testFixtures)/")
_SUPPORT_FILES = re.compile(
    r"\.(snap|snapshot|ambr|golden)$|(^|[-_])(tests?|dev)[-_]requirements\.txt$|^requirements[-_](tests?|dev)\.txt$"
)
_CONFIG_FILES = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|\.coveragerc|\.mocharc\.\w+|junit-platform\.properties"
    r"|(jest|vitest)\.(config|workspace)\.\w+"
    r"|(?i:(jest|vitest|mocha|tests?)[-_.]?setup|setup[-_.]?(jest|vitest|mocha|tests?))\.[cm]?[jt]sx?"
)
# Python loads these by itself, or in place of the runner.
_STARTUP_FILES = re.compile(
    r"(^|/)(site|user)customize(\.py$|/)|^(src/)?[^/]+\.pth$"
    r"|^((src|tests?)/)?(_?pytest|pluggy|unittest|doctest)(\.pyc?$|/__(init|main)__\.py$)"
)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_named_as_test(path: str) -> bool:
    return bool(_TEST_MARK.search(path.rpartition("/")[2]))


def module_name(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return folder.rpartition("/")[2] if name == "__init__.py" else name.partition(".")[0]


def runs_at_startup(path: str) -> bool:
    return bool(_STARTUP_FILES.search(path))


class Sides:
    def __init__(self, runner: SuiteRunner, settings: SuiteSettings, paths: Iterable[str]) -> None:
        self._runner, self._settings = runner, settings
        self.paths, self.directory = frozenset(paths), settings.directory

    @cached_property
    def tests(self) -> frozenset[str]:
        return frozenset(filter(self._runner.collects, self.paths))

    @cached_property
    def _folders(self) -> dict[str, bool]:
        """Whether a folder belongs to the tests. It grows as folders are asked about."""
        return {str(folder): True for folder in map(self._test_folder_of, self.tests) if folder}

    def role(self, path: str) -> Role:
        """The role of the whole file. Files that hold both sides count as source here."""
        local = self.local(path)
        name = PurePosixPath(path).name
        shadows = runs_at_startup(local) and (path not in self.paths or "customize" in path)
        if _CONFIG_FILES.fullmatch(name) or shadows or self._runner.configures(path):
            return Role.CONFIG
        if self._runner.collects(path):
            return Role.TEST
        if _SUPPORT_FILES.search(name) or _USUAL_TEST_FOLDER.search(local) or self.in_test_folder(path):
            return Role.SUPPORT
        return Role.SUPPORT if any(_matches(path, pattern) for pattern in self._settings.paths) else Role.SOURCE

    def local(self, path: str) -> str:
        return path.removeprefix(f"{self.directory}/")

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

    def _test_folder_of(self, test: str) -> PurePosixPath | None:
        """None for a test that lies beside its source, whatever the package is called."""
        path = PurePosixPath(test)
        subject = str(path.parent / _TEST_MARK.sub("", path.name))
        if path.suffix == ".go" or (subject != test and subject in self.paths and path.parent.name != "test"):
            return None
        return next((folder for folder in path.parents if _POSSIBLE_TEST_FOLDERS.fullmatch(folder.name)), None)


def _matches(path: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./").rstrip("/")
    return any(fnmatchcase(path, form) for form in (pattern, f"{pattern}/*", pattern.replace("**/", "")))
