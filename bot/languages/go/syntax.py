"""Reads Go code."""

from bot.syntax import Syntax


class GoSyntax(Syntax):
    pass
