"""Reads the steps of a test or a helper from its tree-sitter nodes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from bot.syntax.grammar import SKIP, Grammar
from bot.syntax.outline import Guard, Guards, OutlineStep, StepKind, StepList, in_table, shortened, unindented
from bot.syntax.tree import Node, compact, written

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class StepReader(StepList):
    """`names` tells what each known variable stands for. `qualifiers` is from `Grammar.qualifiers`."""

    def __init__(self, grammar: Grammar, names: Mapping[str, str], qualifiers: re.Pattern[str], guards: Guards) -> None:
        super().__init__(guards)
        self._grammar, self._names, self._qualifiers = grammar, dict(names), qualifiers
        self._local = {"t", "this"}  # Variables that end with the test.
        self._headers: list[str] = []  # Of the branches around the current statement.

    def block(self, nodes: Iterable[Node], *guards: Guard, is_loop: bool = False) -> None:
        grammar = self._grammar
        statements = list(grammar.statements(nodes))
        handlers = [node for _, node in statements if node.type in grammar.catch_clauses + grammar.finally_clauses]
        caught = [Guard("catch", "try")] if any(map(self._drops_failure, handlers)) else []
        with self.under(guards, is_loop):
            with self.under(caught):
                for marks, node in statements:
                    if node not in handlers:
                        with self.under(grammar.skips(marks)):
                            self.statement(node)
            for handler in handlers:
                if handler.type in grammar.catch_clauses:
                    self._branch(handler)
                else:
                    self.block(handler.children)

    def function(self, node: Node) -> None:
        """Read a function's body. Without one, the node is a single value, such as the name of a function."""
        if body := self._grammar.body_of(node):
            self.statement(body, is_returned=True)
        else:
            self.value([node])

    def statement(self, node: Node, is_returned: bool = False) -> None:
        grammar = self._grammar
        if node.type in grammar.blocks:
            self.block(node.children)
        elif node.type in grammar.branches + grammar.loops:
            self._branch(node)
        elif node.type not in grammar.imports:
            self._simple_statement(node, is_returned)
            last = self.steps[-1] if self.steps else None
            has_failed = last and last.text == "fail" and last.guards == self.guards
            if node.first_word in grammar.exits and not has_failed:
                self.add_guard(Guard("exit", grammar.exits[node.first_word]))

    def value(self, nodes: list[Node], kind: StepKind = "action", shared: bool = False) -> str:
        """Note a value, and its tables row by row so that they may grow. Return what stands for the value."""
        text = self._text(nodes, tables=True)
        if text:
            self._add(kind, nodes, text, shared=shared)
        return shortened(text)

    def _simple_statement(self, node: Node, is_returned: bool) -> None:
        grammar, code = self._grammar, compact([node]).rstrip(";")
        if guard := next((guard for guard, pattern in grammar.guards.items() if pattern.match(code)), None):
            self.add_guard(Guard(guard.kind, guard.text or code))
        elif grammar.check_counts.match(code):
            self._add("check", [node], "counts its checks")
        elif grammar.subtests.match(code) and (callback := grammar.call(node).callback):
            is_skipped = grammar.skip_options.search(code.partition(compact([callback]))[0])
            with self.aside(*[SKIP] if is_skipped else []):
                self.function(callback)
        elif grammar.failures.match(code):
            self._add("check", [node], "fail")
        elif grammar.checks.match(code):
            self._check(node)
        elif (guards := grammar.deferred_guards(node, is_returned)) is not None:
            with self.aside(*guards):
                self.value(node.children[1:] if node.first_word in ("await", "return") else [node], shared=True)
        elif not grammar.idle.match(code):
            self._action(node)
            if node.first_word not in grammar.exits and self._can_leave(node) and not grammar.failures.search(code):
                self.add_guard(Guard("condition", "an arm that leaves"))

    def _check(self, node: Node) -> None:
        """Note an assertion without its message, and the weaker assertions that it implies."""
        grammar = self._grammar
        callee, arguments, _ = grammar.call(node)
        words = re.findall(r"\w+", grammar.outer_code(callee)) or [""]

        def text_before(index: int | None) -> str:
            omitted = range(0) if index is None else range(arguments[index][0].start, arguments[-1][-1].end)
            return self._text([node], omitted=omitted)

        text = text_before(grammar.message_start(words[-1], arguments))
        implies = [re.sub(r"(?<=\. )\w+", lambda name: grammar.looser.get(name[0], name[0]), text)]
        if "not" not in words and grammar.error_after.get(words[-1], len(arguments)) < len(arguments):
            implies.append(text_before(grammar.error_after[words[-1]]))
        self._add("check", [node], text, implies=tuple(implies))

    def _action(self, node: Node) -> None:
        grammar = self._grammar
        if node.type in grammar.functions and (name := grammar.name_of(node)):
            self._names[name] = f"local:{name}"
        declares, bindings = node.type in grammar.declarations, grammar.bindings(node)
        if node.first_word in grammar.exits:
            self.value(node.children[1:])
        elif not bindings or any(is_member(targets, declares) for targets, _ in bindings):
            self.value([node], shared=node.first_word not in self._local)
        else:
            for targets, value in bindings:
                self._assign(grammar.variables_in(targets), value, declares)

    def _assign(self, names: list[str], value: list[Node], declares: bool) -> None:
        shared = not declares and not self._local.issuperset(names)
        acts = shared or any(word in _OPENING for node in value for word in node.words())
        first = len(self.steps)
        text = self.value(value, shared=shared) if acts else shortened(self._text(value))
        self.steps[first:] = in_table(self.steps[first:], ", ".join(names))
        self._names |= {name: text if len(names) == 1 else f"{text}#{index}" for index, name in enumerate(names)}
        self._local.update(names if declares else ())

    def _branch(self, node: Node) -> None:
        """Read an `if`, a loop or a `catch`. Its header is the condition of its body."""
        header, body, otherwise = self._grammar.parts_of_branch(node)
        for setup in (part for part in header if part.role == "initializer" and node.type in self._grammar.branches):
            self.statement(setup)
        is_loop = node.type in self._grammar.loops
        tested = [part for part in header if is_loop or part.role != "initializer"]
        condition = self._text(tested, tables=node.first_word == "for")
        self._headers.append(f"{written(header or [node])} … ")
        self.block(body, Guard("condition", condition), is_loop=is_loop)
        self.block(otherwise, Guard("condition", f"{condition} else"))
        self._headers.pop()

    def _drops_failure(self, handler: Node) -> bool:
        """Whether this is a `catch` that need not fail, or a `finally` that leaves."""
        grammar = self._grammar
        if self._can_leave(handler, ("return", "break", "continue")):
            return True
        body = grammar.body_of(handler)
        statements = grammar.statements(body.children if body else ())
        fails = any(grammar.failures.match(compact([node])) for _, node in statements)
        return handler.type in grammar.catch_clauses and not fails

    def _can_leave(self, node: Node, ways: Sequence[str] = ("return", "continue")) -> bool:
        """Whether code can be left early. A nested function does not count, nor does an exit from a nested loop."""
        grammar = self._grammar

        def is_word(leaf: Node) -> bool:
            return not leaf.is_named or leaf.type in grammar.variables

        def exits(closed: Sequence[str]) -> set[str]:
            leaves = [leaf for leaf in node.walk(closed) if not leaf.children]
            words = (leaf.text for before, leaf in pairwise([node, *leaves]) if before.type != "." and is_word(leaf))
            return {grammar.exits[word] for word in words if word in grammar.exits}

        return "return" in exits(grammar.functions) or not exits(grammar.functions + grammar.loops).isdisjoint(ways)

    def _text(self, nodes: list[Node], tables: bool = False, omitted: range = range(0)) -> str:
        """Return code in a form that is the same for all ways to write it. Variables become their values."""
        leaves = list(self._tokens(nodes, tables, omitted))
        words = ["", *(word for word, _ in leaves), ""]
        parts = []
        for index, (word, kind) in enumerate(leaves):
            before, after = words[index], words[index + 2]
            is_key = after == ":" and before in (*_OPENING, ",")
            if kind in self._grammar.strings:
                parts.append(_string(word, is_key))
            elif (
                word == ";"
                or (word == "," and after in (*_CLOSING, ""))
                or (before != "." and self._qualifiers.fullmatch(word + after))
                or (words[max(index - 1, 0)] != "." and self._qualifiers.fullmatch(before + word))
            ):
                continue
            else:
                is_variable = kind in self._grammar.variables and before not in (".", "::") and not is_key
                parts.append(self._names.get(word, word) if is_variable else word)
        return " ".join(parts)

    def _tokens(self, nodes: list[Node], tables: bool, omitted: range) -> Iterator[tuple[str, str]]:
        """Yield the text and type of each leaf. Tables and function bodies are noted as steps of their own."""
        grammar, stack, previous = self._grammar, nodes[::-1], ""
        bodies: list[Node | None] = []
        while stack:
            node = stack.pop()
            if node.type in grammar.ignored or node.start in omitted:
                continue
            is_listed = node.type in grammar.argument_lists and grammar.table_calls.fullmatch(previous)
            if node in bodies and node.type in grammar.blocks:
                with self.aside(Guard("wrapper", "a nested function")):
                    self.block(node.children)
                yield "{…}", ""
            elif tables and (is_listed or grammar.is_table(node)):
                for row in grammar.items(node):
                    self._add("row", row, self._text(row))
                yield "table", ""
            elif node.type in grammar.functions:
                bodies.append(grammar.body_of(node))
                for child in reversed(node.children):
                    stack += reversed(child.named if child.role == "parameters" else [child])
            elif node.children:
                stack += reversed(node.children)
            elif node.text not in grammar.spelling:
                previous = node.text
                yield node.text if node.type in grammar.strings else " ".join(node.text.split()), node.type

    def _add(
        self, kind: StepKind, nodes: list[Node], text: str, implies: tuple[str, ...] = (), shared: bool = False
    ) -> None:
        header = self._headers[-1] if text == "fail" and self._headers else ""  # Here the condition is the check.
        self.steps.append(OutlineStep(kind, text, header + written(nodes), self.guards, implies, shared))


def is_member(targets: list[Node], declares: bool) -> bool:
    """Whether the left side of an `=` is a part of an object, such as `a.b` or `a[0]`."""
    words = {word for target in targets for word in target.words()}
    return "." in words or ("[" in words and (not declares or targets[0].first_word.isidentifier()))


def _string(literal: str, is_key: bool) -> str:
    """Return a string's content, whichever quotes it has. A quoted key reads like a plain one."""
    content = literal[1:-1] if literal[0] in "\"'`" else literal
    if is_key and content.isidentifier():
        return content
    return "«" + re.sub(r"\\(['\"])", r"\1", unindented(content)) + "»"
