"""Whether a change to a manifest alters what is installed or built, or only settings that are read afresh."""

import ast
import configparser
import json
import tomllib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

_BUILD_TOOLS = (
    *("setuptools", "poetry", "hatch", "pdm", "uv", "flit"),
    *("maturin", "scikit-build", "meson-python", "pixi", "mypyc", "cython"),
)
_PROJECT_KEYS = ("name", "dependencies", "optional-dependencies", "dynamic", "scripts", "gui-scripts", "entry-points")
_DESCRIPTIVE = (
    *("version", "description", "long_description", "readme", "classifiers", "keywords", "license"),
    *("author", "author_email", "authors", "maintainers", "url", "urls", "project_urls"),
)
_PACKAGE_KEYS = (
    *("dependencies", "devDependencies", "peerDependencies", "optionalDependencies"),
    *("overrides", "resolutions", "pnpm", "workspaces", "packageManager"),
)


def changes_build(path: str, old: bytes | None, new: bytes | None) -> bool:
    """For a file that `needs_setup`. In doubt it does."""
    name = PurePosixPath(path).name
    essence = _requirements if name.endswith((".txt", ".in")) and name != "CMakeLists.txt" else _ESSENCE.get(name)
    if essence is None:
        return old != new
    try:
        before, after = (essence((content or b"").decode("utf-8-sig")) for content in (old, new))
    except (ValueError, AttributeError, TypeError, SyntaxError, RecursionError, configparser.Error):
        return old != new
    return bool(before != after)


def _only(table: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: table[key] for key in keys if table.get(key)}


def _pyproject(text: str) -> object:
    data = tomllib.loads(text)
    tools = _only(data.get("tool", {}), _BUILD_TOOLS)
    return (
        _only(data, ("build-system", "dependency-groups")),
        _only(data.get("project", {}), _PROJECT_KEYS),
        {(name, key): value for name, tool in tools.items() for key, value in tool.items() if key not in _DESCRIPTIVE},
    )


def _setup_cfg(text: str) -> object:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections() if name.startswith(("options", "build"))}


def _package_json(text: str) -> object:
    data = json.loads(text or "{}")
    scripts = _only(data.get("scripts", {}), ("preinstall", "install", "postinstall", "prepare", "build"))
    return _only(data, _PACKAGE_KEYS), scripts


def _setup_py(text: str) -> object:
    module = ast.parse(text)
    module.body = [node for node in module.body if not _describes(node)]
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _DESCRIPTIVE]
    return ast.dump(module)


def _describes(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).strip("_").lower() in _DESCRIPTIVE


def _npm_lock(text: str) -> object:
    """What lies where. `npm install` rewrites all else to suit its own release and registry."""
    data = json.loads(text or "{}")
    packages = data.get("packages") or dict(_nested_packages(data, ""))
    return {
        path: (package.get("version"), package.get("integrity") or package.get("resolved"))
        for path, package in packages.items()
        if path
    }


def _nested_packages(owner: dict[str, Any], folder: str) -> Iterator[tuple[str, Any]]:
    """As the first format lists them."""
    for name, package in owner.get("dependencies", {}).items():
        yield f"{folder}node_modules/{name}", package
        yield from _nested_packages(package, f"{folder}node_modules/{name}/")


def _uv_lock(text: str) -> object:
    data = tomllib.loads(text)
    for package in data.get("package", ()):
        if _only(package.get("source", {}), ("editable", "virtual")):
            package.pop("version", None)
    return data


def _requirements(text: str) -> object:
    return {f" {line}".partition(" #")[0].strip() for line in text.splitlines()} - {""}


_ESSENCE: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
    "uv.lock": _uv_lock,
    "package.json": _package_json,
    "package-lock.json": _npm_lock,
}
