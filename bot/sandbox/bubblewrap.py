"""`bubblewrap`: the host's toolchain, read-only, in namespaces that hold nothing else of the host."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from bot.core.errors import MiracleError, SetupError
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import ports, processes, view
from bot.sandbox.base import Cut, Output, Request
from bot.sandbox.local import LocalSandbox, kill_group
from bot.sandbox.mounts import named_mounts, open_sockets, usable_mounts
from bot.sandbox.script import launcher
from bot.sandbox.variables import READ_ONLY_SYSTEM

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_OTHER_KINDS = "Or set `sandbox.image` to use Docker."
_THREADS_PER_PROCESS = 4
_NSENTER = shutil.which("nsenter", path=os.defpath)


class Bubblewrap(LocalSandbox):
    kind = "bubblewrap"

    def start(self) -> None:
        search = [entry for entry in os.get_exec_path() if not (self.checkout / entry).is_relative_to(self.checkout)]
        program = shutil.which("bwrap", path=os.pathsep.join(search))  # Never one that the repository supplies.
        if program is None:
            install = "Install it: `sudo apt-get install bubblewrap`." if sys.platform == "linux" else "It needs Linux."
            raise SetupError(f"The bubblewrap sandbox cannot run, since bwrap is not on PATH. {install} {_OTHER_KINDS}")
        self._program = program
        self._can_size = b"--size" in subprocess.run([program, "--help"], capture_output=True, env={}).stdout
        self._mounts = named_mounts(self.settings.mounts, self.checkout)
        system = view.system_paths()
        self._etc_files = view.etc_files(system, self.scratch)
        self._host = list(view.host_arguments(system, self.toolchain, self.scratch, self.environ))
        if Path(program).stat().st_mode & stat.S_ISUID:  # Such a bwrap would leave the files open for the command.
            self._host += [part for name, file in self._etc_files.items() for part in ("--ro-bind", str(file), name)]
            self._etc_files = {}
        self._has_entered = False
        self._open_ports()
        try:
            probe = self.run("true", self._probe_dirs(), timeout=30)
        except _NotStarted as failure:
            raise SetupError(
                f"The bubblewrap sandbox cannot run here ({failure.said}). {remedy(failure.said)}"
            ) from None
        if probe.exit_code:
            raise SetupError(f"The bubblewrap sandbox cannot run a command here: {probe.output.strip()}")

    def enters(self, dirs: SandboxDirs) -> bool:
        with suppress(_NotStarted):
            self._has_entered = self._has_entered or (
                bool(_NSENTER) and not self.run("true", dirs, timeout=30).exit_code
            )
        return self._has_entered

    def _execute(self, request: Request, output: Output) -> int | Cut:
        command = launcher(request.command, self.checkout, request.directory, self._setting_up(request))
        with tempfile.TemporaryFile() as arguments, tempfile.TemporaryFile() as status, ExitStack() as stack:
            etc = {
                name: stack.enter_context(source.open("rb", buffering=0)).fileno()
                for name, source in self._etc_files.items()
                if source.exists()
            }
            # In a file, because every user can read a command line, and the arguments hold the values of variables.
            arguments.write(os.fsencode("\0".join([*self._arguments(request, etc), ""])))
            arguments.seek(0)
            files = ("--args", str(arguments.fileno()), "--json-status-fd", str(status.fileno()))
            process = subprocess.Popen(
                [*_entering(request.dirs), self._program, *files, *command],
                env={},  # The first process inside is a fork of bwrap, whose variables /proc would show.
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(arguments.fileno(), status.fileno(), *etc.values()),
                start_new_session=True,
            )
            ending = self._watch(process, request, output, lambda: _end(process, status.fileno()))
            if ending == 1 and "exit-code" not in _reported(status.fileno()):
                raise _NotStarted(output.text().strip())
            return ending

    def _setting_up(self, request: Request) -> Iterator[str]:
        yield from self._preparation()
        tasks = _THREADS_PER_PROCESS * self.settings.processes  # Holds a fork bomb until the next count.
        yield f"{{ ulimit -c 0; ulimit -u {tasks} || ulimit -p {tasks}; }} 2>/dev/null"
        if self._bridge and not request.network:
            yield ports.relay_script(self.settings.ports)

    def _arguments(self, request: Request, etc: Mapping[str, int]) -> Iterator[str]:
        """Later mounts cover earlier ones. None is made in a folder that commands can write to, bar the user's own."""
        dirs, inside = request.dirs, self.inside(request.dirs)
        yield from _ISOLATION
        yield from ("--proc", "/proc", "--dev", "/dev")
        for in_memory in ("/tmp", "/var/tmp", "/dev/shm"):
            yield from ("--size", str(self.settings.memory_mb * 2**20)) if self._can_size else ()
            yield from ("--tmpfs", in_memory)
        for name, descriptor in etc.items():
            yield from ("--file", str(descriptor), name)
        yield from self._host
        if request.network:
            yield from view.network_arguments(self.scratch, self.checkout, self.environ)
        tree = dirs.tree
        if dirs.holder:  # bwrap starts in its namespaces, where we count as root.
            tree = "/" / tree.relative_to(f"/proc/{dirs.holder}/root")
            yield from ("--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid()))
        for source, target in ((tree, inside.tree), (dirs.home, inside.home), (dirs.exchange, inside.exchange)):
            yield from ("--bind", str(source), str(target))
        mounts = usable_mounts(self._mounts, self.checkout, dirs)
        for path in mounts:
            yield from view.read_only(path)
        for path in open_sockets([Path("/usr"), *self.toolchain.folders, *mounts]).difference(mounts):
            if not path.is_relative_to(self.checkout) or not set(mounts).isdisjoint(path.parents):
                yield from ("--ro-bind", os.devnull, str(path))
        if self._bridge:
            yield from ("--ro-bind", str(self._bridge.folder), str(ports.INSIDE))
        yield from ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/")
        for name, value in {
            "USER": view.user_name(os.getuid()),
            **READ_ONLY_SYSTEM,
            **self._variables(request),
        }.items():
            yield from ("--setenv", name, value.replace("\0", ""))


class _NotStarted(MiracleError):
    """bwrap itself failed, which must never count as a failing test."""

    def __init__(self, said: str) -> None:
        super().__init__(f"The bubblewrap sandbox could not start a command ({said}). {remedy(said)}")
        self.said = said


def in_container() -> bool:
    return Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()


def remedy(said: str) -> str:
    if in_container():
        return (
            "In a container it needs `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`, and a host that allows user namespaces."
        )
    if "setting up uid map" in said or "RTM_NEWADDR" in said:
        return (
            "AppArmor forbids its namespaces. Load the `bwrap-userns-restrict` profile, or run "
            f"`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. {_OTHER_KINDS}"
        )
    if "namespace" in said:
        return (
            "It needs user namespaces: `sudo sysctl -w user.max_user_namespaces=15000`, and on older Debian "
            f"`sudo sysctl -w kernel.unprivileged_userns_clone=1`. {_OTHER_KINDS}"
        )
    return f"Check the path that it names, and `sandbox.mounts`. {_OTHER_KINDS}"


def _entering(dirs: SandboxDirs) -> list[str]:
    options = ["--target", str(dirs.holder), "--user", "--mount", "--preserve-credentials"]
    return [_NSENTER, *options] if dirs.holder and _NSENTER else []


def _reported(status: int) -> dict[str, int]:
    lines = os.pread(status, 4096, 0).split(b"\n")[:-1]
    return {name: value for line in lines for name, value in json.loads(line).items()}


def _end(process: subprocess.Popen[bytes], status: int) -> None:
    """The sandbox's first process takes all others with it, and is the last to go."""
    first = _reported(status).get("child-pid")
    if first and process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first, signal.SIGKILL)
    if process.poll() is None:
        kill_group(process)
    deadline = time.monotonic() + 10
    while first and processes.is_running(first) and time.monotonic() < deadline:
        time.sleep(0.001)
