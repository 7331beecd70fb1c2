"""What a source file defines: its functions, classes and constants, and the imports that they need."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from bot.syntax.grammar import Grammar
from bot.syntax.tree import Node, compact

Scope = tuple[str, ...]


@dataclass(frozen=True)
class Definition:
    """Places are counted in characters."""

    names: Scope  # Its classes or modules, then its own name. An import's name is its text.
    kind: Literal["function", "container", "value", "import"]
    span: range  # With its decorators.
    body: range = range(0)  # A function's code, or a value. In a container, the place where members can be added.
    empty: str = ""  # A body that does nothing.
    trap: str = ""  # Code for the start of a function's body that ends the process.
    separator: str = "\n"  # What follows it in its container.
    parameters: range = range(0)  # With their parentheses.

    def head(self, text: str) -> str:
        """The text before the body, such as a function's signature."""
        return text[self.span.start : max(self.body.start, self.span.start)]

    def parameter_list(self, text: str) -> str:
        """The text between a function's parentheses."""
        return text[self.parameters.start : self.parameters.stop][1:-1]


def spliced(text: str, edits: Iterable[tuple[range, str]]) -> str:
    """Replace these parts of the text. They must not overlap. Insertions at one place keep their order."""
    parts, position = [], 0
    for place, replacement in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop)):
        parts += [text[position : place.start], replacement]
        position = max(position, place.stop)
    return "".join([*parts, text[position:]])


class DefinitionReader(Grammar):
    """Finds the definitions in a tree-sitter tree."""

    other_definitions: tuple[str, ...] = ()  # Node types, such as a struct's. A stub has these as they are.
    empty_value = ""  # As in `x = nil`. Leave it out if variables have types.
    trap = ""  # A statement that ends the process at once, whoever catches errors.

    def defined_in(self, nodes: Iterable[Node], scope: Scope = ()) -> Iterator[Definition]:
        start = None
        for outer in (node for node in nodes if node.is_named):
            start = outer.start if start is None else start
            if outer.type not in self.marks:
                yield from self.definitions_of(outer, scope, range(start, outer.end))
                start = None

    def definitions_of(self, node: Node, scope: Scope, span: range) -> Iterator[Definition]:
        """Yield what one statement defines, and then what that holds."""
        name, body = self.defined_name(node), self.body_of(node)
        if self.is_import(node):
            yield Definition((*scope, compact([node])), "import", span)
        elif name and body and node.type in self.containers:
            end = [leaf for leaf in node.walk() if not leaf.children][-1].start
            yield Definition((*scope, name), "container", span, range(end, end))
            yield from self.defined_in(body.children, (*scope, name))
        elif name and body and node.type in self.functions:
            yield self.function_definition(node, (*scope, name), span)
        elif bindings := self.bindings(node):
            targets, value = bindings[0]
            names = (*scope, compact(targets))
            if self.empty_value and value and len(bindings) == 1:
                yield self.value_definition(value, names, span)
            else:
                yield Definition(names, "value", span)
        elif node.type in self.other_definitions + self.containers + self.functions:
            yield Definition((*scope, name or compact([node])), "value", span)

    def function_definition(self, node: Node, names: Scope, span: range) -> Definition:
        body = self.body_of(node) or node
        has_braces = body.type in self.blocks + self.other_definitions and body.text.startswith("{")
        inside = range(body.start + has_braces, body.end - has_braces)
        listed = node.child("parameters")
        parameters = range(listed.start, listed.end) if listed and listed.text.startswith("(") else range(0)
        return Definition(names, "function", span, inside, self.empty_body(node), self.trap, parameters=parameters)

    def value_definition(self, value: list[Node], names: Scope, span: range) -> Definition:
        return Definition(names, "value", span, range(value[0].start, value[-1].end), self.empty_value)

    def defined_name(self, node: Node) -> str:
        """A name that no other definition in its container has."""
        return self.name_of(node)

    def empty_body(self, function: Node) -> str:
        return self.empty_value
