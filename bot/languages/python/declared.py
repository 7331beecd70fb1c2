"""What a Python project declares for its tests: extras, dependency groups and requirements files."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bot.languages.python.django import find_call
from bot.languages.python.manifests import requirement_names
from bot.languages.python.syntax_text import parse_python
from bot.suites.project import Project, dig, table

PYPROJECT = "pyproject.toml"
_FOR_TESTS = re.compile(r"(unit)?test(s|ing)?|unit")
_FOR_DEVELOPERS = re.compile(r"dev(el(op(ment|er)?)?)?|local|ci")
_FOR_RUNNING = re.compile(r"|base|common|main|default|runtime")
_NOT_FOR_TESTS = re.compile(r"doc|lint|typ(e|ing)|mypy|release|publish|bench|prod|style|example|\bmin|old|commit")
_REQUIREMENTS_FILE = re.compile(r"(tests?/)?([^/]*requirements[^/]*|requirements/[^/]*)\.txt")
_INCLUDE = re.compile(r"(?m)^\s*(?:-r|--requirement)[ =]*(\S+)")

Kind = Literal["extra", "group", "poetry", "file"]


@dataclass(frozen=True)
class Bundle:
    """A named list of requirements."""

    kind: Kind
    name: str
    requirements: tuple[str, ...] = ()

    @property
    def purpose(self) -> str:
        """Its name, without the words that every requirements file has."""
        found = re.search(rf"(^|/){_REQUIREMENTS_FILE.pattern}$", self.name)
        words = re.findall(r"[a-z0-9]+", (found[0] if found else self.name).lower())
        return "-".join(word for word in words if word not in ("requirements", "txt"))

    @property
    def names(self) -> set[str]:
        return requirement_names(self.requirements)


def bundles(project: Project) -> list[Bundle]:
    groups = table(project.read, PYPROJECT, "dependency-groups")
    groups = table(project.read, PYPROJECT, "tool.pdm.dev-dependencies") | groups
    poetry = table(project.read, PYPROJECT, "tool.poetry.group")
    files = sorted(filter(_REQUIREMENTS_FILE.fullmatch, project.local_paths))
    if not files and (call := find_call(project)):  # A site in a subfolder keeps them beside its manage.py.
        beside = filter(_REQUIREMENTS_FILE.fullmatch, project.at(project.rooted(call.folder)).local_paths)
        files = sorted(f"{call.folder}/{name}" for name in beside)
    return [
        *(Bundle("group", name, tuple(_group(groups, name))) for name in groups),
        *(Bundle("extra", name, tuple(lines(items))) for name, items in _extras(project).items()),
        *(Bundle("poetry", name, tuple(lines(dig(group, "dependencies")))) for name, group in poetry.items()),
        *(Bundle("file", name, tuple(file_requirements(project, name))) for name in files),
    ]


def for_running(declared: Iterable[Bundle]) -> list[Bundle]:
    return [each for each in declared if each.kind == "file" and _FOR_RUNNING.fullmatch(each.purpose)]


def for_tests(declared: Sequence[Bundle], *, guess: bool = True) -> list[Bundle]:
    """Those named for tests. With `guess`, else the smallest that holds pytest, else one for developers."""
    named = [each for each in declared if _FOR_TESTS.fullmatch(each.purpose)]
    if not guess or any("pytest" in each.names for each in [*named, *for_running(declared)]):
        return named
    with_pytest = [each for each in declared if any(name.startswith("pytest") for name in each.names)]
    with_pytest.sort(key=lambda each: (bool(_NOT_FOR_TESTS.search(each.purpose)), len(each.requirements)))
    others = [each for each in declared if "test" in each.purpose.replace("latest", "")]
    others += [each for each in declared if _FOR_DEVELOPERS.fullmatch(each.purpose)]
    return [*named, *with_pytest[:1]] or others[:1]


def perhaps_for_tests(declared: Iterable[Bundle]) -> list[Bundle]:
    """What is added if the tests still cannot import something."""
    return [
        each
        for each in declared
        if not _NOT_FOR_TESTS.search(each.purpose) and (each.kind == "extra" or _FOR_DEVELOPERS.fullmatch(each.purpose))
    ]


def runtime_requirements(project: Project) -> list[str]:
    poetry = table(project.read, PYPROJECT, "tool.poetry.dependencies")
    return [
        *lines(table(project.read, PYPROJECT, "project").get("dependencies")),
        *lines(table(project.read, "setup.cfg", "options").get("install_requires")),
        *lines(_setup_argument(project, "install_requires")),
        *lines(table(project.read, "Pipfile", "packages")),
        *(name for name in poetry if name != "python" and not dig(poetry, name, "optional")),
    ]


def file_requirements(project: Project, name: str, depth: int = 4) -> Iterator[str]:
    text = project.read(name)
    yield from (line for line in lines(text) if not line.startswith("-"))
    for included in _INCLUDE.findall(text) if depth else ():
        yield from file_requirements(project, posixpath.join(posixpath.dirname(name), included), depth - 1)


def lines(value: object) -> list[str]:
    """The entries of a list, the keys of a table, or the lines of a text without their comments."""
    items = value.splitlines() if isinstance(value, str) else value if isinstance(value, list | tuple | dict) else ()
    return [line for item in items if isinstance(item, str) and (line := re.sub(r"(^|\s)#.*", "", item).strip())]


def _group(groups: Mapping[str, object], name: str, depth: int = 4) -> Iterator[str]:
    entries = groups.get(name)
    yield from lines(entries)
    for entry in entries if depth and isinstance(entries, list) else ():
        if isinstance(included := dig(entry, "include-group"), str):
            yield from _group(groups, included, depth - 1)


def _extras(project: Project) -> dict[str, object]:
    in_code = _setup_argument(project, "extras_require")
    extras = {
        **(in_code if isinstance(in_code, dict) else {}),
        **table(project.read, "setup.cfg", "options.extras_require"),
        **table(project.read, PYPROJECT, "tool.setuptools.dynamic.optional-dependencies"),
        **table(project.read, PYPROJECT, "tool.poetry.extras"),
        **table(project.read, PYPROJECT, "project.optional-dependencies"),
    }
    return {name: value for name, value in extras.items() if re.fullmatch(r"\w[\w.-]*", str(name))}


def _setup_argument(project: Project, name: str) -> object:
    """An argument of `setup()`, as far as it is written out."""
    with suppress(SyntaxError, ValueError, RecursionError):
        nodes = list(ast.walk(parse_python(project.read("setup.py"))))
        assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
        given = (node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == name)
        return _literal(next(given, None), assigned)
    return None


def _literal(node: ast.expr | None, assigned: Mapping[str, ast.expr]) -> object:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item, assigned) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return {str(key.value): _literal(value, assigned) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            return {each.arg: _literal(each.value, assigned) for each in keywords if each.arg}
        case ast.Name(id=name):
            return _literal(assigned.get(name), {key: value for key, value in assigned.items() if key != name})
    return None
