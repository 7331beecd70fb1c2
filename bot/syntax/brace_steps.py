"""The steps of a piece of test code in one of the brace languages."""

import re
from collections.abc import Mapping
from itertools import pairwise

from bot.syntax.brace_shapes import (
    DECLARATIONS,
    FAIL,
    declared_names,
    drops_failure,
    guard_in,
    header_and_body,
    is_function_body,
    is_promise_chain,
    with_any_error,
    without_message,
)
from bot.syntax.outline import Guard, Guards, Step, StepKind, cut_short, in_table, lasting, shortened, unindented
from bot.syntax.tokens import Language, Token, Tokens, flat, split_at, statements

_LOOPS = frozenset({"for", "while", "loop", "do"})
_BRANCHES = _LOOPS | {"if", "else", "try", "catch", "finally"}
_CHECK = re.compile(r"(await |return )*(\w+\.)?(_?(assert|expect|check|verify|require\.|should)|debug_assert)", re.I)
_IDLE = re.compile(r"console\.|\w+\.(Logf?|Helper|Parallel)\(|e?print(ln)?!|dbg!|System\.(out|err)\.|fmt\.Print|use ")
_COUNTS_CHECKS = re.compile(r"\w+\.(plan|assertions|hasAssertions)\(")
_HIDDEN_EXIT = re.compile(r"(switch|select|match|let\b[^{]*\b(else|match))\b.*\b(return|continue)\b", re.DOTALL)
_PASSES_ON = re.compile(r"\b(throw|done|fail|reject|expect|assert)")
_SUBTEST = re.compile(r"(await )?t\.(Run|test)\(")
_STRICTER = re.compile(r"(?<=\. )(strictEqual|deepStrictEqual|toStrictEqual|toBe)\b")
_LOOSER = {"strictEqual": "equal", "deepStrictEqual": "deepEqual", "toStrictEqual": "toEqual", "toBe": "toEqual"}


class StepReader:
    def __init__(self, source: str, language: Language, names: Mapping[str, str], guards: Guards) -> None:
        self.guards = guards
        self.steps: list[Step] = []
        self._source, self._language, self._names = source, language, dict(names)
        self._local: set[str] = {"t", "this"}
        self._header = ""

    def block(self, tokens: Tokens, *guards: Guard, is_loop: bool = False) -> None:
        outer, first = self.guards, len(self.steps)
        self.guards = inner = outer | set(guards)
        for statement in statements(tokens, self._language):
            self.statement(statement)
        if is_loop:
            self.steps[first:] = cut_short(self.steps[first:], self.guards - inner)
        self.guards = outer | lasting(self.guards - inner, guards, is_loop)

    def statement(self, tokens: Tokens) -> None:
        code = flat(tokens)
        if tokens[0].text in _BRANCHES:
            self._branches(tokens)
        elif tokens[0].text == "{" and len(tokens) == 1:
            self.block(tokens[0].inside)
        elif guard := guard_in(code):
            self.guards |= {guard}
        elif _COUNTS_CHECKS.match(code):
            self._add("check", tokens, "counts its checks")
        elif _SUBTEST.match(code) and tokens[-1].inside and tokens[-1].inside[-1].text == "{":
            self._aside(tokens[-1].inside[-1].inside)
        elif _IDLE.match(code):
            pass
        elif FAIL.match(code):
            self._add("check", tokens, "fail")
        elif _CHECK.match(code) or ".should." in code:
            text = self._text(without_message(tokens, self._language))
            looser = _STRICTER.sub(lambda word: _LOOSER[word[0]], text)
            self._add("check", tokens, text, implies=(looser, *map(self._text, with_any_error(tokens))))
        elif self._language == "js" and is_promise_chain(tokens):
            self._promise(tokens)
        else:
            self._plain(tokens)
            if _HIDDEN_EXIT.match(code) and not FAIL.search(code):
                self.guards |= {Guard("condition", "an arm that leaves")}
        has_failed = any(step.text == "fail" and step.guards == self.guards for step in self.steps[-1:])
        if tokens[0].text in ("return", "break", "continue") and not has_failed:
            self.guards |= {Guard("exit", tokens[0].text)}

    def value(self, tokens: Tokens, kind: StepKind = "action", shared: bool = False) -> str:
        """Notes the tables in a value row by row, so that they may grow. Returns what stands for the value."""
        text = self._text(tokens, tables=True)
        if tokens:
            self._add(kind, tokens, text, shared=shared)
        return shortened(text)

    def rows_of_template(self, table: Token) -> None:
        for row in table.text[1:-1].strip().split("\n"):
            self.steps.append(Step("row", "".join(row.split()), row, self.guards))

    def _aside(self, tokens: Tokens, *guards: Guard) -> None:
        """A function's body, whose early exits do not reach the code after it."""
        outer = self.guards
        self.block(tokens, *guards)
        self.guards = outer

    def _promise(self, tokens: Tokens) -> None:
        """Its checks count only if the test waits for them, and no `catch` drops their failure."""
        outer = self.guards
        if tokens[0].text not in ("await", "return"):
            self.guards |= {Guard("wrapper", "a promise that nothing waits for")}
        if any(name.text == "catch" and not _PASSES_ON.search(flat([call])) for name, call in pairwise(tokens)):
            self.guards |= {Guard("catch", "promise")}
        self.value(tokens[1:] if tokens[0].text in ("await", "return") else tokens, shared=True)
        self.guards = outer

    def _plain(self, tokens: Tokens) -> None:
        if tokens[0].text in ("function", "fn") and len(tokens) > 1:
            self._names[tokens[1].text] = f"local:{tokens[1].text}"
        equals = next((index for index, token in enumerate(tokens) if token.text in ("=", ":=")), None)
        reaches_out = tokens[0].text not in self._local
        if equals is None:
            returns = tokens[0].text in ("return", "break", "continue")
            self.value(tokens[1:] if returns else tokens, shared=reaches_out and not returns)
        elif any(
            token.text == "."
            or (token.text == "[" and index == 1 and tokens[0].text not in DECLARATIONS and self._language != "java")
            for index, token in enumerate(tokens[:equals])
        ):
            self.value(tokens, shared=reaches_out)
        else:
            self._assign(tokens[:equals], tokens[equals + 1 :], declares=equals > 1 or tokens[equals].text == ":=")

    def _assign(self, left: Tokens, right: Tokens, declares: bool) -> None:
        names = declared_names(left, self._language)
        if self._language == "go" and len(names) == len(values := split_at(right)) > 1:
            for variable, value in zip(split_at(left), values, strict=False):
                self._assign(variable, value, declares)
            return
        shared = not declares and not self._local.issuperset(names)
        acts = shared or any(token.kind == "group" for token in right)
        first = len(self.steps)
        text = self.value(right, shared=shared) if acts else shortened(self._text(right))
        self.steps[first:] = in_table(self.steps[first:], ", ".join(names))
        self._names |= {name: text if len(names) == 1 else f"{text}#{index}" for index, name in enumerate(names)}
        self._local.update(names if declares else ())

    def _branches(self, tokens: Tokens) -> None:
        clauses: list[list[Token]] = []
        for token in tokens:
            if not clauses or (token.text in ("else", "catch", "finally") and token.kind == "word"):
                clauses.append([])
            clauses[-1].append(token)
        swallows = any(drops_failure(clause, self._language) for clause in clauses)
        conditions = ""
        for clause in clauses:
            header, body = header_and_body(clause)
            if header[0].text in ("try", "finally"):
                self.block(body, *([Guard("catch", "try")] if swallows and header[0].text == "try" else []))
                continue
            conditions += self._condition(header)
            outer, self._header = self._header, self._written(header) + " … "
            self.block(body, Guard("condition", conditions), is_loop=header[0].text in _LOOPS)
            self._header = outer

    def _condition(self, header: Tokens) -> str:
        if self._language == "go" and header[0].text == "if":
            *setup, condition = split_at(header[1:], ";") or [[]]
            for statement in setup:
                self.statement(statement)
            return f"if {self._text(condition)}"
        return self._text(header, tables=header[0].text == "for")

    def _text(self, tokens: Tokens, tables: bool = False) -> str:
        """Canonical text. The steps of any function in it are noted on the way."""
        words = []
        for index, token in enumerate(tokens):
            previous = tokens[index - 1].text if index else ""
            following = tokens[index + 1].text if index + 1 < len(tokens) else ""
            if token.kind == "group":
                words.append(self._group(tokens, index, tables))
            elif token.kind == "string" and following == ":" and token.text[1:-1].isidentifier():
                words.append(token.text[1:-1])
            elif token.kind == "string":
                words.append("«" + re.sub(r"\\(['\"])", r"\1", unindented(token.text[1:-1])) + "»")
            elif self._is_spelling(previous, token.text, following):
                continue
            elif token.kind == "word" and previous not in (".", "::") and following != ":":
                words.append(self._names.get(token.text, token.text))
            elif token.text != ";" and (token.text != "," or following):
                words.append(token.text)
        return " ".join(words)

    def _is_spelling(self, previous: str, word: str, following: str) -> bool:
        """Words that only say where a name comes from, or how a function is written."""
        if self._language == "rust":
            return word == "::" or (following == "::" and bool(re.fullmatch("[a-z_]+", word)) and previous != ".")
        is_module = f"{previous}." in self._names if word == "." else following == "." and f"{word}." in self._names
        return self._language == "js" and (is_module or word in ("function", "=>"))

    def _group(self, tokens: Tokens, index: int, tables: bool) -> str:
        group, before = tokens[index], [token.text for token in tokens[max(index - 4, 0) : index]]
        if is_function_body(tokens, index):
            self._aside(group.inside, Guard("wrapper", "a nested function"))
            return "{…}"
        is_arrow = index + 1 < len(tokens) and tokens[index + 1].text in ("=>", "->")
        if group.text == "(" and (is_arrow or before[-1:] == ["function"]):
            return self._text(group.inside)
        if tables and (group.text != "(" or before[-1:] in (["of"], ["asList"])):
            is_type = before[-1:] == ["struct"]
            for row in [] if is_type else split_at(group.inside):
                self._add("row", row, self._text(row))
            return "table"
        return f"{group.text}{self._text(group.inside, tables)})"

    def _add(
        self, kind: StepKind, tokens: Tokens, text: str, implies: tuple[str, ...] = (), shared: bool = False
    ) -> None:
        source = (self._header if text == "fail" else "") + self._written(tokens)
        self.steps.append(Step(kind, text, source, self.guards, implies, shared))

    def _written(self, tokens: Tokens) -> str:
        return self._source[tokens[0].start : tokens[-1].end]
