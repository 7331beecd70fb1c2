"""Chooses the runner from the settings and the base tree."""

import re

from bot.config.settings import SuiteSettings
from bot.core import shell
from bot.languages.command import CommandRunner
from bot.languages.generic import UnknownRunner
from bot.languages.go.runner import GoRunner
from bot.languages.javascript.runner import JavaScriptRunner, invocation_of
from bot.languages.jvm.runner import GradleRunner, MavenRunner
from bot.languages.python.runner import PythonRunner
from bot.languages.rust.runner import CargoRunner
from bot.sandbox.protocol import Sandbox
from bot.suites.project import Project, Reader
from bot.suites.protocol import SuiteRunner
from bot.suites.runner import Runner, named
from bot.workspace import Tree, Workspace

_VARIABLES = r"(?:(?!PYTHONPATH=)\w+=\S* )*"
_PYTHON = r"\S*python[\d.]*(?: -[BbOu]+| -[WX] ?\S+)* -m "
# Commands that we can run in the user's place, with selection and all.
_PLAIN_CALLS: dict[type[Runner], str] = {
    PythonRunner: rf"(?:(?:uv|poetry|pdm|pipenv) run )?(?:(?:{_PYTHON}|\S*/)?py\.?test|{_PYTHON}unittest)(?: .*)?",
    GoRunner: r"go test(?!.* -args\b)(?: .*)?",
    CargoRunner: r"cargo test(?: --(?:workspace|all|all-features|no-default-features|locked|offline|release|quiet|"
    r"no-fail-fast|features[ =]\S+)| -q)*",
    MavenRunner: r"(?:mvn|\./mvnw) .*",
    GradleRunner: r"(?:gradle|\./gradlew) .*",
}
_MENTIONS: dict[type[Runner], str] = {
    PythonRunner: r"py\.?test|unittest|xmlrunner|tox|nox|manage\.py",
    JavaScriptRunner: r"jest|vitest|mocha|node|npm|npx|yarn|pnpm",
    GoRunner: r"go|gotestsum",
    CargoRunner: r"cargo",
    MavenRunner: r"mvnw?",
    GradleRunner: r"gradlew?",
}
MANIFESTS: dict[type[Runner], tuple[str, ...]] = {
    PythonRunner: ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "conftest.py"),
    GoRunner: ("go.mod", "go.work"),
    CargoRunner: ("Cargo.toml",),
    MavenRunner: ("pom.xml",),
    GradleRunner: ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    JavaScriptRunner: ("package.json",),
}
_SOURCES: dict[type[Runner], tuple[str, ...]] = {
    PythonRunner: (".py",),
    GoRunner: (".go",),
    CargoRunner: (".rs",),
    MavenRunner: (".java", ".kt", ".scala"),
    GradleRunner: (".java", ".kt", ".groovy"),
    JavaScriptRunner: (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx"),
    UnknownRunner: (".rb", ".php", ".cs", ".c", ".cc", ".cpp", ".swift", ".ex", ".hs", ".dart", ".lua", ".zig"),
}


def detect_runner(workspace: Workspace, tree: Tree, settings: SuiteSettings, sandbox: Sandbox) -> SuiteRunner:
    project = Project(workspace, tree, settings)
    command = (settings.command or "").strip()
    if not command:
        return _from_files(project, sandbox)
    if not settings.report and (plain := plain_call(project.read, command)):
        return plain(project, sandbox, command)
    return CommandRunner(project, sandbox, command, _behind(project, sandbox, command))


def plain_call(read: Reader, command: str) -> type[Runner] | None:
    """The runner that can run this command in the user's place."""
    if not command or not shell.is_simple(command):
        return None
    text = " ".join(shell.tokens(command))
    kind = next((kind for kind, call in _PLAIN_CALLS.items() if re.fullmatch(_VARIABLES + call, text)), None)
    if "{report}" in command:  # The ids in the user's own report are the ones to keep; for pytest they are ours.
        return kind if kind is PythonRunner else None
    return kind or (JavaScriptRunner if invocation_of(read, command) else None)


def _behind(project: Project, sandbox: Sandbox, command: str) -> Runner:
    programs = [shell.program(word) for step in shell.steps(command) for word in step]
    for kind, names in _MENTIONS.items():
        if any(re.fullmatch(names, program) for program in programs):
            calls_runner = kind is JavaScriptRunner and invocation_of(project.read, command)
            return kind(project, sandbox, command if calls_runner else None)
    return _from_files(project, sandbox)


def _from_files(project: Project, sandbox: Sandbox) -> Runner:
    """Where a project has several manifests, the ecosystem with the most test files, then the most source files."""
    kinds = [kind for kind, names in MANIFESTS.items() if project.has(*names)]
    if JavaScriptRunner in kinds and not invocation_of(project.read):
        kinds[kinds.index(JavaScriptRunner)] = UnknownRunner
    candidates: list[type[Runner]] = [*kinds, PythonRunner, JavaScriptRunner]
    runners = {kind: kind(project, sandbox) for kind in candidates}

    def weight(kind: type[Runner]) -> tuple[int, bool, int]:
        sources = [project.rooted(path) for path in project.local_paths if path.endswith(_SOURCES[kind])]
        return sum(map(runners[kind].collects, sources)), kind in kinds, len(sources)

    if kinds:
        # Python needs no manifest, but a few helper scripts do not make a Rust project a Python one.
        loose: list[type[Runner]] = [PythonRunner] if kinds in ([JavaScriptRunner], [UnknownRunner]) else []
        return runners[max([*kinds, *loose], key=weight) if loose or len(kinds) > 1 else kinds[0]]
    best = max(runners, key=weight)
    others = tuple(ending for kind, endings in _SOURCES.items() if kind not in runners for ending in endings)
    is_other = any(path.endswith(others) for path in project.local_paths) and not weight(best)[0]
    is_nested = best is JavaScriptRunner and any(named(path, ["package.json"]) for path in project.local_paths)
    return UnknownRunner(project, sandbox) if is_other or is_nested else runners[best]
