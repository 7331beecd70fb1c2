"""Reads Python code."""

from bot.syntax import Syntax


class PythonSyntax(Syntax):
    pass
