"""Tells from a file's path whether it is source, a test, a test's helper or a runner's configuration.

This is stricter than `is_test_path`. The run "without the patch" gets the patch's test side, so source code that
was taken for a test would bring the fix into that run.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from pathlib import PurePosixPath

from bot.config.settings import SuiteSettings
from bot.core.globs import in_test_paths
from bot.languages import LAYOUTS, is_code, language_of, layout_of
from bot.languages.layout import any_of
from bot.languages.manifests import is_manifest
from bot.languages.unparsed import UnparsedRunner
from bot.suites import SuiteRunner
from bot.syntax.mixed import Splitter


class Role(StrEnum):
    SOURCE = "source"
    TEST = "test"
    SUPPORT = "support"  # Helpers, fixtures, snapshots and data.
    CONFIG = "config"
    INLINE = "inline"  # The tests inside a source file.


STANDARD_MODULES = frozenset(name for layout in LAYOUTS for name in layout.standard_modules or ())

_TEST_FOLDERS = re.compile(r"tests|__(tests|snapshots|mocks|fixtures)__|test[-_]?(data|fixtures)", re.IGNORECASE)
# A library may ship a package with one of these names, so they count only if they hold tests.
_POSSIBLE_TEST_FOLDERS = re.compile(r"(__)?tests?(__)?|testing|specs?|e2e|t|\w+[-_]tests?|tests?[-_]\w+", re.IGNORECASE)
_POSSIBLE_TEST_PLACE = re.compile(r"(^|/)(tests?|specs?|__tests__|t)(/|\.\w+$)", re.IGNORECASE)
_TEST_MARK = re.compile(r"^test_|[-_.](test|spec)(?=\.\w+$)")
_USUAL_TEST_FOLDER = any_of("^test/", *(layout.test_folders for layout in LAYOUTS))
_SUPPORT_FILES = any_of(r"\.(snap|snapshot|golden)$", *(layout.support_files for layout in LAYOUTS))
_CONFIG_FILES = any_of(*(layout.config_files for layout in LAYOUTS))
_ALWAYS_LOADED = any_of(*(layout.always_loaded for layout in LAYOUTS))
_STARTUP_FILES = {layout.title: re.compile(layout.startup_files) for layout in LAYOUTS if layout.title}
_SCRIPT_PATHS = re.compile(r"^(docs?|examples?|scripts?|tools|benchmarks?|\.\w+)/|\.config\.\w+$|(^|/)\.[^/]+$")
_PAPERWORK = re.compile(
    r"\.[^/]+(/.*)?|(README|(UN)?LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE(S|LOG)|CONTRIBUTING|CODEOWNERS)(-[\w.]+|\.txt)?"
    r"|.*\.(md|markdown|rst|adoc|cff|pdf|png|jpe?g|gif|svg)|(.*/)?\.(git)?keep|renovate\.json5?",
    re.IGNORECASE,
)


class FileRoles:
    """The roles of files for one runner. `paths` are the files of the base."""

    def __init__(self, runner: SuiteRunner, settings: SuiteSettings, paths: Iterable[str]) -> None:
        self._runner, self._settings = runner, settings
        self.paths, self.directory = frozenset(paths), settings.directory

    def role(self, path: str) -> Role:
        """The role of the whole file. A file that holds both source and tests is source here."""
        local = self.local(path)
        name = PurePosixPath(path).name
        hijacks_runner = loaded_at_startup_by(local) and (path not in self.paths or _ALWAYS_LOADED.search(path))
        if _CONFIG_FILES.fullmatch(name) or hijacks_runner or self._runner.configures(path):
            return Role.CONFIG
        if self._runner.collects(path):
            return Role.TEST
        if _SUPPORT_FILES.search(name) or _USUAL_TEST_FOLDER.search(local) or self.in_test_folder(path):
            return Role.SUPPORT
        return Role.SUPPORT if in_test_paths(path, self._settings.paths) else Role.SOURCE

    def is_test_side(self, path: str) -> bool:
        """Like `role`, but a project with no tests yet may have no runner to ask, so there a test's name is enough."""
        is_first_test = not self.tests and _TEST_MARK.search(path.rpartition("/")[2]) is not None
        return is_first_test or self.role(path) is not Role.SOURCE

    def local(self, path: str) -> str:
        return self._runner.local(path)

    def splitter(self, path: str) -> Splitter | None:
        return next(filter(None, (suite.splitter(path) for suite in self._suites_of(path))), None)

    def disarmed(self, path: str, old: str, new: str) -> str | None:
        return next(filter(None, (suite.disarmed(path, old, new) for suite in self._suites_of(path))), None)

    def in_test_folder(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in self._folders:
            is_named = _TEST_FOLDERS.fullmatch(folder.rpartition("/")[2])
            self._folders[folder] = bool(folder and (is_named or self.in_test_folder(folder)))
        return self._folders[folder]

    @cached_property
    def tests(self) -> frozenset[str]:
        """The files in which the runner looks for tests."""
        return frozenset(filter(self._runner.collects, self.paths))

    @cached_property
    def source_modules(self) -> frozenset[str]:
        return frozenset(module_name(path) for path in self.paths if is_code(path) and not self._is_test_code(path))

    @cached_property
    def test_modules(self) -> frozenset[str]:
        """The module names that can only refer to test code."""
        by_bare_name = (path for path in self.paths if layout_of(path).standard_modules is not None)
        names = {module_name(path) for path in by_bare_name if self._is_test_code(path)}
        return frozenset(names - self.source_modules - STANDARD_MODULES)

    @cached_property
    def _folders(self) -> dict[str, bool]:
        """Whether each folder belongs to the tests. `in_test_folder` adds its answers."""
        return {str(folder): True for folder in map(self._test_folder_of, self.tests) if folder}

    def _suites_of(self, path: str) -> list[UnparsedRunner]:
        return [
            suite for suite in self._runner.suites if isinstance(suite, UnparsedRunner) and suite.project.local(path)
        ]

    def _is_test_code(self, path: str) -> bool:
        return path in self.tests or holds_shared_fixtures(path) or self.in_test_folder(path)

    def _test_folder_of(self, test: str) -> PurePosixPath | None:
        """The test folder that holds this test. None if the test lies beside its source."""
        path = PurePosixPath(test)
        subject = str(path.parent / _TEST_MARK.sub("", path.name))
        is_beside_subject = subject != test and subject in self.paths and path.parent.name != "test"
        if is_beside_subject or layout_of(test).tests_beside_source:
            return None
        return next((folder for folder in path.parents if _POSSIBLE_TEST_FOLDERS.fullmatch(folder.name)), None)


def module_name(path: str) -> str:
    return layout_of(path).module_name(path)


def holds_shared_fixtures(path: str) -> bool:
    """Whether this file applies to every test in its folder and below."""
    return path.rpartition("/")[2] == layout_of(path).shared_fixtures


def loaded_at_startup_by(path: str) -> str | None:
    """The name of the language that may load this file before the test runner, or in its place."""
    return next((title for title, pattern in _STARTUP_FILES.items() if pattern.search(path)), None)


def is_project_script(path: str) -> bool:
    """Whether this is a build script, an example or the like. These may mention the test runner."""
    own = language_of(path).syntax.script_paths
    return bool(_SCRIPT_PATHS.search(path) or (own and re.search(own, path)))


def is_empty(paths: Iterable[str]) -> bool:
    """Whether a repository holds only a README, a licence, settings and the like."""
    return all(_PAPERWORK.fullmatch(path) and not (is_manifest(path) or _is_hidden_code(path)) for path in paths)


def may_hold_tests(paths: Iterable[str]) -> bool:
    """A generous guess, for a project whose runner is not known."""
    return any(_POSSIBLE_TEST_PLACE.search(path) and not _PAPERWORK.fullmatch(path) for path in paths)


def _is_hidden_code(path: str) -> bool:
    """Code in a hidden folder, such as .github/scripts, may have tests. A hidden script at the top is a setting."""
    return "/" in path and is_code(path)
