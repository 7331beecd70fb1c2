"""Every command takes the shared flags, so that one script can pass the same to all. Some have no use for some."""

from argparse import Namespace

_OF_THE_MODEL = ("model", "max_requests")
_OF_A_RUN = (*_OF_THE_MODEL, "sandbox", "test_command", "out")
_IDLE = {
    "verify": _OF_THE_MODEL,
    "mcp": _OF_THE_MODEL,
    "locate": (*_OF_A_RUN, "config"),
    "backlog": ("model", "sandbox", "test_command", "out"),
    "memory list": _OF_A_RUN,
    "memory forget": (*_OF_A_RUN, "faded", "json"),
    "init": ("config", "out"),
    "doctor": ("max_requests", "out"),
    "demo": ("repo",),
}


def idle_flags_warning(options: Namespace) -> str:
    """Name the given flags that have no effect, or return "" if there are none."""
    command = f"memory {options.action}" if options.command == "memory" else options.command
    flags = [f"--{name.replace('_', '-')}" for name in _IDLE.get(command, ()) if getattr(options, name)]
    return f"`miracle {command}` has no use for {', '.join(flags)}." if flags else ""
