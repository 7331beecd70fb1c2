"""Finds a project's formatters, in its hooks, its scripts, its task files and its CI."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bot.config.settings import Settings
from bot.core import globs, shell
from bot.core.text import one_line
from bot.languages.checks import ci_scripts, load_yaml, task_scripts
from bot.languages.ecosystem import values_at
from bot.languages.formatter import FORMATS, NAMES_A_TOOL, Formatter, tool_called
from bot.languages.hooks import hook_formatters
from bot.languages.javascript.scripts import manifest, script_steps
from bot.languages.python.declared import PYPROJECT
from bot.suites.project import Project, dig, table

_FORMAT_TASKS = ("format", "fmt")
_STYLE_SCRIPT = re.compile(rf"{FORMATS.pattern}|lint|style|check|fix|^test$")
_STAGED_FILES = (".lintstagedrc", ".lintstagedrc.json", ".lintstagedrc.yaml", ".lintstagedrc.yml")
_TASK_FILES = {"Makefile": "make", "justfile": "just", "Justfile": "just", ".justfile": "just"}
_SCRIPT_FILES = [f"scripts/{name}{suffix}" for name in (*_FORMAT_TASKS, "lint", "check") for suffix in ("", ".sh")]
_TASK_TABLES = ("hatch.envs.*.scripts.*", "pdm.scripts.*", "poe.tasks.*", "taskipy.tasks.*")
_RECIPE = re.compile(r"(?m)^@?([\w-]+)[^:=\n]*:(?!=).*\n((?:[ \t]+.*\n?)*)")
_NOT_AS_WRITTEN = re.compile(r"[$`]|\{\{|\{\w+\}|--(version|help|watch|stdin\S*)\b")
_NO_FORMATTER = re.compile(r"\b(pre-commit|prek|lint-staged|tox|nox|docker)\b")  # They need the network, or an index.


def find_formatters(root: Project, folders: Iterable[str], settings: Settings) -> list[Formatter]:
    """In the order to run them. A tool is taken from the first source that names it, and hooks have the last word."""
    projects = [root.at(name) for name in sorted({".", *folders})]
    given = filter(None, [settings.lint.fix, settings.lint.command, *(settings.checks or ())])
    sources = [
        hook_formatters(root),
        (each for project in projects for each in _staged(project)),
        (each for project in projects for each in _format_tasks(project)),
        _called_in((script, ".") for script in given),
        _called_in((script, each.settings.directory) for each in projects for script in _other_tasks(each)),
        _called_in(ci_scripts(root, NAMES_A_TOOL)),
    ]
    found: list[Formatter] = []
    for source in sources:
        known = {(each.name, each.directory) for each in found}
        new = (each for each in source if known.isdisjoint({(each.name, each.directory), (each.name, ".")}))
        found[:0] = {_work_of(each): each for each in new}.values()
    return found


def _work_of(formatter: Formatter) -> object:
    """Scripts that repeat a command do the same work. Hooks may repeat one for other files."""
    return (formatter.command, formatter.directory) if formatter.tool and not formatter.takes_files else formatter


def _called_in(scripts: Iterable[tuple[str, str]], *, with_fixers: bool = False) -> Iterator[Formatter]:
    """A command keeps the paths that its script gives it, so the tool's own rules say which files it leaves alone."""
    for script, directory in scripts:
        with suppress(shell.TooDeep):
            for command in shell.parse(script) if NAMES_A_TOOL.search(script) else ():
                if command.words[:1] == ["cd"]:
                    directory = posixpath.join(directory, command.words[-1])
                called, folder = tool_called(" ".join(command.raw_words)), posixpath.normpath(directory)
                if (
                    not called
                    or command.piped
                    or folder.startswith(("/", ".."))
                    or _NOT_AS_WRITTEN.search(called[1] + folder)
                ):
                    continue
                tool, arguments = called[0], shell.tokens(called[1])
                if not tool.fixes or (with_fixers and tool.changes_files(arguments)):
                    selects = re.compile(f"{_below(folder)}.*(?:{tool.files})").match
                    yield Formatter(tool.call, tool.writing(arguments), selects, directory=folder, tool=tool)


def _staged(project: Project) -> Iterator[Formatter]:
    """lint-staged gives each command the files that match its glob."""
    files = (load_yaml(project, name) for name in _STAGED_FILES if project.has(name))
    package = manifest(project.read)
    config = dig(package, "lint-staged") or next(files, None)
    for glob, commands in config.items() if isinstance(config, dict) else ():
        braced = re.sub(r"[@+]?\((.*?)\)", lambda group: "{" + group[1].replace("|", ",") + "}", str(glob))
        patterns = globs.report_patterns(project.rooted(braced if "/" in braced else f"**/{braced}"))
        script = _expanded(package, "\n".join(map(str, commands if isinstance(commands, list) else [commands])))
        for each in _called_in([(script, project.settings.directory)], with_fixers=True):
            yield replace(each, selects=partial(globs.matches, patterns=patterns), takes_files=True)


def _format_tasks(project: Project) -> Iterator[Formatter]:
    """The tasks named `format`. One that calls no known tool in plain words is run as it is."""
    package, folder = manifest(project.read), project.settings.directory
    scripts = [_expanded(package, f"npm run {name}") for name in _FORMAT_TASKS if dig(package, "scripts", name)]
    tasks = [(script.replace("\n", " && "), script) for script in scripts]
    for program, name, recipe in _recipes(project):
        tasks += [(f"{program} {name}", recipe)] if name in _FORMAT_TASKS else []
    for command, script in tasks:
        known = list(_called_in([(script, folder)], with_fixers=True))
        yield from known
        if (not known or _NOT_AS_WRITTEN.search(script)) and not _NO_FORMATTER.search(script):
            yield Formatter(one_line(command, 60), command, re.compile(_below(folder)).match, directory=folder)


def _other_tasks(project: Project) -> Iterator[str]:
    package = manifest(project.read)
    scripts = dig(package, "scripts")
    names = filter(_STYLE_SCRIPT.search, scripts if isinstance(scripts, dict) else ())
    yield from (_expanded(package, f"npm run {name}") for name in names)
    yield from task_scripts(project)
    yield from (recipe for program, _, recipe in _recipes(project) if program != "make")
    yield from (_filled(project.read(name)) for name in _SCRIPT_FILES)
    for keys in _TASK_TABLES if NAMES_A_TOOL.search(project.read(PYPROJECT)) else ():
        for task in values_at(table(project.read, PYPROJECT, "tool"), *keys.split(".")):
            lines = task if isinstance(task, list) else [dig(task, "cmd") or dig(task, "shell") or task]
            yield re.sub(r"\{args:?([^{}]*)\}", r"\1", "\n".join(line for line in lines if isinstance(line, str)))


def _filled(script: str) -> str:
    """Fill in the variables that a shell script sets to plain text."""
    values = dict(reversed(re.findall(r"""(?m)^\s*(?:export )?(\w+)=["']?([^"'$`\n]*)["']?$""", script)))
    return re.sub(r"\$\{?(\w+)\}?", lambda name: values.get(name[1], name[0]), script)


def _recipes(project: Project) -> Iterator[tuple[str, str, str]]:
    """The program, the name and the script of each target."""
    for file, program in _TASK_FILES.items():
        for name, recipe in _RECIPE.findall(project.read(file)):
            yield program, name, re.sub(r"(?m)^\s*[@-]*(?=\w|[$.])", "", recipe)


def _expanded(package: dict[str, object], script: str) -> str:
    return "\n".join(" ".join(words) for words in script_steps(package, script))


def _below(folder: str) -> str:
    return "" if folder == "." else re.escape(f"{folder}/")
