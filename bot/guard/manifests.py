"""The dependencies that a manifest declares. Versions are left out; a source other than the usual registry is kept."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from bot.guard.syntax import parse_python


@dataclass(frozen=True, order=True)
class Dependency:
    ecosystem: str
    name: str
    source: str = ""

    def __str__(self) -> str:
        return f"{self.name} from {self.source}" if self.source else self.name


Declared = Iterator[tuple[str, str]]  # Name and source.
INDEX = "packages"  # Stands for a name where a whole registry is added.
# What any first manifest names, whatever the project does.
STARTER_TOOLS = frozenset(
    Dependency("Python", name) for name in ("setuptools", "wheel", "hatchling", "flit-core", "poetry-core", "pytest")
)


def is_manifest(path: str) -> bool:
    return _reader(path) is not None


def dependencies(path: str, content: bytes) -> set[Dependency] | None:
    """None if the file is not a well-formed manifest."""
    reader = _reader(path)
    if reader is None:
        return None
    ecosystem, read = reader
    try:
        declared = list(read(content.decode("utf-8-sig", errors="replace"))) if content.strip() else []
        return {Dependency(ecosystem, normal_name(ecosystem, name), source) for name, source in declared}
    # The last two come from a value of the wrong type, at any depth.
    except (ValueError, SyntaxError, RecursionError, configparser.Error, AttributeError, TypeError):
        return None


def normal_name(ecosystem: str, name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower() if ecosystem in ("Python", "Cargo") else name.lower()


def _reader(path: str) -> tuple[str, Callable[[str], Declared]] | None:
    return next(((ecosystem, read) for name, ecosystem, read in _READERS if name.search(path)), None)


def _at(table: Any, *keys: str) -> list[Any]:
    """The values at a path of keys, in which `*` stands for every key."""
    found = [table]
    for key in keys:
        tables = [each for each in found if isinstance(each, dict)]
        found = [value for each in tables for name, value in each.items() if key in ("*", name)]
    return found


def _requirements(lines: Iterable[Any]) -> Declared:
    for line in (re.sub(r"(^|\s)#.*", "", each).strip() for each in lines if isinstance(each, str)):
        name = re.match(r"[A-Za-z0-9][\w.-]*(?=\s*(?:$|[\[(<>=!~;@\\]|--))", line)
        if url := re.search(r"[\w+]{1,20}://\S+", line):
            yield name[0] if name else INDEX, url[0]
        elif name:
            yield name[0], ""


def _tables(tables: Iterable[Any]) -> Declared:
    """Tables from name to version or details, as Poetry, Pipenv and Cargo write them."""
    for table in tables:
        for name, value in table.items():
            details = value if isinstance(value, dict) else {}
            source = next((str(details[key]) for key in ("git", "url", "registry", "source") if key in details), "")
            if source or not (name == "python" or "path" in details or details.get("workspace")):
                yield details.get("package", name), source


def _pyproject(text: str) -> Declared:
    data = tomllib.loads(text)
    itself = [(normal_name("Python", name), "") for name in _at(data, "project", "name")]  # As in `all = ["me[a,b]"]`.
    for keys in (
        "project dependencies",
        "project optional-dependencies *",
        "dependency-groups *",
        "build-system requires",
        "tool uv dev-dependencies",
        "tool pdm dev-dependencies *",
        "tool hatch envs * dependencies",
    ):
        declared = _requirements(line for lines in _at(data, *keys.split()) for line in lines)
        yield from ((name, source) for name, source in declared if (normal_name("Python", name), source) not in itself)
    for keys in ("poetry dependencies", "poetry dev-dependencies", "poetry group * dependencies", "uv sources"):
        yield from _tables(_at(data, "tool", *keys.split()))
    for keys in ("uv index", "poetry source", "pdm source"):
        yield from ((INDEX, each.get("url", "")) for indexes in _at(data, "tool", *keys.split()) for each in indexes)


def _pipfile(text: str) -> Declared:
    data = tomllib.loads(text)
    return _tables([*_at(data, "packages"), *_at(data, "dev-packages")])


def _setup_cfg(text: str) -> Declared:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    for section in parser.sections():
        for key, value in parser[section].items():
            if section == "options.extras_require" or key in _SETUP_KEYS:
                yield from _requirements(value.splitlines())


def _setup_py(text: str) -> Declared:
    nodes = list(ast.walk(parse_python(text)))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    pending = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in _SETUP_KEYS]
    for node in pending:
        match node:
            case ast.Constant(value=str(lines)):
                yield from _requirements(lines.splitlines())
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items):
                pending.extend(items)
            case ast.BinOp(left=left, right=right):
                pending.extend((left, right))
            case ast.Name(id=name) if name in assigned:
                pending.append(assigned.pop(name))


def _package_json(text: str) -> Declared:
    data = json.loads(text)
    for key in ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies"):
        for name, version in data.get(key, {}).items():
            if not version.startswith(("workspace:", "file:", "link:", "catalog:", ".")):
                yield name, version if ":" in version or "/" in version else ""


def _go_mod(text: str) -> Declared:
    block = ""
    for line in text.splitlines():
        words = line.partition("//")[0].replace('"', "").replace("(", " (").split()
        if words[-1:] in (["("], [")"]):
            block = words[0] if words[-1] == "(" else ""
            continue
        match [block, *words] if block else words:
            case ["require", module, _]:
                yield module, ""
            case ["replace", module, *_, "=>", other, _]:
                yield module, "" if other == module else other


def _cargo_toml(text: str) -> Declared:
    data = tomllib.loads(text)
    for key in ("dependencies", "dev-dependencies", "build-dependencies"):
        yield from _tables([*_at(data, key), *_at(data, "workspace", key), *_at(data, "target", "*", key)])
    yield from _tables(_at(data, "patch", "*"))


def _pom(text: str) -> Declared:
    for element in ElementTree.fromstring(text).iter():
        tag = element.tag.rpartition("}")[2]
        if tag in ("dependency", "plugin", "extension") and element.find("{*}artifactId") is not None:
            group = element.findtext("{*}groupId", "org.apache.maven.plugins").strip()
            yield f"{group}:{element.findtext('{*}artifactId', '').strip()}", ""
        elif tag in ("repository", "pluginRepository"):
            yield INDEX, element.findtext("{*}url", "").strip()


def _gradle(text: str) -> Declared:
    """Build scripts are programs, so this reads only the usual ways of writing a coordinate."""
    code = re.sub(r"(?m)^[ \t]*//.*", "", text)
    for pattern in (
        r"""["']([A-Za-z][\w.-]*):([A-Za-z][\w.-]*)(?::[^"'\s]*)?["']""",
        r"""group\s*[:=]\s*["']([\w.-]+)["']\s*,\s*name\s*[:=]\s*["']([\w.-]+)["']""",
    ):
        yield from ((f"{group}:{name}", "") for group, name in re.findall(pattern, code))


_SETUP_KEYS = frozenset({"install_requires", "setup_requires", "tests_require", "extras_require"})
_READERS = [
    (re.compile(f"(^|/)({name})$", re.IGNORECASE), ecosystem, read)
    for name, ecosystem, read in (
        (r"([^/]*requirements[^/]*|requirements/[^/]*)\.(txt|in)", "Python", lambda t: _requirements(t.splitlines())),
        (r"pyproject\.toml", "Python", _pyproject),
        (r"setup\.cfg", "Python", _setup_cfg),
        (r"setup\.py", "Python", _setup_py),
        (r"Pipfile", "Python", _pipfile),
        (r"package\.json", "npm", _package_json),
        (r"go\.mod", "Go", _go_mod),
        (r"Cargo\.toml", "Cargo", _cargo_toml),
        (r"pom\.xml", "Maven", _pom),
        (r"build\.gradle(\.kts)?|[^/]*\.versions\.toml", "Maven", _gradle),
    )
]
