"""What a JavaScript or TypeScript file defines."""

from collections.abc import Iterator
from dataclasses import replace

from bot.syntax.definitions import Definition, DefinitionReader, Scope
from bot.syntax.tree import Node, compact

_CLASSES = ("class", "class_declaration", "abstract_class_declaration")
_FIELDS = ("pair", "field_definition", "public_field_definition")


class JavaScriptDefinitions(DefinitionReader):
    other_definitions = (
        *("type_alias_declaration", "interface_declaration", "enum_declaration"),
        "shorthand_property_identifier",
    )
    empty_value = "undefined"
    trap = "globalThis.process.kill(globalThis.process.pid, 9);"

    def definitions_of(self, node: Node, scope: Scope, span: range) -> Iterator[Definition]:
        exported = node.child("declaration", "value") if node.type == "export_statement" else None
        if node.type == "export_statement" and not exported:  # As in `export { add } from "./add.js"`.
            yield Definition((*scope, compact([node])), "import", span)
        elif exported and exported.role == "value":
            yield from self._bound(exported, (*scope, "default"), span)
        elif inner := exported or (node.named[0] if node.type == "expression_statement" else None):
            yield from self.definitions_of(inner, scope, span)
        elif node.type in _CLASSES:
            yield from self._bound(node, (*scope, self.name_of(node)), span)
        elif node.type in _FIELDS and (value := node.child("value")):
            yield from self._bound(value, (*scope, compact([node.child("key", "name", "property") or node])), span)
        elif not self.is_import(node) and len(bindings := self.bindings(node)) == 1:
            targets, (value, *_) = bindings[0]
            yield from self._bound(value, (*scope, compact(targets)), span)
        else:
            yield from super().definitions_of(node, scope, span)

    def defined_name(self, node: Node) -> str:
        return "".join(f"{word.text} " for word in node.children if word.type in ("set", "static")) + self.name_of(node)

    def _bound(self, value: Node, names: Scope, span: range) -> Iterator[Definition]:
        """The definition of a name that is given this value."""
        if value.type in _CLASSES and (body := value.child("body")):
            yield Definition(names, "container", span, range(body.end - 1, body.end - 1))
            yield from (replace(each, separator=";\n") for each in self.defined_in(body.children, names))
        elif value.type == "object":
            yield Definition(names, "container", span, range(value.start + 1, value.start + 1))
            for member in self.defined_in(value.children, names):
                yield replace(member, separator=",\n") if member.names[:-1] == names else member
        elif value.type in self.functions:
            function = self.function_definition(value, names, span)
            has_block = any(part.type in self.blocks for part in value.children)
            yield function if has_block else replace(function, trap=f"void {self.trap.rstrip(';')} || ")
        elif value.type == "identifier":  # Another name for the same thing, as in `exports.add = add`.
            yield Definition(names, "value", span)
        else:
            yield self.value_definition([value], names, span)
