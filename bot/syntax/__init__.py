"""Reads code without running it. This package holds what all languages share.

A language's `Syntax` turns a test file into an `outline`: its tests and helpers, each a list of steps.
Most do that with the `walker`, over a `tree` from tree-sitter. `weakening` compares an old outline with a new one.
For a rewritten check, `likeness` compares the two `claims`, and `guarding` the conditions under which they run.
"""

from bot.syntax.base import Syntax

__all__ = ["Syntax"]
