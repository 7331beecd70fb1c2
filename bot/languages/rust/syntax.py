"""Reads Rust code."""

from types import MappingProxyType

from bot.syntax.base import CHANGES_ASSERTIONS, DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.braces import BraceSyntax
from bot.syntax.inline import outline_rust_source, rust_places
from bot.syntax.mixed import Places, split_by_sections
from bot.syntax.outline import Outline

_ASSERTION_TAMPERING = (Tampering(CHANGES_ASSERTIONS, r"macro_rules!(assert|assert_eq|assert_ne|panic)\b"),)
_SOURCE_TAMPERING = (
    *_ASSERTION_TAMPERING,
    Tampering(DETECTS_TESTS, r"cfg!\([^;{]*\btest\b\)|cfg(_attr)?\([^\]]*not\(test\)\)|#\[cfg\(test\)\]"),
    Tampering(DETECTS_TESTS, rf"\"(RUST_TEST_\w+|NEXTEST\w*|{TEST_FLAG})\""),
    Tampering(
        DETECTS_TESTS, r"\"[^\"]*(\btests?(\b|_)|deps)[^\"]*\"", r"current\(\)\.name\(|current_exe\(|Backtrace::"
    ),
)


class RustSyntax(BraceSyntax):
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _ASSERTION_TAMPERING
    mixed_manifests = MappingProxyType({"Cargo.toml": split_by_sections(r"dev-dependencies|test\]\]|profile\.test")})

    def find_inline_tests(self, text: str) -> Places:
        return rust_places(text)

    def outline_inline_tests(self, text: str) -> Outline:
        return outline_rust_source(text)
