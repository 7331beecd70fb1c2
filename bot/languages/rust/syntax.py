"""Reads Rust code."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

from bot.syntax.base import CHANGES_ASSERTIONS, DETECTS_TESTS, TEST_FLAG, Tampering
from bot.syntax.definitions import Definition, Scope
from bot.syntax.gaps import require_readable
from bot.syntax.mixed import Places, split_by_sections, tests_in
from bot.syntax.outline import Guard, Outline, OutlineStep, Unit
from bot.syntax.steps import StepReader
from bot.syntax.tree import ERROR, Node, compact
from bot.syntax.walker import TreeSyntax

_ASSERTION_TAMPERING = (Tampering(CHANGES_ASSERTIONS, r"macro_rules!(assert|assert_eq|assert_ne|panic)\b"),)
_SOURCE_TAMPERING = (
    *_ASSERTION_TAMPERING,
    Tampering(DETECTS_TESTS, r"cfg!\([^;{]*\btest\b\)|cfg(_attr)?\([^\]]*not\(test\)\)|#\[cfg\(test\)\]"),
    Tampering(DETECTS_TESTS, rf"\"(RUST_TEST_\w+|NEXTEST\w*|{TEST_FLAG})\""),
    Tampering(
        DETECTS_TESTS, r"\"[^\"]*(\btests?(\b|_)|deps)[^\"]*\"", r"current\(\)\.name\(|current_exe\(|Backtrace::"
    ),
)


_TEST_ITEMS = "#[cfg(test)]"  # The key of a module's test-only items.
_TEST_ONLY = re.compile(r"cfg\((all\()?test\b|([\w:]+::)?test$")
_DOC_LINES = re.compile(r"(?:^[ \t]*//[/!].*\n)+", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*```(.*)\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)
_NOT_RUN = re.compile(r"ignore|no_run|should_panic|compile_fail")
_RUST_FENCE = re.compile(rf"(rust|edition\d+|{_NOT_RUN.pattern}|[, ])*")
_MODULE_PATH = re.compile(r"[a-z_]+::")
_ITEM_KEYWORDS = ("fn", "struct", "enum", "mod", "trait", "type", "static", "macro_rules")


class RustSyntax(TreeSyntax):
    source_tampering = _SOURCE_TAMPERING
    test_tampering = _ASSERTION_TAMPERING
    mixed_manifests: ClassVar = {"Cargo.toml": split_by_sections(r"dev-dependencies|test\]\]|profile\.test")}

    grammar = "tree_sitter_rust:language"
    strings = ("string_literal", "raw_string_literal", "char_literal")
    ignored = ("empty_statement", "type_item")
    imports = ("use_declaration", "extern_crate_declaration")
    blocks = ("block", "unsafe_block", "else_clause", "declaration_list")
    branches = ("if_expression",)
    arms = ("match_arm",)
    loops = ("for_expression", "while_expression", "loop_expression")
    declarations = ("let_declaration", "const_item", "static_item")
    assignments = ("assignment_expression",)
    tables = ("array_expression", "field_initializer_list", "match_block")
    argument_lists = ("arguments", "token_tree")
    functions = ("function_item", "closure_expression", "async_block", "macro_definition")
    containers = ("mod_item", "impl_item", "macro_invocation")
    marks = ("attribute_item",)
    other_definitions = ("struct_item", "enum_item", "union_item", "trait_item", "type_item")
    trap = "::std::process::abort();"

    test_marks = re.compile(r"([\w:]*:)?(test|rstest|test_case)\b")
    skip_marks = re.compile(r"(?P<name>ignore|should_panic)\b|cfg(_attr)?\((?!test\)$)")
    row_marks = re.compile(r"(case|test_case)\b|should_panic\(expected")
    checks = re.compile(rf"{TreeSyntax.checks.pattern}|debug_assert", re.IGNORECASE)
    failures = re.compile(r"panic!")
    idle = re.compile(r"e?print(ln)?!|dbg!")
    guards: ClassVar = {
        Guard("skip", ""): re.compile(r"#!\[cfg\((?!test\)\])"),
        Guard("condition", "an assumption"): re.compile(r"prop_assume!"),
    }
    message_after: ClassVar = {1: re.compile(r"assert"), 2: re.compile(r"assert_(eq|ne)")}

    def qualifiers(self, text: str) -> re.Pattern[str]:
        return _MODULE_PATH

    def is_table(self, node: Node) -> bool:
        return super().is_table(node) or (node.type == "token_tree" and node.first_word != "(")

    def items(self, node: Node) -> list[list[Node]]:
        return [[arm] for arm in node.named] if node.type == "match_block" else super().items(node)

    def name_of(self, node: Node) -> str:
        name = node.child("name", "trait", "macro") or (node.child("type") if node.type == "impl_item" else None)
        return name.text if name else ""

    def body_of(self, node: Node) -> Node | None:
        """To the grammar, the inside of a macro is only tokens. Where that is code, parse it as such."""
        if node.type == "macro_definition":
            code = "{" + "".join(rule.children[-1].text for rule in node.named if rule.type == "macro_rule") + "}"
        elif node.type == "macro_invocation" and self.name_of(node) == "proptest":
            code = node.children[-1].text
            for tokens in node.children[-1].children:  # `fn holds(n in any())` is not Rust.
                code = code.replace(tokens.text, "()") if tokens.first_word == "(" else code
        else:
            return super().body_of(node)
        root = self.parse(code)
        if node.type == "macro_invocation":  # Its tests must not go unseen.
            require_readable(root)
        block = next((part for part in root.walk() if part.type == "block"), None)
        is_garbled = node.type == "macro_definition" and any(part.type == ERROR for part in root.walk())
        return None if is_garbled else block

    def definitions_of(self, node: Node, scope: Scope, span: range) -> Iterator[Definition]:
        if not node.type.startswith("macro_"):
            yield from super().definitions_of(node, scope, span)

    def defined_name(self, node: Node) -> str:
        return compact(node.children[:-1]) if node.type == "impl_item" else self.name_of(node)

    def empty_body(self, function: Node) -> str:
        result = function.child("return_type")
        return (
            "Ok(Default::default())" if result and "Result" in result.text.partition("<")[0] else "Default::default()"
        )

    def find_inline_tests(self, text: str) -> Places:
        """The file is parsed as the tokens of a macro. That needs no grammar rule, so no gap can hide a test."""
        tokens = next((node for node in self.parse(f"m!{{\n{text}\n}}").walk() if node.type == "token_tree"), None)
        if tokens is None or tokens.start != len("m!"):
            raise SyntaxError("The brackets do not match.")
        places: Places = defaultdict(list)
        shift = len("m!{\n")
        _add_places(tokens, shift, (), places)
        return {key: [(start - shift, end - shift) for start, end in spans] for key, spans in places.items()}

    def outline_inline_tests(self, text: str) -> Outline:
        outline: Outline = {}
        for key, tests in tests_in(text, self.find_inline_tests).items():
            if key[-1] == _TEST_ITEMS:
                outline |= {(*key[:-1], *names): unit for names, unit in (self.outline("", tests, ()) or {}).items()}
            else:
                outline[key] = self._doctest(key[-1].rpartition(" ")[2], tests)
        return outline

    def _doctest(self, name: str, comment: str) -> Unit:
        steps: list[OutlineStep] = []
        for kind, example in _FENCE.findall(re.sub(r"(?m)^[ \t]*//[/!] ?(#( |$))?", "", comment)):
            if _RUST_FENCE.fullmatch(kind.strip()) and "ignore" not in kind:
                root = self.parse(f"{{{example}}}")
                require_readable(root)
                reader = StepReader(self, {}, _MODULE_PATH, frozenset(Guard("skip", w) for w in _NOT_RUN.findall(kind)))
                reader.block(root.children)
                steps += reader.steps
        return Unit((name,), True, tuple(steps), comment)


def _add_places(module: Node, position: int, scope: tuple[str, ...], places: Places) -> None:
    """Add the places of a module's doctests and test-only items. Its text starts at `position`."""
    text, tokens = module.source, module.children[1:-1]
    first = tokens[0].start if tokens else module.end - 1
    inner_docs = [doc for doc in _DOC_LINES.finditer(text, position, first) if "//!" in doc[0]]
    places[*scope, "//!"] = [next((doc.span() for doc in inner_docs if "```" in doc[0]), (position, position))]
    position = inner_docs[-1].end() if inner_docs else position
    for item in _items(tokens):
        start, end = item[0].start, item[-1].end
        attributes = (compact(token.children[1:-1]) for before, token in pairwise(item) if before.text == "#")
        if any(map(_TEST_ONLY.match, attributes)):
            places[*scope, _TEST_ITEMS].append((position, end))
        else:
            name = _item_name(item)
            docs = [doc.span() for doc in _DOC_LINES.finditer(text, position, start) if "```" in doc[0]]
            places.setdefault((*scope, name), docs or [(start, start)])
            if item[-1].first_word == "{" and re.match(r"(mod|impl|trait)\b", name):
                _add_places(item[-1], item[-1].start + 1, (*scope, name), places)
        position = end
    places[*scope, _TEST_ITEMS].append((position, position))


def _items(tokens: list[Node]) -> Iterator[list[Node]]:
    """Group tokens into items. An item ends with a semicolon, or with a body that nothing continues."""
    item: list[Node] = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        item.append(token)
        starts_item = following is None or following.text == "#" or following.text.isidentifier()
        ends_body = token.first_word == "{" and starts_item and not (following and following.text in ("else", "as"))
        if token.text == ";" or ends_body or following is None:
            yield item
            item = []


def _item_name(item: list[Node]) -> str:
    words = [token.text for token in item if token.text.isidentifier()]
    for index, word in enumerate(words[:-1]):
        if word == "impl":
            return " ".join(words[index:])
        if word in _ITEM_KEYWORDS:
            return f"{word} {words[index + 1]}"
    return " ".join(words[:3])
