"""Finding the installation behind a program, so that a sandbox can show it and nothing beside it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")))
_SYSTEM_PREFIXES = tuple(f"{folder}/" for folder in SYSTEM)
_PYTHON = "lib/python3*/os.py"
# What shows that a folder is one installation and not somebody's home or project.
_MARKERS = ("pyvenv.cfg", "conda-meta", _PYTHON, "pkg/tool", "lib/jvm.cfg", "lib/rustlib", "bin/m2.conf", "Cellar")
_PARTS = ("lib", "lib64", "libexec", "include", "share")
_MANAGER_PARTS = ("bin", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d")  # Beside `shims`.


class Finder:
    def __init__(self, checkout: Path, private: set[Path]) -> None:
        self.found: set[Path] = set()
        self._checkout = checkout
        self._forbidden = private.union(*(folder.parents for folder in private))
        self._visited: set[Path] = set()
        self._examined: set[Path] = set()
        self._real_folder = cache(os.path.realpath)

    def add(self, *paths: Path) -> None:
        for path in paths:
            if os.access(path, os.R_OK) and path.is_absolute() and not path.is_relative_to(self._checkout):
                forms = {Path(os.path.normpath(path)), real := real_path(path)}
                if self._forbidden.isdisjoint(forms) and not real.is_relative_to(self._checkout):
                    self.found.update(form for form in forms if not _is_system(form))

    def add_programs(self, folder: Path) -> None:
        """A folder on PATH, its installation, and those of the programs that it links to."""
        if not folder.is_absolute():
            return
        if folder.is_relative_to(self._checkout):
            self.add_interpreter_of(folder.parent)
            return
        self.add(folder)
        self._add_installation(folder)
        if _is_system(folder) and not folder.is_relative_to("/usr/local"):
            folder = Path("/etc/alternatives")  # The only way in which a distribution's links lead elsewhere.
        if folder in self._visited or folder in self._forbidden:
            return
        self._visited.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for link in [entry.path for entry in entries if entry.is_symlink()]:
                self._add_link_targets(link)

    def add_interpreter_of(self, environment: Path) -> None:
        """The repository may have written this link itself, so only a whole Python installation is accepted."""
        for program in map(Path, self._hops(f"{environment}/bin/python")):
            prefix = program.parent.parent
            if program.name.startswith(("python", "pypy")) and has_any(prefix, (_PYTHON, "lib/pypy3*/os.py")):
                self.add(prefix)
        if (real := real_path(environment)) != environment and has_any(real, ("lib/python3*/site-packages",)):
            self.add(*(real / part for part in ("bin", "lib", "lib64", "pyvenv.cfg") if has_any(real, ("pyvenv.cfg",))))

    def _add_link_targets(self, link: str) -> None:
        for program in (Path(hop) for hop in self._hops(link) if not _is_system(hop) and not hop.startswith("/etc/")):
            if program.parent != Path(link).parent and os.access(program, os.X_OK) and program.is_file():
                self.add(program, *(above for above in program.parents if above.name == "node_modules"))
                self._add_installation(program.parent)

    def _hops(self, link: str) -> Iterator[str]:
        """Each name on the way from a link to its file. There are hundreds, so they are strings and not paths."""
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
            if (
                folder.name not in ("bin", "sbin", "shims", "condabin")
                or prefix in self._forbidden
                or _is_system(prefix)
            ):
                continue
            if has_any(prefix, _MARKERS):
                self.add(prefix)
                self.add_interpreter_of(prefix)
            else:
                managed = _MANAGER_PARTS if (prefix / "shims").is_dir() else ()
                self.add(folder, *(prefix / part for part in (*_PARTS, *managed)))


def has_any(folder: Path, patterns: Iterable[str]) -> bool:
    with suppress(OSError):
        return any(next(folder.glob(pattern), None) for pattern in patterns)
    return False


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_system(path: Path | str) -> bool:
    return f"{path}/".startswith(_SYSTEM_PREFIXES)
