"""Reads Java and Kotlin code."""

from bot.syntax.base import DETECTS_TESTS, Tampering
from bot.syntax.braces import BraceSyntax

_SOURCE_TAMPERING = (
    Tampering(
        DETECTS_TESTS,
        r"\"[^\"]*(junit|surefire|testng|gradle\.test|Test\b)[^\"]*\"",
        r"getStackTrace|StackWalker|Class\.forName|getProperty",
    ),
)


class JvmSyntax(BraceSyntax):
    source_tampering = _SOURCE_TAMPERING
