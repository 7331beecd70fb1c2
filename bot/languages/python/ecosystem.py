"""How Python projects are installed, linted and started."""

import configparser
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from shlex import quote
from typing import ClassVar

from packaging.utils import canonicalize_name

from bot.core.rendering import render
from bot.languages.ecosystem import Ecosystem, Folder, Installer, ProjectCheck, Scaffold, SetupAction
from bot.languages.python.manifests import BUILD_READERS, DEPENDENCY_READERS, PYPROJECT_LOCKS, PipUpgrader
from bot.languages.python.security import scan_python
from bot.suites.project import Project, dig, ini, table

_PYPROJECT = "pyproject.toml"
_MANIFESTS = (_PYPROJECT, "setup.py", "setup.cfg")
_FOR_TESTS = ("test", "tests", "testing", "dev", "develop")
_REQUIREMENTS = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt"),
)
# A tox line that applies only to some environments, or that has a placeholder.
_CONDITIONAL = re.compile(r"[\w{},.! -]+:\s|.*\{")
_VARIANT = re.compile(r"^\s*(?!py(?:py)?[\d.]*:)([a-z]+)[\d.]*: +(\1[^\s#{]*)", re.IGNORECASE | re.MULTILINE)
_RUFF_FILES = ("ruff.toml", ".ruff.toml")
# A regex for a fixer's configuration, in the text or the name of a file, and the fixer's command.
_FIXERS = {
    r"\[tool\.ruff|^\.?ruff\.toml$|id: ruff(-check)?\s*$": "ruff check --fix .",
    r"\[tool\.ruff\.format|^\[format\]|id: ruff-format": "ruff format .",
    r"\[tool\.isort\]|^\.isort\.cfg$|id: isort": "isort .",
    r"\[tool\.black\]|id: black": "black .",
}


class PythonInstaller(Installer):
    name = "python"
    files = (*_MANIFESTS, "pytest.ini", "tox.ini", "conftest.py", "requirements.txt", "Pipfile")
    loose_files = ("test_*.py", "test*/test*.py")
    action = SetupAction(
        "actions/setup-python",
        "5fda3b95a4ea91299a34e894583c3862153e4b97",
        "v7.0.0",
        r"setup-(python|pdm|\w*conda|micromamba)|uv sync",
    )

    def commands(self, folder: Folder, test_command: str) -> list[str]:
        extras = _for_tests(_extras(folder))
        groups = _for_tests(folder.table(_PYPROJECT, "dependency-groups"))
        if folder.first("uv.lock"):
            chosen = [*(f"--extra {name}" for name in extras), *(f"--group {name}" for name in groups)]
            return ["pipx install uv", " ".join(["uv sync --frozen", *chosen])]
        if folder.first("poetry.lock") or "name" in folder.table(_PYPROJECT, "tool.poetry"):
            install = " ".join(["poetry install", *(f"-E {name}" for name in extras)])
            return ["pipx install poetry", "poetry env use python", install]
        if folder.first("pdm.lock"):
            return ["pipx install pdm", "pdm install"]
        if folder.first("Pipfile"):
            return ["pipx install pipenv", "PIPENV_VENV_IN_PROJECT=1 pipenv install --dev"]
        return _with_pip(folder, extras, groups)

    def action_inputs(self, folder: Folder) -> dict[str, str]:
        if folder.first(".python-version"):
            return {"python-version-file": folder.rooted(".python-version")}
        if minors := re.findall(r"Python :: 3\.(\d\d)\b", "".join(map(folder.read, _MANIFESTS))):
            return {"python-version": f"3.{max(minors)}"}
        if "requires-python" in folder.table(_PYPROJECT, "project"):
            return {"python-version-file": folder.rooted(_PYPROJECT)}
        return {"python-version": "3.12"}

    def variables(self, folder: Folder, ci_command: str) -> dict[str, str]:
        lines = _listed(folder.table("tox.ini", "testenv").get("setenv")) if "tox" in ci_command else []
        pairs = (line.partition("=") for line in lines)
        return {name.strip(): value.strip() for name, _, value in pairs if value.strip()}


class PythonEcosystem(Ecosystem):
    name = "Python"
    project_files = (_PYPROJECT,)
    locks = (*PYPROJECT_LOCKS, "Pipfile.lock")
    setup_files = (
        *(*_MANIFESTS, *locks, "Pipfile", "pylock*.toml", "environment.yml", "environment.yaml"),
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
    scan = staticmethod(scan_python)
    scaffold = Scaffold(
        title="Python",
        advice="pyproject.toml. Tests are tests/test_*.py, with unittest, since pytest may not be installed.",
        mention=r"(?i:python|pytest)",
        suffixes=(".py",),
        manifests=_MANIFESTS,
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
        for environment in table(project.read, _PYPROJECT, "tool.tox.env").values():
            commands = dig(environment, "commands")
            for words in commands if isinstance(commands, list) else ():
                yield _as_shell(" ".join(word for word in words if isinstance(word, str)))

    def configured_checks(self, project: Project) -> list[ProjectCheck]:
        uses_ruff = "[tool.ruff" in project.read(_PYPROJECT) or project.has(*_RUFF_FILES)
        return [ProjectCheck("ruff check --no-fix .", "lint")] if uses_ruff else []

    def prepare_check(self, command: str) -> str:
        return "export RUFF_OUTPUT_FORMAT=concise\n" if "ruff check" in command else ""

    def fixers(self, project: Project) -> list[str]:
        text = "\n".join([*project.paths, *map(project.read, (_PYPROJECT, *_RUFF_FILES, ".pre-commit-config.yaml"))])
        return [command for pattern, command in _FIXERS.items() if re.search(pattern, text, re.MULTILINE)]


def _with_pip(folder: Folder, extras: list[str], groups: list[str]) -> list[str]:
    task = _task_environment(folder)
    extras, groups = task["extras"] or extras, task["dependency_groups"] or groups
    files = [folder.first("requirements.txt")]
    if not any(task.values()):
        files.append(folder.first(*(pattern.format(name) for name in _FOR_TESTS for pattern in _REQUIREMENTS)))
    # One command for each file, because pip installs nothing else beside a file that has hashes.
    lists = [f"-r {file}" for file in files if file]
    lists += [f"-r {dep[2:].strip()}" for dep in task["deps"] if dep[:2] == "-r"]
    words = []
    if folder.first("setup.py") or folder.table(_PYPROJECT, "project") or folder.table("setup.cfg", "metadata"):
        words.append("-e " + quote(f".[{','.join(extras)}]" if extras else "."))
    words += [f"--group {quote(group)}" for group in groups]
    words += [quote(dep) for dep in task["deps"] if not dep.startswith("-")]
    last = " ".join(dict.fromkeys([*words, "pytest"]))
    upgrade = ["--upgrade pip"] if groups else []  # Older releases of pip lack `--group`.
    return [f"python -m pip install {arguments}" for arguments in dict.fromkeys([*upgrade, *lists, last])]


def _for_tests(names: Iterable[str]) -> list[str]:
    return [name for name in _FOR_TESTS if name in names][:1]


def _extras(folder: Folder) -> list[str]:
    in_code = re.findall(r"(\w+)[\"']?\s*[:=]", folder.read("setup.py").partition("extras_require")[2])
    declared = folder.table(_PYPROJECT, "project.optional-dependencies")
    return [*declared, *folder.table("setup.cfg", "options.extras_require"), *in_code]


def _task_environment(folder: Folder) -> dict[str, list[str]]:
    """What tox or Hatch would install. Miracle calls the test runner itself, so the job must install it instead."""
    tox = folder.table(_PYPROJECT, "tool.tox.env_run_base") or folder.table("tox.toml", "env_run_base")
    tox = tox or folder.table("tox.ini", "testenv") or folder.table("setup.cfg", "testenv")
    task = {key: _listed(tox.get(key)) for key in ("deps", "extras", "dependency_groups")}
    # For tox variants named after a package, such as `pytz: pytz` or `dj52: Django~=5.2`, take the last of each.
    task["deps"] += dict(_VARIANT.findall(str(tox.get("deps")))).values()
    for name in ("hatch-test", "test", "default"):
        hatch = folder.table(_PYPROJECT, f"tool.hatch.envs.{name}")
        task["deps"] += _listed(hatch.get("dependencies")) + _listed(hatch.get("extra-dependencies"))
        task["extras"] += _listed(hatch.get("features"))
    return task


def _listed(value: object) -> list[str]:
    items = value.splitlines() if isinstance(value, str) else value if isinstance(value, list) else ()
    lines = (re.sub(r"\{tox_?(inidir|root)\}/?|\s+#.*", "", item).strip() for item in items if isinstance(item, str))
    return [line for line in lines if line and not _CONDITIONAL.match(line)]


def _as_shell(commands: str) -> str:
    """Fill in tox's placeholders as a call with no arguments would, and take the lines of every environment."""
    commands = re.sub(r"(?m)^[\w{},.!-]+: ", "", commands)
    return re.sub(r"\{tox_?(?:inidir|root)\}", ".", re.sub(r"\{posargs:?([^{}]*)\}", r"\1", commands))
