"""Risk levels for commands and patches. The sandbox is the boundary; these checks save time and ask people."""

from bot.core.risk import Assessment, Risk
from bot.guard.commands import assess_command
from bot.guard.patches import assess_patch, prepare_assessment
from bot.guard.rules import is_protected
from bot.guard.syntax import added_syntax_error, is_sample, syntax_error

__all__ = [
    "Assessment",
    "Risk",
    "added_syntax_error",
    "assess_command",
    "assess_patch",
    "is_protected",
    "is_sample",
    "prepare_assessment",
    "syntax_error",
]
