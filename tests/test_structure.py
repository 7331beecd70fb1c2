"""Rules about the source itself that import-linter cannot hold."""

import ast
import re
from collections import Counter

import pytest

from bot.languages import LANGUAGES
from tests.support.programs import ROOT

SOURCES = {path.relative_to(ROOT).as_posix(): path for path in ROOT.glob("bot/**/*.py") if "helpers" not in path.parts}
ASK_THE_REGISTRY = ("adopt", "agent", "chores", "cli", "github", "guard", "locate", "proof", "run", "syntax")
READ_CI = ["bot/adopt/matrix.py"]  # Other people's matrices name tools of every kind.


def words_of(language):
    """Its name, runners, manifests, locks and suffixes, as a pattern."""
    ecosystem = language.ecosystem
    runners = [runner.name for runner in language.runners if isinstance(runner.name, str)]
    names = [language.name, *runners, *ecosystem.project_files, *ecosystem.locks]
    whole = [rf"(?<![a-z]){re.escape(name)}(?![a-z])" for name in names if name not in ("go", "node")]  # Also English.
    return re.compile("|".join([*whole, *(rf"{re.escape(suffix)}\b" for suffix in language.suffixes)]), re.IGNORECASE)


def texts_and_names(code):
    """The strings, names and imports in code, without its docstrings."""
    tree = ast.parse(code)
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if id(node) not in docstrings:
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def named_languages(code):
    patterns = [words_of(language) for language in LANGUAGES]
    return sorted({found for text in set(texts_and_names(code)) for each in patterns for found in each.findall(text)})


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("path.endswith('.rs')", [".rs"]),
        ("from bot.languages.python import Python", ["Python", "python"]),
        ("def is_pytest(): return 'Cargo.toml'", ["Cargo", "pytest"]),
        ("def trust():\n    'Such as Python.'\n    return go_on()  # Or Rust.", []),
    ],
)
def test_the_scan_sees_a_language_in_code_but_not_in_a_comment(code, named):
    assert [word.partition(".toml")[0] for word in named_languages(code)] == named


def test_only_the_languages_package_names_a_language():
    scanned = [name for name in SOURCES if name.split("/")[1] in ASK_THE_REGISTRY and name not in READ_CI]

    named = {name: named_languages(SOURCES[name].read_text()) for name in scanned}

    assert {name: words for name, words in named.items() if words} == {}
    assert {name.split("/")[1] for name in scanned} == set(ASK_THE_REGISTRY)


def test_no_two_classes_share_a_name():
    names = Counter(name for path in SOURCES.values() for name in re.findall(r"(?m)^class (\w+)", path.read_text()))
    assert [name for name, count in names.items() if count > 1] == []
