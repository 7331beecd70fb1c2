"""Where a language keeps its tests, and how its files find each other."""

import re
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

NOTHING = "(?!)"  # A regex that never matches.


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


class Layout:
    """The defaults suit a language with one module in each file, and its tests in files of their own."""

    # Regexes that add to the conventions in `is_test_path`. They are tried only on this language's files.
    test_names = NOTHING  # Searched for in a file's name.
    test_paths = NOTHING  # Searched for in its path.

    # Regexes for the proof's split. They are tried on files of every kind. A match puts the whole file on the test
    # side, where it is also part of the run "without the patch", so they must never match source code.
    config_files = NOTHING  # The whole name of a file that configures a test runner.
    support_files = NOTHING  # Searched for in a file's name: snapshots, and lists of test dependencies.
    test_folders = NOTHING  # Searched for in a path from the project's folder.
    startup_files = NOTHING  # Likewise, for files that may be loaded before the runner, or in its place.
    always_loaded = NOTHING  # The startup files that are suspect even if the base has them too.

    # Regexes for text.
    test_definition = NOTHING  # How a line that defines a test starts, after its indentation.
    import_line = ""  # In POSIX syntax: an import line without `import`, `from`, `require`, `use` or `mod`.
    import_of = ""  # An import of the module `{name}`. Give it if source can import a file that is named like a test.
    setup_functions = NOTHING  # How the name starts of a function that the runner calls around tests.
    automatic_fixture = NOTHING  # In the code of a fixture that runs although no test asks for it.
    runner_hooks = NOTHING  # How the name starts of a function that extends the runner.
    chance = NOTHING  # A call that reads the clock or the process id.
    lasting_state = NOTHING  # Code that keeps something from one test to the next.
    shared_value = NOTHING  # Defines a value that any caller can change. Its one group is the name.
    reads_source = NOTHING  # A call that returns the source code of a function or module.
    reads_file = NOTHING  # A call that reads a file.
    runs_code = NOTHING  # A call that runs or loads a program.
    assertion_words = NOTHING  # The whole words that assertions are made of. A test with no others checks nothing.
    build_words = NOTHING  # A whole word that shows that the `setup` command builds the project or runs a script.
    swallows_error = NOTHING  # In `bare_code`: a handler that drops an error.
    suppresses_check = NOTHING  # A comment or mark that silences a type checker or a linter.
    inert_files = NOTHING  # The whole name of a file that may lie among the tests, but holds no expected data.

    title = ""  # The language's name in a message about `startup_files`.
    setup_advice = ""  # How to make the `setup` command install inside the checkout.
    shared_fixtures = ""  # The name of the file that applies to every test in its folder and below.
    package_file = ""  # The stem of the file that is imported by its folder's name.
    folder_is_package = False  # The files in a folder see each other without an import.
    imports_show_users = True  # False if a file may use another that it does not import.
    tests_beside_source = False  # A folder with tests in it is always a source folder too.
    inline_test_marker = ""  # Marks a test inside a source file. With such tests, any change may affect any test.
    doctest_marker = ""  # Marks an example in a comment. It runs only if the project asks for that,
    doctest_switches = ""  # by naming one of these (a POSIX regex) in its tests or its settings.
    coverage_file = ""  # Where a coverage tool records which test ran which file.
    standard_modules: frozenset[str] | None = None  # Set this if tests import their helpers by a bare name.

    def module_name(self, path: str) -> str:
        """The name by which this file is imported."""
        return path.rpartition("/")[2].partition(".")[0]

    def import_names(self, path: str) -> tuple[str, ...]:
        """Every word by which an import line may refer to this file."""
        file = PurePosixPath(path)
        stem = file.name.partition(".")[0]
        return (stem, file.parent.name) if self.folder_is_package or stem == self.package_file else (stem,)

    def package_of(self, path: str) -> str:
        """With `folder_is_package`, what the files that see each other have in common."""
        return path.rpartition("/")[0]

    def import_pattern(self, path: str) -> str | None:
        """A regex for a line that imports this file."""
        file = PurePosixPath(path)
        name = file.parent.name if file.stem == self.package_file else file.stem
        return self.import_of.format(name=re.escape(name)) or None

    def mention_pattern(self, path: str) -> str:
        """A regex for how a test names this file in order to read it."""
        return rf"{re.escape(PurePosixPath(path).name)}[\"'`]"

    def covering_tests(self, record: bytes, paths: Collection[str], tests: Collection[str]) -> dict[str, set[str]]:
        """The test files that ran each of these paths. `record` is the content of `coverage_file`, and untrusted."""
        return {}

    def is_mock(self, path: str) -> bool:
        """Whether the runner loads this file in place of a real module."""
        return False

    def is_test_only(self, path: str, text: str, read: Callable[[str], str]) -> bool | None:
        """Whether this file is compiled only for tests. None if the language has no way to say so."""
        return None

    def is_conditional(self, path: str, text: str) -> bool:
        """Whether this test file is built only for some platforms or options."""
        return False

    def is_runner_plugin(self, read: Callable[[str], str]) -> bool:
        """Whether the project extends its test runner, so that its source has good reason to mention the runner."""
        return False

    def is_placeholder(self, name: str, source: str) -> bool | None:
        """Whether this test checks nothing of the program. None leaves that to the general rule."""
        return None
