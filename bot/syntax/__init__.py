"""Reading code without running it: what all languages' parsers share."""

from bot.syntax.base import Syntax

__all__ = ["Syntax"]
