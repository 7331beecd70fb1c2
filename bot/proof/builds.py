"""Gives each tree its environment. `setup` runs again for a tree whose dependencies or compiled code differ."""

import threading
from collections.abc import Callable, Collection

from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.evidence import Finding
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages import LAYOUTS
from bot.languages.layout import any_of
from bot.languages.manifests import STARTER_TOOLS, changes_build, dependencies
from bot.proof.evidence import ObservedRun
from bot.proof.roles import is_empty
from bot.proof.split import FileEdit, Split
from bot.sandbox.protocol import Sandbox
from bot.suites import SuiteRunner
from bot.workspace import Environment, Tree, Workspace

SETUP_SECONDS = 1800
_OUTPUT_TAIL = 2000
_USUAL_REMEDY = "Make it work in a fresh checkout, or remove the setting."
_READ_ONLY_REMEDY = " ".join(
    ["It can write only to the checkout and to HOME.", *filter(None, (layout.setup_advice for layout in LAYOUTS))]
)
# A `setup` with one of these words does more than install dependencies, so it may read any file.
_BUILD_WORDS = (
    r"build\w*|c?make|compile\w*|gen\w*|protoc|g?cc|cp|sed|run|[\w./-]+\.sh",
    *(x.build_words for x in LAYOUTS),
)
_BUILDS = any_of(*(rf"(?<![\w./-])({words})(?![\w./-])" for words in _BUILD_WORDS))


class Builds:
    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        settings: Settings,
        base: Tree,
        report: Callable[[str], None],
        without: Collection[str],
    ) -> None:
        self._workspace, self._sandbox, self._settings = workspace, sandbox, settings
        self._base, self._report, self._without = base, report, without
        self._lock = threading.Lock()
        self._builds_source = bool(_BUILDS.search(settings.setup or ""))
        self.base_environment = self._build_base()
        self._built: dict[Tree, Environment] = {}

    def inputs_changed(self, tree: Tree, runner: SuiteRunner) -> list[str]:
        """The changed files that take effect only through `setup`."""
        read = self._workspace.read
        return [
            path
            for path in (change.path for change in self._workspace.changes(self._base, tree))
            if (runner.needs_setup(path) and changes_build(path, read(self._base, path), read(tree, path)))
            or (self._builds_source and not runner.collects(path))
        ]

    def environment(self, tree: Tree, runner: SuiteRunner) -> Environment:
        """Trees with the same inputs share one. Raises `SetupError` if `setup` fails on this tree."""
        if tree == self._base or not self._settings.setup or not (inputs := self.inputs_changed(tree, runner)):
            return self.base_environment
        key = tree if self._builds_source else self._workspace.graft(self._base, tree, inputs)
        with self._lock:
            if key not in self._built:
                self._built[key] = self._build(tree)
            return self._built[key]

    def build_every_tree(self) -> bool:
        """Run `setup` for every tree from here on, since it installs a copy of the source. False if there is none."""
        self._builds_source = bool(self._settings.setup)
        return self._builds_source

    def stale_findings(self, split: Split, runner: SuiteRunner, base: ObservedRun, after: ObservedRun) -> list[Finding]:
        """Find out whether the after run used code or dependencies from before the patch."""
        if after.run.stale:
            path = next((edit.path for edit in split.sources), "")
            message = f"The tests would not run the patched code: {after.run.stale}"
            return [Finding(rule="stale_environment", path=path, message=message)]
        if self._settings.setup:
            return []
        harmless = [] if base.cases else [edit.path for edit in split.sources if _installs_nothing(edit)]
        return [
            Finding(
                rule="stale_environment",
                path=path,
                message=f"The change to `{path}` takes effect only when the project is installed or built again. "
                "Put the command that does so in the `setup` setting.",
            )
            for path in self.inputs_changed(split.trees["after"], runner)
            if path not in harmless
        ]

    def _build_base(self) -> Environment:
        try:
            return self._build(self._base)
        except SetupError:
            if not is_empty(self._workspace.paths(self._base)):
                raise
        self.build_every_tree()  # There is nothing to install yet.
        return self._workspace.environment(self._base, without=self._without)

    def _build(self, tree: Tree) -> Environment:
        return self._workspace.environment(tree, self._setup if self._settings.setup else None, without=self._without)

    def _setup(self, dirs: SandboxDirs) -> None:
        command = self._settings.setup or ""
        self._report(f"Running setup: {command}")
        finished = self._sandbox.run(command, dirs, timeout=SETUP_SECONDS, network=True)
        if finished.timed_out or finished.exit_code:
            ending = f"took over {SETUP_SECONDS} s" if finished.timed_out else f"exited {finished.exit_code}"
            tail = finished.output[-_OUTPUT_TAIL:]
            remedy = _READ_ONLY_REMEDY if "Read-only file system" in tail else _USUAL_REMEDY
            raise SetupError(f"The `setup` command `{command}` {ending}. {remedy} Its output ends:\n{tail}")


def _installs_nothing(edit: FileEdit) -> bool:
    """Whether this is a new manifest that names no library, and so cannot make the environment stale."""
    declared = dependencies(edit.path, edit.new or b"")
    return edit.old is None and declared is not None and declared <= STARTER_TOOLS
