"""Reads Java and Kotlin code."""

from bot.syntax import Syntax


class JvmSyntax(Syntax):
    pass
