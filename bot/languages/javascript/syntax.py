"""Reads JavaScript and TypeScript code."""

import json
import re
from typing import Any, ClassVar

from bot.languages.javascript.definitions import JavaScriptDefinitions
from bot.syntax.base import CHANGES_ASSERTIONS, DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.grammar import NEVER, NOT_AWAITED, SKIP
from bot.syntax.mixed import Splitter
from bot.syntax.outline import Guard, Guards
from bot.syntax.tree import Node, compact, parse
from bot.syntax.walker import TreeSyntax

_ASSERTION_TAMPERING = (
    Tampering(
        CHANGES_ASSERTIONS,
        r"\b(assert|chai\.\w+|(Assertion|Test)\.prototype|require\(.(node:)?assert[^)]*\))(\.strict)?\.(\w*[eE]qual|ok|throws|match|assert)=(?![=>])",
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
_JAVASCRIPT = "tree_sitter_javascript:language"
_TYPESCRIPT = "tree_sitter_typescript:language_typescript"
_TSX = "tree_sitter_typescript:language_tsx"
_T = r"[a-z]?\d?t\d?\."  # What ava, tape and tap pass to a test: `t`, or in a subtest `st`, `t2` and the like.
# Those of node:assert imported by name, of ava, tape and tap, and Testing Library's queries, which throw.
_OTHER_CHECKS = (
    rf"({_T})?((not)?(deep)?(strict|loose)?equal|(not)?ok|throws(Async)?|rejects|doesNot\w+)"
    rf"|{_T}(is|not|true|false|truthy|falsy|like|snapshot|(if)?err(or)?|\w*(equals?|equivalent|deeply)"
    r"|(is)?(not)?(strict)?(same|match|regex|throws(Async)?)|isNot)"
    r"|(\w+\.)?(get|find)(All)?By(Text|Role|TestId)"
)
_IMPORTS = re.compile(r".*\b(require|import)\(|.use strict")
_IMPORTS_MODULE = re.compile(r"""\b(\w+)(?: = require\(| from )["']\.""")
_PROMISE = re.compile(r"\.(then|catch)\(")
_PASSES_ERROR_ON = re.compile(r"\b(throw|done|fail|reject|expect|assert)")
_IMPORTS_RUNNER = re.compile(r"(from |require\().(@jest/|jest-|vitest|mocha|(ava|tape)[\"'/])")
_RUNNER_KEYS = ("jest", "mocha", "vitest", "ava", "tap", "c8", "nyc")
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


class JavaScriptSyntax(JavaScriptDefinitions, TreeSyntax):
    jsonc_names = ("[tj]sconfig[^/]*", "deno", "biome", "turbo", "tslint", "typedoc", "rush", "nx", "api-extractor")
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _ASSERTION_TAMPERING
    mixed_manifests: ClassVar = {"package.json": Splitter(lambda text: _package_parts(text)[1], _swap_package)}

    strings = ("string", "template_string", "regex")
    variables = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
    ignored = (
        *("type_annotation", "type_arguments", "type_parameters"),
        "type_alias_declaration",
        "interface_declaration",
        "empty_statement",
        "hash_bang_line",
    )
    casts = ("as_expression", "satisfies_expression", "non_null_expression", "type_assertion")
    imports = ("import_statement",)
    wrappers = ("expression_statement", "export_statement")
    blocks = ("statement_block", "else_clause", "try_statement")
    catch_clauses = ("catch_clause",)
    finally_clauses = ("finally_clause",)
    loops = ("for_statement", "for_in_statement", "while_statement", "do_statement")
    declarations = ("lexical_declaration", "variable_declaration", "using_declaration", "variable_declarator")
    assignments = ("assignment_expression",)
    tables = ("array", "object")
    argument_lists = ("arguments",)
    functions = (
        *("function_declaration", "function_expression", "arrow_function", "method_definition"),
        *("generator_function_declaration", "generator_function"),
    )
    spelling = ("function", "=>")

    test_calls = re.compile(r"([xf]?it|x?test|specify|tape)\b(?!\.(macro|onFinish|onFailure|createStream))")
    suite_calls = re.compile(r"([xf]?describe|suite|x?context|test\.describe)\b")
    hook_calls = re.compile(r"(test\.(serial\.)?)?(before|after)(Each|All)?(\.always)?")
    skip_calls = re.compile(r"^x\w+|\.(skip|todo|failing|fails|(skip|run|todo|failing)If|if)\b")
    skip_options = re.compile(r"\b(skip|todo|fails|retry|retries):(?!false)")

    checks = re.compile(
        rf"{TreeSyntax.checks.pattern}|[^{{]*\.(should\.|expect\()|(await |return )*({_OTHER_CHECKS})\(", re.IGNORECASE
    )
    failures = re.compile(rf"(assert\.|{_T})?fail\(|throw\b")
    idle = re.compile(rf"console\.|{_T}(log|comment)\(")
    check_counts = re.compile(r"\w+\.(plan|assertions|hasAssertions)\(")
    subtests = re.compile(rf"(await )?{_T}test\(")
    guards: ClassVar = {
        Guard("mock", ""): re.compile(
            r"(jest|vi)\.(mock|doMock)\(.\.|(jest|vi)\.spyOn\(.*\)\.mock|(t\.)?mock\.method\(|sinon\.stub\("
        ),
        SKIP: re.compile(
            rf"(return )?\w+\.(skip|todo)\(|{_T}\w+\(.*[\"'`],\{{[^{{}}]*\b(skip|todo):(?!false)[^{{}}]*\}}\)$"
        ),
        Guard("wrapper", "retries"): re.compile(r"jest\.retryTimes\(|this\.retries\("),
        Guard("condition", "an assumption"): re.compile(r"fc\.pre\("),
    }
    late_checks = re.compile(r"expect\(.*\)\.(resolves|rejects)\.|assert\.rejects\(|t\.\w*[tT]hrowsAsync\(", re.DOTALL)
    has_truthiness = True
    identities = ("toBe", "toStrictEqual")
    message_after: ClassVar = {
        1: re.compile(r"assert|ok|notOk|true|false|truthy|falsy"),
        2: re.compile(r"(?i)(deep)?(strict|loose)?equal|is|same"),
    }
    error_after: ClassVar = {"toThrow": 0, "toThrowError": 0, "throw": 0, "throws": 1, "throwsAsync": 1, "rejects": 1}
    looser: ClassVar = {
        "strictEqual": "equal",
        "deepStrictEqual": "deepEqual",
        "equal": "looseEqual",
        "deepEqual": "deepLooseEqual",
        "toStrictEqual": "toEqual",
        "toBe": "toEqual",
        "toBeTruthy": "toBeDefined",
    }

    def parse(self, text: str, path: str = "") -> Node:
        """TSX is the second choice for JavaScript, since it accepts most of Flow's types."""
        if path.endswith(("ts", ".tsx")):
            return parse(text, [_TSX if path.endswith(".tsx") else _TYPESCRIPT], self.strings)
        return parse(text, [_JAVASCRIPT, _TSX], self.strings)

    def is_test_tool(self, path: str, text: str) -> bool:
        return bool(_IMPORTS_RUNNER.search(text))

    def qualifiers(self, text: str) -> re.Pattern[str]:
        """`calc.add` reads as `add`, where `calc` is one of the project's modules."""
        modules = _IMPORTS_MODULE.findall(text)
        return re.compile(rf"({'|'.join(modules)})\.") if modules else NEVER

    def is_import(self, statement: Node) -> bool:
        if statement.type in (*self.declarations, *self.assignments, "call_expression", "await_expression", "string"):
            return bool(_IMPORTS.match(self.outer_code([statement])))
        return super().is_import(statement)

    def deferred_guards(self, statement: Node, is_returned: bool) -> Guards | None:
        """Checks in a promise count only if the test waits for them, and no `catch` drops their failure."""
        if self.bindings(statement) or not _PROMISE.search(self.outer_code([statement])):
            return None
        guards = set()
        if not is_returned and statement.first_word not in ("await", "return"):
            guards.add(NOT_AWAITED)
        calls = (node for node in statement.walk(self.argument_lists) if node.type == "call_expression")
        handlers = (call.children[-1] for call in calls if self.outer_code([call]).endswith(".catch()"))
        if not all(_PASSES_ERROR_ON.search(compact([handler])) for handler in handlers):
            guards.add(Guard("catch", "promise"))
        return frozenset(guards)
