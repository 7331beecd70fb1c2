"""Reads the steps of a test or a helper from its tree-sitter nodes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from bot.syntax.assertions import ClaimReader
from bot.syntax.claims import Claim
from bot.syntax.gaps import require_whole
from bot.syntax.grammar import NOT_AWAITED, SKIP, Grammar
from bot.syntax.outline import (
    EACH,
    RAISES,
    Guard,
    Guards,
    OutlineStep,
    StepKind,
    StepList,
    in_table,
    shortened,
    unindented,
)
from bot.syntax.terms import names
from bot.syntax.tree import Node, compact, written

_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_NESTED = Guard("wrapper", "a nested function")
LOOPS_BY_CALL = re.compile(r"\.(for_?[eE]ach|map|every)\(\)$")
_CALLS_AT_ONCE = re.compile(r"(await|return) |[^(]*=await\b|act\(|with[A-Z_]|\w+\.Run\(|assertAll\(")
_HANDLES_PROMISE = re.compile(r"\.(then|catch|finally)\(")
_COMPARES = re.compile(r"[=!]=|[<>]=?")


class StepReader(StepList):
    """`names` tells what each known variable stands for. `qualifiers` is from `Grammar.qualifiers`."""

    def __init__(self, grammar: Grammar, names: Mapping[str, str], qualifiers: re.Pattern[str], guards: Guards) -> None:
        super().__init__(guards)
        self._grammar, self._names, self._qualifiers = grammar, dict(names), qualifiers
        self._local = {"t", "this"}  # Variables that end with the test.
        self._conditions: list[tuple[Guard, list[Node], bool]] = []  # Of each branch around here; True in its `else`.
        self._statement: Node | None = None  # The one that is being read.
        self._claims = ClaimReader(grammar, self._plain_text)
        self._has_failed = False  # The last statement fails the test.
        self._in_fake = False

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
            outer = self._take_arguments(part for part in node.children if part.role.startswith("parameter"))
            self.statement(body, is_returned=True)
            self._names |= outer
        else:
            self.value([node])

    def statement(self, node: Node, is_returned: bool = False) -> None:
        grammar = self._grammar
        if node.type in grammar.blocks:
            self.block(node.children)
        elif node.type in grammar.branches + grammar.loops:
            self._branch(node)
        elif node.type not in grammar.imports:
            has_failed, outer, self._statement = self._has_failed, self._statement, node
            self._simple_statement(node, is_returned)
            self._statement, self._has_failed = outer, bool(grammar.failures.match(node.text))
            if node.first_word in grammar.exits and not has_failed:
                self.add_guard(Guard("exit", grammar.exits[node.first_word]))

    def value(self, nodes: list[Node], kind: StepKind = "action", shared: bool = False) -> str:
        """Note a value, and its tables row by row so that they may grow. Return what stands for the value."""
        first = len(self.steps)
        text = self._text(nodes, tables=True)
        if text:
            self._add(kind, nodes, text, shared=shared)
        if kind == "row":
            self._mark_cases(first)
        return shortened(text)

    def _mark_cases(self, first: int) -> None:
        self.steps[first:] = [replace(step, is_case=step.kind == "row") for step in self.steps[first:]]

    def _take_arguments(self, parameters: Iterable[Node]) -> dict[str, str]:
        """Return what these names stood for until now."""
        taken = [name for name in self._grammar.variables_in(parameters) if name != "t"]
        outer = {name: self._names.get(name, name) for name in taken}
        self._names |= {name: f"arg:{name}" for name in taken}
        return outer

    def _guards_for_callbacks(self, node: Node) -> list[Guard]:
        """A function that is passed on may never run, unless the call is known to run it."""
        code = self._grammar.outer_code([node])
        if LOOPS_BY_CALL.search(code):
            return [Guard("condition", f"{EACH} {self._plain_text(self._grammar.call(node).callee)}")]
        if self._grammar.checks.match(code) and not code.startswith("assertAll"):
            return [RAISES]
        return [] if _CALLS_AT_ONCE.match(code) else [_NESTED]

    def _simple_statement(self, node: Node, is_returned: bool) -> None:
        grammar, code = self._grammar, compact([node]).rstrip(";")
        if "\n" in node.text:
            require_whole(node, grammar.blocks)
        if guard := next((guard for guard, pattern in grammar.guards.items() if pattern.match(code)), None):
            self.add_guard(Guard(guard.kind, guard.text or code))
        elif grammar.check_counts.match(code):
            self._add("check", [node], "counts its checks")
        elif grammar.subtests.match(code) and (callback := grammar.call(node).callback):
            is_skipped = grammar.skip_options.search(code.partition(compact([callback]))[0])
            with self.aside(*[SKIP] if is_skipped else []):
                self.function(callback)
        elif grammar.failures.match(code):
            self._failure(node)
        elif grammar.checks.match(code) and not grammar.bindings(node):
            with self.aside(*[NOT_AWAITED] if grammar.late_checks.match(code) and not is_returned else []):
                self._check(node)
        elif (guards := grammar.deferred_guards(node, is_returned)) is not None:
            with self.aside(*guards):
                self.value(node.children[1:] if node.first_word in ("await", "return") else [node], shared=True)
        elif not grammar.idle.match(code):
            first = len(self.steps)
            self._action(node)
            if len(self.steps) > first + 1 and LOOPS_BY_CALL.search(grammar.outer_code([node])):
                self._mark_cases(first)
            if (is_returned or node.first_word == "return") and len(self.steps) > first:
                self._note_comparison(node.children[1:] if node.first_word == "return" else [node])
            if node.first_word not in grammar.exits and self._can_leave(node) and not grammar.failures.search(code):
                self.add_guard(Guard("condition", "an arm that leaves"))

    def _note_comparison(self, returned: list[Node]) -> None:
        """A helper that returns a comparison is a part of the checks that use it."""
        nodes = [node for node in returned if node.type != ";"]
        if _COMPARES.search(self._grammar.outer_code(nodes)) and "binary" in nodes[0].type:
            self.steps[-1] = replace(self.steps[-1], claim=next(self._claims.condition(nodes)))

    def _failure(self, node: Node) -> None:
        """Note a statement that fails the test. In a branch, the check is that the condition does not hold."""
        guard, header, is_else = self._conditions[-1] if self._conditions else (SKIP, [], False)
        tested = [part for part in header if part.role == "condition"]
        throws = node.first_word in ("throw", "raise")
        if throws and self._in_fake and not names(self._plain_text(tested)):  # It goes by the test's own state.
            self._add("action", [node], "fail")
            return
        if not tested:
            is_fake = throws and any(each.kind != "condition" for each in self.guards)
            self._add("action" if is_fake else "check", [node], "fail")
            return
        source = f"{written(header)} … {written([node])}"
        negated = is_else == any(part.text == "unless" for part in header)
        for claim in self._claims.condition(tested, negated):
            if not self._grammar.setup_calls.match("".join(claim.operands)):
                self.steps.append(OutlineStep("check", _claim_text(claim), source, self.guards - {guard}, claim=claim))

    def _check(self, node: Node) -> None:
        """Note an assertion without its message, and the weaker assertions that it implies."""
        grammar = self._grammar
        callee, arguments, _ = grammar.call(node)
        words = re.findall(r"\w+", grammar.outer_code(callee)) or [""]

        def text_before(index: int | None) -> str:
            omitted = range(0) if index is None else range(arguments[index][0].start, arguments[-1][-1].end)
            return self._text([node], omitted=omitted)

        text = text_before(grammar.message_start(words[-1], arguments))
        claims = list(self._claims.assertion(node))
        is_plain = words[-1] in grammar.identities and not re.search(r"[\[{]", "".join(claims[0].operands[-1:]))
        looser = {} if is_plain and not names("".join(claims[0].operands[-1:])) else grammar.looser
        implies = [re.sub(r"(?<=\. )\w+", lambda name: looser.get(name[0], name[0]), text)]
        if "not" not in words and grammar.error_after.get(words[-1], len(arguments)) < len(arguments):
            implies.append(text_before(grammar.error_after[words[-1]]))
        for claim in claims:
            own = text if len(claims) == 1 else _claim_text(claim)
            if not ("NoError" in words and grammar.setup_calls.match("".join(claim.operands))):
                self.steps.append(OutlineStep("check", own, written([node]), self.guards, tuple(implies), claim=claim))

    def _action(self, node: Node) -> None:
        grammar = self._grammar
        declares, bindings = node.type in grammar.declarations, grammar.bindings(node)
        if node.type in grammar.functions and (name := grammar.name_of(node)):
            self._local_function(name, node)
        elif node.first_word in grammar.exits:
            self.value(node.children[1:])
        elif not bindings or any(is_member(targets, declares) for targets, _ in bindings):
            self.value([node], shared=node.first_word not in self._local)
        else:
            for targets, value in bindings:
                self._assign(grammar.variables_in(targets), value, declares)

    def _local_function(self, name: str, node: Node) -> None:
        self._names[name] = f"local:{name}"
        with self.aside(Guard("wrapper", f"local:{name}")):
            self._nested(node)

    def _nested(self, function: Node) -> None:
        outer = self._conditions, self._in_fake
        if body := self._grammar.body_of(function):
            self._conditions, self._in_fake = [], self._is_fake(function, body)
            self.function(function)
        self._conditions, self._in_fake = outer

    def _is_fake(self, function: Node, body: Node) -> bool:
        """Whether a function answers the code under test: it only throws, or it returns a value and checks nothing."""
        grammar = self._grammar
        statements = [node for _, node in grammar.statements(body.children)]
        if not statements or any(grammar.checks.match(compact([node])) for node in statements):
            return False
        before = compact([self._statement or function]).partition(compact([function]))[0]
        first, last = statements[0], statements[-1]
        answers = first.first_word in ("throw", "raise") or (last.first_word == "return" and bool(last.named))
        has_handler = any(part.type in grammar.catch_clauses for part in body.walk())
        return answers and not has_handler and not _HANDLES_PROMISE.search(before)

    def _assign(self, names: list[str], value: list[Node], declares: bool) -> None:
        if declares and len(names) == len(value) == 1 and value[0].type in self._grammar.functions:
            self._local_function(names[0], value[0])
            return
        if len(value) == 1 and value[0].children and self._grammar.returns_what_it_checks.match(compact(value)):
            self._check(value[0])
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
        first, is_each = len(self.steps), node.first_word == "for"
        parts = [part for outer in header for part in (outer.children if outer.type.endswith("clause") else [outer])]
        self._take_arguments(part for part in parts if is_each and part.role in ("left", "pattern", "name"))
        self._take_arguments(part for part in header if part.role == "parameter")  # Of a `catch`.
        condition = f"{EACH} " * is_each + self._text(tested, tables=is_each)
        self._mark_cases(first)
        for nodes, is_else in ((body, False), (otherwise, True)):
            guard = Guard("condition", condition + " else" * is_else)
            self._conditions.append((guard, [] if is_loop else header, is_else))
            self._has_failed = False
            self.block(nodes, guard, is_loop=is_loop and not is_else)
            self._conditions.pop()
        self._has_failed = False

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

    def _plain_text(self, nodes: list[Node]) -> str:
        """The canonical text, without noting any step."""
        first = len(self.steps)
        text = self._text(nodes)
        del self.steps[first:]
        return text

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
        while stack:
            node = stack.pop()
            if node.type in grammar.ignored or node.start in omitted:
                continue
            is_listed = node.type in grammar.argument_lists and grammar.table_calls.fullmatch(previous)
            if inner := self._uncast(node):
                stack.append(inner)
            elif self._read_apart(node):
                yield "{…}", ""
            elif tables and (is_listed or grammar.is_table(node)):
                for row in grammar.items(node):
                    if not (len(row) == 1 and row[0].type in grammar.arms and self._read_apart(row[0])):
                        self._add("row", row, self._text(row))
                yield "table", ""
            elif node.type in grammar.functions:
                for child in reversed(node.children):
                    stack += reversed(child.named if child.role == "parameters" else [child])
            elif node.children:
                stack += reversed(node.children)
            elif node.text not in grammar.spelling:
                previous = node.text
                yield node.text if node.type in grammar.strings else " ".join(node.text.split()), node.type

    def _uncast(self, node: Node) -> Node | None:
        """The value of a type cast, in parentheses or not."""
        cast = node.named[0] if node.type.startswith("parenthesized") and len(node.named) == 1 else node
        is_cast = cast.type in self._grammar.casts
        return next((part for part in cast.named if part.type not in self._grammar.ignored), None) if is_cast else None

    def _read_apart(self, node: Node) -> bool:
        """Read the statements inside an expression, if this node has some: in a function, or a case of a switch."""
        grammar = self._grammar
        if node.type in grammar.functions and (body := grammar.body_of(node)):
            if body.type not in grammar.blocks and not grammar.checks.match(compact([body])):
                return False
            with self.aside(*self._guards_for_callbacks(self._statement or node)):
                self._nested(node)
            return True
        is_statement = node.type in grammar.wrappers and len(node.named) == 1
        if not (is_statement or node.type in grammar.blocks + grammar.branches + grammar.arms):
            return False
        if not re.search(rf"(?i:assert|expect\(|require\.)|\b(?:{grammar.failures.pattern})", node.text):
            return False
        self._conditions.append((SKIP, [], False))
        with self.aside(Guard("condition", "a case")):
            self.block([node.child("value") or node] if node.type in grammar.arms else [node])
        self._conditions.pop()
        return True

    def _add(self, kind: StepKind, nodes: list[Node], text: str, shared: bool = False) -> None:
        self.steps.append(OutlineStep(kind, text, written(nodes), self.guards, shared=shared))


def _claim_text(claim: Claim) -> str:
    return f"holds({claim.strictness}, {claim.leeway}) {' , '.join(claim.operands)}"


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
