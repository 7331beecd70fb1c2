"""Where Python projects keep their tests."""

import re
import sys
from collections.abc import Callable
from pathlib import PurePosixPath

from bot.languages.layout import Layout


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
    automatic_fixture = "autouse"
    runner_hooks = "pytest_"
    chance = r"secrets\.|getpid|\bhash\(|(\butcnow|monotonic|perf_counter|_ns)\(\)"
    reads_source = "getsource"
    reads_file = "read_text|read_bytes"
    runs_code = "subprocess|runpy|import_module"
    build_words = r"[\w./-]+\.py"
    inert_files = r".*requirements.*\.(txt|in)|py\.typed"

    title = "Python"
    setup_advice = "For Python, start it with `python -m venv .venv && . .venv/bin/activate`."
    shared_fixtures = "conftest.py"
    package_file = "__init__"
    doctest_marker = ">>>"
    doctest_switches = "doctest-modules|DocTestSuite|testmod"
    standard_modules = sys.stdlib_module_names

    def module_name(self, path: str) -> str:
        file = PurePosixPath(path)
        return file.parent.name if file.stem == self.package_file else super().module_name(path)

    def import_names(self, path: str) -> tuple[str, ...]:
        return (self.module_name(path),)

    def import_pattern(self, path: str) -> str:
        file = PurePosixPath(path)
        name = file.parent.name if file.stem == self.package_file else file.stem
        return rf"^\s*(from|import) .*\b{re.escape(name)}\b"

    def mention_pattern(self, path: str) -> str:
        return rf"{super().mention_pattern(path)}|\b{re.escape(PurePosixPath(path).stem)}\.__file__"

    def is_runner_plugin(self, read: Callable[[str], str]) -> bool:
        return any("pytest11" in read(name) for name in ("pyproject.toml", "setup.cfg", "setup.py"))
