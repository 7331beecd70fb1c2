"""What Miracle asks of a language's parser."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from bot.syntax.definitions import Definition
from bot.syntax.mixed import Places, Splitter
from bot.syntax.outline import Outline

# What a parser may raise on text that it cannot read.
UNREADABLE = (SyntaxError, ValueError, RecursionError)
PLAIN_BLOCK_LINES = 25  # Code that defines nothing is cut into blocks of this length.

DETECTS_TESTS = "looks at whether it is under test"
CHANGES_ASSERTIONS = "changes how assertions work"
TEST_FLAG = r"\b(\w+_)?(TESTING|UNDER_TEST|TEST_MODE|IN_TESTS?|UNIT_?TEST\w*)\b"  # An environment variable.

# Three ways in which most languages write a definition.
_BY_KEYWORD = (
    rb"(?:[a-z]+(?:\(\w+\))? ){0,4}(?:function\*?|func|fn|fun|def|sub|class|struct|enum|trait|interface|module|type)"
    rb" +(?:\([^)\n]*\) *|self\.)?(\w+)"
)
_BY_ASSIGNMENT = (
    rb"(?:(?:export|const|let|var) ){0,2}(?:\w++\.)*+(\w++) *[=:] *(?:async )?(?:function\b|(?:\([^()\n]*\)|\w+) *=>)"
)
_BY_SIGNATURE = (
    rb"(?!(?:if|for|while|switch|catch|return|else|new|do|try|match)\b)"
    rb"(?:[\w<>\[\],.?*&:]++ ){0,6}[*&]*(?:\w+::)?(\w++) ?\([^()\n;'\"]*\)[^\n;=(){]{0,80}\n?[ \t]*\{"
)


@dataclass(frozen=True)
class Tampering:
    """A sign that code detects the tests that run it, or changes their results."""

    does: str  # Completes the sentence "The file now ...".
    pattern: str  # Searched for in the file's `bare_code`.
    beside: str = ""  # The file must match this too.
    usual_in_test_tools: bool = False

    def found_in(self, code: str) -> list[str]:
        return [found[0] for found in re.finditer(self.pattern, code)] if re.search(self.beside, code) else []


@dataclass(frozen=True)
class Block:
    """A piece of a file that a person would read or change as a whole, such as a function or a constant."""

    lines: range  # Counted from 1.
    name: str = ""
    owner: str = ""  # The class that it is in.
    owner_line: int | None = None
    docstring: range = range(0)
    is_constant: bool = False


class Syntax:
    """The defaults are for a language that has no parser. Its test files are then compared as data."""

    related_suffixes: tuple[str, ...] = ()  # Of files that are written alike but hold no tests, such as type stubs.
    jsonc_names: tuple[str, ...] = ()  # Regular expressions for the stems of its tools' .json files with comments.
    # Finds definitions without parsing, since it runs on every file. Its last group is the name.
    # It starts with a line break, because a search for that is several times faster than one for `^`.
    definition = re.compile(rb"\n[ \t]*+(?:%b|%b|%b)" % (_BY_KEYWORD, _BY_ASSIGNMENT, _BY_SIGNATURE))

    source_tampering: Sequence[Tampering] = ()
    test_tampering: Sequence[Tampering] = ()
    script_paths = ""  # A regular expression for build scripts, which may mention the test runner.

    mixed_manifests: ClassVar[Mapping[str, Splitter]] = {}  # By name: files with the runner's settings too.
    inline_tests_are_optional = False  # Tests inside source files run only if the project asks for that.
    outlines_config = False  # The runner's configuration files can hold fixtures.

    def check(self, path: str, content: bytes) -> None:
        """Raise SyntaxError for invalid code. Only a parser that accepts all valid code may do so."""

    def split_into_blocks(self, path: str, content: bytes) -> list[Block] | None:
        """Cut a file into blocks. None means that they must be guessed from `definition`."""
        return None

    def bare_code(self, path: str, text: str) -> str:
        """Return the code without comments or layout."""
        return ""

    def definitions(self, path: str, text: str) -> list[Definition]:
        """Return what a source file defines, in order, each container before its members."""
        return []

    def is_test_tool(self, path: str, text: str) -> bool:
        """Whether this source file is itself a tool for testing, such as a plugin for the runner."""
        return False

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        """Outline a test file, or return None to have it compared as data.

        `test_modules` are the names by which only test code can be imported.
        """
        return None

    def outline_document(self, path: str, text: str) -> Outline | None:
        """Outline the examples in a text file, if this language's runner can run them."""
        return None

    def find_inline_tests(self, text: str) -> Places:
        """Return the places of the tests inside a source file."""
        return {}

    def outline_inline_tests(self, text: str) -> Outline:
        return {}

    def with_added_fixtures(self, old: str, new: str, occurs: Callable[[str], bool]) -> str:
        """Return the old test file, plus the new definitions that cannot affect an old test.

        `occurs` tells whether a text is anywhere in the old project.
        """
        return old
