"""Reads Python's manifests: their dependencies, the parts that affect the build, and the pins that pip can upgrade."""

import ast
import posixpath
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bot.languages.ecosystem import (
    INDEX,
    SHELL_WORD,
    BuildReaders,
    Declared,
    DependencyReaders,
    Pin,
    Upgrader,
    declared_in_tables,
    nearest,
    pick,
    values_at,
)
from bot.languages.python.syntax_text import parse_python
from bot.suites.project import ini

PYPROJECT_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")
_SETUP_KEYS = ("install_requires", "setup_requires", "tests_require", "extras_require")
_REQUIREMENT_LISTS = (
    *("project dependencies", "project optional-dependencies *", "dependency-groups *", "build-system requires"),
    *("tool uv dev-dependencies", "tool pdm dev-dependencies *", "tool hatch envs * dependencies"),
)
_BUILD_TOOLS = (
    *("setuptools", "poetry", "hatch", "pdm", "uv", "flit"),
    *("maturin", "scikit-build", "meson-python", "pixi", "mypyc", "cython"),
)
_INSTALL_KEYS = ("name", "dependencies", "optional-dependencies", "dynamic", "scripts", "gui-scripts", "entry-points")
_METADATA_KEYS = (
    *("version", "description", "long_description", "readme", "classifiers", "keywords", "license"),
    *("author", "author_email", "authors", "maintainers", "url", "urls", "project_urls"),
)

_PIP = "python3 -m pip"
# These two find where a pin stands in a file. `packaging` then says what it means.
_PIN = r"(?P<requirement>\w[\w.\[\], \t-]*==[ \t]*(?P<version>\d[\w.]*)[^#\r\n]*?)"
_PINNED_LINE = re.compile(rf"^\ufeff?[ \t]*{_PIN}(?:\r?$|(?<=[ \t])#)", re.MULTILINE | re.ASCII)
_PINNED_STRING = re.compile(rf"""(?P<quote>["']){_PIN}(?<!\\)(?P=quote)""", re.ASCII)
_FOR_OLD_PYTHON = re.compile(r"python_(full_)?version (<=?|==|~=|in)\W*[23]")
_INDEX_OPTION = re.compile(
    rf"(?<!\S)(?:--no-index|(?:--(?:extra-)?index-url|--find-links|--trusted-host|-[if])[= ]+{SHELL_WORD})"
)
_INDEX_VARIABLE = re.compile(rf"(?i)\bpip_(?:\w*index\w*|find_links|trusted_host|config_file)={SHELL_WORD}")


def _requirements(lines: Iterable[Any]) -> Declared:
    for line in (re.sub(r"(^|\s)#.*", "", each).strip() for each in lines if isinstance(each, str)):
        name = _requirement_name(line)
        if url := re.search(r"[\w+]{1,20}://\S+", line):
            yield name or INDEX, url[0]
        elif name:
            yield name, ""


def requirement_names(lines: Iterable[str]) -> set[str]:
    return {canonicalize_name(name) for name, _ in _requirements(lines) if name != INDEX}


def _requirement_name(line: str) -> str | None:
    """Ignore pip's options, versions and markers. Some tools install forms of them that `packaging` refuses."""
    try:
        return Requirement(re.split(r"[(<>=!~;@\\]|\s--", line)[0]).name
    except InvalidRequirement:
        return None


def _pyproject_dependencies(text: str) -> Declared:
    data = tomllib.loads(text)
    itself = [(canonicalize_name(name), "") for name in values_at(data, "project", "name")]  # As in `all = ["me[a]"]`.
    for keys in _REQUIREMENT_LISTS:
        declared = _requirements(line for lines in values_at(data, *keys.split()) for line in lines)
        yield from ((name, source) for name, source in declared if (canonicalize_name(name), source) not in itself)
    for keys in ("poetry dependencies", "poetry dev-dependencies", "poetry group * dependencies", "uv sources"):
        yield from declared_in_tables(values_at(data, "tool", *keys.split()), ignore=["python"])
    for keys in ("uv index", "poetry source", "pdm source"):
        for indexes in values_at(data, "tool", *keys.split()):
            yield from ((INDEX, index.get("url", "")) for index in indexes)


def _pipfile_dependencies(text: str) -> Declared:
    return declared_in_tables(pick(tomllib.loads(text), ("packages", "dev-packages")).values(), ignore=["python"])


def _setup_cfg_dependencies(text: str) -> Declared:
    for name, section in ini(text).items():
        for key, value in section.items():
            if name == "options.extras_require" or key in _SETUP_KEYS:
                yield from _requirements(value.splitlines())


def _setup_py_dependencies(text: str) -> Declared:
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


def _requirements_build(text: str) -> object:
    return {f" {line}".partition(" #")[0].strip() for line in text.splitlines()} - {""}


def _pyproject_build(text: str) -> object:
    data = tomllib.loads(text)
    tools = pick(data.get("tool", {}), _BUILD_TOOLS).items()
    return (
        pick(data, ("build-system", "dependency-groups")),
        pick(data.get("project", {}), _INSTALL_KEYS),
        {(name, key): value for name, tool in tools for key, value in tool.items() if key not in _METADATA_KEYS},
    )


def _setup_cfg_build(text: str) -> object:
    return {name: section for name, section in ini(text).items() if name.startswith(("options", "build"))}


def _setup_py_build(text: str) -> object:
    """The whole program, without its metadata."""
    module = parse_python(text)
    module.body = [node for node in module.body if not _sets_metadata(node)]
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _METADATA_KEYS]
    return ast.dump(module)


def _sets_metadata(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).strip("_").lower() in _METADATA_KEYS


def _uv_lock_build(text: str) -> object:
    """The whole lock, without the versions of the project's own packages."""
    data = tomllib.loads(text)
    for package in data.get("package", ()):
        if pick(package.get("source", {}), ("editable", "virtual")):
            package.pop("version", None)
    return data


DEPENDENCY_READERS: DependencyReaders = {
    r"([^/]*requirements[^/]*|requirements/[^/]*)\.(txt|in)": lambda text: _requirements(text.splitlines()),
    r"pyproject\.toml": _pyproject_dependencies,
    r"setup\.cfg": _setup_cfg_dependencies,
    r"setup\.py": _setup_py_dependencies,
    r"Pipfile": _pipfile_dependencies,
}
BUILD_READERS: BuildReaders = {
    r"([^/]*(requirements|constraints)[^/]*|requirements/.*)\.(txt|in)": _requirements_build,
    r"pyproject\.toml": _pyproject_build,
    r"setup\.cfg": _setup_cfg_build,
    r"setup\.py": _setup_py_build,
    r"uv\.lock": _uv_lock_build,
}


class PipUpgrader(Upgrader):
    name = "pip"
    manifests = r"pyproject\.toml|[^/]*(requirements|constraints)[^/]*\.txt|requirements/[^/]+\.txt"
    version_line = r"^Available versions: (\d[\w.]*)"
    normal_name = staticmethod(canonicalize_name)

    def pins(self, path: str, text: str, paths: Collection[str]) -> list[Pin]:
        """Return none from a file with hashes or a lock file, since those would go out of date."""
        if "--hash=" in text:
            return []
        if posixpath.basename(path) != "pyproject.toml":
            return self._pins(path, _PINNED_LINE.finditer(text))
        if nearest(path, PYPROJECT_LOCKS, paths):
            return []
        declared: set[str] = set()
        with suppress(ValueError, RecursionError, AttributeError, TypeError):  # The file is malformed.
            declared = {self.normal_name(name) for name, _ in _pyproject_dependencies(text.removeprefix("\ufeff"))}
        return [pin for pin in self._pins(path, _PINNED_STRING.finditer(text)) if pin.name in declared]

    def _pins(self, path: str, matches: Iterable[re.Match[str]]) -> list[Pin]:
        """Leave out a pin whose marker holds it back: for an old Python, or beside another version of the package."""
        markers = {}
        for found in matches:
            with suppress(InvalidRequirement, InvalidVersion, RecursionError):
                requirement, version = Requirement(found["requirement"].replace('\\"', '"')), found["version"]
                if str(requirement.specifier) == f"=={version}":
                    pin = Pin(self, self.normal_name(requirement.name), version, path, found.start("version"))
                    markers[pin] = str(requirement.marker or "")
        versions = Counter(name for name, _ in {(pin.name, pin.version) for pin in markers})
        marked = {pin: marker for pin, marker in markers.items() if marker}
        held = {pin for pin, marker in marked.items() if versions[pin.name] > 1 or _FOR_OLD_PYTHON.search(marker)}
        return [pin for pin in markers if pin not in held]

    def lookup_command(self, pin: Pin, setup: str, manifest: str) -> str:
        installs = "\n".join(re.findall(r"\bpip3? +install\b[^;&|\n]*", setup))
        options = [*_INDEX_OPTION.findall(installs), *_index_options(manifest, pin.folder)]
        words = ["index versions", *options, shlex.quote(pin.name)]
        # An environment that uv made has no pip of its own.
        return " || ".join(" ".join([*_INDEX_VARIABLE.findall(setup), pip, *words]) for pip in (_PIP, "pip"))

    def is_upgrade(self, old: str, new: str) -> bool:
        try:
            return not Version(new).is_prerelease and Version(new) > Version(old)
        except InvalidVersion:
            return False

    def install_command(self, pin: Pin) -> str | None:
        if pin.path.endswith(".toml"):
            return f"{_PIP} install -e {shlex.quote(f'./{pin.folder}'.removesuffix('/.'))}"
        return None if "constraints" in pin.path else f"{_PIP} install -r {shlex.quote(pin.path)}"

    def list_command(self, pin: Pin) -> str:
        return f"{_PIP} list --format=freeze"


def _index_options(manifest: str, folder: str) -> Iterator[str]:
    """The options in a requirements file that say where packages come from, quoted for the shell."""
    for option in _INDEX_OPTION.findall("\n".join(re.findall(r"(?m)^-.*", manifest))):
        flag, *values = (word.strip("\"'") for word in re.split("[= ]+", option, maxsplit=1))
        yield shlex.join([flag, *values])
        if flag in ("-f", "--find-links") and folder != ".":  # pip also looks beside the file.
            yield shlex.join([flag, f"{folder}/{values[0]}"])
