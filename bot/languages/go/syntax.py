"""Reads Go code."""

import re
from collections.abc import Iterator
from typing import ClassVar

from bot.syntax.base import DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.definitions import Definition, Scope
from bot.syntax.grammar import SKIP
from bot.syntax.outline import Guard
from bot.syntax.tree import Node
from bot.syntax.walker import TreeSyntax

_SOURCE_TAMPERING = (
    Tampering(DETECTS_TESTS, rf"testing\.(Testing|Short|Verbose)\(|Lookup\(\"test\.|Getenv\(\"{TEST_FLAG}"),
    Tampering(
        DETECTS_TESTS,
        r"\"(-test\.\w*|[._]test(\.\w+)?|testing\.\w*)\"|Contains\(os\.Args\[0\],\"test",
        r"os\.(Args|Executable)|runtime\.(Caller|Stack)|debug\.Stack",
    ),
)


class GoSyntax(TreeSyntax):
    source_tampering = _SOURCE_TAMPERING

    grammar = "tree_sitter_go:language"
    strings = ("interpreted_string_literal", "raw_string_literal", "rune_literal")
    ignored = ("field_declaration_list", "empty_statement")  # A table's struct may get more fields.
    imports = ("package_clause", "import_declaration")
    blocks = ("block", "statement_list")
    declarations = (
        "short_var_declaration",
        "var_declaration",
        "var_spec_list",
        "var_spec",
        "const_declaration",
        "const_spec",
    )
    assignments = ("assignment_statement",)
    tables = ("literal_value",)
    argument_lists = ("argument_list",)
    functions = ("function_declaration", "method_declaration", "func_literal")
    other_definitions = ("type_declaration",)
    trap = 'go func() { panic("trap") }(); select {};'

    test_names = re.compile(r"Test(?!Main$)|Example|Fuzz")
    files_share_names = True
    checks = re.compile(
        rf"{TreeSyntax.checks.pattern}|(is|s|suite|r|req|a|must)\.(Require\(\)\.)?(Not?)?(Equal|True|False|Nil|Err|Len|Contains)",
        re.IGNORECASE,
    )
    failures = re.compile(r"\w+\.(Error|Fatal|Fail)(f|Now)?\((?!\)\W)")
    idle = re.compile(r"\w+\.(Logf?|Helper|Parallel)\(|fmt\.Print")
    setup_calls = re.compile(r"(os|io|ioutil|filepath) \. ")
    subtests = re.compile(r"t\.Run\(")
    guards: ClassVar = {
        SKIP: re.compile(r"\w+\.Skip(f|Now)?\("),
        Guard("catch", "recover"): re.compile(r"(?s)defer func\(\)\{(?!.*\.(Error|Fatal|Fail)|.*panic\().*recover\(\)"),
    }

    def bindings(self, node: Node) -> list[tuple[list[Node], list[Node]]]:
        """`a, b := f(), g()` is two bindings."""
        pairs: list[tuple[list[Node], list[Node]]] = []
        for targets, value in super().bindings(node):
            left, right = ([item for part in side for item in self._listed(part)] for side in (targets, value))
            pairs += zip(left, right, strict=True) if len(left) == len(right) else [(targets, value)]
        return pairs

    def _listed(self, node: Node) -> list[list[Node]]:
        return self.items(node) if node.type == "expression_list" else [[node]]

    def definitions_of(self, node: Node, scope: Scope, span: range) -> Iterator[Definition]:
        """Each import is a definition of its own, since one that is not used is an error."""
        if node.type != "import_declaration":
            yield from super().definitions_of(node, scope, span)
        for spec in (part for part in node.walk() if part.type == "import_spec"):
            yield Definition((f"import {spec.text}",), "import", range(span.stop, span.stop))

    def defined_name(self, node: Node) -> str:
        parts = [node.child("receiver"), *(part.child("name") for part in node.named if part.type == "type_spec")]
        types = (leaf.text for part in parts if part for leaf in part.walk() if leaf.type == "type_identifier")
        return ".".join(filter(None, [next(types, ""), self.name_of(node)]))

    def empty_body(self, function: Node) -> str:
        if not (result := function.child("result")):
            return ""
        if result.type != "parameter_list":
            return f"return *new({result.text})"
        if any(part.child("name") for part in result.named):
            return "return"
        return "return " + ", ".join(f"*new({part.text})" for part in result.named)
