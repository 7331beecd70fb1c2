"""Reads JavaScript and TypeScript code."""

import json
import re
from types import MappingProxyType
from typing import Any

from bot.syntax.base import CHANGES_ASSERTIONS, DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.braces import BraceSyntax
from bot.syntax.mixed import Splitter

_ASSERTION_TAMPERING = (
    Tampering(
        CHANGES_ASSERTIONS,
        r"\b(assert|chai\.\w+|Assertion\.prototype|require\(.(node:)?assert[^)]*\))(\.strict)?\.(\w*[eE]qual|ok|throws|match|assert)=(?![=>])",
    ),
    Tampering(
        CHANGES_ASSERTIONS,
        r"\bglobal(This)?\.(expect|it|test|describe)=(?![=>]|chai|require|expect\b)",
        usual_in_test_tools=True,
    ),
    Tampering(CHANGES_ASSERTIONS, r"expect\.extend\(\{ ?(toBe|toEqual|toStrictEqual|toThrow)\b"),
)
_SOURCE_TAMPERING = (
    *_ASSERTION_TAMPERING,
    Tampering(
        DETECTS_TESTS, r"\b(JEST_WORKER_ID|VITEST(_\w+)?|NODE_TEST_CONTEXT|MOCHA_WORKER_ID)\b", usual_in_test_tools=True
    ),
    Tampering(
        DETECTS_TESTS, r"[=!]==?.test\W|\Wtest.[=!]==?|\[.test\W|case.test\W", r"NODE_ENV|env\.MODE|npm_lifecycle_event"
    ),
    Tampering(
        DETECTS_TESTS,
        r"typeof (global(This)?\.)?(jest|vi|describe|it|expect)[=!]"
        r"|\bglobal(This)?\.(jest|describe|it|expect|__vitest\w*)\b",
        usual_in_test_tools=True,
    ),
    Tampering(DETECTS_TESTS, rf"process\.env\W+{TEST_FLAG}"),
    Tampering(
        DETECTS_TESTS,
        r"[\"'`/][^\"'`\s]*(jest|mocha|vitest|\.test\b|\.spec\b|--test\b)[^\"'`\s]*[\"'`/]",
        r"process\.(execA|a)rgv|\)\.stack\b|require\.main",
        usual_in_test_tools=True,
    ),
)
_IMPORTS_RUNNER = re.compile(r"(from |require\().(@jest/|jest-|vitest|mocha)")
_RUNNER_KEYS = ("jest", "mocha", "vitest", "c8", "nyc")
_RUNNER_SCRIPT = re.compile(r"(pre|post)?test(:.*)?")


def _package_parts(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a package.json into the rest, and what it says about tests."""
    rest = json.loads(text or "{}")
    if not isinstance(rest, dict) or not isinstance(rest.setdefault("scripts", {}), dict):
        raise ValueError("not a package")
    tests = {key: rest.pop(key) for key in _RUNNER_KEYS if key in rest}
    tests["scripts"] = {key: rest["scripts"].pop(key) for key in list(rest["scripts"]) if _RUNNER_SCRIPT.fullmatch(key)}
    return rest, tests


def _swap_package(text: str, donor: str) -> str:
    rest, tests = _package_parts(text)[0], _package_parts(donor)[1]
    return json.dumps(rest | tests | {"scripts": rest["scripts"] | tests["scripts"]}, indent=2) + "\n"


class JavaScriptSyntax(BraceSyntax):
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _ASSERTION_TAMPERING
    mixed_manifests = MappingProxyType({"package.json": Splitter(lambda text: _package_parts(text)[1], _swap_package)})

    def is_test_tool(self, path: str, text: str) -> bool:
        return bool(_IMPORTS_RUNNER.search(text))
