"""What every sandbox offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bot.core.sandbox_dirs import SandboxDirs

SANDBOX_FOLDER = Path("/run/miracle")  # As commands see it. It is outside the host's home, where tools are mounted.


@dataclass(frozen=True)
class Finished:
    """The result of a command."""

    exit_code: int
    output: str  # Both streams as they were written. Past the limit, the head and the tail.
    seconds: float
    timed_out: bool = False
    memory: int = 0  # The most bytes that it was seen to use. 0 if the sandbox cannot tell.


class Sandbox(Protocol):
    """Runs shell commands, from several threads at once. Nothing that a command starts outlives it."""

    @property
    def kind(self) -> str: ...

    @property
    def scratch(self) -> Path:
        """A private folder on the host, which goes when the sandbox is closed."""

    @property
    def isolates_commands(self) -> bool:
        """Whether commands that run at once share nothing: no port, no socket and no folder."""

    @property
    def fingerprint(self) -> str:
        """Changes when the toolchain or variables that commands see do, so that cached runs are not reused."""

    def run(
        self,
        command: str,
        dirs: SandboxDirs,
        *,
        timeout: float,
        directory: str = ".",
        env: Mapping[str, str] | None = None,
        network: bool = False,
    ) -> Finished:
        """Run a command in `directory` of the tree. The project's virtual environment, if any, is first on PATH."""

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        """Return the paths under which commands see these folders."""

    def enters(self, dirs: SandboxDirs) -> bool:
        """Whether commands can run in this overlay."""

    def stop(self) -> None:
        """End every running command, and refuse new ones. The `run` calls raise `MiracleError`."""
