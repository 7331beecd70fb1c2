"""The `bubblewrap` sandbox: commands see the host's toolchain, read-only, and nothing else of the host."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core import toolchains
from bot.core.errors import MiracleError, SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import mounts, ports
from bot.sandbox.base import CommandRequest, launcher
from bot.sandbox.local import LocalSandbox, is_running, kill_group

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_OTHER_KINDS = "Or set `sandbox.image` to use Docker."
_THREADS_PER_PROCESS = 4
_NSENTER = shutil.which("nsenter", path=os.defpath)


class BubblewrapSandbox(LocalSandbox):
    kind = "bubblewrap"

    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        super().__init__(settings, checkout, scratch)
        self._program = _find_bwrap(checkout)
        self._can_size = b"--size" in subprocess.run([self._program, "--help"], capture_output=True, env={}).stdout
        self._mounts = mounts.named_mounts(self.settings.mounts, self.checkout)
        self._host = list(mounts.host_arguments(self.toolchain, self.scratch, self.environ))
        self._has_entered = False

    def probe(self) -> None:
        try:
            probe = self.run("true", self._probe_dirs(), timeout=30)
        except _StartFailure as failure:
            raise SetupError(f"The bubblewrap sandbox cannot run here {failure.explanation}") from None
        if probe.exit_code:
            raise SetupError(f"The bubblewrap sandbox cannot run a command here: {probe.output.strip()}")

    def enters(self, dirs: SandboxDirs) -> bool:
        if _NSENTER and not self._has_entered:
            with suppress(_StartFailure):
                self._has_entered = not self.run("true", dirs, timeout=30).exit_code
        return self._has_entered

    def _execute(self, request: CommandRequest) -> int:
        command = launcher(request.command, self.checkout, request.directory, self._setup_lines(request))
        with tempfile.TemporaryFile() as arguments, tempfile.TemporaryFile() as status:
            # In a file, because every user can read a command line, and the arguments hold the values of variables.
            arguments.write(os.fsencode("\0".join([*self._arguments(request), ""])))
            arguments.seek(0)
            files = ("--args", str(arguments.fileno()), "--json-status-fd", str(status.fileno()))
            process = subprocess.Popen(
                [*_nsenter_prefix(request.dirs), self._program, *files, *command],
                env={},  # The first process inside is a fork of bwrap, whose variables /proc would show.
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(arguments.fileno(), status.fileno()),
                start_new_session=True,
            )
            exit_code = self._watch(process, request, lambda: _kill_sandbox(process, status.fileno()))
            if exit_code == 1 and "exit-code" not in _read_status(status.fileno()):
                raise _StartFailure(request.output.text().strip())
            return exit_code

    def _setup_lines(self, request: CommandRequest) -> Iterator[str]:
        yield from self._common_setup_lines()
        tasks = _THREADS_PER_PROCESS * self.settings.processes  # Slows a fork bomb until the next check.
        yield f"{{ ulimit -c 0; ulimit -u {tasks} || ulimit -p {tasks}; }} 2>/dev/null"
        if self.settings.ports and not request.network:
            yield ports.relay_script(self.settings.ports)

    def _arguments(self, request: CommandRequest) -> Iterator[str]:
        """Yield bwrap's options. Later mounts cover earlier ones. Only the user's lie in writable folders."""
        dirs, inside = request.dirs, self.inside(request.dirs)
        yield from _ISOLATION
        yield from ("--proc", "/proc", "--dev", "/dev")
        for in_memory in ("/tmp", "/var/tmp", "/dev/shm"):
            yield from ("--size", str(self.settings.memory_mb * 2**20)) if self._can_size else ()
            yield from ("--tmpfs", in_memory)
        yield from self._host
        if request.network:
            yield from mounts.network_arguments(self.scratch, self.checkout, self.environ)
        tree = dirs.tree
        if dirs.holder:  # bwrap starts in the overlay's namespaces, in which this user is root.
            tree = "/" / tree.relative_to(f"/proc/{dirs.holder}/root")
            yield from ("--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid()))
        for source, target in ((tree, inside.tree), (dirs.home, inside.home), (dirs.exchange, inside.exchange)):
            yield from ("--bind", str(source), str(target))
        named = mounts.usable_mounts(self._mounts, self.checkout, dirs.tree)
        for path in named:
            yield from mounts.read_only(path)
        for path in mounts.open_sockets([Path("/usr"), *self.toolchain.folders, *named]).difference(named):
            if not path.is_relative_to(self.checkout) or not set(named).isdisjoint(path.parents):
                yield from ("--ro-bind", os.devnull, str(path))
        if self.settings.ports:
            yield from ("--ro-bind", str(self.scratch / "ports"), str(ports.INSIDE))
        yield from ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/")
        defaults = {"USER": mounts.user_name(os.getuid()), **toolchains.READ_ONLY_SYSTEM_VARIABLES}
        for name, value in (defaults | self._host_variables(request)).items():
            yield from ("--setenv", name, value.replace("\0", ""))


class _StartFailure(MiracleError):
    """bwrap itself failed, which must never count as a failing test."""

    def __init__(self, message: str) -> None:
        self.explanation = f"({message}). {remedy(message)}"
        super().__init__(f"The bubblewrap sandbox could not start a command {self.explanation}")


def _find_bwrap(checkout: Path) -> str:
    search = [entry for entry in os.get_exec_path() if not (checkout / entry).is_relative_to(checkout)]
    program = shutil.which("bwrap", path=os.pathsep.join(search))  # Never one that the repository supplies.
    if program is None:
        install = "Install it: `sudo apt-get install bubblewrap`." if sys.platform == "linux" else "It needs Linux."
        raise SetupError(f"The bubblewrap sandbox cannot run, since bwrap is not on PATH. {install} {_OTHER_KINDS}")
    return program


def in_container() -> bool:
    return Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()


def remedy(message: str) -> str:
    if in_container():
        return (
            "In a container it needs `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`, and a host that allows user namespaces."
        )
    if "setting up uid map" in message or "RTM_NEWADDR" in message:
        return (
            "AppArmor forbids its namespaces. Load the `bwrap-userns-restrict` profile, or run "
            f"`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. {_OTHER_KINDS}"
        )
    if "namespace" in message:
        return (
            "It needs user namespaces: `sudo sysctl -w user.max_user_namespaces=15000`, and on older Debian "
            f"`sudo sysctl -w kernel.unprivileged_userns_clone=1`. {_OTHER_KINDS}"
        )
    return f"Check the path that it names, and `sandbox.mounts`. {_OTHER_KINDS}"


def _nsenter_prefix(dirs: SandboxDirs) -> list[str]:
    options = ["--target", str(dirs.holder), "--user", "--mount", "--preserve-credentials"]
    return [_NSENTER, *options] if dirs.holder and _NSENTER else []


def _read_status(status: int) -> dict[str, int]:
    lines = os.pread(status, 4096, 0).split(b"\n")[:-1]
    return {name: value for line in lines for name, value in json.loads(line).items()}


def _kill_sandbox(process: subprocess.Popen[bytes], status: int) -> None:
    """Kill the sandbox's first process, which ends all the others, and wait until it is gone."""
    first = _read_status(status).get("child-pid")
    if first and process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first, signal.SIGKILL)
    if process.poll() is None:
        kill_group(process)
    deadline = time.monotonic() + 10
    while first and is_running(first) and time.monotonic() < deadline:
        time.sleep(0.001)
