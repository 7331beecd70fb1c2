"""The registry of languages. Code outside this package asks here, and names no language itself."""

import re

from bot.languages.cpp import Cpp
from bot.languages.generic import Generic
from bot.languages.go import Go
from bot.languages.javascript import JavaScript
from bot.languages.jvm import Jvm
from bot.languages.layout import Layout
from bot.languages.php import Php
from bot.languages.protocol import Language
from bot.languages.python import Python
from bot.languages.ruby import Ruby
from bot.languages.rust import Rust
from bot.syntax import Syntax

LANGUAGES: tuple[Language, ...] = (Python(), Go(), Rust(), Jvm(), JavaScript(), Ruby(), Php(), Cpp())
GENERIC: Language = Generic()
ALL = (*LANGUAGES, GENERIC)
LAYOUTS = tuple(language.layout for language in ALL)

_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}
# Inside a package, `test/` or `testing/` is often a library for writing tests. So those count only at the top.
_TEST_FOLDER = r"(^|/)(tests|__tests__|testdata|src/test)/|^(test|testing|spec|e2e)/"
_TEST_NAME = r"^test_|[._-](test|spec)\.\w+$"
_TEST_PATHS = {language.name: re.compile(f"{_TEST_FOLDER}|{language.layout.test_paths}") for language in ALL}
_TEST_NAMES = {language.name: re.compile(f"{_TEST_NAME}|{language.layout.test_names}") for language in ALL}


def language_of(path: str) -> Language:
    return _BY_SUFFIX.get(path[path.rfind(".") :], GENERIC)


def layout_of(path: str) -> Layout:
    return language_of(path).layout


def syntax_of(path: str) -> Syntax:
    """Return the parser for a source file, or for a related file such as a type stub."""
    related = (language for language in LANGUAGES if path.endswith(language.syntax.related_suffixes))
    return next(related, language_of(path)).syntax


def is_code(path: str) -> bool:
    """Whether this is a source file or a test in a known language."""
    return language_of(path) is not GENERIC


def is_test_path(path: str) -> bool:
    """Whether, by convention, this path belongs to the tests: a test, a helper or test data.

    A name can mislead, so the proof asks for more before it puts a file on the test side. See `bot.proof.roles`.
    """
    return has_test_name(path) or _TEST_PATHS[language_of(path).name].search(path) is not None


def has_test_name(path: str) -> bool:
    """Whether the file's own name marks it as a test, whatever its folder is."""
    return _TEST_NAMES[language_of(path).name].search(path.rpartition("/")[2]) is not None
