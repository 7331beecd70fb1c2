"""JavaScript and TypeScript."""

from bot.languages.javascript.ecosystem import JavaScriptEcosystem
from bot.languages.javascript.runner import JavaScriptRunner
from bot.languages.javascript.syntax import JavaScriptSyntax
from bot.languages.layout import Layout


class JavaScript:
    name = "javascript"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
    layout = Layout()
    syntax = JavaScriptSyntax()
    ecosystem = JavaScriptEcosystem()
    runners = (JavaScriptRunner,)
