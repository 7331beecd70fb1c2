"""The formatters among a project's pre-commit hooks. It needs the network, so their tools are called directly."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from bot.core import shell
from bot.languages.checks import HOOKS_FILE, is_checker, listed, load_yaml
from bot.languages.format_tools import BUILT_IN, TOOLS
from bot.languages.formatter import FORMATS, Formatter, tool_called
from bot.suites.project import Project, dig

_BY_ID = {name: tool for tool in TOOLS for name in tool.hooks.split()}
_STAGES = {"commit", "pre-commit", "push", "pre-push"}
_NO_COMMAND = ("fail", "pygrep", "docker", "docker_image")  # Values of a hook's `language`.
_RUNS_TESTS = re.compile(r"test|\b[tn]ox\b|pre-commit")
_IN_ENVIRONMENT = re.compile(r"^(uv|poetry|pipenv) run( --(frozen|locked|no-sync))* (?!-)")  # The sandbox is in it.
# pre-commit's file types that are not simply a suffix.
_TYPES = {
    **dict.fromkeys(("file", "text", "non-executable"), ".*"),
    "python": "py",
    "jupyter": "ipynb",
    "cython": "pyx|pxd",
    "javascript": "[cm]?js",
    "ts": "[cm]?ts",
    "yaml": "ya?ml",
    "markdown": "md|markdown",
    "html": "html?",
    "shell": "sh|bash|zsh",
    "plain-text": "txt",
    "rust": "rs",
    "ruby": "rb|rake|gemspec",
    "c": "[ch]",
    "c++": "cc|[ch]pp|[ch]xx|hh?",
    "c#": "cs",
    "kotlin": "kts?",
    "perl": "p[lm]",
    "terraform": "tf|tfvars",
    "elixir": "exs?",
    "haskell": "hs",
}


def hook_formatters(root: Project) -> Iterator[Formatter]:
    config = load_yaml(root, HOOKS_FILE)
    for repository in listed(dig(config, "repos")):
        for hook in (hook for hook in listed(dig(repository, "hooks")) if isinstance(hook, dict)):
            stages = _words(hook.get("stages") or dig(config, "default_stages"))
            if stages and _STAGES.isdisjoint(stages):
                continue
            is_local = dig(repository, "repo") == "local"
            formatter = _local(hook) if is_local else _remote(hook, _version(root, str(dig(repository, "rev"))))
            with suppress(re.error):  # pre-commit will say what is wrong.
                if formatter:
                    yield replace(formatter, selects=_selector(config, hook, formatter.selects))


def _remote(hook: Mapping[str, Any], version: str) -> Formatter | None:
    name, arguments = str(hook.get("id")), _words(hook.get("args"))
    if name in BUILT_IN:
        return Formatter(name, "", bool, rewrite=partial(BUILT_IN[name], arguments))
    if not (tool := _BY_ID.get(name)):
        return None
    arguments = [*tool.in_hook.split(), *map(shlex.quote, arguments)]
    if not tool.changes_files(arguments):
        return None
    extras = [extra for extra in _words(hook.get("additional_dependencies")) if re.match(r"[\w@]", extra)]
    return Formatter(
        tool.call,
        tool.writing(arguments),
        bool if "types" in hook or "types_or" in hook else re.compile(tool.files).search,
        takes_files=tool.takes_files and hook.get("pass_filenames") is not False,
        tool=tool,
        packages=tuple(tool.pinned(version, extras)),
    )


def _local(hook: Mapping[str, Any]) -> Formatter | None:
    """Only a run shows whether an unknown command formats. Checkers, tests and whole-project jobs are not tried."""
    entry, name = str(hook.get("entry") or "").strip(), str(hook.get("id"))
    if not entry or hook.get("language") in _NO_COMMAND:
        return None
    words = [*shell.tokens(entry), *map(shlex.quote, _words(hook.get("args")))]
    command, takes_files = " ".join(words), hook.get("pass_filenames") is not False
    if called := tool_called(command):
        tool, arguments = called[0], shell.tokens(called[1])
        if not tool.changes_files(arguments):
            return None
        packages = tool.pinned("", _words(hook.get("additional_dependencies")))
        selects = re.compile(tool.files).search
        return Formatter(tool.call, tool.writing(arguments), selects, takes_files, tool=tool, packages=tuple(packages))
    is_formatter = FORMATS.search(f"{name} {hook.get('name')} {entry}".lower())
    if not is_formatter and (not takes_files or is_checker(command) or _RUNS_TESTS.search(command)):
        return None
    command = f"./{command}" if str(hook.get("language")).endswith("script") else _IN_ENVIRONMENT.sub("", command)
    return Formatter(name, command, bool, takes_files, may_be_a_check=not is_formatter)


def _selector(config: object, hook: Mapping[str, Any], usual: Callable[[str], object]) -> Callable[[str], bool]:
    wanted = [re.compile(str(dig(each, "files") or "")) for each in (config, hook)]
    unwanted = [re.compile(str(dig(each, "exclude") or "^$")) for each in (config, hook)]
    every, some, none = (_words(hook.get(key)) for key in ("types", "types_or", "exclude_types"))

    def selects(path: str) -> bool:
        def is_a(kind: str) -> bool:
            return bool(re.fullmatch(_TYPES.get(kind, re.escape(kind)), path.rpartition(".")[2].lower()))

        is_named = all(each.search(path) for each in wanted) and not any(each.search(path) for each in unwanted)
        has_type = all(map(is_a, every)) and (not some or any(map(is_a, some))) and not any(map(is_a, none))
        return is_named and has_type and bool(usual(path))

    return selects


def _version(root: Project, revision: str) -> str:
    """The release that a tag names. After a commit, `pre-commit autoupdate --freeze` leaves the tag in a comment."""
    commented = re.search(rf"{re.escape(revision)}['\"]? +# *(?:frozen: *)?(v?\d+\.\S+)", root.read(HOOKS_FILE))
    found = re.fullmatch(r"v?(\d+\.[\w.-]+)", commented[1] if commented and "." not in revision else revision)
    return found[1] if found else ""


def _words(value: object) -> Sequence[str]:
    return [str(each) for each in listed(value)]
