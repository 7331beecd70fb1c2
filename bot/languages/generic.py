"""The fallback for files and projects of no known language."""

import re
from collections.abc import Collection
from typing import ClassVar

from bot.core.globs import matches_ending
from bot.languages.ecosystem import Ecosystem
from bot.languages.hints import SearchHints
from bot.languages.integrity import Integrity
from bot.languages.layout import Layout
from bot.suites.cases import NoEvidence
from bot.suites.execution import Execution
from bot.suites.runner import Results, SuiteRunner
from bot.syntax import Syntax
from bot.syntax.gaps import ShellGapError

# Code in these files is found and shown, although Miracle has no parser or runner for it.
_OTHER_CODE = """
    cs fs swift m mm pl pm lua ex exs erl hs ml clj dart r jl zig nim sh bash ps1 sql tf
"""
_TEST_FILES = ("*_test.*", "test_*.*", "*.test.*", "*.spec.*", "*Test.*", "*Tests.*")
_REMEDY = (
    "No test runner was recognised. Set `test.command` to a command that prints TAP or writes JUnit XML to `{report}`, "
    "or `test.directory` to the folder that holds the project."
)


class GenericLayout(Layout):
    test_names = r"[a-z]Tests?\.\w+$|\.bats$"


class GenericEcosystem(Ecosystem):
    """The little that Miracle knows of languages with no package here. A language's own answers come first."""

    setup_files = ("composer.json", "composer.lock", "mix.lock", "package*.json")
    interpreter = "bash|sh|perl"
    download_commands: ClassVar = {
        "dotnet": ("restore", "add package"),
    }


class GenericSyntax(Syntax):
    def outline(self, path: str, text: str, test_modules: Collection[str]) -> None:
        """Bats tests are compared by their lines. As data they could gain words, such as `|| true`."""
        if path.endswith(".bats"):
            raise ShellGapError(path)


class ShellIntegrity(Integrity):
    """Miracle has no parser for shell scripts, so bash is asked about each one."""

    tool = "bash -O extglob -n {}"
    tool_error = r": line (?P<line>\d+): (?!warning)(?P<message>.+)"

    def is_doubtful(self, path: str, content: bytes) -> bool:
        if content.startswith(b"#!"):
            is_script = path.endswith((".sh", ".bash")) or "." not in path.rpartition("/")[2]
            return is_script and re.match(rb"#!.*[/ ](ba|da)?sh\b", content) is not None
        return path.endswith((".sh", ".bash"))


class UnknownRunner(SuiteRunner):
    """Its runs are no evidence, and say what to set."""

    name = "none"
    selects = False
    project_file_is_weak = True
    source_suffixes = (
        *(".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".ex", ".hs", ".dart", ".lua", ".zig"),
        *(".pm", ".erl", ".ml", ".clj", ".R", ".jl", ".nim"),
    )
    module_suffixes = (".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".exs")
    config_files = ("*.runsettings",)
    setup_files = GenericEcosystem.setup_files

    def describe(self) -> str:
        return _REMEDY

    def collects(self, path: str) -> bool:
        return self.project.local(path) is not None and matches_ending(path, _TEST_FILES)

    def execute(self, execution: Execution) -> Results:
        raise NoEvidence(_REMEDY)


class Generic:
    name = "generic"
    suffixes = ()
    layout = GenericLayout()
    syntax = GenericSyntax()
    integrity = ShellIntegrity()
    ecosystem = GenericEcosystem()
    runners = (UnknownRunner,)
    hints = SearchHints(
        more_suffixes=tuple(f".{suffix}" for suffix in _OTHER_CODE.split()),
        vendored=r"(^|/)(_?vendor(ed)?|third[_-]?party|extern(als?)?|dist)/",
        unreadable=(
            r"\.(png|jpe?g|gif|ico|svg|webp|pdf|woff2?|ttf|eot|otf|mo|pot?|zip|gz|bz2|xz|so|dll|exe|lock|csv|tsv|mp[34]"
            r"|min\.css)$|-lock\.(json|yaml)$|(^|/)(LICEN[CS]E(-\w+)?|COPYING|NOTICE|AUTHORS)(\.(txt|md|rst))?$"
        ),
        test_marker=r"def test|\b(it|test)[( ]['\"`]",
    )
