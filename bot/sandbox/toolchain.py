"""Finds this machine's toolchain: the installations behind PATH, and the packages that tools have downloaded."""

import base64
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from bot.core import toolchains

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_INSTALLATION_PARTS = ("lib", "lib64", "libexec", "include", "share")


@dataclass(frozen=True)
class Toolchain:
    variables: Mapping[str, str]
    installations: frozenset[Path]  # And single programs. None lies in the system or in the checkout.
    downloads: Mapping[toolchains.DownloadCache, Path]
    user_sites: tuple[Path, ...]
    poetry: Path | None  # The project's environment, where Poetry keeps it outside the checkout.

    @cached_property
    def folders(self) -> tuple[Path, ...]:
        return outermost(self.installations)

    def download_variables(self, home: Path) -> dict[str, str]:
        """Point each tool at the host's downloads, unless `setup` has put its own in `home`."""
        activated = {"VIRTUAL_ENV": str(self.poetry), "PATH": f"{self.poetry}/bin:{self.variables['PATH']}"}
        return (activated if self.poetry else {}) | {
            cache.variable: f"{cache.prefix}{folder}"
            for cache, folder in self.downloads.items()
            if not os.path.lexists(home / cache.default / cache.parts[0])
        }

    def state(self) -> object:
        """Return the times of programs and folders, which change when something is installed or removed."""
        search = [Path(entry) for entry in self.variables["PATH"].split(os.pathsep)]
        programs = [folder / name for folder in search for name in toolchains.WATCHED_PROGRAMS]
        tops = [*self.folders, Path("/usr"), Path("/usr/local")]
        packages = [found for top in tops for name in toolchains.WATCHED_FOLDERS for found in sorted(top.glob(name))]
        watched = [*programs, *packages, *self.user_sites, *self.folders, Path("/var/lib/dpkg/status")]
        return self.variables, [(path, _modified_time(path)) for path in watched if path.name != "shims"]


def find_toolchain(checkout: Path, environ: Mapping[str, str]) -> Toolchain:
    home = home_of(environ)
    search = _search_path(environ)
    variables = {name: text for name, text in environ.items() if text and re.fullmatch(toolchains.TOOL_VARIABLES, name)}
    variables["PATH"] = os.pathsep.join(search)
    if (rustup := Path(environ.get("RUSTUP_HOME") or home / ".rustup")).is_dir():
        variables["RUSTUP_HOME"] = str(rustup)
    downloads = {cache: _cache_on_host(cache, environ) for cache in toolchains.DOWNLOAD_CACHES}
    downloads = {cache: folder for cache, folder in downloads.items() if os.access(folder / cache.parts[0], os.R_OK)}
    user_base = Path(environ.get("PYTHONUSERBASE") or home / ".local")
    user_sites = tuple(sorted(user_base.glob("lib/python3*/site-packages")))

    finder = _InstallationFinder(checkout, private_folders(checkout, environ))
    for entry in [*search, *(f"{variables[name]}/bin" for name in toolchains.HOME_VARIABLES if name in variables)]:
        finder.add_programs(Path(entry))
    for name in ("RUSTUP_HOME", *toolchains.SEARCH_PATH_VARIABLES):
        finder.add(*map(Path, variables.get(name, "").split(os.pathsep)))
    finder.add(*user_sites, *(folder / part for cache, folder in downloads.items() for part in cache.parts))
    finder.add(Path(environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python"))
    if poetry := None if "VIRTUAL_ENV" in variables else _poetry_environment(checkout, environ):
        finder.add_programs(poetry / "bin")
    projects = [found.parent for depth in ("*", "*/*") for found in checkout.glob(f"{depth}/.venv")]
    for directory in [checkout, *projects]:
        for name in toolchains.VIRTUAL_ENVIRONMENTS:
            finder.add_interpreter_of(directory / name)
    return Toolchain(variables, frozenset(finder.found), downloads, user_sites, poetry)


def _cache_on_host(cache: toolchains.DownloadCache, environ: Mapping[str, str]) -> Path:
    if not cache.prefix and environ.get(cache.variable):
        return Path(environ[cache.variable])
    if base := environ.get(cache.base_variable):  # It may be a list of folders, of which the first is written to.
        return Path(base.split(os.pathsep)[0] + "/" + cache.default.partition("/")[2])
    return home_of(environ) / cache.default


def _poetry_environment(checkout: Path, environ: Mapping[str, str]) -> Path | None:
    """Find the environment that Poetry names by a hash of the project's path. Of several, take the newest."""
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(checkout)).digest()).decode()[:8]
    packages = _cache_on_host(toolchains.POETRY_CACHE, environ).glob(f"*-{mark}-py*/lib/*/site-packages")
    latest = max(packages, key=lambda folder: _modified_time(folder) or 0, default=None)
    return latest.parents[2] if latest else None


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or "/nonexistent")


def private_folders(checkout: Path, environ: Mapping[str, str]) -> set[Path]:
    """Return the folders that are never shown whole. Nor is any folder above them."""
    home = home_of(environ)
    folders = [home / name for name in toolchains.PRIVATE_FOLDERS]
    folders += [checkout, Path(tempfile.gettempdir()), *map(Path, ("/tmp", "/run", "/etc", "/var/tmp", "/proc"))]
    folders += [Path(environ[name]) for name in ("RUNNER_TEMP", "XDG_RUNTIME_DIR") if environ.get(name)]
    return {*folders, *map(real_path, folders)}


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    paths = set(paths)
    return tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))


def _search_path(environ: Mapping[str, str]) -> list[str]:
    """Return the user's PATH, without Miracle's own environment if uvx or pipx put it there."""
    entries = [entry for entry in dict.fromkeys(environ.get("PATH", os.defpath).split(os.pathsep)) if entry]
    own = Path(sys.prefix)
    if "archive-v0" in own.parts or has_any(own, "uv-receipt.toml", "pipx_metadata.json"):
        return [entry for entry in entries if Path(entry) != own / "bin"]
    return entries


def _modified_time(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


class _InstallationFinder:
    """Collects the installations behind programs, so that a sandbox can show them and nothing beside them."""

    def __init__(self, checkout: Path, private: set[Path]) -> None:
        self.found: set[Path] = set()
        self._checkout = checkout
        self._forbidden = private.union(*(folder.parents for folder in private))
        self._visited: set[Path] = set()
        self._examined: set[Path] = set()
        self._real_folder = lru_cache(maxsize=None)(os.path.realpath)

    def add(self, *paths: Path) -> None:
        for path in paths:
            if os.access(path, os.R_OK) and path.is_absolute() and not path.is_relative_to(self._checkout):
                forms = {Path(os.path.normpath(path)), real := real_path(path)}
                if self._forbidden.isdisjoint(forms) and not real.is_relative_to(self._checkout):
                    self.found.update(form for form in forms if not _is_system(form))

    def add_programs(self, folder: Path) -> None:
        """Add a folder on PATH, its installation, and those of the programs that it links to."""
        if not folder.is_absolute():
            return
        if folder.is_relative_to(self._checkout):
            self.add_interpreter_of(folder.parent)
            return
        # A package manager's programs may be shell scripts, which start a package beside their folder.
        self.add(folder, *(above for above in folder.parents if above.name == "node_modules"))
        self._add_installation(folder)
        if _is_system(folder) and not folder.is_relative_to("/usr/local"):
            folder = Path("/etc/alternatives")  # The only way in which a distribution's links lead elsewhere.
        if folder in self._visited or folder in self._forbidden:
            return
        self._visited.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink() and os.access(entry, os.X_OK):  # Most alternatives are manual pages.
                    self._add_link_targets(entry.path)

    def add_interpreter_of(self, environment: Path) -> None:
        """Add the Python behind a virtual environment. The link is untrusted, so it must lead to a whole Python."""
        for program in map(Path, self._link_chain(f"{environment}/bin/python")):
            prefix, is_python = program.parent.parent, program.name.startswith(("python", "pypy"))
            if is_python and has_any(prefix, toolchains.PYTHON_MARKER, "lib/pypy3*/os.py"):
                self.add(prefix)
        real = real_path(environment)
        if real != environment and has_any(real, "lib/python3*/site-packages") and has_any(real, "pyvenv.cfg"):
            self.add(*(real / part for part in ("bin", "lib", "lib64", "pyvenv.cfg")))

    def _add_link_targets(self, link: str) -> None:
        hops = (hop for hop in self._link_chain(link) if not _is_system(hop) and not hop.startswith("/etc/"))
        for program in map(Path, hops):
            if program.parent != Path(link).parent and os.access(program, os.X_OK) and program.is_file():
                self.add(program, *(above for above in program.parents if above.name == "node_modules"))
                self._add_installation(program.parent)

    def _link_chain(self, link: str) -> Iterator[str]:
        """Yield each name on the way from a link to its file. Strings are used because paths are too slow here."""
        with suppress(OSError):
            for _ in range(10):
                folder = self._real_folder(os.path.split(link)[0])
                yield (link := os.path.normpath(os.path.join(folder, os.readlink(link))))  # noqa: PTH115, PTH118
        folder, name = os.path.split(link)
        yield os.path.join(self._real_folder(folder), name)  # noqa: PTH118

    def _add_installation(self, programs: Path) -> None:
        if programs in self._examined:
            return
        self._examined.add(programs)
        for folder in {programs, real_path(programs)}:
            prefix = folder.parent
            if folder.name not in _PROGRAM_FOLDERS or prefix in self._forbidden or _is_system(prefix):
                continue
            if has_any(prefix, *toolchains.INSTALLATION_MARKERS):
                self.add(prefix)
                self.add_interpreter_of(prefix)
            else:
                managed = toolchains.VERSION_MANAGER_PARTS if (prefix / "shims").is_dir() else ()
                self.add(folder, *(prefix / part for part in (*_INSTALLATION_PARTS, *managed)))


def has_any(folder: Path, *patterns: str) -> bool:
    with suppress(OSError):
        return any(next(folder.glob(pattern), None) for pattern in patterns)
    return False


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_system(path: Path | str) -> bool:
    return f"{path}/".startswith(_SYSTEM_PREFIXES)
