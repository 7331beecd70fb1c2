"""What the two sandboxes that use this machine's toolchain share."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.sandbox import processes, variables
from bot.sandbox.base import BaseSandbox, Cut, Output, Request, too_much_memory
from bot.sandbox.toolchain import find_toolchain


class LocalSandbox(BaseSandbox):
    def __init__(self, settings: SandboxSettings, checkout: Path, scratch: Path) -> None:
        super().__init__(settings, checkout, scratch)
        self.environ = dict(os.environ)
        projects = [found.parent for depth in ("*", "*/*") for found in checkout.glob(f"{depth}/.venv")]
        self.toolchain = find_toolchain(checkout, [checkout, *projects], self.environ)

    def _toolchain(self) -> object:
        return self.toolchain.state()

    def _variables(self, request: Request) -> dict[str, str]:
        if request.network:
            situation = variables.online_variables(self.environ)
        else:
            situation = variables.OFFLINE | self.toolchain.download_variables(request.dirs.home)
        home = {"HOME": str(self.inside(request.dirs).home)}
        return {**variables.FIXED, **self.toolchain.variables, **situation, **self.named, **home, **request.env}

    def _preparation(self) -> Iterator[str]:
        yield "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null"  # If the machine runs out, the controller lives.
        for packages in self.toolchain.user_sites:
            # The sandbox's home has user packages of its own, and those of the real one come after them.
            folder = f'"$HOME"/.local/lib/{shlex.quote(packages.parent.name)}/site-packages'
            line = shlex.quote(f"import site; site.addsitedir({str(packages)!r})")
            yield f"mkdir -p {folder} && printf '%s\\n' {line} >{folder}/host.pth"

    def _watch(
        self, process: subprocess.Popen[bytes], request: Request, output: Output, end: Callable[[], None]
    ) -> int | Cut:
        """Collect a command's output and hold it to the limits. `end` kills whatever it leaves running."""
        assert process.stdout
        source = process.stdout.fileno()

        def read() -> bool:
            output.add(chunk := os.read(source, 1 << 16))
            with suppress(subprocess.TimeoutExpired):
                return bool(chunk) or process.wait(0.05) is None
            return True  # It has closed its output, and runs on.

        def check() -> Cut | None:
            if process.poll() is not None:
                end()  # What is left would hold the output open.
            return self._over_limit(process.pid)

        with process:
            try:
                cut = self._follow(source, read, check, request.timeout, output)
            finally:
                end()
        return cut or (process.returncode if process.returncode >= 0 else 128 - process.returncode)

    def _over_limit(self, root: int) -> Cut | None:
        """Measured from outside: root ignores a limit on processes, and one on memory would count each apart."""
        family = processes.family(root)
        if len(family) > self.settings.processes:
            return Cut(f"it ran more than {self.settings.processes} processes; `sandbox.processes` sets the limit")
        if processes.use_more_than(family, self.settings.memory_mb * 2**20):
            return too_much_memory(self.settings)
        return None


def kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
