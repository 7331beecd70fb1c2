"""Cargo projects."""

import re
import tomllib
from collections.abc import Mapping
from shlex import quote
from typing import ClassVar

from bot.languages.ecosystem import Declared, Ecosystem, Folder, Installer, Scaffold, declared_in_tables, values_at

_USED_CRATE = re.compile(r"^use ([a-z]\w*)::", re.MULTILINE | re.ASCII)


def touch_sources(folder: str) -> str:
    """Cargo compares file times, and the checkout's `target` may look newer than the tree."""
    found = r"\( -name target -o -name .git -o -name vendor \) -prune -o -type f -name '*.rs'"
    return f"find {quote(folder)} {found} -exec touch {{}} +\n"


def _cargo_toml(text: str) -> Declared:
    data = tomllib.loads(text)
    for key in ("dependencies", "dev-dependencies", "build-dependencies"):
        for place in ((), ("workspace",), ("target", "*")):
            yield from declared_in_tables(values_at(data, *place, key))
    yield from declared_in_tables(values_at(data, "patch", "*"))


def _init_command(name: str, code: Mapping[str, str]) -> str:
    """Name the package as the code imports it. A new project has no dependencies, so that crate is its own."""
    text = "\n".join(code.values())
    modules = {"alloc", "core", "crate", "self", "std", "super", *re.findall(r"\bmod (\w+)", text)}
    crate = next((used for used in _USED_CRATE.findall(text) if used not in modules), name)
    return f"cargo init --vcs none --name {crate} || cargo init --vcs none --name app"  # Cargo refuses keywords.


class CargoInstaller(Installer):
    name = "cargo"
    files = ("Cargo.toml",)

    def commands(self, folder: Folder, test_command: str) -> list[str]:
        return ["cargo fetch", f"{test_command or 'cargo test'} --no-run || true"]


class RustEcosystem(Ecosystem):
    name = "Cargo"
    project_files = ("Cargo.toml",)
    locks = ("Cargo.lock",)
    download_commands: ClassVar = {
        "cargo": ("add", "install", "fetch", "update"),
        "rustup": ("install", "update", "toolchain install", "component add"),
    }
    dependency_readers: ClassVar = {r"Cargo\.toml": _cargo_toml}
    checkers: ClassVar = {
        r"cargo (build|check)( .*)?": "build",
        r"cargo test .*(?<= )(--(all-|no-default-)?features|-F)\b.*": "step",  # The test run has the default features.
        r"cargo clippy( .*)?": "lint",
        r"cargo fmt .*--check( .*)?": "format",
    }
    missing_tool_errors = ("no such command", "is not installed for the toolchain")
    installers = (CargoInstaller(),)
    formatter = "cargo fmt --all"
    scaffold = Scaffold(
        title="Rust",
        advice="Cargo.toml, for the package {name}, with src/lib.rs or src/main.rs.",
        mention=r"(?i:rust|cargo)",
        suffixes=(".rs",),
        manifests=("Cargo.toml",),
        programs=("cargo",),
        ignored=("/target/",),
        init_tools="cargo",
        project_paths=r".*\.(rs|toml)",
        manifest=_init_command,
        runs_init=True,
    )

    def prepare_check(self, command: str) -> str:
        return touch_sources(".") if "cargo" in command else ""

    def normal_name(self, name: str) -> str:
        return re.sub(r"[-_.]+", "-", name).lower()
