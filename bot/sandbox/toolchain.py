"""The machine's toolchain: what is behind PATH, and the packages that tools have downloaded."""

import base64
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bot.sandbox.installations import Finder, has_any, real_path
from bot.sandbox.script import ENVIRONMENT_FOLDERS
from bot.sandbox.variables import toolchain_variables

_HOMES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME")
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "PYTHONPATH", "NODE_PATH", "GEM_HOME", "GEM_PATH")
_FIRST_PROGRAMS = ("python", "python3", "node", "go", "cargo", "rustc", "java", "mvn", "gradle")


@dataclass(frozen=True)
class Downloads:
    """Packages that a tool keeps in the home folder."""

    variable: str
    default: str  # Below the home folder.
    parts: tuple[str, ...] = (".",)  # The rest of the folder may hold credentials.
    prefix: str = ""

    def on_host(self, environ: Mapping[str, str]) -> Path:
        named = "" if self.prefix else environ.get(self.variable)
        if self.variable == "GOMODCACHE" and not named and environ.get("GOPATH"):
            named = environ["GOPATH"].split(os.pathsep)[0] + "/pkg/mod"
        if not named and self.default.startswith(".cache/") and environ.get("XDG_CACHE_HOME"):
            named = environ["XDG_CACHE_HOME"] + self.default.removeprefix(".cache")
        return Path(named) if named else home_of(environ) / self.default


_POETRY = Downloads("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs")
_DOWNLOADS = (
    Downloads("CARGO_HOME", ".cargo", ("registry", "git/db", "git/checkouts")),
    Downloads("GOMODCACHE", "go/pkg/mod"),
    Downloads("MAVEN_OPTS", ".m2/repository", prefix="-Dmaven.repo.local="),
    Downloads("GRADLE_RO_DEP_CACHE", ".gradle/caches", ("modules-2",)),
    Downloads("COREPACK_HOME", ".cache/node/corepack"),
    Downloads("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    _POETRY,
)


@dataclass(frozen=True)
class Toolchain:
    variables: Mapping[str, str]
    installations: frozenset[Path]  # And single programs. None lies in the system or in the checkout.
    downloads: Mapping[Downloads, Path]
    user_sites: tuple[Path, ...]
    poetry: Path | None  # The project's environment, where Poetry keeps it outside the checkout.

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        return outermost(self.installations)

    def download_variables(self, home: Path) -> dict[str, str]:
        """The host's downloads, read-only, for each tool that `setup` gave none of its own."""
        activated = {"VIRTUAL_ENV": str(self.poetry), "PATH": f"{self.poetry}/bin:{self.variables['PATH']}"}
        return (activated if self.poetry else {}) | {
            kind.variable: f"{kind.prefix}{folder}"
            for kind, folder in self.downloads.items()
            if not os.path.lexists(home / kind.default / kind.parts[0])
        }

    def state(self) -> object:
        """Installing or removing a program or a package changes the time of its folder."""
        search = [Path(entry) for entry in self.variables["PATH"].split(os.pathsep)]
        programs = [folder / name for folder in search for name in _FIRST_PROGRAMS]
        tops = [*self.folders, Path("/usr"), Path("/usr/local")]
        patterns = ("lib/python3*/*-packages", "*/lib/python3*/site-packages", "lib/node_modules", "toolchains/*/bin")
        packages = [found for top in tops for pattern in patterns for found in sorted(top.glob(pattern))]
        watched = [*programs, *packages, *self.user_sites, *self.folders, Path("/var/lib/dpkg/status")]
        return self.variables, [(path, _changed(path)) for path in watched if path.name != "shims"]


def find_toolchain(checkout: Path, directories: Iterable[Path], environ: Mapping[str, str]) -> Toolchain:
    home = home_of(environ)
    search = _search_path(environ)
    variables = {**toolchain_variables(environ), "PATH": os.pathsep.join(search)}
    if (rustup := Path(environ.get("RUSTUP_HOME") or home / ".rustup")).is_dir():
        variables["RUSTUP_HOME"] = str(rustup)
    downloads = {kind: kind.on_host(environ) for kind in _DOWNLOADS}
    downloads = {kind: folder for kind, folder in downloads.items() if os.access(folder / kind.parts[0], os.R_OK)}
    user_base = Path(environ.get("PYTHONUSERBASE") or home / ".local")
    user_sites = tuple(sorted(user_base.glob("lib/python3*/site-packages")))

    finder = Finder(checkout, private_folders(checkout, environ))
    for entry in [*search, *(f"{variables[name]}/bin" for name in _HOMES if name in variables)]:
        finder.add_programs(Path(entry))
    for name in ("RUSTUP_HOME", *_SEARCH_PATHS):
        finder.add(*map(Path, variables.get(name, "").split(os.pathsep)))
    finder.add(*user_sites, *(folder / part for kind, folder in downloads.items() for part in kind.parts))
    finder.add(Path(environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python"))
    if poetry := None if "VIRTUAL_ENV" in variables else _poetry_environment(checkout, environ):
        finder.add_programs(poetry / "bin")
    for directory in directories:
        for name in ENVIRONMENT_FOLDERS:
            finder.add_interpreter_of(directory / name)
    return Toolchain(variables, frozenset(finder.found), downloads, user_sites, poetry)


def _poetry_environment(checkout: Path, environ: Mapping[str, str]) -> Path | None:
    """Poetry names it by a hash of the project's path. Of several Pythons, the one that was last installed into."""
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(checkout)).digest()).decode()[:8]
    packages = _POETRY.on_host(environ).glob(f"*-{mark}-py*/lib/*/site-packages")
    latest = max(packages, key=lambda folder: _changed(folder) or 0, default=None)
    return latest.parents[2] if latest else None


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or "/nonexistent")


def private_folders(checkout: Path, environ: Mapping[str, str]) -> set[Path]:
    """Neither these nor any folder above them is ever shown whole."""
    home = home_of(environ)
    folders = [home / name for name in (".local/share", ".config", ".cache", ".cargo", ".m2", ".gradle", ".ssh")]
    folders += [checkout, Path(tempfile.gettempdir()), *map(Path, ("/tmp", "/run", "/etc", "/var/tmp", "/proc"))]
    folders += [Path(environ[name]) for name in ("RUNNER_TEMP", "XDG_RUNTIME_DIR") if environ.get(name)]
    return {*folders, *map(real_path, folders)}


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    paths = set(paths)
    return tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))


def _search_path(environ: Mapping[str, str]) -> list[str]:
    """PATH as the user has it. uvx and pipx put Miracle's own environment there, which is not the user's doing."""
    entries = [entry for entry in dict.fromkeys(environ.get("PATH", os.defpath).split(os.pathsep)) if entry]
    own = Path(sys.prefix)
    if "archive-v0" in own.parts or has_any(own, ("uv-receipt.toml", "pipx_metadata.json")):
        return [entry for entry in entries if Path(entry) != own / "bin"]
    return entries


def _changed(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None
