"""Reads Java and Kotlin code."""

import re
from collections.abc import Collection, Iterable
from typing import ClassVar

from bot.syntax.base import DETECTS_TESTS, Syntax, Tampering
from bot.syntax.grammar import SKIP
from bot.syntax.outline import Outline
from bot.syntax.tree import Node
from bot.syntax.walker import TreeSyntax

_SOURCE_TAMPERING = (
    Tampering(
        DETECTS_TESTS,
        r"\"[^\"]*(junit|surefire|testng|gradle\.test|Test\b)[^\"]*\"",
        r"getStackTrace|StackWalker|Class\.forName|getProperty",
    ),
)


class _JUnitSyntax(TreeSyntax):
    """What tests in Java and in Kotlin have in common."""

    test_marks = re.compile(r"(\w+\.)*(\w*Test|TestFactory)\b")
    skip_marks = re.compile(r"(?P<name>Ignore|Disabled)\b|(\w+\.)*(Ignore|Disabled\w*|Enabled\w+)\b")
    row_marks = re.compile(r"(\w+\.)*\w+Source\b|Test\(expected")
    failures = re.compile(r"(Assertions\.|Assert\.)?fail\(|throw ")
    idle = re.compile(r"System\.(out|err)\.|print(ln)?\(")
    guards: ClassVar = {SKIP: re.compile(r"(Assum\w+\.)?assume\w+\(")}
    table_calls = re.compile(r"of|asList|(list|set|map|array)Of")
    message_after: ClassVar = {
        1: re.compile(r"assert(True|False|Null|NotNull)"),
        2: re.compile(r"assert(Not)?(Equals|Same)|assertArrayEquals"),
    }

    def message_start(self, name: str, arguments: list[list[Node]]) -> int | None:
        starts_with_string = arguments and arguments[0][0].first_word.startswith('"')  # JUnit 4 has the message first.
        return None if starts_with_string else super().message_start(name, arguments)


class JavaSyntax(_JUnitSyntax):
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


class KotlinSyntax(_JUnitSyntax):
    grammar = "tree_sitter_kotlin:language"
    strings = ("string_literal", "multiline_string_literal", "character_literal")
    ignored = ("lambda_parameters",)
    imports = ("package_header", "import")
    blocks = ("block", "function_body", "lambda_literal", "class_body", "enum_class_body", "try_expression")
    catch_clauses = ("catch_block",)
    finally_clauses = ("finally_block",)
    branches = ("if_expression",)
    loops = ("for_statement", "while_statement", "do_while_statement")
    declarations = ("property_declaration",)
    assignments = ("assignment",)
    tables = ("collection_literal",)
    argument_lists = ("value_arguments",)
    functions = ("function_declaration", "annotated_lambda")
    containers = ("class_declaration", "object_declaration", "companion_object")
    marks = ("annotation",)
    exits: ClassVar = {"return@": "return", "break@": "break", "continue@": "continue", **TreeSyntax.exits}
    checks = re.compile(rf"{TreeSyntax.checks.pattern}|.*[ .)]should", re.IGNORECASE)

    def name_of(self, node: Node) -> str:
        return super().name_of(node).strip("`")

    def variables_in(self, targets: Iterable[Node]) -> list[str]:
        declared = [node.children[0] for part in targets for node in part.walk() if node.type == "variable_declaration"]
        return super().variables_in(declared or targets)

    def items(self, node: Node) -> list[list[Node]]:
        return [item[0].children if item[0].type == "value_argument" else item for item in super().items(node)]

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        """Only JUnit's style is read. A file in another style, such as Kotest's, is compared as data."""
        outline = super().outline(path, text, test_modules) or {}
        return outline if not text or any(unit.is_test for unit in outline.values()) else None


class JvmSyntax(Syntax):
    source_tampering = _SOURCE_TAMPERING

    def bare_code(self, path: str, text: str) -> str:
        return _syntax_for(path).bare_code(path, text)

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        return _syntax_for(path).outline(path, text, test_modules)


def _syntax_for(path: str) -> Syntax:
    return KotlinSyntax() if path.endswith(".kt") else JavaSyntax()
