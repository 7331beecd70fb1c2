"""What every sandbox offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from bot.core.sandbox_dirs import SandboxDirs


@dataclass(frozen=True)
class Finished:
    exit_code: int
    output: str  # Both streams as they were written. Past the limit, the head and the tail.
    seconds: float
    timed_out: bool = False


class Sandbox(Protocol):
    """Runs shell commands, from several threads at once. Nothing that a command starts outlives it."""

    @property
    def kind(self) -> str: ...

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
        """The project's virtual environment, if it has one, is first on PATH. `directory` is relative to the tree."""

    def inside(self, dirs: SandboxDirs) -> SandboxDirs:
        """The site's folders under the paths that commands see."""

    def enters(self, dirs: SandboxDirs) -> bool:
        """Whether commands can run in this overlay."""

    def stop(self) -> None:
        """End every running command, and refuse new ones. The `run` calls raise `MiracleError`."""
