"""The outline of a JavaScript, TypeScript, Go, Rust or Java test file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.syntax.brace_shapes import declared_names, is_function_body, is_promise_chain
from bot.syntax.brace_steps import StepReader
from bot.syntax.outline import LOOSE_CODE, Guard, Guards, Outline, Unit
from bot.syntax.tokens import Language, Token, Tokens, flat, split_at, statements, tokenize

_SUITES = frozenset({"describe", "suite", "context", "xdescribe", "fdescribe", "xcontext"})
_TESTS = frozenset({"it", "test", "specify", "xit", "xtest", "fit"})
_HOOKS = re.compile(r"(before|after)(Each|All)?")
_JS_SKIPS = re.compile(r"^x\w+|\.(skip|todo|failing|fails|skipIf|runIf)\b")
_JS_OPTIONS = re.compile(r"\b(skip|todo|fails|retry|retries):(?!false)")
_SKIPPING_MARKS = re.compile(r"(\w+\.)*(ignore|should_panic|Ignore|Disabled\w*|Enabled\w+)\b|cfg(_attr)?\((?!test\)$)")
_TEST_MARKS = re.compile(r"([\w:.]*[:.])?(test|rstest|test_case|\w*Test|TestFactory)\b")
_ROW_MARKS = re.compile(r"(\w+\.)*(case|test_case|\w+Source)\b|(Test|should_panic)\(expected")
_WHOLE_MODULE = re.compile(r"""\b(\w+)(?: = require\(| from )["']\.""")
_DECLARES_TESTS = re.compile(r"(?<![.\w])(describe|it|test)[.(]")
_CONTAINERS = frozenset({"mod", "class", "impl", "interface", "enum", "record"})
_IMPORTS = re.compile(r"(pub )?(import|package|use|extern)\b|.*\b(require|import)\(|.use strict")


def outline_braces(text: str, language: Language) -> Outline:
    tokens = tokenize(text, language)
    # A name that the file defines is not the one that it used to import.
    defined = _Outliner(text, language, {}).units(tokens, (), frozenset())
    names = {unit.names[-1]: f"own:{unit.names[-1]}" for unit in defined if not unit.is_test and language != "go"}
    names |= {f"{module}.": "" for module in _WHOLE_MODULE.findall(text)}
    outline: Outline = {}
    for unit in _Outliner(text, language, names).units(tokens, (), frozenset()):
        key = unit.names
        while key in outline:  # Overloads and repeated titles.
            key += ("again",)
        outline[key] = unit
    return outline


def marks_and_item(tokens: Tokens) -> tuple[list[Tokens], Tokens]:
    """Parts Rust's attributes and Java's annotations from what they stand on."""
    marks: list[Tokens] = []
    while len(tokens) > 2 and tokens[0].text in ("#", "@"):
        end = 3 if tokens[1].text == "!" else 2
        while tokens[0].text == "@" and end < len(tokens) and tokens[end].text in (".", "("):
            end += 2 if tokens[end].text == "." else 1
        marks.append(tokens[end - 1].inside if tokens[0].text == "#" else tokens[1:end])
        tokens = tokens[end:]
    return marks, tokens


class _Outliner:
    def __init__(self, text: str, language: Language, names: dict[str, str]) -> None:
        self._text, self._language, self._names = text, language, names

    def units(self, tokens: Tokens, scope: tuple[str, ...], guards: Guards) -> Iterator[Unit]:
        loose = self._reader(guards)
        for statement in statements(tokens, self._language):
            if _IMPORTS.match(flat([replace(token, inside=[]) for token in statement])):
                continue
            if self._language == "js" and statement[0].text in _SUITES | _TESTS:
                found = list(self._block_of_tests(statement, scope, loose.guards))
            else:
                found = list(self._item(statement, scope, loose.guards))
            yield from found
            if not found:
                self._loose(statement, loose)
                yield from self._nested_tests(statement, scope, loose.guards)
        yield Unit((*scope, LOOSE_CODE), False, tuple(loose.steps), "")

    def _loose(self, statement: Tokens, loose: StepReader) -> None:
        if not _DECLARES_TESTS.search(flat(statement)):
            loose.statement(statement)

    def _nested_tests(self, tokens: Tokens, scope: tuple[str, ...], guards: Guards) -> Iterator[Unit]:
        """Tests that a loop or a condition declares."""
        if self._language != "js" or not _DECLARES_TESTS.search(flat(tokens)):
            return
        for index, token in enumerate(tokens):
            if token.text == "{" and (tokens[0].text in ("for", "if") or is_function_body(tokens, index)):
                condition = {Guard("condition", flat(tokens[:index]))} if tokens[0].text == "if" else set()
                yield from self.units(token.inside, scope, guards | condition)
            elif token.kind == "group":
                yield from self._nested_tests(token.inside, scope, guards)

    def _block_of_tests(self, tokens: Tokens, scope: tuple[str, ...], guards: Guards) -> Iterator[Unit]:
        arguments = split_at(tokens[-1].inside)
        if tokens[-1].text != "(" or not arguments:
            return
        title, *rest = arguments
        names = (*scope, title[0].text[1:-1] if title[0].kind == "string" else flat(title))
        options = "".join(flat(argument) for argument in rest if argument[0].text == "{")
        skip = _JS_SKIPS.search(flat([replace(t, inside=[]) for t in tokens])) or _JS_OPTIONS.search(options)
        reader = self._reader(guards | ({Guard("skip", skip[0])} if skip else set()))
        for table in tokens[1:-1]:
            if table.kind == "string":
                reader.rows_of_template(table)
            elif table.kind == "group" and not skip:
                reader.value(table.inside, "row")
        body = _callback(rest)
        if tokens[0].text in _SUITES:
            yield from self.units(body, names, reader.guards)
        else:
            reader.block(body)
        yield Unit(names, tokens[0].text in _TESTS, tuple(reader.steps), self._written(tokens))

    def _item(self, statement: Tokens, scope: tuple[str, ...], guards: Guards) -> Iterator[Unit]:
        marks, tokens = marks_and_item(statement)
        words = [token.text for token in tokens]
        reader = self._reader(guards | {Guard("skip", _mark_name(m)) for m in marks if _SKIPPING_MARKS.match(flat(m))})
        for mark in marks:
            if _ROW_MARKS.match(flat(mark)):
                reader.value(mark, "row")
        name, is_test = "", False
        container = next((index for index, word in enumerate(words[:-2]) if word in _CONTAINERS), None)
        if container is not None and words[-1] == "{" and self._language != "js":
            yield from self.units(tokens[-1].inside, (*scope, words[container + 1]), reader.guards)
        elif words == ["proptest", "!", "{"]:
            yield from self.units(tokens[-1].inside, (*scope, words[0]), reader.guards)
        elif self._language == "js" and _HOOKS.fullmatch(words[0]):
            name = f"{words[0]}()"
            reader.block(_callback(split_at(tokens[-1].inside)))
        elif "=" in words:
            name = ", ".join(declared_names(tokens[: words.index("=")], self._language)) if "." not in words[:2] else ""
            self._definition(tokens[words.index("=") + 1 :], reader)
        elif name := self._function_name(tokens):
            is_test = any(_TEST_MARKS.match(flat(mark)) for mark in marks) or self._is_named_as_test(name)
            reader.block(tokens[-1].inside)
        if name:
            yield Unit((*scope, name), is_test, tuple(reader.steps), self._written(statement))

    def _definition(self, value: Tokens, reader: StepReader) -> None:
        if value and is_function_body(value, len(value) - 1):
            reader.block(value[-1].inside)
        else:
            reader.value(value)

    def _function_name(self, tokens: Tokens) -> str:
        words = [token.text for token in tokens]
        if words[-1:] != ["{"]:
            return ""
        if self._language == "java":
            return words[words.index("(") - 1] if "(" in words else ""
        keyword = next(
            (index for index, word in enumerate(words) if word in ("function", "func", "fn", "macro_rules")), None
        )
        return "" if keyword is None else next((t.text for t in tokens[keyword + 1 :] if t.kind == "word"), "")

    def _is_named_as_test(self, name: str) -> bool:
        return self._language == "go" and name != "TestMain" and name.startswith(("Test", "Example", "Fuzz"))

    def _reader(self, guards: Guards) -> StepReader:
        return StepReader(self._text, self._language, self._names, guards)

    def _written(self, tokens: Tokens) -> str:
        return self._text[tokens[0].start : tokens[-1].end]


def _mark_name(mark: Tokens) -> str:
    """A mark without its reason, unless its arguments are a condition."""
    return mark[0].text if mark[0].text in ("ignore", "should_panic", "Ignore", "Disabled") else flat(mark)


def _callback(arguments: Sequence[list[Token]]) -> Tokens:
    for argument in arguments:
        if is_function_body(argument, len(argument) - 1):
            return argument[-1].inside
        if "=>" in (words := [token.text for token in argument]):
            arrow, *value = argument[words.index("=>") :]
            is_returned = is_promise_chain(value) and value[0].text != "await"
            return [replace(arrow, kind="word", text="return"), *value] if is_returned else value
    return arguments[-1] if arguments else []
