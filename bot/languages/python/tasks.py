"""What a project declares about running its tests, for pytest, tox or make."""

import configparser
import posixpath
import re
import shlex
from contextlib import suppress
from typing import Any

from bot.suites.project import Reader, dig, ini, table

_PYTEST_TABLES = (
    *(("pytest.toml", "pytest"), (".pytest.toml", "pytest"), ("pytest.ini", "pytest"), (".pytest.ini", "pytest")),
    *(("pyproject.toml", "tool.pytest.ini_options"), ("pyproject.toml", "tool.pytest")),
    *(("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")),
)
_TOX_TABLES = (
    *(("tox.ini", "testenv"), ("setup.cfg", "testenv")),
    *(("pyproject.toml", "tool.tox.env_run_base"), ("tox.toml", "env_run_base")),
)
_FACTORS = re.compile(r"^[\w!,-]+: ")
_TARGETS = ("test", "tests", "check", "coverage")


def pytest_options(read: Reader) -> dict[str, Any]:
    return next(filter(None, (table(read, name, section) for name, section in _PYTEST_TABLES)), {})


def tox_commands(read: Reader) -> list[str]:
    """Return the commands of tox's base environment as shell lines, as a call with no arguments would run them."""
    tox = tox_settings(read)
    commands = tox.get("commands")
    lines = map(_joined, commands) if isinstance(commands, list) else str(commands).replace("\\\n", " ").splitlines()
    folder = _filled(str(tox.get("changedir") or tox.get("change_dir") or "."))
    root = posixpath.relpath(".", folder)
    return [f"cd {folder} && {_filled(_FACTORS.sub('', line), root)}" for line in lines]


def tox_variables(read: Reader) -> dict[str, str]:
    """Return the variables that have one value in all of tox's environments."""
    tox = tox_settings(read)
    given = tox.get("setenv") or tox.get("set_env")
    pairs = given.items() if isinstance(given, dict) else re.findall(r"(?m)^(\w+) *= *(.*)", str(given))
    values = {name: _filled(value) for name, value in pairs if isinstance(value, str)}
    return {name: value for name, value in values.items() if re.fullmatch(r"[\w./:-]+", value)}


def make_commands(read: Reader) -> list[str]:
    """Return the recipes of the usual targets for tests as shell lines, each after the variables that make exports."""
    text = read("Makefile").replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?]?= *(.*)", text))
    exported = "".join(f"{name}=$({name}) " for name in re.findall(r"(?m)^export +(DJANGO_\w+)", text))
    recipes = dict(re.findall(r"(?m)^([\w-]+) *:(?!=).*\n((?:\t.*\n?)+)", text))
    lines = [line.lstrip("\t @-") for target in _TARGETS for line in recipes.get(target, "").splitlines()]
    lines = [re.sub(r"^(cd \S+ *&& *)?", lambda start: start[0] + exported, line) for line in lines]
    for _ in range(3):  # A variable may name others.
        lines = [re.sub(r"(?<!\$)\$[({](\w+)[)}]", lambda name: values.get(name[1], ""), line) for line in lines]
    return [re.sub(r"\$\$\{\w+(?::?-([^{}]*))?\}", r"\1", line) for line in lines]


def tox_settings(read: Reader) -> dict[str, Any]:
    with suppress(configparser.Error):
        if embedded := table(read, "pyproject.toml", "tool.tox").get("legacy_tox_ini"):
            return ini(str(embedded)).get("testenv", {})
    return next(filter(None, (table(read, name, section) for name, section in _TOX_TABLES)), {})


def _joined(command: object) -> str:
    """In TOML a command is a list of words, and of tables that stand for their `default`."""
    parts = (dig(word, "default") if isinstance(word, dict) else [word] for word in _items(command))
    return " ".join(str(word) if "{" in str(word) else shlex.quote(str(word)) for p in parts for word in _items(p))


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _filled(text: str, root: str = ".") -> str:
    text = re.sub(r"\{posargs:?([^{}]*)\}|\{env:\w+:([^{}]*)\}|\{env_?bin_?dir\}/", r"\1\2", text)
    text = re.sub(r"\{env_?python\}", "python", text)
    return re.sub(r"\{tox_?(inidir|root)\}", root, text)
