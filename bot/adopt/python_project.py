"""How a Python project is installed for its tests, going by its own files."""

import re
from collections.abc import Iterable
from shlex import quote

from bot.adopt.folder import Folder

_PYPROJECT = "pyproject.toml"
_FOR_TESTS = ("test", "tests", "testing", "dev", "develop")
_REQUIREMENTS = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt"),
)
# A line of tox's that holds for some of its environments only, or that tox has to fill in.
_CONDITIONAL = re.compile(r"[\w{},.! -]+:\s|.*\{")
_VARIANT = re.compile(r"^\s*(?!py(?:py)?[\d.]*:)([a-z]+)[\d.]*: +(\1[^\s#{]*)", re.IGNORECASE | re.MULTILINE)


def toolchain_inputs(folder: Folder) -> dict[str, str]:
    if folder.first(".python-version"):
        return {"python-version-file": folder.rooted(".python-version")}
    manifests = "".join(map(folder.read, ("pyproject.toml", "setup.cfg", "setup.py")))
    if minors := re.findall(r"Python :: 3\.(\d\d)\b", manifests):
        return {"python-version": f"3.{max(minors)}"}
    if "requires-python" in folder.table(_PYPROJECT, "project"):
        return {"python-version-file": folder.rooted("pyproject.toml")}
    return {"python-version": "3.12"}


def install_commands(folder: Folder) -> list[str]:
    extras = _for_tests(_extras(folder))
    groups = _for_tests(folder.table(_PYPROJECT, "dependency-groups"))
    if folder.first("uv.lock"):
        chosen = [*(f"--extra {name}" for name in extras), *(f"--group {name}" for name in groups)]
        return ["pipx install uv", " ".join(["uv sync --frozen", *chosen])]
    if folder.first("poetry.lock") or "name" in folder.table(_PYPROJECT, "tool.poetry"):
        return [
            "pipx install poetry",
            "poetry env use python",
            " ".join(["poetry install", *(f"-E {e}" for e in extras)]),
        ]
    if folder.first("pdm.lock"):
        return ["pipx install pdm", "pdm install"]
    if folder.first("Pipfile"):
        return ["pipx install pipenv", "PIPENV_VENV_IN_PROJECT=1 pipenv install --dev"]
    return _with_pip(folder, extras, groups)


def tox_variables(folder: Folder) -> dict[str, str]:
    pairs = (line.partition("=") for line in _listed(folder.table("tox.ini", "testenv").get("setenv")))
    return {name.strip(): value.strip() for name, _, value in pairs if value.strip()}


def _with_pip(folder: Folder, extras: list[str], groups: list[str]) -> list[str]:
    task = _task_environment(folder)
    extras, groups = task["extras"] or extras, task["dependency_groups"] or groups
    files = [folder.first("requirements.txt")]
    if not any(task.values()):
        files.append(folder.first(*(pattern.format(name) for name in _FOR_TESTS for pattern in _REQUIREMENTS)))
    # Each file apart, since one that pins by hash takes nothing else beside it.
    lists = [f"-r {file}" for file in files if file] + [
        f"-r {dep[2:].strip()}" for dep in task["deps"] if dep[:2] == "-r"
    ]
    words = []
    if folder.first("setup.py") or folder.table(_PYPROJECT, "project") or folder.table("setup.cfg", "metadata"):
        words.append("-e " + quote(f".[{','.join(extras)}]" if extras else "."))
    words += [f"--group {quote(group)}" for group in groups]
    words += [quote(dep) for dep in task["deps"] if not dep.startswith("-")]
    last = " ".join(dict.fromkeys([*words, "pytest"]))
    upgrade = ["--upgrade pip"] if groups else []  # `--group` is new.
    return [f"python -m pip install {arguments}" for arguments in dict.fromkeys([*upgrade, *lists, last])]


def _for_tests(names: Iterable[str]) -> list[str]:
    return [name for name in _FOR_TESTS if name in names][:1]


def _extras(folder: Folder) -> list[str]:
    in_code = re.findall(r"(\w+)[\"']?\s*[:=]", folder.read("setup.py").partition("extras_require")[2])
    declared = folder.table(_PYPROJECT, "project.optional-dependencies")
    return [*declared, *folder.table("setup.cfg", "options.extras_require"), *in_code]


def _task_environment(folder: Folder) -> dict[str, list[str]]:
    """What tox or Hatch would install. Miracle runs the tests itself, in the job's own Python."""
    tox = folder.table(_PYPROJECT, "tool.tox.env_run_base") or folder.table("tox.toml", "env_run_base")
    tox = tox or folder.table("tox.ini", "testenv") or folder.table("setup.cfg", "testenv")
    task = {key: _listed(tox.get(key)) for key in ("deps", "extras", "dependency_groups")}
    # A variant that is named after a package, as in `pytz: pytz` or `dj52: Django~=5.2`. The last of each is taken.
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
