"""Choosing a sandbox, and making sure that it works before anything depends on it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bot.config.settings import SandboxSettings
from bot.core.errors import MiracleError
from bot.sandbox.base import BaseSandbox
from bot.sandbox.bubblewrap import Bubblewrap
from bot.sandbox.protocol import Sandbox
from bot.sandbox.unconfined import Unconfined


@contextmanager
def open_sandbox(settings: SandboxSettings, checkout: Path) -> Iterator[Sandbox]:
    """Raises SetupError, with the remedy, if the chosen kind cannot run. No other kind is tried in its place."""
    with ExitStack() as stack:
        try:
            temporary = tempfile.TemporaryDirectory(prefix="miracle-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(temporary)).resolve()
            sandbox = _kind(settings.chosen_kind)(settings, checkout.resolve(), scratch)
            stack.callback(sandbox.close)
            sandbox.start()
        except OSError as error:
            raise MiracleError(
                f"The sandbox cannot be prepared: {error}. Check that TMPDIR is writable and has free space."
            ) from error
        yield sandbox


def _kind(name: str) -> type[BaseSandbox]:
    if name == "docker":
        from bot.sandbox.container import Container  # The docker library is slow to import.

        return Container
    return Unconfined if name == "none" else Bubblewrap
