"""JavaScript and TypeScript."""

from bot.languages.javascript.ecosystem import JavaScriptEcosystem
from bot.languages.javascript.hints import HINTS
from bot.languages.javascript.layout import JavaScriptLayout
from bot.languages.javascript.runner import JavaScriptRunner
from bot.languages.javascript.syntax import JavaScriptSyntax


class JavaScript:
    name = "javascript"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
    layout = JavaScriptLayout()
    syntax = JavaScriptSyntax()
    ecosystem = JavaScriptEcosystem()
    runners = (JavaScriptRunner,)
    hints = HINTS
