"""A syntax tree from tree-sitter, as plain values. A grammar is loaded when the first file needs it."""

import importlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter

ERROR = "ERROR"  # The type of a node for text that the grammar does not accept.
_WORD_CHARACTERS = re.compile(r"[\w$]{2}")


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Node:
    type: str
    role: str  # Its field name in its parent, such as "body". May be empty.
    is_named: bool  # False for keywords and punctuation.
    start: int  # Counted in characters.
    end: int
    source: str  # The whole text.
    children: list["Node"]

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def named(self) -> list["Node"]:
        return [child for child in self.children if child.is_named]

    def child(self, *roles: str) -> "Node | None":
        return next((child for child in self.children if child.role in roles), None)

    def walk(self, closed: Collection[str] = ()) -> Iterator["Node"]:
        """Yield this node and all below it, in order. Nodes of the `closed` types are not entered."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            if node.type not in closed:
                stack += reversed(node.children)

    def words(self, closed: Collection[str] = ()) -> list[str]:
        """Return the text of each leaf. A node of a `closed` type becomes `()`."""
        leaves = (node for node in self.walk(closed) if not node.children or node.type in closed)
        return ["()" if node.type in closed else node.text for node in leaves]

    @property
    def first_word(self) -> str:
        return next(node.text for node in self.walk() if not node.children)


def compact(nodes: Iterable[Node], closed: Collection[str] = ()) -> str:
    """Return the code without comments or layout, for patterns to search."""
    parts = [""]
    for word in (word for node in nodes for word in node.words(closed)):
        parts.append(f" {word}" if _WORD_CHARACTERS.match(parts[-1][-1:] + word[:1]) else word)
    return "".join(parts)


def written(nodes: list[Node]) -> str:
    """Return a run of nodes as it stands in the file."""
    return nodes[0].source[nodes[0].start : nodes[-1].end].rstrip(";")


def parse(text: str, grammars: Iterable[str], atoms: Collection[str]) -> Node:
    """Parse with the first grammar that accepts the text, or else with the first one. This never fails.

    A grammar is named as `module:function`. Comments are left out, and nodes of the `atoms` types become leaves.
    """
    content, trees = text.encode(errors="replace"), []
    for grammar in grammars:
        trees.append(_parser(grammar).parse(content))
        if not trees[-1].root_node.has_error:
            return _convert(trees[-1].root_node, text, atoms)
    return _convert(trees[0].root_node, text, atoms)


def _parser(grammar: str) -> "tree_sitter.Parser":
    """A new one for each text, since threads cannot share a parser."""
    import tree_sitter

    module, _, function = grammar.partition(":")
    language = getattr(importlib.import_module(module), function)
    return tree_sitter.Parser(tree_sitter.Language(language()))


def _convert(root: "tree_sitter.Node", text: str, atoms: Collection[str]) -> Node:
    offset = _character_offsets(text)
    top = Node(root.type, "", True, 0, len(text), text, [])
    stack = [(root, top)]
    while stack:  # Not by recursion: a long chain of operators is a very deep tree.
        parent, node = stack.pop()
        position = node.start
        for index, child in enumerate(parent.children):
            start, end = offset(child.start_byte), offset(child.end_byte)
            node.children.extend(_unlisted(text, position, start))
            position = end
            if child.type.endswith("comment") or not text[start:end].strip():
                continue
            role = parent.field_name_for_child(index) or ""
            node.children.append(Node(child.type, role, child.is_named, start, end, text, []))
            if child.child_count and child.type not in atoms:
                stack.append((child, node.children[-1]))
        node.children.extend(_unlisted(text, position, node.end))
    return top


def _unlisted(text: str, start: int, end: int) -> list[Node]:
    """Return leaves for the text between two nodes. A grammar may hide tokens, but no code must be lost."""
    if start >= end or text[start:end].isspace():
        return []
    spans = (word.span() for word in re.compile(r"\S+").finditer(text, start, end))
    return [Node("text", "", False, first, last, text, []) for first, last in spans]


def _character_offsets(text: str) -> Callable[[int], int]:
    """Return a function from tree-sitter's offsets, which count bytes, to offsets in the text."""
    if text.isascii():
        return int
    offsets = [index for index, character in enumerate(text) for _ in character.encode(errors="replace")]
    return [*offsets, len(text)].__getitem__
