"""Python."""

import re
import sys
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from bot.languages.hints import SearchHints
from bot.languages.layout import Layout
from bot.languages.python.ecosystem import PythonEcosystem
from bot.languages.python.integrity import PythonIntegrity
from bot.languages.python.runner import PythonRunner
from bot.languages.python.syntax import PythonSyntax


class PythonLayout(Layout):
    test_names = r"^(tests|unittest_.*)\.py$"
    test_paths = r"(^|/)conftest\.py$"

    config_files = r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|\.coveragerc"
    support_files = r"\.ambr$|(^|[-_])(tests?|dev)[-_]requirements\.txt$|^requirements[-_](tests?|dev)\.txt$"
    startup_files = (
        r"(^|/)(site|user)customize(\.py$|/)|^(src/)?[^/]+\.pth$"
        r"|^((src|tests?)/)?(_?pytest|pluggy|unittest|doctest)(\.pyc?$|/__(init|main)__\.py$)"
    )
    always_loaded = "customize"

    test_definition = r"(async )?def test"
    import_of = r"^\s*(from|import) .*\b{name}\b"
    automatic_fixture = "autouse"
    runner_hooks = "pytest_"
    lasting_state = r"(?m:^\s*global |^\s*@[\w.]*\b(lru_)?cache\b)|environ\[.*\] = |\bchdir\(|\bcls\.\w+(\[.*\])? \+?= "
    shared_value = r"(?m)^(\w+)(?:: .+)? = (?:[{\[]|(?:\w+\.)?(?:\w*[dD]ict|set|list|deque|Counter)\()"
    chance = r"secrets\.|getpid|\bhash\(|(\butcnow|monotonic|perf_counter|_ns)\(\)"
    reads_source = "getsource"
    reads_file = "read_text|read_bytes"
    runs_code = "subprocess|runpy|import_module"
    build_words = r"[\w./-]+\.py"
    swallows_error = (
        r"except[^:\n]*:\s+(pass|continue)\b|\bsuppress\(.*\)"
        r"|except( (Base)?Exception( as \w+)?)?:\s+(print\(.*|return\b[^(\n]*(?![^\n]))"
    )
    suppresses_check = r"# *((type|pyright|ty): *ignore|mypy: *ignore-errors|(ruff: *)?noqa|pylint: *disable).*"
    inert_files = r".*requirements.*\.(txt|in)|py\.typed"

    title = "Python"
    setup_advice = "For Python, start it with `python -m venv .venv && . .venv/bin/activate`."
    shared_fixtures = "conftest.py"
    package_file = "__init__"
    doctest_marker = ">>>"
    doctest_switches = "doctest-modules|DocTestSuite|testmod"
    coverage_file = ".coverage"
    standard_modules = sys.stdlib_module_names

    def module_name(self, path: str) -> str:
        file = PurePosixPath(path)
        return file.parent.name if file.stem == self.package_file else super().module_name(path)

    def import_names(self, path: str) -> tuple[str, ...]:
        return (self.module_name(path),)

    def mention_pattern(self, path: str) -> str:
        return rf"{super().mention_pattern(path)}|\b{re.escape(PurePosixPath(path).stem)}\.__file__"

    def covering_tests(self, record: bytes, paths: Collection[str], tests: Collection[str]) -> dict[str, set[str]]:
        from bot.languages.python.contexts import covering_tests  # Few projects need SQLite.

        return covering_tests(record, paths, tests)

    def is_runner_plugin(self, read: Callable[[str], str]) -> bool:
        return any("pytest11" in read(name) for name in ("pyproject.toml", "setup.cfg", "setup.py"))


class Python:
    name = "python"
    suffixes = (".py",)
    layout = PythonLayout()
    syntax = PythonSyntax()
    integrity = PythonIntegrity()
    ecosystem = PythonEcosystem()
    runners = (PythonRunner,)
    hints = SearchHints(
        more_suffixes=(".pyx",),
        package_file="__init__",
        constructor="__init__",
        vendored=r"_pb2\.py$",
        unreadable=r"\.(whl|pyc|ipynb)$|\.(dist|egg)-info/|(^|/)PKG-INFO$",
        stack_frame=r'File "?([^"\n]{1,300}\.py)(?:", line |:)(\d{1,7})',
        operators={
            r"\bdel \w+\[": "__delitem__",
            r"\] = ": "__setitem__",
            r"[\w\])] \+=? ": "__add__",
            r"[\w\])] \*=? ": "__mul__",
            r"[\w\])] /=? ": "__truediv__",
            r"[\w\])] [=!]= ": "__eq__",
            r"\bhash\(": "__hash__",
            r"\blen\(": "__len__",
            r"\brepr\(": "__repr__",
        },
        property_tests={"hypothesis": r"(from|import) hypothesis\b"},
    )
