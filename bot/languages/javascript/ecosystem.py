"""Projects with a package.json."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from bot.config.settings import GuardrailSettings
from bot.core.rendering import render
from bot.core.risk import Concern, Risk
from bot.languages.ecosystem import (
    SHELL_WORD,
    Declared,
    Ecosystem,
    Pin,
    Scaffold,
    ScannedFile,
    Upgrader,
    nearest,
    pick,
)
from bot.languages.javascript.checks import CHECKERS, script_checks
from bot.languages.javascript.installer import NodeInstaller
from bot.languages.javascript.scripts import manifest
from bot.languages.javascript.yarn import THROUGH_YARN
from bot.suites.project import Project, dig

_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
_INSTALL_KEYS = (*_DEPENDENCY_KEYS, "overrides", "resolutions", "pnpm", "workspaces", "packageManager")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare", "build")
_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_OTHER_LOCKS = ("yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb")
_PIN_TABLE = re.compile(r'"(?:d|devD|optionalD)ependencies"\s*:\s*\{[^{}]*\}')
_PIN = re.compile(r'"(?P<name>(?:@[\w.-]+/)?\w[\w.-]*)"\s*:\s*"(?P<range>[~^]?)(?P<version>\d+\.\d+\.\d+(?:-[\w.]+)?)"')
# The prefixes of a fixer's configuration file, and its command.
_FIXERS = {
    ("eslint.config.", ".eslintrc"): "node_modules/.bin/eslint --fix .",
    ("prettier.config.", ".prettierrc"): "node_modules/.bin/prettier --write .",
}
_SCANNED_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx")
_RISKY_CALL = re.compile(rb"(?<![\w.$])(eval|new Function|execSync)\(|\b(child_process\W*\.exec(?:Sync)?)\(")


def _dependencies(text: str) -> Declared:
    data = json.loads(text)
    for key in _DEPENDENCY_KEYS:
        for name, version in data.get(key, {}).items():
            if not version.startswith(("workspace:", "file:", "link:", "catalog:", ".")):
                yield name, version if ":" in version or "/" in version else ""


def _install_settings(text: str) -> object:
    data = json.loads(text or "{}")
    return pick(data, _INSTALL_KEYS), pick(data.get("scripts", {}), _INSTALL_SCRIPTS)


def _locked_packages(text: str) -> object:
    """Which package goes in which folder. `npm install` rewrites the rest to suit its own version and registry."""
    data = json.loads(text or "{}")
    packages = data.get("packages") or dict(_nested_packages(data, ""))
    return {
        path: (package.get("version"), package.get("integrity") or package.get("resolved"))
        for path, package in packages.items()
        if path
    }


def _nested_packages(owner: dict[str, Any], folder: str) -> Iterator[tuple[str, Any]]:
    """Flatten a lock file of version 1 to the form of later versions."""
    for name, package in owner.get("dependencies", {}).items():
        yield f"{folder}node_modules/{name}", package
        yield from _nested_packages(package, f"{folder}node_modules/{name}/")


def _first_manifest(name: str, code: Mapping[str, str]) -> str:
    scripts = (text for path, text in code.items() if path.endswith((".js", ".ts")))
    is_es_module = any(re.search(r"(?m)^(import|export)\s", text) for text in scripts)
    return render("scaffolds/package.json.jinja", name=name, is_es_module=is_es_module) + "\n"


class NpmUpgrader(Upgrader):
    name = "npm"
    manifests = r"package\.json"
    version_line = r"^(\d+\.\d+\.\S+)$"

    def pins(self, path: str, text: str, paths: Collection[str]) -> Iterator[Pin]:
        """A range such as ^1.2.0 counts only under a lock file. Another tool's lock file would go out of date."""
        if nearest(path, _OTHER_LOCKS, paths):
            return
        is_locked = nearest(path, _NPM_LOCKS, paths)
        for table in _PIN_TABLE.finditer(text):
            for found in _PIN.finditer(text, *table.span()):
                if is_locked or not found["range"]:
                    yield Pin(self, found["name"], found["version"], path, found.start("version"))

    def lookup_command(self, pin: Pin, setup: str, manifest: str) -> str:
        return f"cd ./{shlex.quote(pin.folder)} && {_npm(setup, 'view')} -- {shlex.quote(pin.name)} version"

    def is_upgrade(self, old: str, new: str) -> bool:
        (old_release, old_is_final), (new_release, new_is_final) = _semver(old), _semver(new)
        return new_is_final and (new_release, new_is_final) > (old_release, old_is_final)

    def install_command(self, pin: Pin) -> str:
        return f"(cd {shlex.quote(f'./{pin.folder}'.removesuffix('/.'))} && npm install --no-audit --no-fund)"

    def list_command(self, pin: Pin) -> str:
        return f"cd ./{shlex.quote(pin.folder)} && npm ls --depth=0"

    def lock_command(self, pin: Pin, setup: str, paths: Collection[str]) -> tuple[str, str] | None:
        lock = nearest(pin.path, _NPM_LOCKS, paths)
        command = _npm(setup, "install --package-lock-only --ignore-scripts --no-audit --no-fund")
        return (lock, command) if lock else None


def _npm(setup: str, arguments: str) -> str:
    """An npm command that uses the registry that `setup` names. The words keep their shell quoting."""
    variables = re.findall(rf"(?i)\bnpm_config_registry={SHELL_WORD}", setup)
    return " ".join([*variables, "npm", arguments, *re.findall(rf"--registry[= ]+{SHELL_WORD}", setup)[:1]])


def _semver(version: str) -> tuple[list[int], bool]:
    """The release's numbers, and whether it is final and not a prerelease."""
    release, _, prerelease = version.partition("+")[0].partition("-")
    return [int(number) for number in re.findall(r"\d+", release)], not prerelease


class JavaScriptEcosystem(Ecosystem):
    name = "npm"
    project_files = ("package.json",)
    locks = (*_NPM_LOCKS, *_OTHER_LOCKS)
    setup_files = (
        *("package.json", *locks, "pnpm-workspace.yaml", "patches/*.patch"),
        *("binding.gyp", "*.cc", "*.cpp", "*.c", "*.h", "*.rs"),
    )
    download_commands: ClassVar = {
        "npm": ("install", "i", "add", "ci", "update"),
        "npx": ("-y", "--yes"),
        "pnpm": ("install", "i", "add", "update", "dlx"),
        "yarn": ("install", "add", "upgrade", "dlx"),
        "bun": ("install", "add"),
    }
    interpreter = "node"
    bare_installers = ("yarn",)
    value_options: ClassVar = {
        "npm": ("--prefix", "-w", "--workspace"),
        "pnpm": ("-C", "--dir", "--filter"),
        "yarn": ("--cwd",),
    }
    unpinned_installers = ("npm", "pnpm", "yarn")
    dependency_readers: ClassVar = {r"package\.json": _dependencies}
    build_readers: ClassVar = {r"package\.json": _install_settings, r"package-lock\.json": _locked_packages}
    checkers = CHECKERS
    check_settings: ClassVar = {
        r"tsc|tsgo|svelte-check|(npm|yarn) run": r"[tj]sconfig.*\.json",
        r"eslint": r"eslint\.config\.\w+|\.eslint(rc.*|ignore)",
    }
    launchers = r"npx|bunx|(npm|pnpm|yarn) exec|pnpm|yarn"
    hooks: ClassVar = {"eslint": "eslint {arguments} .", "prettier": "prettier --check ."}
    script_checks = staticmethod(script_checks)
    installers = (NodeInstaller(),)
    upgrader = NpmUpgrader()
    scaffold = Scaffold(
        title="Node",
        advice="package.json. Tests are test/*.test.js, with node:test.",
        mention=r"Node|(?i:node\.?js|javascript|npm)",
        suffixes=(".js", ".mjs", ".cjs", ".ts"),
        manifests=("package.json",),
        programs=("node",),
        ignored=("node_modules/",),
        init_tools="npm|yarn|pnpm",
        project_paths=r".*/.*\.[cm]?js|.*[._]test\.[cm]?js|(.*/)?package\.json",
        rank=2,
        manifest=_first_manifest,
    )

    def prepare_check(self, command: str) -> str:
        """As npm does for a script."""
        return 'for up in ../../.. ../.. .. .; do PATH="$PWD/$up/node_modules/.bin:$PATH"; done\n' + THROUGH_YARN

    def fixers(self, project: Project) -> list[str]:
        """The project's own scripts, or else the fixers that have a configuration file."""
        package = manifest(project.read)
        scripts = [f"npm run {name}" for name in ("lint:fix", "format") if dig(package, "scripts", name) is not None]
        names = [path for path in project.paths if "/" not in path]
        return scripts or [command for files, command in _FIXERS.items() if any(n.startswith(files) for n in names)]

    def scan(self, files: Sequence[ScannedFile], settings: GuardrailSettings) -> Iterator[Concern]:
        """Warn of added calls that run text as code. This matches text, so it never stops a patch."""
        for file in (file for file in files if file.path.endswith(_SCANNED_SUFFIXES) and not file.is_test):
            for number, line in file.added_lines.items():
                if not line.startswith((b"//", b"*")) and (match := _RISKY_CALL.search(line)):
                    name = (match[1] or match[2]).decode(errors="replace")
                    yield Concern(Risk.MEDIUM, "risky_call", f"{file.path}:{number} adds a call to {name}.", file.path)
