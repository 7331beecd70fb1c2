"""Tells whether a project uses Django's own test runner, and how it starts it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.core import shell
from bot.core.globs import matches_ending
from bot.languages.python.tasks import make_commands, pytest_options, tox_commands, tox_variables
from bot.suites.project import Project, Reader

SETTINGS = "DJANGO_SETTINGS_MODULE"
# Django's pattern is `test*.py`, but a file such as testing.py is more often source.
TEST_FILES = ("test_*.py", "tests.py", "tests_*.py", "test[A-Z0-9]*.py")
_SCRIPTS = ("runtests.py", "run_tests.py", "tests/runtests.py", "tests/run_tests.py")
_CALL = re.compile(
    r"(?P<variables>(?:\w+=\S* )*)"
    r"(?P<launcher>(?:(?:uv|poetry|pdm|pipenv) run )?(?:\S*python[\d.]*(?: -[BbOu]+| -[WX] ?\S+)* )?)"
    r"(?P<coverage>(?:-m |\S*/)?coverage run(?: --(?:source|rcfile|omit|include) \S+| --\S+| -[ap])* )?"
    r"(?:(?:-m django|\S*django-admin(?:\.py)?|(?P<manage>\S*manage\.py))(?= test( |$))|(?P<script>\S*run_?tests\.py))"
    r"(?P<arguments>(?: .*)?)"
)
_DEPENDENCY_FILES = re.compile(r"(pyproject|tox)\.toml|setup\.(py|cfg)|tox\.ini|Pipfile|.*requirements.*\.(txt|in)")
_SAMPLES = re.compile(r"(^|/)(docs?|(example|sample|demo|template)[\w-]*)/|\{\{")
_NAMED_SETTINGS = re.compile(rf"""(?:{SETTINGS}|--settings)["'\]]*\s*[=, ]\s*["']?([\w.]+)""")


@dataclass(frozen=True)
class DjangoCall:
    """A command that starts Django's runner."""

    script: str  # From `folder`. Empty for `-m django`.
    arguments: str = ""  # This and the next two are shell text.
    variables: str = ""
    launcher: str = ""  # What precedes the script, if it is not just the project's Python.
    folder: str = "."  # From the test directory.

    def command(self, python: str = "python") -> str:
        start = "" if self.folder == "." else f"cd {shlex.quote(self.folder)} &&"
        program = shlex.quote(self.script) if self.script else "-m django"
        return " ".join(filter(None, (start, self.variables, self.launcher or python, program, self.arguments)))

    @property
    def path(self) -> str:
        """The script, from the test directory."""
        return posixpath.normpath(posixpath.join(self.folder, self.script))

    @property
    def patterns(self) -> tuple[str, ...]:
        return (*TEST_FILES, *map(shell.unquoted, re.findall(r"(?:^| )(?:-p|--pattern)[= ](\S+)", self.arguments)))

    def with_labels(self, files: Sequence[str], read: Reader) -> "DjangoCall | None":
        """The call for only these files, if the script takes labels and is given none. It may then load far less."""
        top, script = posixpath.dirname(self.path), read(self.path) if self.script else ""
        inside = [path for file in files if not (path := posixpath.relpath(file, top or ".")).startswith("../")]
        takes_labels = "test_labels" in script and re.search(r"""nargs=["']\*""", script)
        has_labels = any(not word.startswith("-") for word in self.arguments.split())
        if not (takes_labels and inside) or has_labels:
            return None
        labels = shlex.join(path.removesuffix(".py").replace("/", ".") for path in inside)
        return replace(self, arguments=f"{self.arguments} {labels}".strip())

    def configuration(self, project: Project) -> frozenset[str]:
        """The script, and the settings that only tests use. The settings that the site runs on are source."""
        named = _NAMED_SETTINGS.findall(f"{self.command()}\n{project.read(self.path)}")
        endings = tuple(f"/{name.replace('.', '/')}{end}" for name in named for end in (".py", "/__init__.py"))
        modules = {path for path in project.local_paths if f"/{path}".endswith(endings)}
        beside = {path for path in modules if f"/{path}".removeprefix(f"/{posixpath.dirname(self.path)}") in endings}
        modules = beside or modules  # Python looks beside the script first, and a test may have the same name.
        settings = (path for path in modules if re.search(r"(^|[/_])(test(s|ing)?|ci)[/_.]", path))
        return frozenset(map(project.rooted, (self.path, *settings)))


def django_command(project: Project) -> str | None:
    """Return the command that runs the tests from the test directory. None if they do not use Django's runner."""
    command = (project.settings.command or "").strip()
    call = parse_call(command, project.read) if command else find_call(project)
    return call.command() if call else None


def parse_call(command: str, read: Reader) -> DjangoCall | None:
    """Read one simple command. `coverage run` is left out, since it would displace Miracle's own measuring."""
    if not (shell.is_simple(command) and (found := _CALL.fullmatch(" ".join(shell.tokens(command))))):
        return None
    script = shell.unquoted(found["manage"] or found["script"] or "")
    if script and not _starts_django(read(script)):
        return None
    launcher = found["launcher"].strip()
    launcher += " python" if launcher.endswith(" run") else ""
    # The helpers are found through PYTHONPATH, so a command may only add to it.
    variables = re.sub(r"\bPYTHONPATH=", 'PYTHONPATH="$PYTHONPATH":', found["variables"].strip())
    return DjangoCall(script.removeprefix("./"), found["arguments"].strip(), variables, launcher)


def find_call(project: Project) -> DjangoCall | None:
    """Return the call that the project declares, or else that of its script."""
    call = next(_declared(project), None) or next(_scripts(project), None)
    return None if not call or uses_pytest_django(project) else call


def uses_pytest_django(project: Project) -> bool:
    texts = (project.read(path) for path in project.local_paths if _DEPENDENCY_FILES.fullmatch(path))
    return _pytest_has_settings(project.read) or any(re.search(r"(?m)^[^#\n]*pytest[-_]django", text) for text in texts)


def settings_for_pytest(read: Reader) -> str | None:
    """Return the settings module that tox would give to pytest, if pytest's own configuration names none."""
    return None if _pytest_has_settings(read) else tox_variables(read).get(SETTINGS)


def _pytest_has_settings(read: Reader) -> bool:
    options = pytest_options(read)
    return SETTINGS in map(str.upper, options) or "--ds" in str(options.get("addopts"))


def _starts_django(script: str) -> bool:
    return "django" in script.lower() and not re.search(r"(?m)^\s*(import|from) pytest\b", script)


def _declared(project: Project) -> Iterator[DjangoCall]:
    for line in (*make_commands(project.read), *tox_commands(project.read)):
        change, _, command = line.rpartition("&&")
        folder = posixpath.normpath(shell.unquoted(change.strip().removeprefix("cd ")) or ".")
        is_inside = folder == "." or any(path.startswith(f"{folder}/") for path in project.local_paths)
        if is_inside and not re.search(r"[{$`]", command) and (call := parse_call(command, _reader(project, folder))):
            call = _with_tox_variables(replace(call, folder=folder, launcher=""), project.read)
            if call.script or _NAMED_SETTINGS.search(call.command()):
                yield call


def _reader(project: Project, folder: str) -> Reader:
    return lambda path: project.read(posixpath.join(folder, path))


def _with_tox_variables(call: DjangoCall, read: Reader) -> DjangoCall:
    """Add those that Django needs to find its settings."""
    variables = {name: value for name, value in tox_variables(read).items() if f"{name}=" not in call.variables}
    added = [f"{name}={value}" for name, value in variables.items() if name.startswith("DJANGO_")]
    if folders := variables.get("PYTHONPATH"):
        moved = (posixpath.relpath(folder or ".", call.folder) for folder in folders.split(":"))
        added.append(f'PYTHONPATH="$PYTHONPATH":{":".join(moved)}')
    return replace(call, variables=" ".join([*added, call.variables]).strip())


def _scripts(project: Project) -> Iterator[DjangoCall]:
    yield from (DjangoCall(script) for script in _SCRIPTS if _starts_django(project.read(script)))
    scripts = [path for path in project.local_paths if posixpath.basename(path) == "manage.py"]
    for script in sorted(scripts, key=lambda path: (len(path), path)):
        tests = (path for path in project.local_paths if matches_ending(path, TEST_FILES))
        holds_all_tests = all(path.startswith(script.removesuffix("manage.py")) for path in tests)
        is_own = holds_all_tests and not _SAMPLES.search(script) and _starts_django(project.read(script))
        if is_own and not _is_written_for_pytest(project):
            yield DjangoCall("manage.py", "test", folder=posixpath.dirname(script) or ".")


def _is_written_for_pytest(project: Project) -> bool:
    """Every site has a manage.py. Where pytest is configured, only tests that need Django's runner are a sign of it."""
    fixtures = [project.read(path) for path in project.local_paths if posixpath.basename(path) == "conftest.py"]
    if not (fixtures or pytest_options(project.read)):
        return False
    users = (path for path, _, _ in project.workspace.search(project.tree, "django.test", regex=False))
    return any("django" in text for text in fixtures) or not any(project.local(path) for path in users)
