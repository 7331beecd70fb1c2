"""Installs a JavaScript project or workspace with its own package manager, at the release that it pins."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from shlex import quote

import yaml

from bot.languages.installer import Installer, InstallMethod, Missing, SetupAction, in_folder, upwards, version_file
from bot.languages.javascript.scripts import is_build, manifest, script_steps
from bot.suites.project import Project, dig

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_PIN = re.compile(r"\^?(npm|pnpm|yarn|bun)@(\d[\w.-]*)")
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}  # Later releases cannot read these versions of the lock file.
_ON_INSTALL = ("postinstall", "prepare")
_MAKES_NOTHING = re.compile(r"husky|git-hooks|lefthook|patch-package|playwright|^(git|echo|is-ci|true|exit)\b")
_DEPENDENCIES = ("dependencies", "devDependencies")


@dataclass(frozen=True)
class PackageManager:
    name: str
    package: str  # Where npm has it, with its version.
    releases: str  # A shell pattern for the versions that will do.
    frozen: str  # The options that keep to the lock file, and those that do not.
    relocking: str = ""

    @property
    def obtain(self) -> str:
        fetch = (
            f'npm install --global --force --loglevel error --prefix "$HOME/.local" {quote(self.package)} && hash -r'
        )
        return f'case "$({self.name} --version 2>/dev/null)" in {self.releases}) ;; *) {fetch} ;; esac'


class NodeInstaller(Installer):
    name = "javascript"
    files = ("package.json",)
    toolchain, programs = "Node.js", ("node",)
    action = SetupAction("actions/setup-node", "2028fbc5c25fe9cf00d9f06a71cc4710d4507903", "v6.0.0", "node-version")
    folder = "node_modules"
    clear = "rm -rf node_modules"
    missing_dependency = r"Cannot find (module|package)|Could not resolve|Failed to (resolve|load)|MODULE_NOT_FOUND"
    wrong_toolchain = r'error code EBADENGINE|UNSUPPORTED_ENGINE|engine "node" is incompatible|requires at least Node'
    test_commands = r"\b(npm|pnpm|yarn|bun)\b.* (t|test\S*|coverage|unit\S*)(?!\S)|\b(jest|vitest|mocha|ava)\b"

    def root(self, suite: Project) -> Project | None:
        """A member of a workspace is installed with the whole workspace."""
        if not (package := super().root(suite)):
            return None
        folder = package.settings.directory
        return next((above for above in upwards(package) if folder in map(above.rooted, _members(above))), package)

    def methods(self, project: Project) -> list[InstallMethod]:
        manager = _manager(project)
        relocking = f"{manager.name} install {manager.relocking}".strip()
        is_locked = project.has(*(name for name in _LOCKS[manager.name] if "workspace" not in name))
        command = f"{manager.name} {manager.frozen}" if is_locked else relocking
        packages = [*_members(project), "."]
        again = [(folder, name) for folder in packages for name in _ON_INSTALL if _may_generate(project, folder, name)]
        with_build = [folder for folder in packages if dig(_package(project, folder), "scripts", "build")]
        builds = [(folder, "build") for folder in (["."] if "." in with_build else with_build)]
        compiling = [(folder, name) for folder, name in again if any(map(is_build, _steps(project, folder, name)))]
        others = [script for script in again if script not in compiling]
        plain = InstallMethod(
            command, relocking, manager.obtain, _scripts(manager, compiling), _scripts(manager, others)
        )
        return list(dict.fromkeys([plain, replace(plain, build=_scripts(manager, compiling + builds))]))

    def probe(self, project: Project) -> str | Missing:
        tests = [
            "".join(f"[ -e {quote(f'{top}/node_modules/{name}')} ] || " for top in (folder, ".")) + f"exit {level:d}"
            for key, level in zip(_DEPENDENCIES, (Missing.RUNTIME, Missing.FOR_TESTS), strict=True)
            for folder in [".", *_members(project)]
            for name in _dependencies(project, folder, [key])
        ]
        # A workflow may install only the members that its tests need.
        is_installed = "[ -f .pnp.cjs ] && exit\n[ -d node_modules ] && trap '[ $? = 0 ] || exit 3' EXIT"
        return "\n".join([is_installed, *tests[:500]]) if tests else Missing.NOTHING

    def action_inputs(self, project: Project) -> dict[str, str]:
        file = version_file(project, ".nvmrc", ".node-version")
        return {"node-version-file": file} if file else {"node-version": "lts/*"}


def _manager(project: Project) -> PackageManager:
    package = manifest(project.read)
    engine = dig(package, "devEngines", "packageManager")
    pin = _PIN.match(str(package.get("packageManager") or f"{dig(engine, 'name')}@{dig(engine, 'version')}"))
    name = pin[1] if pin else next((name for name, locks in _LOCKS.items() if project.has(*locks)), "npm")
    version = pin[2] if pin else ""
    if name == "pnpm":
        lock = "".join(re.findall(r"lockfileVersion: '?(\d+)", project.read("pnpm-lock.yaml"))[:1])
        old = _PNPM_FOR_LOCK.get(lock)
        releases = version or (f"{old}.*" if old else "9.*|[1-9][0-9].*")
        options = "install --frozen-lockfile", "--no-frozen-lockfile"
        return PackageManager(name, f"pnpm@{version or old or 10}", releases, *options)
    is_modern = not version.startswith("1.") if version else "__metadata:" in project.read("yarn.lock")
    if name == "yarn" and is_modern:
        options = "install --immutable", "--no-immutable"
        return PackageManager(name, f"@yarnpkg/cli-dist@{version or 4}", version or "[2-9].*", *options)
    frozen = "ci" if name == "npm" else "install --frozen-lockfile"
    return PackageManager(name, f"{name}@{version or 'latest'}", version or "[0-9]*", frozen)


def _members(project: Project) -> list[str]:
    """The folders of a workspace's packages, each after those that it depends on."""
    listed = manifest(project.read).get("workspaces")
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        listed = dig(yaml.safe_load(project.read("pnpm-workspace.yaml")), "packages") or listed
    listed = dig(listed, "packages") or listed
    patterns = [posixpath.normpath(str(each)) for each in listed] if isinstance(listed, list) else []
    folders = sorted(posixpath.dirname(path) for path in project.local_paths if path.endswith("/package.json"))
    members = [
        folder
        for folder in folders
        if any(_matches(folder, each) for each in patterns)
        and not any(_matches(f"!{folder}", each) for each in patterns if each[0] == "!")
    ]
    by_name = {str(_package(project, folder).get("name")): folder for folder in members}
    needs = {folder: [by_name[n] for n in _dependencies(project, folder) if n in by_name] for folder in members}
    with suppress(CycleError):
        return list(TopologicalSorter(needs).static_order())
    return members


def _matches(folder: str, pattern: str) -> bool:
    return fnmatchcase(folder, pattern) and ("**" in pattern or folder.count("/") == pattern.count("/"))


def _package(project: Project, folder: str) -> dict[str, object]:
    return manifest(project.read, f"{folder}/package.json")


def _dependencies(project: Project, folder: str, keys: Sequence[str] = _DEPENDENCIES) -> Iterator[str]:
    package = _package(project, folder)
    for key in keys:
        yield from names if isinstance(names := package.get(key), dict) else ()


def _steps(project: Project, folder: str, script: str) -> Iterator[list[str]]:
    package = _package(project, folder)
    return script_steps(package, str(dig(package, "scripts", script) or ""))


def _may_generate(project: Project, folder: str, script: str) -> bool:
    return not all(_MAKES_NOTHING.search(" ".join(words)) for words in _steps(project, folder, script))


def _scripts(manager: PackageManager, scripts: list[tuple[str, str]]) -> str:
    return " && ".join(in_folder(folder, f"{manager.name} run {name}") for folder, name in scripts)
