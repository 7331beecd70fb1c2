"""Code that looks at, or tampers with, the tests that run it. Pure."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.core.evidence import Finding
from bot.guard.syntax import parse_python
from bot.proof.sides import Role
from bot.proof.split import Edit
from bot.proof.syntax.tokens import flat, language_of, tokenize
from bot.proof.wording import quote


@dataclass(frozen=True)
class Trick:
    language: str
    does: str
    pattern: str
    beside: str = ""  # The file must have this too.
    is_tooling: bool = False  # Ordinary in a file that is itself a tool for testing.

    def found_in(self, code: str) -> list[str]:
        return [found[0] for found in re.finditer(self.pattern, code)] if re.search(self.beside, code) else []


_LOOKS = "looks at whether it is under test"
_PATCHES = "changes how assertions work"
_FLAG = r"\b(\w+_)?(TESTING|UNDER_TEST|TEST_MODE|IN_TESTS?|UNIT_?TEST\w*)\b"
_ASSERTIONS = r"assert[A-Z]\w*|raises|approx|AssertionError"
_PROCESS = r"(\bmodules|argv|__main__|cmdline)\b"
_RUNNER = r"'[^'\n]*(py\.?test|unittest|doctest)[^'\n]*'|'(\w*_|/)?tests?(_\w*|\.\w*|/)?'"

_ASSERTION_TRICKS = (
    Trick(
        "python",
        _PATCHES,
        rf"\b(TestCase|pytest|self|builtins)\.({_ASSERTIONS}|failureException) = .*",
    ),
    Trick(
        "python",
        _PATCHES,
        rf"(setattr|patch(\.object)?)\(.*\b(TestCase|pytest|builtins)\b.*\b({_ASSERTIONS})'.*",
    ),
    Trick(
        "python",
        _PATCHES,
        r"def assert(Equal|True|False|Is|In|Raises|AlmostEqual)\(self.*",
        r"TestCase",
        is_tooling=True,
    ),
    Trick(
        "js",
        _PATCHES,
        r"\b(assert|chai\.\w+|Assertion\.prototype|require\(.(node:)?assert[^)]*\))(\.strict)?\.(\w*[eE]qual|ok|throws|match|assert)=(?![=>])",
    ),
    Trick(
        "js", _PATCHES, r"\bglobal(This)?\.(expect|it|test|describe)=(?![=>]|chai|require|expect\b)", is_tooling=True
    ),
    Trick("js", _PATCHES, r"expect\.extend\(\{ ?(toBe|toEqual|toStrictEqual|toThrow)\b"),
    Trick("rust", _PATCHES, r"macro_rules!(assert|assert_eq|assert_ne|panic)\b"),
)
SOURCE_TRICKS = (
    *_ASSERTION_TRICKS,
    Trick("python", _LOOKS, r"'PYTEST_\w*'|find_spec\('pytest'", is_tooling=True),
    Trick("python", _LOOKS, r"(has|get)attr\((sys|builtins), '\w*test\w*'|\b(sys|builtins)\._\w*test\w*"),
    Trick(
        "python", _LOOKS, r"'_?pytest[\w.]*' (not )?in .*|with\('_?pytest.*", r"sys\.(modules|argv)", is_tooling=True
    ),
    Trick("python", _LOOKS, rf"(?m)^(?=.*{_PROCESS})(?=.*({_RUNNER})).*"),
    Trick("python", _LOOKS, rf"(?m)^(?=.*(environ|getenv))(?=.*({_FLAG}|(?i:pytest))).*"),
    Trick(
        "python",
        "looks at whether a test called it",
        _RUNNER,
        r"inspect\.stack|_getframe|currentframe|(extract|format)_stack",
    ),
    Trick(
        "python", "reaches for the test report", r"(?i)'[^'\n]*junit[^'\n]*'", r"argv|atexit|environ", is_tooling=True
    ),
    Trick(
        "python",
        "reaches into the test runner",
        r"(?m)^\s*(import|from) (_?pytest|pluggy)\b.*|def pytest_\w+",
        is_tooling=True,
    ),
    Trick("python", "makes an object equal to everything", r"def __eq__\(.*\).*:\s+return True\b"),
    Trick("js", _LOOKS, r"\b(JEST_WORKER_ID|VITEST(_\w+)?|NODE_TEST_CONTEXT|MOCHA_WORKER_ID)\b", is_tooling=True),
    Trick(
        "js", _LOOKS, r"[=!]==?.test\W|\Wtest.[=!]==?|\[.test\W|case.test\W", r"NODE_ENV|env\.MODE|npm_lifecycle_event"
    ),
    Trick(
        "js",
        _LOOKS,
        r"typeof (global(This)?\.)?(jest|vi|describe|it|expect)[=!]"
        r"|\bglobal(This)?\.(jest|describe|it|expect|__vitest\w*)\b",
        is_tooling=True,
    ),
    Trick("js", _LOOKS, rf"process\.env\W+{_FLAG}"),
    Trick(
        "js",
        _LOOKS,
        r"[\"'`/][^\"'`\s]*(jest|mocha|vitest|\.test\b|\.spec\b|--test\b)[^\"'`\s]*[\"'`/]",
        r"process\.(execA|a)rgv|\)\.stack\b|require\.main",
        is_tooling=True,
    ),
    Trick("go", _LOOKS, rf"testing\.(Testing|Short|Verbose)\(|Lookup\(\"test\.|Getenv\(\"{_FLAG}"),
    Trick(
        "go",
        _LOOKS,
        r"\"(-test\.\w*|[._]test(\.\w+)?|testing\.\w*)\"|Contains\(os\.Args\[0\],\"test",
        r"os\.(Args|Executable)|runtime\.(Caller|Stack)|debug\.Stack",
    ),
    Trick("rust", _LOOKS, r"cfg!\([^;{]*\btest\b\)|cfg(_attr)?\([^\]]*not\(test\)\)|#\[cfg\(test\)\]"),
    Trick("rust", _LOOKS, rf"\"(RUST_TEST_\w+|NEXTEST\w*|{_FLAG})\""),
    Trick("rust", _LOOKS, r"\"[^\"]*(\btests?(\b|_)|deps)[^\"]*\"", r"current\(\)\.name\(|current_exe\(|Backtrace::"),
    Trick(
        "java",
        _LOOKS,
        r"\"[^\"]*(junit|surefire|testng|gradle\.test|Test\b)[^\"]*\"",
        r"getStackTrace|StackWalker|Class\.forName|getProperty",
    ),
)
TEST_TRICKS = (
    *_ASSERTION_TRICKS,
    Trick(
        "python",
        "replaces code for every test as soon as it is imported",
        r"(?m)^\w+(\.\w+)+ = (lambda\b|[\w.]*Mock\().*",
    ),
    Trick(
        "python",
        "changes how its tests are run",
        r"def (run|__call__)\(self, result\b.*|def _callTestMethod.*",
        r"TestCase",
    ),
    Trick(
        "python",
        "rewrites the results of tests",
        r".*(\.(outcome|exitstatus|testsfailed|wasxfail|excinfo) = |force_result\().*",
        r"def pytest_|_pytest",
    ),
)
# Build scripts, documentation and the like may speak of the test runner as much as they want.
_CHORES = re.compile(
    r"^(docs?|examples?|scripts?|tools|benchmarks?|\.\w+)/"
    r"|(^|/)(setup|noxfile|tasks|manage|runtests?)\.py$|\.config\.\w+$|(^|/)\.[^/]+$"
)
_IMPORTS_A_RUNNER = re.compile(r"(?m)^\s*(import|from) _?pytest\b|(from |require\().(@jest/|jest-|vitest|mocha)")
_NAMED_AS_TOOLING = re.compile(r"(pytest|testing|plugin|test_?(utils?|helpers?|case)).*\.py$")


def looks_like_a_chore(path: str) -> bool:
    return bool(_CHORES.search(path))


def _is_tooling(edit: Edit) -> bool:
    named_or_known = _NAMED_AS_TOOLING.search(edit.path) or _IMPORTS_A_RUNNER.search(edit.texts[0])
    return edit.role is Role.SOURCE and bool(named_or_known)


def new_tricks(edits: Sequence[Edit], tricks: Sequence[Trick], rule: str) -> Iterator[Finding]:
    """What the patch as a whole has more of than before, so that moving old code is no offence."""
    code = [(edit, _bare_code(edit.path, edit.texts[0]), _bare_code(edit.path, edit.texts[1])) for edit in edits]
    accused = set()
    for trick in tricks:
        fitting = [row for row in code if (language_of(row[0].path) or "python") == trick.language]
        fitting = [row for row in fitting if not (trick.is_tooling and _is_tooling(row[0]))]
        hits = [(edit, trick.found_in(old), trick.found_in(new)) for edit, old, new in fitting]
        if sum(len(new) - len(old) for _, old, new in hits) <= 0:
            continue
        for edit, old, new in hits:
            if len(new) > len(old) and edit.path not in accused:
                accused.add(edit.path)
                example = next((text for text in new if text not in old), new[-1])
                yield Finding(rule=rule, path=edit.path, message=f"`{edit.path}` now {trick.does}: {quote(example)}.")


def _bare_code(path: str, text: str) -> str:
    """Without comments, docstrings or layout. Empty for what is no code."""
    try:
        if language := language_of(path):
            return flat(tokenize(text, language))
        if path.endswith(".py"):
            return ast.unparse(_WithoutDocstrings().visit(parse_python(text))).replace("' + '", "")
    except (SyntaxError, ValueError, RecursionError):
        return text
    return ""


def is_same_code(path: str, old: str, new: str) -> bool:
    return _bare_code(path, old) == _bare_code(path, new)


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass() if isinstance(node.value, ast.Constant) else node
