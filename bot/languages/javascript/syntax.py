"""Reads JavaScript and TypeScript code."""

from bot.syntax import Syntax


class JavaScriptSyntax(Syntax):
    pass
