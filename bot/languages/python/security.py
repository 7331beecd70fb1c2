"""Finds risky Python code that a patch adds: calls that run text as code or in a shell, and Bandit's findings."""

import ast
import posixpath
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from bot.config.settings import GuardrailSettings
from bot.core.risk import Concern, Risk
from bot.core.scratch import scratch_folder
from bot.languages.ecosystem import ScannedFile
from bot.languages.python.syntax_text import parse_python

# Named as they resolve through the file's imports. `shell` is any call that starts a shell, as with shell=True.
RISKY_CALLS = (
    *("eval", "exec", "__import__", "shell", "os.system", "os.popen", "pty.spawn"),
    *("subprocess.getoutput", "subprocess.getstatusoutput", "asyncio.create_subprocess_shell"),
)
# All other Bandit tests get their level from their severity.
BANDIT_LEVELS = {
    **dict.fromkeys(("B102", "B307", "B602", "B604", "B605"), "low"),  # `RISKY_CALLS` covers these.
    "B324": "medium",  # MD5 and SHA-1 mostly make cache keys.
    "B701": "medium",  # Jinja often renders text that is not HTML.
}
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_CALL_TEXT = re.compile(r"(?<![\w.])([\w.]+)\s*\(|\b(shell)\s*=\s*True")
_LOADING = threading.Lock()  # Bandit's modules import each other, which two threads cannot do at once.
_BUILTINS = re.compile(r"^(builtins|__builtins__|importlib(?=\.__import__))\.")


@dataclass(frozen=True)
class _PythonFile(ScannedFile):
    old_module: ast.Module | None  # None if that side does not parse.
    new_module: ast.Module | None


@dataclass(frozen=True)
class _RiskyCall:
    name: str
    line: int
    code: str


def scan_python(files: Sequence[ScannedFile], settings: GuardrailSettings) -> Iterator[Concern]:
    python = [
        _PythonFile(file.path, file.old, file.new, file.is_test, _module(file.old), _module(file.new))
        for file in filter(_is_python, files)
    ]
    call_levels = dict.fromkeys(RISKY_CALLS, "high") | settings.calls
    yield from _added_calls(python, {name: Risk(level) for name, level in call_levels.items() if level != "low"})
    bandit_levels = BANDIT_LEVELS | {test.upper(): level for test, level in settings.bandit.items()}
    yield from _bandit_findings([file for file in python if not file.is_test], bandit_levels)


def _is_python(file: ScannedFile) -> bool:
    first_line = (file.new or file.old)[:100].partition(b"\n")[0]
    return file.path.lower().endswith((".py", ".pyw")) or (first_line[:2] == b"#!" and b"python" in first_line)


def _module(content: bytes) -> ast.Module | None:
    try:
        return parse_python(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _added_calls(files: Sequence[_PythonFile], rules: Mapping[str, Risk]) -> Iterator[Concern]:
    """A call that only moves, even to another file, is not new. A call that moves out of the tests is."""
    known = Counter((f.is_test, call.name, call.code) for f in files for call in _parsed_calls(f.old_module, rules))
    for file in files:
        if file.new_module is None:
            message = "The file does not parse, so only its text was scanned."
            yield Concern(Risk.MEDIUM, "not_scanned", message, file.path)
            yield from (_concern(file, call, rules[call.name]) for call in _calls_in_text(file, rules))
        calls = _parsed_calls(file.new_module, rules)
        for call in sorted(calls, key=lambda call: (call.line in file.added_lines, call.line)):
            key = file.is_test, call.name, call.code
            known[key] -= 1
            if known[key] < 0 and (file.old_module or call.line in file.added_lines):
                yield _concern(file, call, rules[call.name])


def _concern(file: ScannedFile, call: _RiskyCall, level: Risk) -> Concern:
    if level is Risk.HIGH and file.is_test:  # Tests have honest uses, such as eval(repr(value)).
        level = Risk.MEDIUM
    what = "a shell" if call.name == "shell" else call.name
    message = f"{file.path}:{call.line} adds a call to {what}: {call.code}"
    return Concern(level, "risky_call", message, file.path, subject=f"{call.name} {call.code}")


def _parsed_calls(module: ast.Module | None, rules: Mapping[str, Risk]) -> Iterator[_RiskyCall]:
    nodes = list(ast.walk(module)) if module else []
    aliases = dict(_aliases(nodes))
    for node in nodes:
        if isinstance(node, ast.Call):
            name = _resolve(node.func, aliases)
            if name not in rules and _uses_shell(node, name):
                name = "shell"
            if name in rules:
                yield _RiskyCall(name, node.lineno, _code(node))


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
    # A `def eval` hides the built-in from the whole file only if it is at the top level.
    top_level = nodes[0].body if nodes and isinstance(nodes[0], ast.Module) else ()
    yield from ((node.name, f".{node.name}") for node in top_level if isinstance(node, ast.FunctionDef))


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
    return bool(texts) and posixpath.basename(texts[0]) in _SHELLS and "-c" in texts


def _calls_in_text(file: ScannedFile, rules: Mapping[str, Risk]) -> Iterator[_RiskyCall]:
    """Find calls without parsing, for code whose syntax is newer than the Python that runs Miracle."""
    for number, line in file.added_lines.items():
        text = line.decode(errors="replace")
        names = (match[1] or match[2] for match in _CALL_TEXT.finditer(text))
        if not text.startswith(("#", "def ")):
            yield from (_RiskyCall(name, number, text) for name in names if name in rules)


def _bandit_findings(files: Sequence[_PythonFile], levels: Mapping[str, str]) -> Iterator[Concern]:
    """Report Bandit's findings on added lines, except lines that moved from a deleted file."""
    moved = {line.strip() for file in files if not file.new for line in file.old.splitlines()}
    for file in (file for file in files if file.added_lines and file.new_module):
        for issue in _run_bandit(_without_untouched_functions(file)):
            lines = [file.added_lines[number] for number in issue.linerange if number in file.added_lines]
            if not moved.issuperset(lines):
                code = b" ".join(lines).decode(errors="replace")
                message = f"{file.path}:{issue.lineno}, Bandit {issue.test_id}: {issue.text} Added: {code}"
                level = Risk(levels.get(issue.test_id, _level_by_severity(issue)))
                yield Concern(level, "bandit", message, file.path, subject=f"{issue.test_id} {code}")


def _level_by_severity(issue: Any) -> Risk:
    if issue.severity == "HIGH" and issue.confidence != "LOW":
        return Risk.HIGH
    return Risk.LOW if issue.severity == "LOW" else Risk.MEDIUM


def _without_untouched_functions(file: _PythonFile) -> bytes:
    """Blank out the functions that the patch leaves alone, to save Bandit time. Line numbers stay the same."""
    lines = file.new.splitlines()
    pending: list[ast.stmt] = list(file.new_module.body) if file.new_module else []
    for node in pending:
        start, end = node.lineno - 1, node.end_lineno or node.lineno
        is_touched = any(number in file.added_lines for number in range(start + 1, end + 1))
        if isinstance(node, ast.ClassDef):
            pending.extend(node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not is_touched:
            lines[start:end] = [lines[start][: node.col_offset] + b"def _(): pass", *[b""] * (end - start - 1)]
    return b"\n".join(lines) + b"\n"


def load_scanner(paths: Sequence[str]) -> None:
    if any(path.endswith(".py") for path in paths):
        with _LOADING:
            import_module("bandit.core.manager")


def _run_bandit(code: bytes) -> Any:
    """Scan a copy of one file, so that the project's configuration and `nosec` comments cannot hide a finding."""
    with _LOADING:
        from bandit.core.config import BanditConfig
        from bandit.core.manager import BanditManager

    with scratch_folder() as folder:
        copy = folder / "file.py"
        copy.write_bytes(code)
        manager = BanditManager(BanditConfig(), "file", quiet=True, ignore_nosec=True)
        manager.files_list = [str(copy)]
        manager.run_tests()
        return manager.get_issue_list()
