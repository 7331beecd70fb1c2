"""Reads Rust code."""

from bot.syntax import Syntax


class RustSyntax(Syntax):
    pass
