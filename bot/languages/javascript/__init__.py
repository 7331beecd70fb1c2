"""JavaScript and TypeScript."""

from bot.languages.hints import SearchHints
from bot.languages.javascript.ecosystem import JavaScriptEcosystem
from bot.languages.javascript.integrity import JavaScriptIntegrity
from bot.languages.javascript.runner import JavaScriptRunner
from bot.languages.javascript.syntax import JavaScriptSyntax
from bot.languages.layout import Layout


class JavaScriptLayout(Layout):
    test_paths = r"(^|/)test/"  # Each package of a monorepo has its own.

    config_files = (
        r"\.mocharc\.\w+|(jest|vitest|ava)\.(config|workspace)\.\w+"
        r"|(?i:(jest|vitest|mocha|tests?)[-_.]?setup|setup[-_.]?(jest|vitest|mocha|tests?))\.[cm]?[jt]sx?"
    )

    test_definition = r"(it|test|describe)(\.\w+)?\("
    import_of = r"(from|import|require)[ (]+.\.\S*/{name}(\.[cm]?[jt]sx?)?[\"']"
    setup_functions = r"(?i:before|after)\w*\(\)"
    shared_value = r"(?m)^(?:export )?(?:let|var|const(?= \w+ = (?:[{\[]|new ))) (\w+)\b(?! = require)"
    chance = r"process\.pid|\bDate\(\)|hrtime"
    reads_file = "readFile"
    runs_code = r"require\("
    assertion_words = r"toBe\w*|(to|deep)?(strict)?equal"
    build_words = r"tsc|[\w./-]+\.[cm]?js"
    swallows_error = r"catch(\([^()]*\))?\{(return[^;}(]*;?)?\}|\.catch\(\(?\w*\)?=>(\{\}|null|undefined)\)"
    suppresses_check = r"(@ts-(ignore|nocheck|expect-error)|eslint-disable|biome-ignore).*|\bas any\b"
    inert_files = r"tsconfig.*|\.eslintrc.*"

    package_file = "index"

    def is_mock(self, path: str) -> bool:
        return "__mocks__" in path


class JavaScript:
    name = "javascript"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
    layout = JavaScriptLayout()
    syntax = JavaScriptSyntax()
    integrity = JavaScriptIntegrity()
    ecosystem = JavaScriptEcosystem()
    runners = (JavaScriptRunner,)
    hints = SearchHints(
        more_suffixes=(".vue", ".svelte"),
        package_file="index",
        vendored=r"(^|/)node_modules/",
        unreadable=r"\.(map|min\.js)$",
    )
