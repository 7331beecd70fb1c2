"""Gives each tree its environment. `setup` runs again for a tree whose dependencies or compiled code differ."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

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
_NEEDS_SETUP = (
    "The change to `{}` takes effect only when the project is installed or built again. "
    "Put the command that does so in the `setup` setting."
)
# A `setup` with one of these words does more than install dependencies, so it may read any file.
_USUAL_BUILD_WORDS = r"build\w*|c?make|compile\w*|gen\w*|protoc|g?cc|cp|sed|run|[\w./-]+\.sh"
_BUILD_WORDS = (_USUAL_BUILD_WORDS, *(layout.build_words for layout in LAYOUTS))
_BUILDS = any_of(*(rf"(?<![\w./-])({words})(?![\w./-])" for words in _BUILD_WORDS))


@dataclass
class Builds:
    workspace: Workspace
    sandbox: Sandbox
    settings: Settings
    base: Tree
    report: Callable[[str], None]
    without: Collection[str]

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._builds_source = bool(_BUILDS.search(self.settings.setup or ""))
        self.base_environment = self._build_base()
        self._built: dict[Tree, Environment] = {}

    def inputs_changed(self, tree: Tree, runner: SuiteRunner) -> list[str]:
        """The changed files that take effect only through `setup`."""
        read = self.workspace.read
        return [
            path
            for path in (change.path for change in self.workspace.changes(self.base, tree))
            if (runner.needs_setup(path) and changes_build(path, read(self.base, path), read(tree, path)))
            or (self._builds_source and not runner.collects(path))
        ]

    def environment(self, tree: Tree, runner: SuiteRunner) -> Environment:
        """Trees with the same inputs share one. Raises `SetupError` if `setup` fails on this tree."""
        if tree == self.base or not self.settings.setup or not (inputs := self.inputs_changed(tree, runner)):
            return self.base_environment
        key = tree if self._builds_source else self.workspace.graft(self.base, tree, inputs)
        with self._lock:
            if key not in self._built:
                self._built[key] = self._build(tree)
            return self._built[key]

    def build_every_tree(self) -> bool:
        """Run `setup` for every tree from here on, since it installs a copy of the source. False if there is none."""
        self._builds_source = bool(self.settings.setup)
        return self._builds_source

    def stale_findings(self, split: Split, runner: SuiteRunner, base: ObservedRun, after: ObservedRun) -> list[Finding]:
        """Find out whether the after run used code or dependencies from before the patch."""
        if after.run.stale:
            path = next((edit.path for edit in split.sources), "")
            message = f"The tests would not run the patched code: {after.run.stale}"
            return [Finding(rule="stale_environment", path=path, message=message)]
        if self.settings.setup:
            return []
        harmless = [] if base.cases else [edit.path for edit in split.sources if _installs_nothing(edit)]
        changed = (path for path in self.inputs_changed(split.trees["after"], runner) if path not in harmless)
        return [Finding(rule="stale_environment", path=path, message=_NEEDS_SETUP.format(path)) for path in changed]

    def _build_base(self) -> Environment:
        try:
            return self._build(self.base)
        except SetupError:
            if not is_empty(self.workspace.paths(self.base)):
                raise
        self.build_every_tree()  # There is nothing to install yet.
        return self.workspace.environment(self.base, without=self.without)

    def _build(self, tree: Tree) -> Environment:
        return self.workspace.environment(tree, self._setup if self.settings.setup else None, without=self.without)

    def _setup(self, dirs: SandboxDirs) -> None:
        command = self.settings.setup or ""
        self.report(f"Running setup: {command}")
        finished = self.sandbox.run(command, dirs, timeout=SETUP_SECONDS, network=True)
        if finished.timed_out or finished.exit_code:
            ending = f"took over {SETUP_SECONDS} s" if finished.timed_out else f"exited {finished.exit_code}"
            tail = finished.output[-_OUTPUT_TAIL:]
            remedy = _READ_ONLY_REMEDY if "Read-only file system" in tail else _USUAL_REMEDY
            raise SetupError(f"The `setup` command `{command}` {ending}. {remedy} Its output ends:\n{tail}")


def _installs_nothing(edit: FileEdit) -> bool:
    """Whether this is a new manifest that names no library, and so cannot make the environment stale."""
    declared = dependencies(edit.path, edit.new or b"")
    return edit.old is None and declared is not None and declared <= STARTER_TOOLS
