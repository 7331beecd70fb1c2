"""Runs the repository's code in a sandbox: bubblewrap, Docker, or none."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError
from bot.core.scratch import scratch_folder
from bot.sandbox.base import BaseSandbox
from bot.sandbox.bubblewrap import BubblewrapSandbox
from bot.sandbox.local import UnconfinedSandbox
from bot.sandbox.ports import bridge
from bot.sandbox.protocol import Finished, Sandbox

__all__ = ["Finished", "Sandbox", "open_sandbox"]


@contextmanager
def open_sandbox(settings: SandboxSettings, checkout: Path) -> Iterator[Sandbox]:
    """Open the chosen kind of sandbox. If it cannot run, raise `SetupError`: no other kind is tried in its place."""
    with ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder())
            if settings.ports and settings.chosen_kind != "none":
                stack.enter_context(bridge(scratch / "ports", settings.ports))
            sandbox = _sandbox_class(settings.chosen_kind)(settings, checkout.resolve(), scratch)
            stack.callback(sandbox.stop)
            sandbox.probe()
        except OSError as error:
            raise MiracleError(
                f"The sandbox cannot be prepared: {error}. Check that TMPDIR is writable and has free space."
            ) from error
        yield sandbox


def _sandbox_class(kind: str) -> type[BaseSandbox]:
    if kind == "docker":
        from bot.sandbox.container import DockerSandbox  # The docker library is slow to import.

        return DockerSandbox
    return UnconfinedSandbox if kind == "none" else BubblewrapSandbox
