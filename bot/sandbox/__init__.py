"""Where the repository's code runs."""

from bot.sandbox.opening import open_sandbox
from bot.sandbox.protocol import Finished, Sandbox

__all__ = ["Finished", "Sandbox", "open_sandbox"]
