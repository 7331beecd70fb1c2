"""Reads Java code. Kotlin has no parser here, so its tests are compared as data."""

import re
from collections.abc import Collection
from typing import ClassVar

from bot.syntax.base import DETECTS_TESTS, Tampering
from bot.syntax.definitions import Definition
from bot.syntax.grammar import SKIP
from bot.syntax.outline import Outline
from bot.syntax.tree import Node, compact
from bot.syntax.walker import TreeSyntax

_SOURCE_TAMPERING = (
    Tampering(
        DETECTS_TESTS,
        r"\"[^\"]*(junit|surefire|testng|gradle\.test|Test\b)[^\"]*\"",
        r"getStackTrace|StackWalker|Class\.forName|getProperty",
    ),
)


class JavaSyntax(TreeSyntax):
    source_tampering = _SOURCE_TAMPERING

    grammar = "tree_sitter_java:language"
    strings = ("string_literal", "character_literal")
    imports = ("package_declaration", "import_declaration")
    blocks = (
        *("block", "constructor_body", "class_body", "interface_body", "enum_body", "enum_body_declarations"),
        *("try_statement", "try_with_resources_statement", "resource_specification"),
    )
    catch_clauses = ("catch_clause",)
    finally_clauses = ("finally_clause",)
    loops = ("for_statement", "enhanced_for_statement", "while_statement", "do_statement")
    declarations = (
        "local_variable_declaration",
        "field_declaration",
        "constant_declaration",
        "variable_declarator",
        "resource",
    )
    assignments = ("assignment_expression",)
    tables = ("array_initializer", "element_value_array_initializer")
    argument_lists = ("argument_list",)
    functions = ("method_declaration", "constructor_declaration", "lambda_expression")
    containers = ("class_declaration", "interface_declaration", "enum_declaration", "record_declaration")
    marks = ("annotation", "marker_annotation")
    trap = "Runtime.getRuntime().halt(9);"

    test_marks = re.compile(r"(\w+\.)*(\w*Test|TestFactory)\b")
    skip_marks = re.compile(r"(?P<name>Ignore|Disabled)\b|(\w+\.)*(Ignore|Disabled\w*|Enabled\w+)\b")
    row_marks = re.compile(r"(\w+\.)*\w+Source\b|Test\(expected")
    checks = re.compile(rf"{TreeSyntax.checks.pattern}|(\w+\.)+assert|[^{{]*\.(andExpect|verify)\w*\(", re.IGNORECASE)
    failures = re.compile(r"(Assertions\.|Assert\.)?fail\(|throw ")
    idle = re.compile(r"System\.(out|err)\.")
    guards: ClassVar = {SKIP: re.compile(r"(Assum\w+\.)?assume\w+\(")}
    table_calls = re.compile(r"of|asList")
    takes_matcher = re.compile(r"assertThat")
    message_after: ClassVar = {
        1: re.compile(r"assert(True|False|Null|NotNull)"),
        2: re.compile(r"assert(Not)?(Equals|Same)|assertArrayEquals"),
    }

    def message_start(self, name: str, arguments: list[list[Node]]) -> int | None:
        starts_with_string = arguments and arguments[0][0].first_word.startswith('"')  # JUnit 4 has the message first.
        return None if starts_with_string else super().message_start(name, arguments)

    def bare_code(self, path: str, text: str) -> str:
        return super().bare_code(path, text) if path.endswith(".java") else ""

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        return super().outline(path, text, test_modules) if path.endswith(".java") else None

    def definitions(self, path: str, text: str) -> list[Definition]:
        return super().definitions(path, text) if path.endswith(".java") else []

    def defined_name(self, node: Node) -> str:
        """An overload has a name of its own."""
        parameters = node.child("parameters") if node.type in self.functions else None
        types = (compact([part.child("type") or part]) for part in (parameters.named if parameters else ()))
        return self.name_of(node) + (f"({','.join(types)})" if parameters else "")

    def empty_body(self, function: Node) -> str:
        result = function.child("type")
        plain = {"boolean_type": "false", "integral_type": "0", "floating_point_type": "0"}
        return f"return {plain.get(result.type, 'null')};" if result and result.type != "void_type" else ""
