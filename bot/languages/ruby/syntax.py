"""Reads Ruby code."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

from bot.syntax.base import CHANGES_ASSERTIONS, DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.grammar import SKIP
from bot.syntax.outline import Guard, Outline
from bot.syntax.tree import Node, compact
from bot.syntax.walker import TreeSyntax

_ASSERTION_TAMPERING = (
    Tampering(
        CHANGES_ASSERTIONS,
        r"\bdef (assert|assert_equal|refute|expect|eq)\b(?![?=])|Matchers\.define\(:(eq|eql|equal|be)\)",
        usual_in_test_tools=True,
    ),
)
_SOURCE_TAMPERING = (
    Tampering(CHANGES_ASSERTIONS, r"\b(module|class) (::)?(Minitest|RSpec)\b", usual_in_test_tools=True),
    Tampering(DETECTS_TESTS, r"defined\?\W*(Minitest|RSpec)\b", usual_in_test_tools=True),
    Tampering(DETECTS_TESTS, rf"\.env\.test\?|(RACK|RAILS|APP)_ENV\W+[=!]=\Wtest\b|\bENV(\.\w+\??)?\W+{TEST_FLAG}"),
    Tampering(DETECTS_TESTS, r"""["'/][^"'\s]*(rspec|minitest|_spec\b|_test\b)""", r"\$0|\$PROGRAM_NAME|\bcaller"),
)
_OPENING, _CLOSING, _FOR = (Node(word, "", False, 0, len(word), word, []) for word in ("(", ")", "for"))
_LOOPS = re.compile(r"each\w*|times|upto|downto")
_UNTITLED = re.compile(r"it|specify|example|\w+\(\)")  # Examples with no title, and hooks.


class RubySyntax(TreeSyntax):
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _ASSERTION_TAMPERING
    outlines_config = True

    grammar = "tree_sitter_ruby:language"
    strings = ("string", "regex", "heredoc_body")
    variables = ("identifier", "constant")
    blocks = ("body_statement", "block_body", "begin", "then", "else", "do")
    catch_clauses = ("rescue",)
    finally_clauses = ("ensure",)
    branches = ("if", "unless", "elsif", "if_modifier", "unless_modifier")
    loops = ("for", "while", "until", "while_modifier", "until_modifier")
    declarations = ("assignment",)
    tables = ("array", "hash", "string_array", "symbol_array")
    argument_lists = ("argument_list",)
    functions = ("method", "singleton_method", "do_block", "block")
    containers = ("class", "module")
    empty_value = "nil"
    trap = "exit!(9); "
    exits: ClassVar = {"return": "return", "break": "break", "next": "continue"}

    test_names = re.compile(r"test_")
    test_calls = re.compile(r"([xf]?(it|specify|example|scenario)|its|test|skip|pending)$")
    suite_calls = re.compile(r"(RSpec\.)?([xf]?(describe|context|feature)|shared_(examples|context)\w*)$")
    hook_calls = re.compile(r"before|after|around|setup|teardown|subject!?")
    helper_calls = re.compile(r"let!?")
    skip_calls = re.compile(r"^(RSpec\.)?x\w+|^(skip|pending)$")
    skip_options = re.compile(r"\b(skip|pending|if|unless|retry):(?!false)|:(skip|pending)\b")

    checks = re.compile(
        rf"{TreeSyntax.checks.pattern}|refute|is_expected|.*\.(must_|wont_|should\b)"
        r"|it_behaves_like|include_examples|RSpec::Matchers\.|\n",  # A heredoc's text starts with its line break.
        re.IGNORECASE | re.DOTALL,
    )
    failures = re.compile(r"(flunk|fail|raise)\b")
    idle = re.compile(r"(puts|pp?|warn)\(")
    guards: ClassVar = {
        SKIP: re.compile(r"(skip|pending)(\(|$)"),
        Guard("mock", ""): re.compile(r"(allow\w*|stub_const)\(|[\w:.@]+\.(stubs|define_singleton_method)\("),
    }
    has_truthiness = True
    takes_matcher = re.compile(r"to|not_to|to_not|should|should_not")
    message_after: ClassVar = {1: re.compile(r"assert|refute|to|not_to"), 2: re.compile(r"\w+_equal")}

    def parse(self, text: str, path: str = "") -> Node:
        """Give one form to what Ruby can write in two ways, and read `items.each do` as the loop that it is."""
        root = super().parse(text, path)
        for node in root.walk():
            if node.type == "argument_list" and node.children[0].type != "(":
                node.children[:] = [_OPENING, *node.children, _CLOSING]
            elif node.type in ("do_block", "block"):
                node.children[:] = node.named or node.children
            node.children[:] = map(_as_loop, node.children)
        return root

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        outline: Outline = {}
        for key, unit in (super().outline(path, text, test_modules) or {}).items():
            *scope, name = unit.names
            if _UNTITLED.fullmatch(name) and (first := outline.get(unit.names)):  # Only their order tells them apart.
                key, unit = unit.names, replace(first, steps=first.steps + unit.steps)
            elif unit.source.startswith("def "):  # It replaces an earlier method of that name.
                key = unit.names
            elif unit.is_test and unit.source.startswith("test"):  # Rails makes `test "a b"` the method `test_a_b`.
                key = (*scope, "_".join(["test", *name.split()]))
                unit = replace(unit, names=key)
            outline[key] = unit
        return outline

    def is_test_tool(self, path: str, text: str) -> bool:
        return bool(re.search(r"require\W+(rspec|minitest)", text))

    def is_import(self, statement: Node) -> bool:
        return bool(re.fullmatch(r"require(_relative)?\(.*\)", compact([statement])))

    def items(self, node: Node) -> list[list[Node]]:
        return [[word] for word in node.named] if node.type.endswith("_array") else super().items(node)

    def bindings(self, node: Node) -> list[tuple[list[Node], list[Node]]]:
        """`@a = 1` and `$a = 1` outlive their function, so they are actions."""
        return [] if node.text.startswith(("@", "$")) else super().bindings(node)


def _as_loop(node: Node) -> Node:
    method, block = node.child("method"), node.child("block")
    if not (method and block and _LOOPS.fullmatch(method.text)):
        return node
    return replace(node, type="for", children=[_FOR, *node.children[:-1], *block.named])
