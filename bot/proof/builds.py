"""The right environment for each tree: `setup` runs again where a tree's dependencies or compiled code differ."""

import re
import threading
from collections.abc import Callable, Collection

from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.proof.first_tests import is_empty
from bot.sandbox.protocol import Sandbox
from bot.suites import SuiteRunner, changes_build
from bot.workspace import Environment, Tree, Workspace

SETUP_SECONDS = 1800
_OUTPUT_TAIL = 2000
_USUAL_REMEDY = "Make it work in a fresh checkout, or remove the setting."
_READ_ONLY_REMEDY = (
    "It can write only to the checkout and to HOME. "
    "For Python, start it with `python -m venv .venv && . .venv/bin/activate`."
)
# A `setup` that does more than install dependencies may read any file.
_BUILDS = re.compile(
    r"(?<![\w./-])(build\w*|c?make|compile\w*|gen\w*|tsc|protoc|g?cc|cp|sed|run|[\w./-]+\.(py|sh|[cm]?js))(?![\w./-])"
)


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
        self.pristine = self._build_base()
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
            return self.pristine
        key = tree if self._builds_source else self._workspace.graft(self._base, tree, inputs)
        with self._lock:
            if key not in self._built:
                self._built[key] = self._build(tree)
            return self._built[key]

    def build_every_tree(self) -> bool:
        """For a `setup` that turns out to install a copy of the source. False if there is no `setup` to run."""
        self._builds_source = bool(self._settings.setup)
        return self._builds_source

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
