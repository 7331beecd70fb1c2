"""Gives each tree its environment. `setup` runs again for a tree whose dependencies or compiled code differ."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from bot.config.settings import Settings
from bot.core.errors import SetupError
from bot.core.evidence import Finding
from bot.core.sandbox_dirs import SandboxDirs
from bot.languages import LAYOUTS
from bot.languages.installer import InstallMethod, in_folder
from bot.languages.installs import Install, find_installs
from bot.languages.layout import any_of
from bot.languages.manifests import STARTER_TOOLS, changes_build, dependencies, is_lock, is_manifest
from bot.proof.evidence import ObservedRun
from bot.proof.roles import is_empty
from bot.proof.setup import BuildFailed, SetupFailed, SetupShell
from bot.proof.split import FileEdit, Split
from bot.sandbox.protocol import Sandbox
from bot.suites import SuiteRunner
from bot.workspace import Environment, Tree, Workspace

_NEEDS_SETUP = (
    "The change to `{}` takes effect only when the project is installed or built again. "
    "Set `setup` to `auto`, or to the command that does so."
)
# A `setup` with one of these words does more than install dependencies, so it may read any file.
_USUAL_BUILD_WORDS = r"build\w*|c?make|compile\w*|gen\w*|protoc|g?cc|cp|sed|run|[\w./-]+\.sh"
_BUILD_WORDS = (_USUAL_BUILD_WORDS, *(layout.build_words for layout in LAYOUTS))
_BUILDS = any_of(*(rf"(?<![\w./-])({words})(?![\w./-])" for words in _BUILD_WORDS))


@dataclass(frozen=True)
class Installed:
    """The base, as far as it has been set up."""

    unbuilt: Environment  # Before the builds, which run again for each tree.
    built: Environment
    methods: Mapping[Install, InstallMethod] = field(default_factory=dict)


@dataclass
class Builds:
    workspace: Workspace
    sandbox: Sandbox
    settings: Settings
    base: Tree
    report: Callable[[str], None]
    found: Environment  # What is there before any set-up.
    without: Collection[str] = ()
    gives_logins: bool = True

    def __post_init__(self) -> None:
        of_a_patch = {*self.without, *self._changed(self.found.tree)}  # The checkout may be on a patch's branch.
        self.shell = SetupShell(self.sandbox, self.settings, self.workspace.checkout, self.report, of_a_patch)
        self.failed: dict[Install, SetupFailed] = {}  # Installs that the proof goes on without.
        self._lock = threading.Lock()
        self._builds_source = bool(_BUILDS.search(self.settings.setup_command))
        self._built: dict[Tree, Environment] = {}
        environment = self._set_up_base()
        self.installed = Installed(environment, environment)

    @property
    def base_environment(self) -> Environment:
        return self.installed.built

    @property
    def notes(self) -> Iterator[str]:
        for install, method in self.installed.methods.items():
            yield f"Miracle installed the project in the sandbox: `{in_folder(install.directory, str(method))}`."
        for failure in self.failed.values():
            yield f"{failure.what} {failure.ending}, so tests that need what it installs cannot pass."

    def install(self, install: Install, method: InstallMethod) -> None:
        """Add a project to the base's environment. Raises `SetupFailed`, and then nothing is changed."""
        environment, earlier = self.installed.unbuilt, self.installed.methods.get(install)
        if not earlier or earlier.command != method.command:
            run = partial(self.shell.install, install, method, trusted=self.gives_logins)
            environment = self.workspace.set_up(self.base, environment, run)
        methods = {**self.installed.methods, install: method}
        try:
            built = self._with_builds(self.base, environment, methods)
        except BuildFailed:
            if not method.rerun:
                raise
            methods[install] = replace(method, rerun="")  # A script that needs the network only downloads.
            built = self._with_builds(self.base, environment, methods)
        self.installed = Installed(environment, built, methods)

    def inputs_changed(self, tree: Tree, runner: SuiteRunner) -> list[str]:
        """The changed files that take effect only through `setup`."""
        read, is_auto = self.workspace.read, self.settings.setup == "auto"
        return [
            path
            for path in self._changed(tree)
            if (
                (runner.needs_setup(path) or (is_auto and (is_manifest(path) or is_lock(path))))
                and not self._is_rebuilt(path)
                and changes_build(path, read(self.base, path), read(tree, path))
            )
            or (self._builds_source and not runner.collects(path))
        ]

    def environment(self, tree: Tree, runner: SuiteRunner) -> Environment:
        """Trees with the same inputs share one. Raises `SetupError` if `setup` fails on this tree."""
        if tree == self.base:
            return self.base_environment
        inputs = self.inputs_changed(tree, runner) if self.settings.installs_patches else []
        has_builds = any(method.for_each_tree for method in self.installed.methods.values())
        needs_build = has_builds and not all(map(runner.collects, self._changed(tree)))
        if not (inputs or needs_build):
            return self.base_environment
        key = tree if self._builds_source or needs_build else self.workspace.graft(self.base, tree, inputs)
        with self._lock:
            if key not in self._built:
                installed = self.installed
                unbuilt = self._set_up_patch(tree, runner) if inputs else installed.unbuilt
                self._built[key] = self._with_builds(tree, unbuilt, installed.methods)
            return self._built[key]

    def build_every_tree(self) -> bool:
        """Run `setup` for every tree from here on, since it installs a copy of the source. False if there is none."""
        self._builds_source = self.settings.installs_patches
        return self._builds_source

    def stale_findings(self, split: Split, runner: SuiteRunner, base: ObservedRun, after: ObservedRun) -> list[Finding]:
        """Find out whether the after run used code or dependencies from before the patch."""
        if after.run.stale:
            path = next((edit.path for edit in split.sources), "")
            message = f"The tests would not run the patched code: {after.run.stale}"
            return [Finding(rule="stale_environment", path=path, message=message)]
        if self.settings.installs_patches:
            changed = self.inputs_changed(split.trees["after"], runner) if self.failed else []
            return [
                Finding(rule="stale_environment", path=path, message=f"`{path}` changes, but its install fails.")
                for path in changed
                if any(_is_manifest_of(install, path) for install in self.failed)
            ]
        harmless = [] if base.cases else [edit.path for edit in split.sources if _installs_nothing(edit)]
        changed = [path for path in self.inputs_changed(split.trees["after"], runner) if path not in harmless]
        return [Finding(rule="stale_environment", path=path, message=_NEEDS_SETUP.format(path)) for path in changed]

    def _changed(self, tree: Tree) -> list[str]:
        return [change.path for change in self.workspace.changes(self.base, tree)]

    def _is_rebuilt(self, path: str) -> bool:
        """Whether this is source code that an install's build compiles for each tree."""
        building = (install for install, method in self.installed.methods.items() if method.build)
        return any(each.project.local(path) and path.endswith(each.suites[0].source_suffixes) for each in building)

    def _set_up_base(self) -> Environment:
        if not self.settings.setup_command:
            return self.found
        try:
            return self.workspace.set_up(
                self.base, self.found, partial(self.shell.run_setting, trusted=self.gives_logins)
            )
        except SetupError:
            if not is_empty(self.workspace.paths(self.base)):
                raise
        self.build_every_tree()  # There is nothing to install yet.
        return self.found

    def _set_up_patch(self, tree: Tree, runner: SuiteRunner) -> Environment:
        """As on the base, so that a dependency which the patch drops is gone. A patch's scripts get no logins."""
        found = replace(self.found, origin=tree)
        if self.settings.setup_command:
            return self.workspace.set_up(tree, found, partial(self.shell.run_setting, trusted=False))
        chosen = {each.key: each.index_of(method) for each, method in self.installed.methods.items()}
        failed = [each.key for each in self.failed]

        def install_all(dirs: SandboxDirs) -> None:
            for known in (each for each in find_installs(runner) if each.key not in failed):
                install = replace(known, project=replace(known.project, tree=tree))
                if (dirs.tree / install.directory).is_dir():
                    method = install.methods[: chosen.get(install.key, 0) + 1][-1]
                    relocking = replace(method, command=method.relocking or method.command)
                    self.shell.install(install, relocking, dirs, trusted=False)

        return self.workspace.set_up(tree, found, install_all)

    def _with_builds(self, tree: Tree, unbuilt: Environment, methods: Mapping[Install, InstallMethod]) -> Environment:
        builds = (in_folder(each.directory, how.for_each_tree) for each, how in methods.items() if how.for_each_tree)
        command = " && ".join(builds)
        return self.workspace.set_up(tree, unbuilt, partial(self.shell.build, command)) if command else unbuilt


def _is_manifest_of(install: Install, path: str) -> bool:
    return bool(install.project.local(path)) and any(suite.needs_setup(path) for suite in install.suites)


def _installs_nothing(edit: FileEdit) -> bool:
    """Whether this is a new manifest that names no library, and so cannot make the environment stale."""
    declared = dependencies(edit.path, edit.new or b"")
    return edit.old is None and declared is not None and declared <= STARTER_TOOLS
