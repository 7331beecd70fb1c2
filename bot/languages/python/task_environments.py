"""What tox, nox and Hatch would install for the tests. Miracle calls the test runner itself, so it installs that."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from bot.languages.python.declared import PYPROJECT, lines
from bot.languages.python.syntax_text import parse_python
from bot.languages.python.tasks import tox_settings
from bot.suites.project import Project, ini, table

_MOST_ENVIRONMENTS = 500
_CONDITION = re.compile(r"([\w{},.!-]+(?:, *[\w.!-]+)*):(?:\s+|(?=[A-Za-z-]))(.*)")
_UNRELEASED = re.compile(r"main|master|dev|latest|pre|pypy|min|old|lowest")
_ITSELF = re.compile(r"(?:-e *)?\.(?:\[(.*)\])?")


@dataclass(frozen=True)
class TaskEnvironment:
    requirements: tuple[str, ...] = ()  # With `-r FILE` and `-c FILE` among them.
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.requirements or self.extras or self.groups)


def task_environments(project: Project) -> list[TaskEnvironment]:
    """The likeliest first. tox may give several, such as one for each release of a framework."""
    found = (*_tox(project), _hatch(project), _nox(project))
    return list(dict.fromkeys(filter(None, found)))


def _environment(requirements: list[str], extras: list[str], groups: list[str]) -> TaskEnvironment:
    itself = [found[1] or "" for line in requirements if (found := _ITSELF.fullmatch(line))]
    names = (name for line in [*extras, *itself] for name in re.findall(r"[\w.-]+", line))
    others = (line for line in requirements if not _ITSELF.fullmatch(line))
    return TaskEnvironment(tuple(dict.fromkeys(others)), tuple(dict.fromkeys(names)), tuple(groups))


def _tox(project: Project) -> Iterator[TaskEnvironment]:
    settings = tox_settings(project.read)
    keys = ("deps", "extras", "dependency_groups")
    for name in _tox_names(project):
        yield _environment(*(list(_applying(project, settings.get(key), name.split("-"))) for key in keys))


def _tox_names(project: Project) -> list[str]:
    """The environments that run the tests, with the newest released versions first."""
    listed = table(project.read, "tox.ini", "tox")
    text = re.sub(r"\s", "", ",".join(lines(listed.get("envlist") or listed.get("env_list"))))
    patterns = re.findall(r"(?:[^,{}]|\{[^{}]*\})+", text)
    names = islice((name for pattern in patterns for name in _expanded(pattern)), _MOST_ENVIRONMENTS)
    released = [name for name in names if re.search(r"\d", name) and not _UNRELEASED.search(name)]
    sections = ini(project.read("tox.ini")) if listed else {}
    released = [name for name in released if "commands" not in sections.get(f"testenv:{name}", ())]  # Such as flake8.
    return sorted(released, key=_versions, reverse=True) or [""]


def _versions(name: str) -> list[tuple[int, int]]:
    """`py310` is Python 3.10, and so is newer than `py39`."""
    numbers = re.findall(r"\d{1,6}", name.replace(".", ""))
    return [(int(number[0]), int(number[1:] or 0)) for number in reversed(numbers)]


def _expanded(pattern: str) -> Iterator[str]:
    if not (found := re.search(r"\{([^{}]*)\}", pattern)):
        yield pattern
        return
    for choice in found[1].split(","):
        yield from _expanded(pattern[: found.start()] + choice.strip() + pattern[found.end() :])


def _applying(project: Project, value: object, factors: Collection[str], depth: int = 3) -> Iterator[str]:
    """The lines whose condition these factors meet, with tox's references filled in."""
    for line in lines(value):
        if conditional := _CONDITION.fullmatch(line):
            choices = (part for each in islice(_expanded(conditional[1]), 100) for part in re.split(", *", each))
            if not any(all((f.lstrip("!") in factors) != (f[:1] == "!") for f in c.split("-")) for c in choices):
                continue
            line = conditional[2]
        if (reference := re.fullmatch(r"\{\[(.+)\](\w+)\}", line)) and depth:
            section = table(project.read, "tox.ini", reference[1])
            yield from _applying(project, section.get(reference[2]), factors, depth - 1)
        elif "{" not in (line := re.sub(r"\{tox_?(inidir|root)\}(/|\{/\})?", "", line)) and line:
            yield line


def _hatch(project: Project) -> TaskEnvironment:
    """Hatch's environments inherit from `default`, apart from its own `hatch-test`."""
    known = table(project.read, PYPROJECT, "tool.hatch.envs") | table(project.read, "hatch.toml", "envs")
    name = next((name for name in ("hatch-test", "test", "tests") if name in known), "default")
    tables = (known.get(each) for each in ([name] if name == "hatch-test" else ["default", name]))
    settings = {key: value for each in tables if isinstance(each, dict) for key, value in each.items()}
    requirements = lines(settings.get("dependencies")) + lines(settings.get("extra-dependencies"))
    return _environment(requirements, lines(settings.get("features")), lines(settings.get("dependency-groups")))


def _nox(project: Project) -> TaskEnvironment:
    """A noxfile is a program, so only what its test session spells out is read."""
    with suppress(SyntaxError, ValueError, RecursionError):
        functions = (
            node for node in parse_python(project.read("noxfile.py")).body if isinstance(node, ast.FunctionDef)
        )
        for session in sorted((f for f in functions if re.search("test|unit", f.name)), key=lambda f: len(f.name))[:1]:
            words = _arguments(session, "install")
            options = {"-r": "-r ", "-c": "-c ", "--group": None}
            named = [(options.get(last, ""), word) for last, word in pairwise(["", *words]) if word[:1] != "-"]
            groups = [word for option, word in named if option is None] + _arguments(session, "dependency_groups")
            return _environment([option + word for option, word in named if option is not None], [], groups)
    return TaskEnvironment()


def _arguments(function: ast.FunctionDef, method: str) -> list[str]:
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    arguments = (argument for call in calls if getattr(call.func, "attr", "") == method for argument in call.args)
    return [str(argument.value) for argument in arguments if isinstance(argument, ast.Constant)]
