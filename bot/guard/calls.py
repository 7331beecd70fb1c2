"""Added calls that run text as code or hand it to a shell."""

import ast
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bot.config.settings import GuardrailSettings
from bot.guard.assessment import Concern, Risk
from bot.guard.edits import Edit
from bot.guard.invocations import SHELLS
from bot.guard.paths import is_test_file
from bot.guard.rules import bundled, levels

_SCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx")
_SCRIPT_CALL = re.compile(rb"(?<![\w.$])(eval|new Function|execSync)\(|\b(child_process\W*\.exec(?:Sync)?)\(")
_CALL_TEXT = re.compile(r"(?<![\w.])([\w.]+)\s*\(|\b(shell)\s*=\s*True")
_BUILTINS = re.compile(r"^(builtins|__builtins__|importlib(?=\.__import__))\.")


@dataclass(frozen=True)
class _Call:
    name: str
    line: int
    code: str


def risky_calls(edits: Sequence[Edit], settings: GuardrailSettings) -> Iterator[Concern]:
    rules = {name: level for name, level in levels(bundled().calls, settings.calls).items() if level is not Risk.LOW}
    python = [edit for edit in edits if edit.is_python]
    # A call that only moves, even to another file, is not new. One that moves out of the tests is.
    known = Counter(_identity(edit, call) for edit in python for call in _parsed_calls(edit.old_module, rules))
    for edit in python:
        if edit.new_module is None:
            yield Concern(
                Risk.MEDIUM, "not_scanned", "The file does not parse, so only its text was scanned.", edit.path
            )
            yield from (_concern(edit, call, rules[call.name]) for call in _written_calls(edit, rules))
        calls = _parsed_calls(edit.new_module, rules)
        for call in sorted(calls, key=lambda call: (call.line in edit.added_lines, call.line)):
            known[_identity(edit, call)] -= 1
            if known[_identity(edit, call)] < 0 and (edit.old_module or call.line in edit.added_lines):
                yield _concern(edit, call, rules[call.name])
    for edit in edits:
        if edit.path.endswith(_SCRIPT_SUFFIXES) and not is_test_file(edit.path):
            yield from _script_calls(edit)


def _identity(edit: Edit, call: _Call) -> tuple[bool, str, str]:
    return is_test_file(edit.path), call.name, call.code


def _concern(edit: Edit, call: _Call, level: Risk) -> Concern:
    if level is Risk.HIGH and is_test_file(edit.path):  # Such as eval(repr(value)).
        level = Risk.MEDIUM
    what = "a shell" if call.name == "shell" else call.name
    message = f"{edit.path}:{call.line} adds a call to {what}: {call.code}"
    return Concern(level, "risky_call", message, edit.path, subject=f"{call.name} {call.code}")


def _parsed_calls(module: ast.Module | None, rules: Mapping[str, Risk]) -> Iterator[_Call]:
    nodes = list(ast.walk(module)) if module else []
    aliases = dict(_aliases(nodes))
    for node in nodes:
        if isinstance(node, ast.Call):
            name = _resolve(node.func, aliases)
            if name not in rules and _uses_shell(node, name):
                name = "shell"
            if name in rules:
                yield _Call(name, node.lineno, _code(node))


def _code(call: ast.Call) -> str:
    try:
        return ast.unparse(call)
    except RecursionError:
        return "(nested too deeply to show)"


def _aliases(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.asname or alias.name, f"{node.module}.{alias.name}") for alias in node.names)
    # Only at the top of the module does `def eval` hide the built-in from the whole file.
    for node in nodes[0].body if nodes and isinstance(nodes[0], ast.Module) else ():
        if isinstance(node, ast.FunctionDef):
            yield node.name, f".{node.name}"


def _resolve(node: ast.expr, aliases: Mapping[str, str]) -> str:
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    root = aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "?"
    return _BUILTINS.sub("", ".".join([root, *reversed(attributes)]))


def _uses_shell(call: ast.Call, name: str) -> bool:
    starts_process = name.startswith("subprocess.")
    for keyword in call.keywords:
        if keyword.arg == "shell":
            if isinstance(keyword.value, ast.Constant):
                return keyword.value.value is True or (starts_process and bool(keyword.value.value))
            return starts_process
    words = call.args[0].elts if starts_process and call.args and isinstance(call.args[0], ast.List | ast.Tuple) else []
    texts = [str(word.value) if isinstance(word, ast.Constant) else "" for word in words]
    return bool(texts) and posixpath.basename(texts[0]) in SHELLS and "-c" in texts


def _written_calls(edit: Edit, rules: Mapping[str, Risk]) -> Iterator[_Call]:
    """For code in a newer syntax than Miracle's own Python reads."""
    for number, line in edit.added_lines.items():
        text = line.decode(errors="replace")
        names = (match[1] or match[2] for match in _CALL_TEXT.finditer(text))
        if not text.startswith(("#", "def ")):
            yield from (_Call(name, number, text) for name in names if name in rules)


def _script_calls(edit: Edit) -> Iterator[Concern]:
    """With no syntax tree to be sure by, these only warn."""
    for number, line in edit.added_lines.items():
        if not line.startswith((b"//", b"*")) and (match := _SCRIPT_CALL.search(line)):
            name = (match[1] or match[2]).decode(errors="replace")
            yield Concern(Risk.MEDIUM, "risky_call", f"{edit.path}:{number} adds a call to {name}.", edit.path)
