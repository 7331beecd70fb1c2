"""Where JavaScript and TypeScript projects keep their tests."""

import re
from pathlib import PurePosixPath

from bot.languages.layout import Layout


class JavaScriptLayout(Layout):
    test_paths = r"(^|/)test/"  # Each package of a monorepo has its own.

    config_files = (
        r"\.mocharc\.\w+|(jest|vitest)\.(config|workspace)\.\w+"
        r"|(?i:(jest|vitest|mocha|tests?)[-_.]?setup|setup[-_.]?(jest|vitest|mocha|tests?))\.[cm]?[jt]sx?"
    )

    test_definition = r"(it|test|describe)(\.\w+)?\("
    setup_functions = r"(?i:before|after)\w*\(\)"
    chance = r"process\.pid|\bDate\(\)|hrtime"
    reads_file = "readFile"
    runs_code = r"require\("
    assertion_words = r"toBe\w*|(to|deep)?(strict)?equal"
    build_words = r"tsc|[\w./-]+\.[cm]?js"
    inert_files = r"tsconfig.*|\.eslintrc.*"

    package_file = "index"

    def is_mock(self, path: str) -> bool:
        return "__mocks__" in path

    def import_pattern(self, path: str) -> str:
        file = PurePosixPath(path)
        name = file.parent.name if file.stem == self.package_file else file.stem
        return rf"(from|import|require)[ (]+.\.\S*/{re.escape(name)}(\.[cm]?[jt]sx?)?[\"']"
