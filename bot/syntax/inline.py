"""Finds the tests inside source files: Python's doctests, and Rust's doctests and `#[cfg(test)]` items."""

import re
from collections import defaultdict

from bot.syntax.brace_outline import marks_and_item, outline_braces
from bot.syntax.brace_steps import StepReader
from bot.syntax.mixed import Places, tests_in
from bot.syntax.outline import Guard, Outline, Unit
from bot.syntax.tokens import Tokens, flat, statements, tokenize

_ITEMS = "#[cfg(test)]"
_TEST_ONLY = re.compile(r"cfg\((all\()?test\b|([\w:]+::)?test$")
_SEMICOLON = re.compile(r"\s*;")
_DOC_LINES = re.compile(r"(?:^[ \t]*//[/!].*\n)+", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*```(.*)\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)
_NOT_RUN = re.compile(r"ignore|no_run|should_panic|compile_fail")
_RUST_FENCE = re.compile(rf"(rust|edition\d+|{_NOT_RUN.pattern}|[, ])*")


def rust_places(text: str) -> Places:
    places: Places = defaultdict(list)
    _rust_module(text, tokenize(text, "rust"), (), (0, len(text)), places)
    return places


def _rust_module(text: str, tokens: Tokens, scope: tuple[str, ...], span: tuple[int, int], places: Places) -> None:
    position = span[0]
    inner_docs = [
        doc for doc in _DOC_LINES.finditer(text, position, tokens[0].start if tokens else span[1]) if "//!" in doc[0]
    ]
    places[*scope, "//!"] = [next((doc.span() for doc in inner_docs if "```" in doc[0]), (position, position))]
    position = inner_docs[-1].end() if inner_docs else position
    for statement in statements(tokens, "rust"):
        marks, item = marks_and_item(statement)
        semicolon = _SEMICOLON.match(text, statement[-1].end)
        end = semicolon.end() if semicolon else statement[-1].end
        if any(_TEST_ONLY.match(flat(mark)) for mark in marks):
            places[*scope, _ITEMS].append((position, end))
        else:
            name = _rust_name(item)
            docs = [doc.span() for doc in _DOC_LINES.finditer(text, position, statement[0].start) if "```" in doc[0]]
            places.setdefault((*scope, name), docs or [(statement[0].start, statement[0].start)])
            if item[-1].text == "{" and re.match(r"(mod|impl|trait)\b", name):
                inside = (item[-1].start + 1, item[-1].end - 1)
                _rust_module(text, item[-1].inside, (*scope, name), inside, places)
        position = end
    places[*scope, _ITEMS].append((position, position))


def _rust_name(item: Tokens) -> str:
    words = [token.text for token in item if token.kind == "word"]
    for index, word in enumerate(words[:-1]):
        if word == "impl":
            return " ".join(words[index:])
        if word in ("fn", "struct", "enum", "mod", "trait", "type", "static", "macro_rules"):
            return f"{word} {words[index + 1]}"
    return " ".join(words[:3])


def outline_rust_source(text: str) -> Outline:
    outline: Outline = {}
    for key, tests in tests_in(text, rust_places).items():
        if key[-1] == _ITEMS:
            outline |= {(*key[:-1], *names): unit for names, unit in outline_braces(tests, "rust").items()}
        else:
            outline[key] = _rust_doctest(key[-1].rpartition(" ")[2], tests)
    return outline


def _rust_doctest(name: str, comment: str) -> Unit:
    steps = []
    for kind, example in _FENCE.findall(re.sub(r"(?m)^[ \t]*//[/!] ?(# )?", "", comment)):
        if _RUST_FENCE.fullmatch(kind.strip()):
            reader = StepReader(example, "rust", {}, frozenset(Guard("skip", word) for word in _NOT_RUN.findall(kind)))
            reader.block(tokenize(example, "rust"))
            steps += reader.steps if "ignore" not in kind else []
    return Unit((name,), True, tuple(steps), comment)
