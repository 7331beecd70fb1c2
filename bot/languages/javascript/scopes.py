"""What a JavaScript or TypeScript file exports, and what each name in it refers to."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping

from bot.languages.javascript.syntax import JavaScriptSyntax
from bot.languages.references import Reference
from bot.syntax.tree import ERROR, Node, compact, parse

OWN = ""  # As a reference's module: what the file declares, whether or not it exports it.

Meanings = Mapping[str, Reference | None]  # None for a variable whose value syntax cannot tell.

_FUNCTIONS = JavaScriptSyntax.functions
_SIGNATURES = ("function_signature", "method_signature", "abstract_method_signature", "function_type", "call_signature")
_SCOPES = (*_FUNCTIONS, *_SIGNATURES, "constructor_type", "construct_signature", "index_signature")
_CLASSES = ("class", "class_declaration", "abstract_class_declaration")
_NAMES = ("identifier", "type_identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_MEMBERS = ("member_expression", "nested_type_identifier", "nested_identifier")
_DECLARES = re.compile(r".*_(declaration|declarator|signature|parameter|clause)|class|.*function.*|(internal_)?module")
_PROBE = re.compile(r"typeof (?:[\w$]+\.)*([\w$]+) *[=!]=|\.([\w$]+) *(?:\?|&&|\|\|)|if \(!?[\w$.]+\.([\w$]+)\)")
_NOT_BOUND = ("right", "key", "value", "type", "decorator")


def grammars_for(path: str) -> list[str]:
    """TSX is the second choice for JavaScript, since it accepts most of Flow's types."""
    if path.endswith("ts"):
        return ["tree_sitter_typescript:language_typescript"]
    return [
        *([] if path.endswith(".tsx") else ["tree_sitter_javascript:language"]),
        "tree_sitter_typescript:language_tsx",
    ]


def read_tree(path: str, text: str) -> Node:
    return parse(text, grammars_for(path), ("string", "regex"))


class JavaScriptModule:
    def __init__(self, path: str, text: str) -> None:
        self._root = read_tree(path, text)
        self._is_readable = not any(node.type == ERROR for node in self._root.walk())
        self.meanings = _meanings(self._root)
        self.exports: dict[str, Reference | None] = {}
        self.stars: list[Reference] = []
        # Whether it may export more than is listed. Past a gap in the grammar, any of its words may be an export.
        self.is_open = not self._is_readable and re.search(r"export\s*(type\s*)?[*=]", text) is not None
        self.unsure = set() if self._is_readable else set(re.findall(r"[\w$]+", text))
        self.is_commonjs = False
        self.classes = {_text(node.child("name")): node for node in _own_nodes(self._root) if node.type in _CLASSES}
        for node in self._root.children:
            if node.type == "export_statement":
                self._read_export(node)
        self._read_commonjs()

    def references(self) -> Iterator[Reference]:
        imports = {name: meaning for name, meaning in self.meanings.items() if meaning}
        text = self._root.source
        probed = {name for found in _PROBE.findall(text) for name in found}
        starts = [found.end() for found in re.finditer("\n", text)]
        for node, reference in self._uses(self._root, imports):
            is_import = reference.module != OWN and node.type in ("import_statement", "export_statement")
            if is_import or (self._is_readable and probed.isdisjoint(reference.names)):
                yield reference.to(line=bisect(starts, node.start) + 1)

    def required(self) -> Iterator[Reference]:
        """The imports that run whenever the file is loaded."""
        for node in self._root.children if self._is_readable else ():
            found: list[Reference | None] = []
            if node.child("source") and not re.match(r"\w+ type\b", node.text):
                found = [_source(node), *_reexports(node).values(), *(each for _, each in _bindings(node, {}))]
            elif node.type in ("lexical_declaration", "variable_declaration", "expression_statement"):
                found = [_loaded(part.child("value") or part, "require") for part in node.named]
            yield from (each.to(line=self._root.source.count("\n", 0, node.start) + 1) for each in found if each)

    def _uses(self, scope: Node, meanings: Meanings) -> Iterator[tuple[Node, Reference]]:
        stack = list(scope.children)
        while stack:
            node = stack.pop()
            yield from ((node, reference) for _, reference in _bindings(node, meanings) if reference)
            if node.type in ("import_statement", "export_statement") and node.child("source"):
                yield from ((node, each) for each in (_source(node), *_reexports(node).values()))
            elif node.type in _SCOPES:
                yield from self._uses(node, {**meanings, **_meanings(node), **_receiver(node)})
            elif node.type in _CLASSES:
                name = _text(node.child("name"))
                this = Reference(OWN, (name,)) if self.classes.get(name) is node else None
                yield from self._uses(node, {**meanings, "this": this})
            elif node.type == "object":  # Its methods have another `this`.
                yield from self._uses(node, {**meanings, "this": None})
            elif node.type == "try_statement":  # It may expect an import to fail.
                yield from (use for use in self._uses(node, meanings) if not _imports_within(node))
            elif node.role != "alias" and not (node.type == "identifier" and _is_tag(node)):
                if reference := _refer(node, meanings):
                    yield node, reference
                stack += _read_parts(node)

    def _read_export(self, node: Node) -> None:
        words = [child.type for child in node.children]
        if node.child("source"):
            self.exports |= _reexports(node)
            self.stars += [_source(node)] if "*" in words else []
        elif "default" in words:
            self.exports["default"] = None
        elif declaration := node.child("declaration"):
            parts = (part for part in declaration.walk(("statement_block", "class_body", *_SCOPES)))
            self.exports |= {name: None for part in parts for name, _ in _bindings(part, {}) if _is_outer(part)}
        elif "export_clause" in words:
            for each in (each for each in node.walk() if each.type == "export_specifier"):
                self.exports[_text(each.child("alias") or each.child("name"))] = self.meanings.get(each.named[0].text)
        else:
            self.is_open = True

    def _read_commonjs(self) -> None:
        code = compact(self._root.children, ("string", "template_string", "regex"))
        mentions = len(re.findall(r"(?<![\w$])exports(?![\w$])|\bmodule\[", code))
        members = re.findall(r"(?<![\w$])exports\.([\w$]+)(=(?!=))?", code)
        self.exports |= {name: None for name, assigned in members if assigned}
        self.is_commonjs = mentions > 0
        for node in _own_nodes(self._root) if mentions else ():
            value = node.child("right") if node.type == "assignment_expression" else None
            if value and value.type == "object" and node.children[0].text == "module.exports":
                keys = [part.child("key", "name") or part for part in value.named]
                self.exports |= dict.fromkeys(map(_text, keys))
                mentions -= not any(key.type in ("spread_element", "computed_property_name") for key in keys)
        self.is_open |= mentions > len(members)


def members_of(node: Node) -> set[str]:
    body = node.child("body")
    return {_text(member.child("name", "property")) for member in (body.named if body else ())}


def _text(node: Node | None) -> str:
    return node.text.strip("'\"") if node else ""


def _is_outer(node: Node) -> bool:
    return node.type not in ("type_parameter", "function_expression", "class")


def _is_tag(node: Node) -> bool:
    """A name such as `div` in JSX is no variable."""
    before = node.source[max(node.start - 2, 0) : node.start]
    return node.role == "name" and node.text[0].islower() and before.endswith(("<", "</"))


def _read_parts(node: Node) -> list[Node]:
    """A member's name is no variable, and assigning a member is no use of it."""
    if node.type == "assignment_expression" and node.children[0].type in _MEMBERS:
        return [node.children[0].children[0], *node.children[1:]]
    return node.children[:1] if node.type in _MEMBERS else node.children


def _imports_within(node: Node) -> bool:
    return re.search(r"\b(require|import)\(", node.text) is not None


def _receiver(function: Node) -> Meanings:
    return {} if function.type in ("arrow_function", "method_definition") else {"this": None}


def _own_nodes(scope: Node) -> Iterator[Node]:
    return (node for child in scope.children for node in child.walk(_SCOPES))


def _meanings(scope: Node) -> dict[str, Reference | None]:
    """The names that a function or a file declares. Blocks are not told apart, so a name may hide too much."""
    found: dict[str, set[Reference | None]] = defaultdict(set)
    guarded = {inner for node in _own_nodes(scope) if node.type == "try_statement" for inner in node.walk()}
    for part in (part for part in scope.children if part.role in ("name", "parameter", "parameters")):
        found.update({name: {None} for name in _pattern_names(part)})
    for node in _own_nodes(scope):
        for name, meaning in _bindings(node, {}):
            found[name].add(None if node in guarded else meaning)
        if node.type == "assignment_expression" and node.children[0].text in found:
            found[node.children[0].text].add(None)
    return {name: next(iter(each)) if len(each) == 1 else None for name, each in found.items()}


def _pattern_names(pattern: Node) -> Iterator[str]:
    if pattern.type in _NAMES:
        yield pattern.text
    for part in pattern.named:
        if part.role not in _NOT_BOUND or (part.role == "value" and pattern.type == "pair_pattern"):
            yield from _pattern_names(part)


def _bindings(node: Node, meanings: Meanings) -> Iterator[tuple[str, Reference | None]]:
    """The names that this node declares, each with what it takes from a module."""
    if node.type == "import_statement":
        yield from _imported(node)
    elif node.type == "variable_declarator":
        value = node.child("value")
        source = _refer(value, meanings) if value else None
        yield from _unpacked(node.children[0], source if source and source.module != OWN else None)
    elif node.type == "for_in_statement" and node.child("kind"):
        yield from ((name, None) for name in _pattern_names(node.child("left") or node))
    elif node.type in ("infer_type", "import_alias"):
        yield node.named[0].text, None
    elif _DECLARES.fullmatch(node.type) and (declared := node.child("name", "parameter")):
        yield from ((name, None) for name in _pattern_names(declared))


def _unpacked(target: Node, source: Reference | None) -> Iterator[tuple[str, Reference | None]]:
    if not source or target.type != "object_pattern":
        yield from ((name, source if target.type in _NAMES else None) for name in _pattern_names(target))
        return
    for part in target.named:
        key = part.child("key") or part
        is_plain = key.type in ("property_identifier", *_NAMES)  # Not one with a default, or the rest.
        yield from _unpacked(part.child("value") or part, source.to(key.text) if is_plain else None)


def _source(node: Node) -> Reference:
    found = next((part for part in node.walk() if part.role == "source"), None)
    return Reference(_text(found) or "?")


def _imported(node: Node) -> Iterator[tuple[str, Reference]]:
    source = _source(node)
    for part in node.walk():
        if part.type == "import_specifier":
            yield _text(part.child("alias") or part.child("name")), source.to(_text(part.child("name")))
        elif part.type in ("namespace_import", "import_require_clause"):
            yield part.named[0].text, source
        elif part.type == "import_clause" and part.children[0].type == "identifier":
            yield part.children[0].text, source.to("default")


def _reexports(node: Node) -> dict[str, Reference]:
    source, names = _source(node), {}
    for part in node.walk() if node.type == "export_statement" else ():
        if part.type == "export_specifier":
            names[_text(part.child("alias") or part.child("name"))] = source.to(_text(part.child("name")))
        elif part.type == "namespace_export":
            names[_text(part.children[-1])] = source
    return names


def _refer(node: Node, meanings: Meanings) -> Reference | None:
    if node.type in _NAMES:
        return meanings.get(node.text, Reference(OWN, (node.text,)))
    if node.type == "this":
        return meanings.get("this")
    if node.type in _MEMBERS:
        owner = _refer(node.children[0], meanings)
        return owner and owner.to(node.children[-1].text)
    if node.type in ("await_expression", "parenthesized_expression") and node.named:
        inner = node.named[0]
        return _loaded(inner, "import") or _refer(inner, meanings)
    if lazy := _loaded(node, "import"):  # A promise has other members than its module.
        return lazy.to("*")
    return _loaded(node, "require")


def _loaded(node: Node, by: str) -> Reference | None:
    is_call = node.type == "call_expression" and node.children[0].text == by
    arguments = node.children[-1].named if is_call else []
    return Reference(_text(arguments[0]) or "?") if arguments and arguments[0].type == "string" else None
