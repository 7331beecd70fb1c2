"""Finds the tests, helpers and constants in a tree-sitter tree. It knows node types only through a `Grammar`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from bot.syntax.base import Syntax
from bot.syntax.definitions import Definition, DefinitionReader, Scope
from bot.syntax.gaps import require_readable
from bot.syntax.grammar import CallParts, Grammar, mark_text
from bot.syntax.outline import LOOSE_CODE, Guard, Guards, Outline, OutlineStep, Unit
from bot.syntax.steps import LOOPS_BY_CALL, StepReader, is_member
from bot.syntax.tree import Node, compact, written


class TreeSyntax(Syntax, DefinitionReader):
    """The `Syntax` of a language that has a tree-sitter grammar.

    It has no `check`: grammars lag behind their languages, so they would refuse valid code.
    """

    def bare_code(self, path: str, text: str) -> str:
        return compact(self.parse(text, path).children)

    def definitions(self, path: str, text: str) -> list[Definition]:
        return list(self.defined_in(self.parse(text, path).children))

    def outline(self, path: str, text: str, test_modules: Collection[str]) -> Outline | None:
        root, qualifiers = self.parse(text, path), self.qualifiers(text)
        require_readable(root)
        units = _Walker(self, {}, qualifiers).units(root.children, (), frozenset())
        if not self.files_share_names:  # A name that the file defines does not mean the same as an imported one.
            own = {unit.names[-1]: f"own:{unit.names[-1]}" for unit in units if unit.is_helper}
            units = _Walker(self, own, qualifiers).units(root.children, (), frozenset())
        outline: Outline = {}
        for unit in units:
            key = unit.names
            while key in outline:  # Overloads and repeated titles.
                key += ("again",)
            outline[key] = unit
        return outline


@dataclass(frozen=True)
class _Walker:
    grammar: Grammar
    names: Mapping[str, str]
    qualifiers: re.Pattern[str]

    def units(self, nodes: Iterable[Node], scope: Scope, guards: Guards) -> Iterator[Unit]:
        """Yield what a file, a class or a suite defines, and then one unit for its other statements."""
        loose = self._reader(guards)
        for marks, node in self._flattened(nodes):
            if self.grammar.is_import(node):
                continue
            found = list(self._definitions(marks, node, scope, loose.guards))
            found = found or list(self._tests_for_rows(node, scope, loose.guards))
            found = found or list(self._nested_tests(node, scope, loose.guards))
            if not found:
                loose.statement(node)
            yield from found
        yield Unit((*scope, LOOSE_CODE), False, tuple(loose.steps), "")

    def _flattened(self, nodes: Iterable[Node]) -> Iterator[tuple[list[Node], Node]]:
        grammar = self.grammar
        for marks, node in grammar.statements(nodes):
            has_handlers = any(part.type in grammar.catch_clauses + grammar.finally_clauses for part in node.children)
            if node.type in grammar.blocks and not marks and not has_handlers:
                yield from self._flattened(node.children)
            else:
                yield marks, node

    def _definitions(self, marks: list[Node], node: Node, scope: Scope, guards: Guards) -> Iterator[Unit]:
        grammar = self.grammar
        guards |= grammar.skips(marks)
        name, body = grammar.name_of(node), grammar.body_of(node)
        source = written([*marks[:1], node] if marks and marks[0].start < node.start else [node])
        if node.type in grammar.containers and body:
            yield from self.units(body.children, (*scope, name), guards)
        elif node.type in grammar.functions and name:
            reader = self._reader(guards)
            for mark in marks:
                if grammar.row_marks.match(mark_text(mark)):
                    reader.value([mark], "row")
            reader.function(node)
            is_test = grammar.test_names.match(name) or any(grammar.test_marks.match(mark_text(m)) for m in marks)
            yield Unit((*scope, name), bool(is_test), tuple(reader.steps), source)
        elif bindings := grammar.bindings(node):
            for targets, value in bindings:
                if not is_member(targets, node.type in grammar.declarations):
                    names = (*scope, ", ".join(grammar.variables_in(targets)))
                    yield Unit(names, False, self._steps_of(value, guards), source)
        else:
            yield from self._declared_by_call(node, scope, guards)

    def _steps_of(self, value: list[Node], guards: Guards) -> tuple[OutlineStep, ...]:
        reader = self._reader(guards)
        body = self.grammar.body_of(value[0]) if value and value[0].type in self.grammar.functions else None
        if body:
            reader.function(value[0])
        else:
            reader.value(value)
        return tuple(reader.steps)

    def _declared_by_call(self, node: Node, scope: Scope, guards: Guards) -> Iterator[Unit]:
        """Yield the units of a call such as `describe(...)`, `it(...)` or `beforeEach(...)`."""
        grammar, call = self.grammar, self.grammar.call(node)
        if not (call.arguments or call.callback):
            return
        callee = grammar.outer_code(call.callee)
        is_hook, is_suite = grammar.hook_calls.fullmatch(callee), grammar.suite_calls.match(callee)
        is_test = not (is_hook or is_suite) and bool(grammar.test_calls.match(callee))
        if not (is_hook or is_suite or is_test or grammar.helper_calls.fullmatch(callee)):
            return
        names = (*scope, f"{callee.rpartition('.')[2]}()" if is_hook else self._title(call))
        function = call.callback or call.arguments[-1][0]
        options = "".join(compact(item) for item in call.arguments[1:] if item[0] is not function)
        skip = grammar.skip_calls.search(callee) or grammar.skip_options.search(options)
        reader = self._reader(guards | ({Guard("skip", skip[0])} if skip else set()))
        self._read_cases(call, reader, is_skipped=bool(skip))
        if is_suite:
            body = grammar.body_of(function)
            yield from self.units([body or function], names, reader.guards)
        else:
            reader.function(function)
        yield Unit(names, is_test, tuple(reader.steps), written([node]), is_suite=bool(is_suite))

    def _title(self, call: CallParts) -> str:
        title = call.arguments[0] if call.arguments else call.callee
        return title[0].text[1:-1] if title[0].type in self.grammar.strings else compact(title)

    def _read_cases(self, call: CallParts, reader: StepReader, is_skipped: bool) -> None:
        """Note the rows in a callee such as `it.each([...])`. A table in a string has one row on each line."""
        lists = self.grammar.argument_lists
        for node in (node for part in call.callee for node in part.walk(lists)):
            if node.type in self.grammar.strings:
                rows = node.text[1:-1].strip().split("\n")
                reader.steps.extend(
                    OutlineStep("row", " ".join(row.replace("|", " | ").split()), row, reader.guards, is_case=True)
                    for row in rows
                )
            elif node.type in lists and not is_skipped:
                for argument in self.grammar.items(node):
                    reader.value(argument, "row")

    def _tests_for_rows(self, statement: Node, scope: Scope, guards: Guards) -> Iterator[Unit]:
        """Yield the tests that a loop declares for each row of a whole table. They read like those of `it.each`."""
        grammar, call = self.grammar, self.grammar.call(statement)
        if statement.type in grammar.loops:
            loop, table = statement, statement.child("right")
        elif call.callback and LOOPS_BY_CALL.search(grammar.outer_code([statement])):
            loop, table = call.callback, next(iter(call.callee[0].named), None)
        else:
            return
        body = grammar.body_of(loop)
        if not (body and table and (grammar.is_table(table) or table.type in grammar.variables)):
            return
        if any(part.text in grammar.exits for part in body.walk(grammar.functions) if not part.children):
            return
        taken = grammar.variables_in(part for part in loop.children if part.role.startswith(("left", "parameter")))
        inner = replace(self, names={**{name: f"arg:{name}" for name in taken}, **self.names})
        rows = self._reader(guards)
        rows.value([table], "row")
        units = list(inner.units([body], scope, guards))
        if any(unit.is_test for unit in units):
            yield from (replace(unit, steps=(*rows.steps, *unit.steps)) if unit.is_test else unit for unit in units)

    def _nested_tests(self, statement: Node, scope: Scope, guards: Guards) -> Iterator[Unit]:
        """Yield the tests that are declared inside a loop, a condition or a callback."""
        grammar, stack = self.grammar, [statement]
        if statement.type in grammar.branches:
            guards |= {Guard("condition", compact(grammar.parts_of_branch(statement)[0]))}
        while stack:
            node = stack.pop()
            is_body = node.type in grammar.blocks and node is not statement
            units = self.units(node.children, scope, guards) if is_body else self._declared_by_call(node, scope, guards)
            found = list(units)
            if any(unit.is_test for unit in found):
                yield from found
            elif not is_body:
                stack += reversed(node.named)

    def _reader(self, guards: Guards) -> StepReader:
        return StepReader(self.grammar, self.names, self.qualifiers, guards)
