"""Cargo projects."""

import re
import tomllib
from collections.abc import Mapping
from shlex import quote
from typing import ClassVar

from bot.languages.ecosystem import Declared, Ecosystem, Scaffold, declared_in_tables, values_at
from bot.languages.installer import Installer, InstallMethod, SetupAction, upwards
from bot.suites.project import Project, table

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
    toolchain, programs = "Rust", ("cargo",)
    action = SetupAction("dtolnay/rust-toolchain", "master", "", "toolchain")
    missing_dependency = r"offline|no matching package named"
    wrong_toolchain = r"requires rustc|is not installed|not stabilized in this version"
    test_commands = r"\bcargo (\+\S+ )?(test|nextest|llvm-cov|tarpaulin)"

    def root(self, suite: Project) -> Project | None:
        return next((above for above in upwards(suite) if above.has("Cargo.lock")), None) or super().root(suite)

    def methods(self, project: Project) -> list[InstallMethod]:
        """The dependencies are compiled once, here. Whether the project's own code compiles is for the tests to say."""
        fetch, compile_them = "cargo fetch", "{ cargo test --no-run || true; }"
        locked = f"{fetch} --locked" if project.has("Cargo.lock") else fetch
        return [InstallMethod(f"{locked} && {compile_them}", f"{fetch} && {compile_them}")]

    def probe(self, project: Project) -> str:
        return "cargo tree >/dev/null"

    def action_inputs(self, project: Project) -> dict[str, str]:
        channel = table(project.read, "rust-toolchain.toml", "toolchain").get("channel")
        return {"toolchain": str(channel or "stable")}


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
