"""Reads Go code."""

from bot.syntax.base import DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.braces import BraceSyntax

_SOURCE_TAMPERING = (
    Tampering(DETECTS_TESTS, rf"testing\.(Testing|Short|Verbose)\(|Lookup\(\"test\.|Getenv\(\"{TEST_FLAG}"),
    Tampering(
        DETECTS_TESTS,
        r"\"(-test\.\w*|[._]test(\.\w+)?|testing\.\w*)\"|Contains\(os\.Args\[0\],\"test",
        r"os\.(Args|Executable)|runtime\.(Caller|Stack)|debug\.Stack",
    ),
)


class GoSyntax(BraceSyntax):
    source_tampering = _SOURCE_TAMPERING
