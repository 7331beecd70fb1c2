"""Installs a Python project into `.venv`: with the manager that its lock file names, or else with pip."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from shlex import join, quote

from packaging.utils import canonicalize_name

from bot.languages.installer import Installer, InstallMethod, Missing, SetupAction, in_folder, upwards, version_file
from bot.languages.python import declared
from bot.languages.python.declared import PYPROJECT, Bundle, Kind, lines
from bot.languages.python.django import django_command, find_call
from bot.languages.python.manifests import requirement_names
from bot.languages.python.task_environments import TaskEnvironment, task_environments
from bot.languages.python.tasks import tox_variables
from bot.suites.project import Project, table

MANIFESTS = (PYPROJECT, "setup.py", "setup.cfg")
_NEW_ENVIRONMENT = "python3 -m venv .venv && . .venv/bin/activate"
# pyenv refuses to start any Python in a folder whose `.python-version` it lacks.
_ANY_PYTHON = "python3 -c '' 2>/dev/null || export PYENV_VERSION=\"$(cd / && pyenv version-name)\"\n"
_OBTAIN = """\
{{ tool="$HOME/.local/share/miracle/{name}"; python3 -m venv "$tool" && "$tool/bin/pip" install --quiet {requirement} &&
  mkdir -p "$HOME/.local/bin" && ln -sf "$tool/bin/{name}" "$HOME/.local/bin" && hash -r; }}"""
# Quicker than `importlib.metadata`, and this delays every run.
_FIRST_MISSING = """\
import os, re, sys
found = (re.split("-[0-9]|[.]egg|[.]dist-", name)[0] for path in sys.path[1:] if os.path.isdir(path) \
for name in os.listdir(path) if name.endswith(("-info", ".egg-link")))
names = {re.sub("[-_.]+", "-", name).lower() for name in found}
sys.exit(next((int(each[0]) for each in sys.argv[1:] if each[1:] not in names), 0))"""
_COLLECT_STATIC = ".venv/bin/python manage.py collectstatic --noinput"
_FOR_DEVELOPERS = (("Pipfile", "dev-packages"), (PYPROJECT, "tool.poetry.dev-dependencies"))
_MADE_BY_INSTALLING = r"dynamic|scripts|entry.points|ext_modules|cmdclass|maturin|scikit|meson|package.dir|where *="
_PYTEST_STYLE = r"^[^\w\s]*(import pytest|from pytest |(async )?def test_)"


@dataclass(frozen=True)
class Wanted:
    """What to install beside the project itself."""

    bundles: tuple[Bundle, ...]
    requirements: tuple[str, ...]

    def named(self, *kinds: Kind) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.bundles if each.kind in kinds))

    def options(self, flag: str, *kinds: Kind) -> str:
        return "".join(f" {flag} {quote(name)}" for name in self.named(*kinds))


class PythonInstaller(Installer):
    name = "python"
    files = (*MANIFESTS, "requirements.txt", "Pipfile")
    toolchain, programs = "Python", ("python3",)
    action = SetupAction(
        "actions/setup-python",
        "5fda3b95a4ea91299a34e894583c3862153e4b97",
        "v7.0.0",
        "python-version",
        r".*/setup-(uv|pdm|\w*conda)",
    )
    folder = ".venv"
    clear = "[ ! -x .venv/bin/python ] || .venv/bin/python -m venv --clear --without-pip .venv"
    missing_dependency = (
        r"No module named|PackageNotFound|DistributionNotFound|need pytest|fixture '\w+' not found"
        r"|not natively supported|not found in `markers`|Missing staticfiles manifest"
    )
    wrong_toolchain = (
        r"requires a different Python|No interpreter found for Python|not supported by the project"
        r"|ensurepip is not\s+available|incompatible with the project's Python|python-build-standalone"
    )
    test_commands = (
        r"py\.?test|unittest|\b(tox|nox|hatch|coverage run)\b|runtests\.py|(manage\.py|django(-admin)?) test"
    )

    def root(self, suite: Project) -> Project | None:
        """Loose files need no manifest."""
        return super().root(suite) or (suite if any(path.endswith(".py") for path in suite.local_paths) else None)

    def methods(self, project: Project) -> list[InstallMethod]:
        manager = _manager(project)
        by_choice = [list(_MANAGERS[manager](project, wanted)) for wanted in _choices(project)]
        methods = list(dict.fromkeys(method for methods in by_choice for method in methods))
        if (call := find_call(project)) and call.script == "manage.py":  # A site's pages may need its static files.
            collect = in_folder(call.folder, "../" * len(PurePosixPath(call.folder).parts) + _COLLECT_STATIC)
            methods.insert(1, replace(methods[0], rerun=collect))
        return methods

    def probe(self, project: Project) -> str | Missing:
        wanted = _choices(project)[0]
        listed = [*(line for each in wanted.bundles for line in each.requirements), *wanted.requirements]
        listed += [line for place in _FOR_DEVELOPERS for line in lines(table(project.read, *place))]
        listed += lines(table(project.read, PYPROJECT, "tool.uv").get("dev-dependencies"))
        runtime = declared.runtime_requirements(project)
        # A requirement for some platforms only, or one given as a path, may be absent with good reason.
        doubtful = [line for line in [*runtime, *listed] if ";" in line or "/" in line]
        levels = {
            Missing.RUNTIME: requirement_names(set(runtime).difference(doubtful)),
            Missing.FOR_TESTS: requirement_names(set(listed).difference(doubtful)),
            Missing.UNKNOWN: requirement_names([*doubtful, _own_name(project) if _is_more_than_source(project) else ""])
            | {"-" for line in doubtful if "/" in line},
        }
        names = [f"{level:d}{name}" for level, names in levels.items() for name in sorted(names)]
        python = '"$(command -v python || command -v python3)"'
        return f"{python} -c {join([_FIRST_MISSING, *names])}" if names else Missing.NOTHING

    def action_inputs(self, project: Project) -> dict[str, str]:
        if file := version_file(project, ".python-version"):
            return {"python-version-file": file}
        if minors := re.findall(r"Python :: 3\.(\d\d)\b", "".join(map(project.read, MANIFESTS))):
            return {"python-version": f"3.{max(minors)}", "allow-prereleases": "true"}
        if "requires-python" in table(project.read, PYPROJECT, "project"):
            return {"python-version-file": project.rooted(PYPROJECT)}
        return {"python-version": "3.12"}

    def variables(self, project: Project) -> dict[str, str]:
        return {name: value for name, value in tox_variables(project.read).items() if name != "PYTHONPATH"}


def _own_name(project: Project) -> str:
    tables = ((PYPROJECT, "project"), (PYPROJECT, "tool.poetry"), ("setup.cfg", "metadata"))
    names = [table(project.read, *place).get("name") for place in tables]
    names += re.findall(r"""\bname *= *["']([\w.-]+)""", project.read("setup.py"))
    return next((name for name in names if isinstance(name, str)), "")


def _is_more_than_source(project: Project) -> bool:
    """Whether installing it makes something that tests may need. Otherwise they import it from the tree."""
    if not _own_name(project) or re.search(_MADE_BY_INSTALLING, "".join(map(project.read, MANIFESTS))):
        return True
    return any(project.workspace.search(project.tree, r"importlib[._ ]+(import )?metadata|pkg_resources", regex=True))


def _manager(project: Project) -> str:
    member = f'name = "{canonicalize_name(_own_name(project))}"\nversion'
    above = (each.read("uv.lock").replace("\r", "") for each in upwards(project))
    if project.has("uv.lock") or any(member in lock for lock in above):
        return "uv"
    if project.has("poetry.lock") or "dependencies" in table(project.read, PYPROJECT, "tool.poetry"):
        return "poetry"
    if project.has("pdm.lock"):
        return "pdm"
    if project.has("Pipfile"):
        return "pipenv"
    uses_uv = any(table(project.read, PYPROJECT, "tool.uv").get(key) for key in ("sources", "dev-dependencies"))
    return "uv" if uses_uv else "poetry" if table(project.read, PYPROJECT, "tool.poetry.group") else "pip"


def _choices(project: Project) -> list[Wanted]:
    """What the tests are declared to need, in the first two task environments. Then all that they may need."""
    bundles = declared.bundles(project)
    choices = [_wanted(project, bundles, task) for task in task_environments(project)[:2] or [TaskEnvironment()]]
    more = [*declared.for_tests(bundles), *declared.perhaps_for_tests(bundles)]
    return [*choices, replace(choices[0], bundles=tuple(dict.fromkeys([*choices[0].bundles, *more])))]


def _wanted(project: Project, bundles: Sequence[Bundle], task: TaskEnvironment) -> Wanted:
    names = {"extra": task.extras, "group": task.groups}
    files = [re.sub(r"^-r *", "", line) for line in task.requirements if line.startswith("-r")]
    chosen = [
        *declared.for_running(bundles),
        *(
            Bundle("file", name, tuple(declared.file_requirements(project, name)))
            for name in files
            if project.has(name)
        ),
        *(each for each in bundles if each.name in names.get(each.kind, ())),
        *declared.for_tests(bundles, guess=not task),
    ]
    requirements = [line for line in task.requirements if requirement_names([line]) - _MANAGERS.keys()]
    known = requirement_names([*requirements, *(line for each in chosen for line in each.requirements)])
    if "pytest" not in known and _uses_pytest(project):
        requirements.append("pytest")
    return Wanted(tuple(dict.fromkeys(chosen)), tuple(requirements))


def _uses_pytest(project: Project) -> bool:
    if django_command(project):
        return False
    configuration = "".join(map(project.read, (*MANIFESTS, "tox.ini", "Pipfile")))
    if "pytest" in configuration or project.has("pytest.ini", "conftest.py", "tests/conftest.py"):
        return True
    hits = project.workspace.search(project.tree, _PYTEST_STYLE, regex=True)
    return any(path.endswith(".py") and project.local(path) for path, _, _ in hits)


def _obtain(name: str, pin: object = None, extra: str = "") -> str:
    """A pinned release is fetched even if the manager is there, since asking it for its version settles no range."""
    specifier = re.sub(r"^(?=\d)", "==", pin) if isinstance(pin, str) else ""
    fetch = _OBTAIN.format(name=name, requirement=quote(name + extra + specifier))
    is_there = f"{name} --version >/dev/null 2>&1"
    return _ANY_PYTHON + (f"{fetch} || {is_there}" if specifier else f"{is_there} || {fetch}")


def _beside_lock(project: Project, lock: str, wanted: Wanted, install: str) -> str:
    """The command for what the tests need and the lock file lacks."""
    text = next(filter(None, (each.read(lock) for each in upwards(project))), "").lower()
    lacking = [line for line in wanted.requirements if not any(f'"{n}"' in text for n in requirement_names([line]))]
    return f" && {install} {join(lacking)}" if lacking else ""


def _with_uv(project: Project, wanted: Wanted) -> Iterator[InstallMethod]:
    settings = table(project.read, PYPROJECT, "tool.uv")
    options = " --all-packages" * ("workspace" in settings) + wanted.options("--extra", "extra")
    options += wanted.options("--group", "group")
    more = _beside_lock(project, "uv.lock", wanted, 'uv pip install --python "$(uv python find)"')
    locked = " --locked" if version_file(project, "uv.lock") else ""
    preamble = _obtain("uv", settings.get("required-version"))
    # uv downloads the Python that `.python-version` names. Where it cannot, the one that is here may do.
    for python in ("", " --python python3") if version_file(project, ".python-version") else ("",):
        sync = f"uv sync --inexact{python}{options}"
        yield InstallMethod(f"{sync}{locked}{more}", f"{sync}{more}", preamble)


def _with_poetry(project: Project, wanted: Wanted) -> Iterator[InstallMethod]:
    preamble = _obtain("poetry", table(project.read, PYPROJECT, "tool.poetry").get("requires-poetry"))
    options = wanted.options("--extras", "extra") + wanted.options("--with", "poetry", "group")
    more = _beside_lock(project, "poetry.lock", wanted, "pip install")
    for root in ("", " --no-root"):  # Applications often have no package to install.
        install = f"poetry install --no-interaction{root}{options}{more}"
        yield InstallMethod(
            f"{_NEW_ENVIRONMENT} && {install}", f"{_NEW_ENVIRONMENT} && poetry lock && {install}", preamble
        )


def _with_pdm(project: Project, wanted: Wanted) -> Iterator[InstallMethod]:
    rest = wanted.options("--group", "extra", "group") + _beside_lock(project, "pdm.lock", wanted, "pip install")
    sync, install = (f"{_NEW_ENVIRONMENT} && pdm {verb}{rest}" for verb in ("sync", "install"))
    yield InstallMethod(sync, install, _obtain("pdm", extra="[locked]"))  # With the libraries that it was tested with.


def _with_pipenv(project: Project, wanted: Wanted) -> Iterator[InstallMethod]:
    more = _beside_lock(project, "Pipfile.lock", wanted, "pip install")
    install = f"{_NEW_ENVIRONMENT} && pipenv install --dev{more}"
    sync = f"{_NEW_ENVIRONMENT} && pipenv sync --dev{more}" if project.has("Pipfile.lock") else install
    yield InstallMethod(sync, install, _obtain("pipenv"))


def _with_pip(project: Project, wanted: Wanted) -> Iterator[InstallMethod]:
    def method(*itself: str, kinds: Iterable[Kind]) -> InstallMethod:
        listed = [line for each in wanted.bundles if each.kind in kinds for line in each.requirements]
        last = list(dict.fromkeys([*itself, *listed, *wanted.requirements]))
        # One command for each file, because pip installs nothing else beside a file that has hashes.
        calls = [*(["-r", name] for name in wanted.named("file")), *filter(None, [last])]
        command = " && ".join([_NEW_ENVIRONMENT, *(f"pip install {join(words)}" for words in calls)])
        return InstallMethod(command, preamble=_ANY_PYTHON)

    if project.has("setup.py") or _own_name(project):
        extras = ",".join(wanted.named("extra"))
        yield method("-e", f".[{extras}]" if extras else ".", kinds=["group"])
    if not (project.has("setup.py") or table(project.read, PYPROJECT, "build-system")):  # Perhaps an application.
        yield method(*declared.runtime_requirements(project), kinds=["group", "extra"])


_MANAGERS = {"uv": _with_uv, "poetry": _with_poetry, "pdm": _with_pdm, "pipenv": _with_pipenv, "pip": _with_pip}
