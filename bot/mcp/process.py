"""A server's process: one long command in the sandbox, reached through named pipes."""

import os
import shlex
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bot.core.errors import MiracleError
from bot.core.sandbox_dirs import SandboxDirs
from bot.sandbox import Sandbox
from bot.workspace.files import discard

LONGEST_LIFE = 7 * 24 * 3600  # The run's own time limit stops the sandbox long before.
STOP_SECONDS = 10
# A line on `stop`, or the controller's death, ends the command, and the sandbox then ends all that it started.
_SCRIPT = "{{ read -r _ <{pipes}/stop; kill -9 $$; }} >/dev/null 2>&1 &\nexec {command} <{pipes}/in >{pipes}/out"


class ToolError(MiracleError):
    """A server's tool gave no result. The model is told, and the run goes on."""


class ServerProcess:
    def __init__(self, command: Sequence[str], sandbox: Sandbox, dirs: SandboxDirs) -> None:
        self.ending = ""  # How it ended, with what it wrote to its standard error.
        self._pipes = Path(tempfile.mkdtemp(prefix="miracle-")).resolve()
        # All are opened now: once the server runs, these names may lead anywhere.
        self.input = self._pipe("in", os.O_RDWR)
        self.output = self._pipe("out", os.O_RDONLY)
        self._stop = self._pipe("stop", os.O_RDWR)
        writer = os.open(self._pipes / "out", os.O_WRONLY)
        dirs = replace(dirs, exchange=self._pipes)
        script = _SCRIPT.format(pipes=shlex.quote(str(sandbox.inside(dirs).exchange)), command=shlex.join(command))
        self._thread = threading.Thread(target=self._run, args=(script, sandbox, dirs, writer), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return not self.ending

    def close(self) -> None:
        os.write(self._stop, b"\n")
        self._thread.join(STOP_SECONDS)
        for descriptor in (self.input, self.output, self._stop):
            os.close(descriptor)
        discard(self._pipes)

    def _pipe(self, name: str, mode: int) -> int:
        os.mkfifo(self._pipes / name, 0o600)
        return os.open(self._pipes / name, mode | os.O_NONBLOCK)

    def _run(self, script: str, sandbox: Sandbox, dirs: SandboxDirs, writer: int) -> None:
        """While `writer` is open the output does not end, so its end means that `ending` is known."""
        try:
            finished = sandbox.run(script, dirs, timeout=LONGEST_LIFE)
            self.ending = f"exited with {finished.exit_code}.\n{finished.output}".strip()
        except (MiracleError, OSError) as error:
            self.ending = f"was ended. {error}"
        finally:
            os.close(writer)
