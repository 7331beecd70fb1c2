"""Finds the tests inside source files: Python's doctests, and Rust's doctests and `#[cfg(test)]` items."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate

from bot.guard.syntax import parse_python
from bot.proof.syntax.brace_outline import marks_and_item, outline_braces
from bot.proof.syntax.brace_steps import StepReader
from bot.proof.syntax.outline import Guard, Outline, Unit
from bot.proof.syntax.python_outline import documented
from bot.proof.syntax.tokens import Tokens, flat, statements, tokenize

# Where tests stand in a text, or could stand (an empty span), by what they belong to.
Places = dict[tuple[str, ...], list[tuple[int, int]]]
Finder = Callable[[str], Places]

_ITEMS = "#[cfg(test)]"
_TEST_ONLY = re.compile(r"cfg\((all\()?test\b|([\w:]+::)?test$")
_SEMICOLON = re.compile(r"\s*;")
_DOC_LINES = re.compile(r"(?:^[ \t]*//[/!].*\n)+", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*```(.*)\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)
_NOT_RUN = re.compile(r"ignore|no_run|should_panic|compile_fail")
_RUST_FENCE = re.compile(rf"(rust|edition\d+|{_NOT_RUN.pattern}|[, ])*")


def tests_in(text: str, find: Finder) -> dict[tuple[str, ...], str]:
    found = {key: "".join(text[start:end] for start, end in spans) for key, spans in find(text).items()}
    return {key: tests for key, tests in found.items() if tests}


def swap_tests(text: str, donor: str, find: Finder) -> str:
    """`text` with the donor's tests for its own. Tests of something that `text` lacks are left out."""
    tests = tests_in(donor, find)
    edits = [
        (start, end, tests.get(key, "") if index == len(spans) - 1 else "")
        for key, spans in find(text).items()
        for index, (start, end) in enumerate(spans)
    ]
    parts, position = [], 0
    for start, end, replacement in sorted(edits):
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]])


def python_places(text: str) -> Places:
    lines = text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    places: Places = {}
    for names, node in documented(parse_python(text)):
        if not node.body:
            continue
        first = node.body[0]
        top = min(part.lineno for part in [first, *getattr(first, "decorator_list", [])])
        if lines[first.lineno - 1][: first.col_offset].strip():
            continue  # A body on the line of its `def`.
        has_examples = ">>>" in (ast.get_docstring(node) or "")
        end = offsets[first.end_lineno or top] if has_examples else offsets[top - 1]
        places.setdefault(names, [(offsets[top - 1], end)])
    return places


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
