"""What is special about a base that has no tests, or no code at all. Pure."""

import posixpath
import re
from collections.abc import Iterable

from bot.guard.manifests import STARTER_TOOLS, dependencies, is_manifest
from bot.proof.sides import is_code
from bot.proof.split import Edit
from bot.proof.syntax.outline import Unit
from bot.suites import changes_build

_PAPERWORK = re.compile(
    r"\.[^/]+(/.*)?|(README|(UN)?LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE(S|LOG)|CONTRIBUTING|CODEOWNERS)(-[\w.]+|\.txt)?"
    r"|.*\.(md|markdown|rst|adoc|cff|pdf|png|jpe?g|gif|svg)|(.*/)?\.(git)?keep|renovate\.json5?",
    re.IGNORECASE,
)
_ROOT_MANIFESTS = ("pyproject.toml", "package.json", "go.mod", "Cargo.toml")
_LOCK_FILES = (".lock", "-lock.json", "-lock.yaml", "go.sum")
_TEST_PLACE = re.compile(r"(^|/)(tests?|specs?|__tests__|t)(/|\.\w+$)", re.IGNORECASE)
_STRING = re.compile(r"""(["']).*?\1|`[^`$]*`|«.*?»""")
_TEST_WORDS = re.compile(
    r"assert(_eq|_ne|(not|is)*(equals?|true|false|none)?)|expect|toBe\w*|ok|true|false|none|self|not|is|if|t"
    r"|(to|deep)?(strict)?equal|(fail|fatal|error)f?",
    re.IGNORECASE,
)
_CARGO_SAMPLE = "fnit_works(){letresult=add(2,2);assert_eq!(result,4);}"


def is_empty(paths: Iterable[str]) -> bool:
    """Whether a repository holds only a README, a licence, settings and the like."""
    return all(_PAPERWORK.fullmatch(path) and not (is_manifest(path) or _is_hidden_code(path)) for path in paths)


def _is_hidden_code(path: str) -> bool:
    """Such as .github/scripts/label.py, which may have tests. A file like .eslintrc.js is a setting."""
    return "/" in path and is_code(path)


def may_hold_tests(paths: Iterable[str]) -> bool:
    """For a project whose runner is not known."""
    return any(_TEST_PLACE.search(path) and not _PAPERWORK.fullmatch(path) for path in paths)


def project_folder(paths: Iterable[str]) -> str:
    """Where a new project lies: `cargo new` and its like make a folder of their own."""
    folders = {posixpath.dirname(path) for path in paths if path.endswith(_ROOT_MANIFESTS)}
    return (folders.pop() if len(folders) == 1 else "") or "."


def manifests_in(edits: Iterable[Edit]) -> list[str]:
    """The manifests and lock files that are new, or that change what is installed."""
    listing = (edit for edit in edits if is_manifest(edit.path) or edit.path.endswith(_LOCK_FILES))
    return [edit.path for edit in listing if edit.old is None or changes_build(edit.path, edit.old, edit.new)]


def installs_nothing(edit: Edit) -> bool:
    """A first manifest that names no library: no installation can be out of date because of it."""
    declared = dependencies(edit.path, edit.new or b"")
    return edit.old is None and declared is not None and declared <= STARTER_TOOLS


def is_placeholder(test: Unit) -> bool:
    """A test that names no code, or the one that `cargo init` writes."""
    if test.names[-1].startswith("Example"):  # Go checks what it prints.
        return False
    if "".join(test.source.split()).endswith(_CARGO_SAMPLE):
        return True
    conditions = (guard.text for step in test.steps for guard in step.guards)  # As in `if add(1, 2) != 3: fail()`.
    code = _STRING.sub("", "\n".join([*(step.source for step in test.steps), *conditions]))
    return all(map(_TEST_WORDS.fullmatch, re.findall(r"\b[^\W\d]\w*", code)))
