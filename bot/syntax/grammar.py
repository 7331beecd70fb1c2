"""Tells the shared walker what a language's node types and testing words mean."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import ClassVar, NamedTuple

from bot.syntax.outline import Guard, Guards
from bot.syntax.tree import Node, compact, parse

Types = tuple[str, ...]
NEVER = re.compile(r"(?!)")
SKIP = Guard("skip", "skip")
NOT_AWAITED = Guard("wrapper", "a promise that nothing waits for")


class CallParts(NamedTuple):
    callee: list[Node]
    arguments: list[list[Node]]
    callback: Node | None  # The function or block that is passed to it.


class Grammar:
    """A subclass sets what its language has. Patterns are matched at the start of `compact` code."""

    grammar = ""  # As `module:function`.

    # Node types.
    strings: Types = ()
    variables: Types = ("identifier",)
    ignored: Types = ()  # Code that does nothing when it runs, such as a type.
    casts: Types = ()  # They give their value a type, and do nothing else.
    imports: Types = ()
    wrappers: Types = ("expression_statement",)  # They stand for their only child.
    blocks: Types = ("block",)  # Their named children are statements. A `try` is a block with handlers among them.
    catch_clauses: Types = ()
    finally_clauses: Types = ()
    branches: Types = ("if_statement",)
    arms: Types = ()  # The rows of a `match`, each with a `value`.
    loops: Types = ("for_statement",)
    declarations: Types = ()  # With the nodes between a declaration and its `=`.
    assignments: Types = ()
    tables: Types = ()  # Literal lists and maps. A test may add rows to them.
    argument_lists: Types = ()
    functions: Types = ()  # With or without a name.
    containers: Types = ()  # Classes and modules.
    marks: Types = ()  # Annotations and attributes.

    # Single words.
    exits: ClassVar[Mapping[str, str]] = {"return": "return", "break": "break", "continue": "continue"}
    spelling: tuple[str, ...] = ()  # Words that make no difference to what the code does.

    # How tests are declared.
    test_names = NEVER  # Functions that are tests by their name.
    test_marks = NEVER
    skip_marks = NEVER  # Its group `name` is the mark without its reason. Without it, the whole mark counts.
    row_marks = NEVER  # Marks that list a test's cases.
    test_calls = NEVER  # As in `it("adds", ...)`.
    suite_calls = NEVER
    hook_calls = NEVER  # As in `beforeEach(...)`.
    helper_calls = NEVER  # Calls that define a helper, whose name is their first argument.
    skip_calls = NEVER  # Searched for in the callee.
    skip_options = NEVER  # Searched for in the arguments after the title.
    files_share_names = False  # A name means the same, whichever file of a package defines it.

    # Statements.
    checks = re.compile(
        r"(await |return )*(\w+\.)?_?(assert|(expect|check|verify)(?-i:(?![a-z]))|require\.|should)", re.IGNORECASE
    )
    returns_what_it_checks = re.compile(r"(await )?(\w+\.)?assert(\.|_)?([tT]hrows|rejects|raises|InstanceOf)")
    late_checks = NEVER  # They count only if the test waits for them.
    failures = NEVER  # They fail the test whenever they are reached.
    idle = NEVER  # Printing and the like.
    check_counts = NEVER  # They say how many checks must run.
    subtests = NEVER  # Calls that run their callback as a part of the test.
    guards: ClassVar[Mapping[Guard, re.Pattern[str]]] = {}  # A guard with no text takes the statement's.
    table_calls = NEVER  # Functions whose arguments are a table, as in `List.of(1, 2)`.

    setup_calls = NEVER  # Matched against canonical text. A check that one of these worked is a part of the set-up.
    has_truthiness = False  # Any value may be a condition.

    # Assertions, by name.
    takes_matcher = NEVER  # Their last argument says what they demand, as in `assertThat(sum, is(3))`.
    identities: tuple[str, ...] = ()  # For a plain value, they are no stricter than equality.
    message_after: ClassVar[Mapping[int, re.Pattern[str]]] = {}  # After so many arguments comes a message.
    error_after: ClassVar[Mapping[str, int]] = {}  # After so many arguments comes the expected error.
    looser: ClassVar[Mapping[str, str]] = {}  # From a strict assertion to one that it implies.

    def parse(self, text: str, path: str = "") -> Node:
        return parse(text, [self.grammar], self.strings)

    def qualifiers(self, text: str) -> re.Pattern[str]:
        """Match a name and its separator, if they only say where the next name comes from. As in `calc.`."""
        return NEVER

    def is_import(self, statement: Node) -> bool:
        return statement.type in self.imports

    def deferred_guards(self, statement: Node, is_returned: bool) -> Guards | None:
        """Return what can hide a failure of code that runs later, as in a promise. None for other statements."""
        return None

    def message_start(self, name: str, arguments: list[list[Node]]) -> int | None:
        """Return the index of the argument at which an assertion's message starts."""
        for count, names in self.message_after.items():
            if names.fullmatch(name) and len(arguments) > count and arguments[count][0].type in self.strings:
                return count
        return None

    def statements(self, nodes: Iterable[Node]) -> Iterator[tuple[list[Node], Node]]:
        """Yield each statement, with the marks that stand before it or in its head."""
        marks = []
        for node in nodes:
            if node.type in self.marks:
                marks.append(node)
            elif node.is_named and node.type not in self.ignored:
                while node.type in self.wrappers and len(node.named) == 1:
                    node = node.named[0]
                head = (part for child in node.children if child.type == "modifiers" for part in child.children)
                yield [*marks, *(part for part in head if part.type in self.marks)], node
                marks = []

    def skips(self, marks: Iterable[Node]) -> Guards:
        matches = (self.skip_marks.match(mark_text(mark)) for mark in marks)
        return frozenset(Guard("skip", found.groupdict().get("name") or found.string) for found in matches if found)

    def name_of(self, node: Node) -> str:
        name = node.child("name")
        return name.text if name else ""

    def body_of(self, node: Node) -> Node | None:
        """Return the code that a function, class, branch or handler holds."""
        blocks = (child for child in node.named if child.type in self.blocks and not child.role)
        return node.child("body", "consequence") or next(blocks, None)

    def parts_of_branch(self, node: Node) -> tuple[list[Node], list[Node], list[Node]]:
        """Return the header, the body and the `else` part of a branch, a loop or a handler."""
        first = list(takewhile(lambda child: child.role != "alternative" and child.type != "else", node.children))
        body = self.body_of(node)
        if body not in first:
            body = next((child for child in reversed(first) if child.is_named and not child.role), None)
        header = [child for child in first if child is not body and child.text not in self.spelling]
        return header, [body] if body else [], node.children[len(first) :]

    def bindings(self, node: Node) -> list[tuple[list[Node], list[Node]]]:
        """Return the two sides of each `=` in a declaration or an assignment."""
        if node.type not in self.declarations + self.assignments:
            return []
        for index, child in enumerate(node.children):
            if child.type in ("=", ":="):
                left = node.children[:index]
                targets = [part for part in left if part.role in ("name", "pattern", "left")] or left
                return [(targets, [part for part in node.children[index + 1 :] if part.type != ";"])]
        return [binding for child in node.children for binding in self.bindings(child)]

    def variables_in(self, targets: Iterable[Node]) -> list[str]:
        leaves = (node for target in targets for node in target.walk() if node.role != "type")
        return [node.text for node in leaves if node.type in self.variables]

    def is_table(self, node: Node) -> bool:
        return node.type in self.tables

    def items(self, node: Node) -> list[list[Node]]:
        """Return the rows of a table, or the arguments in a list."""
        parts: list[list[Node]] = [[]]
        for child in node.children:
            if child.type == ",":
                parts.append([])
            elif child.type not in ("(", ")", "[", "]", "{", "}"):
                parts[-1].append(child)
        return [part for part in parts if part]

    def call(self, node: Node) -> CallParts:
        """Take a call apart. Any other node is all callee."""
        if node.first_word in ("await", "return") and len(node.named) == 1 < len(node.children):
            return self.call(node.named[0])
        passed = [child for child in node.children[1:] if child.type in self.argument_lists + self.functions]
        arguments = [item for child in passed if child.type in self.argument_lists for item in self.items(child)]
        functions = (part for part in [*(item[0] for item in arguments), *passed] if part.type in self.functions)
        callee = [child for child in node.children if child not in passed]
        return CallParts(callee if passed else [node], arguments, next(functions, None))

    def outer_code(self, nodes: Iterable[Node]) -> str:
        """Return `compact` code, with `()` in place of each list of arguments, table and block."""
        return compact(nodes, self.argument_lists + self.tables + self.blocks)


def mark_text(mark: Node) -> str:
    return compact([mark]).lstrip("@#[").removesuffix("]")
