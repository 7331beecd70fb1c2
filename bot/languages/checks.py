"""Finds a project's own checks: its build, its type check, its linters and its formatters.

They come from its scripts, its CI, its task files and its pre-commit configuration. Each ecosystem knows its tools.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import yaml

from bot.config.settings import Settings
from bot.core import shell
from bot.languages.ecosystem import CheckKind, ProjectCheck, values_at
from bot.languages.manifests import ECOSYSTEMS
from bot.suites.project import Project, dig

HOOKS_FILE = ".pre-commit-config.yaml"
_CI_FILES = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml|\.circleci/config\.yml")
_COMMAND_KEYS = ("run", "script", "command")
_CHECKERS = [(re.compile(pattern), kind) for each in ECOSYSTEMS for pattern, kind in each.checkers.items()]
_LAUNCHERS = "|".join(filter(None, (each.launchers for each in ECOSYSTEMS)))
# A command that starts a checker, perhaps through a launcher that would need the network.
_LAUNCHED = re.compile(
    rf"(?:(?:{_LAUNCHERS})(?: .*?)?? )??(?P<check>{'|'.join(f'(?:{c.pattern})' for c, _ in _CHECKERS)})"
)
_ONLY_ADVISES = re.compile(r"lint|format|fmt|style")
_NO_PLAIN_CHECK = re.compile(r"(?<!\S)(--fix|--write|--watch|--version|-w|--install-types|--target)(?!\S)")
_INTERPRETERS = re.compile("|".join(filter(None, (each.interpreter for each in ECOSYSTEMS))))
_SETTINGS_FILES = [(r"\bmake\b", "Makefile"), *(item for each in ECOSYSTEMS for item in each.check_settings.items())]
_HOOKS = {name: command for each in ECOSYSTEMS for name, command in each.hooks.items()}


def find_checks(root: Project, folders: Iterable[str], settings: Settings) -> list[ProjectCheck]:
    """`root` is the whole repository, and `folders` are those of its suites."""
    linter = [ProjectCheck(settings.lint.command, "lint")] if settings.lint.command else []
    if settings.checks is not None:
        return [*(ProjectCheck(command, _kind_of_given(command)) for command in settings.checks), *linter]
    ci = list(ci_scripts(root))
    projects = [root.at(name) for name in sorted({".", *folders})]
    ci_text = "\n".join(script for script, _ in ci)
    scripted = [check for project in projects for each in ECOSYSTEMS for check in each.script_checks(project, ci_text)]
    tasks = [(script, p.settings.directory) for p in projects for script in task_scripts(p)]
    sources = [
        [
            replace(check, kind=kind_of(check.command) or check.kind) if check.kind != "step" else check
            for check in scripted
        ],
        *(list(_checks_in(steps)) for steps in (ci, tasks, _hook_steps(root))),
        [check for each in ECOSYSTEMS for check in each.configured_checks(root)],
    ]
    checks: dict[tuple[str, str], ProjectCheck] = {}
    for source in sources:  # A linter is taken from the first source that names it. Type checks differ in their files.
        known = {_tool(check) for check in checks.values() if not check.must_pass}
        for check in (check for check in source if _tool(check) not in known):
            # Calls that differ only in a number, such as a version to check for, are one check.
            checks.setdefault((re.sub(r"\d+\.\d+", "", check.command), check.directory), check)
    return [*linter, *(check for check in checks.values() if not (linter and check.kind == "lint"))]


def kind_of(command: str) -> CheckKind | None:
    """What a known checker does. None for any other command."""
    return next((kind for pattern, kind in _CHECKERS if pattern.fullmatch(command)), None)


def is_checker(command: str) -> bool:
    return bool(_LAUNCHED.fullmatch(command))


def ci_scripts(root: Project, wanted: re.Pattern[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each script of the project's CI, with its folder. A file with no match for `wanted` is not parsed."""
    for path in sorted(filter(_CI_FILES.fullmatch, root.paths)):
        if not wanted or wanted.search(root.read(path)):
            yield from _ci_steps(load_yaml(root, path))


def decides(check: ProjectCheck, path: str) -> bool:
    """Whether this file is the check's own script, or may hold its settings."""
    name = posixpath.basename(path)
    for words in shell.steps(check.command):
        plain = [shell.unquoted(word) for word in words if not (word.startswith("-") or shell.ASSIGNMENT.match(word))]
        started = plain[1:2] if plain and _INTERPRETERS.fullmatch(plain[0]) else plain[:1]
        if path in (posixpath.normpath(posixpath.join(check.directory, script)) for script in started):
            return True
    return any(re.search(tool, check.command) and re.fullmatch(files, name) for tool, files in _SETTINGS_FILES)


def _kind_of_given(command: str) -> CheckKind:
    """A command that a maintainer names must go on passing, unless it is plainly about style."""
    steps = (_LAUNCHED.fullmatch(" ".join(words)) for words in shell.steps(command))
    kinds = {kind_of(found["check"]) if found else None for found in steps}
    is_style = kinds <= {"lint", "format"} or (kinds == {None} and _ONLY_ADVISES.search(command))
    return "lint" if is_style else "build"


def _tool(check: ProjectCheck) -> tuple[str, CheckKind | None, str]:
    return check.command.split()[0], kind_of(check.command), check.directory


def _checks_in(scripts: Iterable[tuple[str, str]]) -> Iterator[ProjectCheck]:
    """A step with a variable in it is left out, since its value is not known here."""
    for script, directory in scripts:
        for words in shell.steps(script):
            text = " ".join(words)
            if words[0] == "cd":
                directory = posixpath.join(directory, shell.unquoted(words[-1]))
            found, folder = _LAUNCHED.fullmatch(text), posixpath.normpath(directory)
            is_usable = not (folder.startswith(("/", "..")) or _NO_PLAIN_CHECK.search(text))
            if found and is_usable and "$" not in found["check"] + folder:
                yield ProjectCheck(found["check"], kind_of(found["check"]) or "lint", folder)


def _ci_steps(node: Any, directory: str = ".", depth: int = 6) -> Iterator[tuple[str, str]]:
    """Each script in a CI file, with its folder. The depth is limited, since YAML's aliases can form a loop."""
    if isinstance(node, dict) and node.get("continue-on-error") is not True:
        directory = str(node.get("working-directory") or dig(node, "defaults", "run", "working-directory") or directory)
        for key, value in node.items():
            lines = value if isinstance(value, list) else [value]
            if key in _COMMAND_KEYS and all(isinstance(line, str) for line in lines):
                yield "\n".join(lines), directory
            elif depth:
                for item in {id(item): item for item in lines}.values():
                    yield from _ci_steps(item, directory, depth - 1)


def task_scripts(project: Project) -> list[str]:
    recipes = re.findall(r"(?m)^\t[@-]*(.*)", project.read("Makefile"))
    return [*recipes, *(script for each in ECOSYSTEMS for script in each.task_scripts(project))]


def _hook_steps(root: Project) -> Iterator[tuple[str, str]]:
    """pre-commit installs its tools with the network, so they are called directly, if the project has them."""
    repositories = listed(dig(load_yaml(root, HOOKS_FILE), "repos"))
    for hook in (hook for each in repositories for hooks in values_at(each, "hooks") for hook in listed(hooks)):
        arguments = [word for word in map(str, listed(dig(hook, "args"))) if not _NO_PLAIN_CHECK.match(word)]
        if known := _HOOKS.get(str(dig(hook, "id"))):
            yield known.format(arguments=shlex.join(arguments)), "."
        elif dig(hook, "pass_filenames") is False:
            yield f"{dig(hook, 'entry')} {shlex.join(arguments)}", "."


def load_yaml(project: Project, path: str) -> object:
    try:
        return yaml.safe_load(project.read(path))
    except (yaml.YAMLError, RecursionError, ValueError):
        return None  # Its own tools will say what is wrong.


def listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list) else ()
