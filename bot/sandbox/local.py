"""Runs commands as child processes and watches their limits. It is the `none` sandbox, and the base of bubblewrap."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core import toolchains
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import variables
from bot.sandbox.base import POLL_SECONDS, BaseSandbox, CommandRequest, Killed, launcher, too_much_memory
from bot.sandbox.toolchain import find_toolchain

# The files in which a Python environment keeps absolute paths.
_FILES_WITH_PATHS = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "*editable*.py")))
_LARGEST_FILE = 100_000
# Kills the command's process group when its input closes. Nothing is written there, so that is when Miracle is killed.
_EXIT_WITH_MIRACLE = "exec 3<&0; ({ read -r _ <&3; kill -9 0; } >/dev/null 2>&1 &); exec 3<&-"


class LocalSandbox(BaseSandbox):
    """Runs commands as child processes, with this machine's toolchain."""

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        super().__init__(settings, checkout, scratch)
        self.environ = dict(os.environ)
        self.toolchain = find_toolchain(checkout, self.environ)

    def _toolchain_state(self) -> object:
        return self.toolchain.state()

    def _host_variables(self, request: CommandRequest) -> dict[str, str]:
        if request.network:
            for_network = variables.online_variables(self.environ)
        else:
            for_network = toolchains.OFFLINE_VARIABLES | self.toolchain.download_variables(request.dirs.home)
        return self._variables(request, {**self.toolchain.variables, **for_network})

    def _common_setup_lines(self) -> Iterator[str]:
        yield "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null"  # Out of memory, the kernel kills this first.
        for packages in self.toolchain.user_sites:
            # The sandbox's home has user packages of its own, and those of the real one come after them.
            folder = f'"$HOME"/.local/lib/{shlex.quote(packages.parent.name)}/site-packages'
            line = shlex.quote(f"import site; site.addsitedir({str(packages)!r})")
            yield f"mkdir -p {folder} && printf '%s\\n' {line} >{folder}/host.pth"

    def _watch(self, process: subprocess.Popen[bytes], request: CommandRequest, end: Callable[[], None]) -> int:
        """Collect a command's output and enforce the limits. `end` kills whatever it leaves running."""
        assert process.stdout
        source = process.stdout.fileno()
        next_check, strangers = time.monotonic() + POLL_SECONDS, set[int]()
        with process, ExitStack() as stack:
            stack.callback(end)
            for has_data in self._follow(source, request):
                if has_data:
                    request.output.add(chunk := os.read(source, 1 << 16))
                    with suppress(subprocess.TimeoutExpired):  # It may have closed its output, and run on.
                        if not chunk and process.wait(0.05) is not None:
                            break
                if (now := time.monotonic()) >= next_check:
                    if process.poll() is not None:
                        end()  # Its remaining children would keep the output open.
                    request.memory = max(request.memory, self._check_limits(process_tree(process.pid, strangers)))
                    next_check = now + POLL_SECONDS
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def _check_limits(self, pids: list[int]) -> int:
        """Check the limits from outside, and return the memory in use.

        With `ulimit`, root could ignore a limit, and memory would count per process.
        """
        limit = self.settings.memory_mb * 2**20
        if len(pids) > self.settings.processes:
            raise Killed(f"it ran more than {self.settings.processes} processes; `sandbox.processes` sets the limit")
        # The quick figure counts shared pages once for each process, so the slow, exact one must confirm it.
        quick = _memory_bytes(pids, "status", rb"RssAnon|RssShmem")
        if quick > limit and (_memory_bytes(pids, "smaps_rollup", rb"Pss_Anon|Pss_Shmem") or quick) > limit:
            raise too_much_memory(self.settings)
        return quick


def kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class UnconfinedSandbox(LocalSandbox):
    """`none`: commands run as the user, in the copy. They are given no secret, but nothing stops them from looking."""

    kind = "none"

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        super().__init__(settings, checkout, scratch)
        self._trees = {checkout}

    def probe(self) -> None:
        """There is no confinement that could fail."""

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        return dirs

    def _execute(self, request: CommandRequest) -> int:
        dirs = request.dirs
        self._trees.add(dirs.tree)
        move = _path_replacer(self._trees.copy(), dirs.tree)
        # Point the copy's virtual environments at the copy. Otherwise they would test and change the user's checkout.
        for file in _files_with_paths(dirs, request.directory):
            content = file.read_bytes()
            if b"\0" not in content and (moved := move(content)) != content:
                file.write_bytes(moved)
        variables = {
            name: value if name in request.env else os.fsdecode(move(os.fsencode(value)))
            for name, value in self._host_variables(request).items()
        }
        with tempfile.TemporaryDirectory(dir=self.scratch, prefix="", ignore_cleanup_errors=True) as temporary:
            process = subprocess.Popen(
                launcher(
                    request.command, dirs.tree, request.directory, [_EXIT_WITH_MIRACLE, *self._common_setup_lines()]
                ),
                cwd=dirs.tree,
                env={**variables, "TMPDIR": temporary},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            return self._watch(process, request, lambda: _kill_all(process, f"TMPDIR={temporary}"))


def _path_replacer(trees: Iterable[Path], target: Path) -> Callable[[bytes], bytes]:
    """Return a function that replaces the path of any of the trees by `target`."""
    paths = sorted(map(os.fsencode, trees), key=len, reverse=True)
    pattern = re.compile(rb"(?<![\w./-])(?:" + b"|".join(map(re.escape, paths)) + rb")(?![\w.-])")
    return lambda text: pattern.sub(lambda _: os.fsencode(target), text)


def _kill_all(process: subprocess.Popen[bytes], mark: str) -> None:
    """Kill all that a command started. A daemon leaves the process group, so it is found by the variable `mark`."""
    started = process_tree(process.pid) if process.poll() is None else []
    kill_group(process)
    marked = [pid for pid in _all_pids() if os.fsencode(mark) in _read_proc(pid, "environ").split(b"\0")]
    for pid in {*started, *marked}:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def _files_with_paths(dirs: SandboxDirs, directory: str) -> Iterator[Path]:
    configurations = [found for top in {dirs.tree, dirs.tree / directory} for found in top.glob("*/pyvenv.cfg")]
    for environment in [dirs.home / ".local", *(found.parent for found in configurations)]:
        for file in (file for pattern in _FILES_WITH_PATHS for file in environment.glob(pattern)):
            if file.resolve() == file and file.is_file() and file.stat().st_size < _LARGEST_FILE:
                yield file


def process_tree(root: int, strangers: set[int] | None = None) -> list[int]:
    """Return a process and its descendants. These functions read /proc, and find nothing where there is none.

    `strangers` remembers the other processes from call to call, since they cannot become descendants.
    """
    children, pids = defaultdict(list), set(_all_pids())
    strangers = set() if strangers is None else strangers
    strangers &= pids
    parents = {pid: int(fields[1]) for pid in pids - strangers if (fields := _status_fields(pid))}
    for pid, parent in parents.items():
        children[parent].append(pid)
    found = [root]
    for pid in found:
        found += children.pop(pid, ())
    # A process whose parent has just ended is about to get another, which may be a descendant.
    strangers |= {pid for pid, parent in parents.items() if pid != root and (parent in strangers or not parent)}
    return found


def is_running(pid: int) -> bool:
    fields = _status_fields(pid)
    return bool(fields) and fields[0] not in (b"Z", b"X")


def _all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if Path("/proc").is_dir() else []  # noqa: PTH208


def _status_fields(pid: int) -> list[bytes]:
    """Return the state, the parent and the rest. They follow the program's name, which may hold any character."""
    return _read_proc(pid, "stat").rpartition(b")")[2].split(maxsplit=2)


def _memory_bytes(pids: list[int], file: str, names: bytes) -> int:
    pattern = re.compile(rb"(?m)^(?:" + names + rb"):\s+(\d+) kB")
    return 1024 * sum(int(size) for pid in pids for size in pattern.findall(_read_proc(pid, file)))


def _read_proc(pid: int, file: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{file}", "rb", buffering=0) as source:  # noqa: PTH123
            return source.read()
    except OSError:
        return b""
