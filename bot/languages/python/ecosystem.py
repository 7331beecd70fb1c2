"""How Python projects are linted and started."""

import configparser
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from packaging.utils import canonicalize_name

from bot.core.rendering import render
from bot.languages.ecosystem import Ecosystem, ProjectCheck, Scaffold
from bot.languages.python.declared import PYPROJECT
from bot.languages.python.installer import MANIFESTS, PythonInstaller
from bot.languages.python.manifests import BUILD_READERS, DEPENDENCY_READERS, PYPROJECT_LOCKS, PipUpgrader
from bot.languages.python.security import load_scanner, scan_python
from bot.suites.project import Project, dig, ini, table

_RUFF_FILES = ("ruff.toml", ".ruff.toml")
# A regex for a fixer's configuration, in the text or the name of a file, and the fixer's command.
_FIXERS = {
    r"\[tool\.ruff|^\.?ruff\.toml$|id: ruff(-check)?\s*$": "ruff check --fix .",
    r"\[tool\.ruff\.format|^\[format\]|id: ruff-format": "ruff format .",
    r"\[tool\.isort\]|^\.isort\.cfg$|id: isort": "isort .",
    r"\[tool\.black\]|id: black": "black .",
}


class PythonEcosystem(Ecosystem):
    name = "Python"
    project_files = (PYPROJECT,)
    locks = (*PYPROJECT_LOCKS, "Pipfile.lock")
    setup_files = (
        *(*MANIFESTS, *locks, "Pipfile", "pylock*.toml", "environment.yml", "environment.yaml"),
        *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "requirements/*.txt", "requirements/*.in"),
        # The sources of compiled extensions.
        *("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.pxi", "*.rs", "*.f", "*.f90", "*.cu"),
        *("Cargo.toml", "Cargo.lock", "CMakeLists.txt", "meson.build"),
    )
    starter_tools = ("setuptools", "wheel", "hatchling", "flit-core", "poetry-core", "pytest")
    download_commands: ClassVar = {
        "pip": ("install", "download", "wheel", "index"),
        "pipx": ("install", "run"),
        "uv": (
            *("add", "sync", "lock", "pip install", "pip sync", "pip compile"),
            *("tool install", "tool run", "python install"),
        ),
        "uvx": ("*",),
        "poetry": ("add", "install", "update", "lock"),
        "pdm": ("add", "install", "update", "sync"),
        "pipenv": ("install", "sync", "update"),
        "conda": ("install", "create", "update", "env create"),
        "mamba": ("install", "create", "update"),
        "micromamba": ("install", "create", "update"),
    }
    interpreter = r"python[\d.]*"
    value_options: ClassVar = {"pip": ("--python", "--proxy", "--log")}
    wrapper_commands = ("python -m", "uv run", "poetry run", "pdm run", "pipenv run")
    dependency_readers = DEPENDENCY_READERS
    build_readers = BUILD_READERS
    checkers: ClassVar = {
        r"(mypy|(based)?pyright|ty check|pyrefly check)( .*)?": "types",
        r"(ruff check|flake8|pylint)( .*)?": "lint",
        r"(ruff format|black|isort) .*(?<= )--check(-only)?( .*)?": "format",
    }
    check_settings: ClassVar = {
        r"mypy": r"pyproject\.toml|setup\.cfg|\.?mypy\.ini",
        r"pyright|\bty\b|pyrefly": r"(pyproject|ty|pyrefly)\.toml|pyrightconfig\.json",
    }
    launchers = r"python[\d.]* -I?m|uvx|(uv|poetry|pdm|pipenv|pipx) run"
    hooks: ClassVar = {
        "mypy": "mypy --ignore-missing-imports {arguments} .",
        **dict.fromkeys(("ruff", "ruff-check"), "ruff check --no-fix {arguments} ."),
        "ruff-format": "ruff format --check .",
        "black": "black --check {arguments} .",
        "isort": "isort --check {arguments} .",
        "flake8": "flake8 --extend-exclude .venv {arguments}",
    }
    installers = (PythonInstaller(),)
    path_variables = ("VIRTUAL_ENV", "PYTHONPATH")
    missing_tool_errors = ("No module named",)
    upgrader = PipUpgrader()
    normal_name = staticmethod(canonicalize_name)
    prepare_scan = staticmethod(load_scanner)
    scan = staticmethod(scan_python)
    scaffold = Scaffold(
        title="Python",
        advice="pyproject.toml. Tests are tests/test_*.py, with unittest, since pytest may not be installed.",
        mention=r"(?i:python|pytest)",
        suffixes=(".py",),
        manifests=MANIFESTS,
        programs=("python", "python3"),
        ignored=("__pycache__/", ".venv/", "*.egg-info/"),
        init_tools="uv|poetry",
        project_paths=r".*\.toml|.*/.*\.py",
        rank=1,
        manifest=lambda name, code: render("scaffolds/pyproject.toml.jinja", name=name) + "\n",
    )

    def task_scripts(self, project: Project) -> Iterator[str]:
        """The commands of tox's environments."""
        with suppress(configparser.Error):
            yield from (_as_shell(section.get("commands", "")) for section in ini(project.read("tox.ini")).values())
        for environment in table(project.read, PYPROJECT, "tool.tox.env").values():
            commands = dig(environment, "commands")
            for words in commands if isinstance(commands, list) else ():
                yield _as_shell(" ".join(word for word in words if isinstance(word, str)))

    def configured_checks(self, project: Project) -> list[ProjectCheck]:
        uses_ruff = "[tool.ruff" in project.read(PYPROJECT) or project.has(*_RUFF_FILES)
        return [ProjectCheck("ruff check --no-fix .", "lint")] if uses_ruff else []

    def prepare_check(self, command: str) -> str:
        return "export RUFF_OUTPUT_FORMAT=concise\n" if "ruff check" in command else ""

    def fixers(self, project: Project) -> list[str]:
        text = "\n".join([*project.paths, *map(project.read, (PYPROJECT, *_RUFF_FILES, ".pre-commit-config.yaml"))])
        return [command for pattern, command in _FIXERS.items() if re.search(pattern, text, re.MULTILINE)]


def _as_shell(commands: str) -> str:
    """Fill in tox's placeholders as a call with no arguments would, and take the lines of every environment."""
    commands = re.sub(r"(?m)^[\w{},.!-]+: ", "", commands)
    return re.sub(r"\{tox_?(?:inidir|root)\}", ".", re.sub(r"\{posargs:?([^{}]*)\}", r"\1", commands))
