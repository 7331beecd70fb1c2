"""The `miracle` command. Only the chosen subcommand is imported, so that a skipped event ends quickly."""

import gc
import os
import resource
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from bot.cli.arguments import overrides, parse_arguments, print_error
from bot.cli.idle_flags import idle_flags_warning
from bot.cli.stopping import stoppable
from bot.core.errors import MiracleError, SetupError
from bot.core.secrets import Secrets
from bot.core.signals import uninterrupted

# Each subcommand but `event` is a function of its name. It is in a module of that name, unless it is listed here.
_MODULES = {"commands": ("fix", "verify", "demo", "mcp"), "maintain": ("backlog",)}


def main(arguments: Sequence[str] | None = None) -> int:
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        sys.dont_write_bytecode = True  # Python would keep a file that the limit cut short, and fail on it ever after.
    options = parse_arguments(arguments)
    if warning := idle_flags_warning(options):
        print_error(warning)
    with suppress(KeyboardInterrupt), stoppable():
        try:
            return _run(options)
        except (MiracleError, OSError) as error:
            print_error(Secrets.from_environment(os.environ).redact(str(error)))
            return 2 if isinstance(error, SetupError) else 1
        except KeyboardInterrupt:
            print_error("cancelled.")
    return 1


def _run(options: Namespace) -> int:
    if options.command != "event":
        module = next((name for name in _MODULES if options.command in _MODULES[name]), options.command)
        return int(getattr(_load(f"bot.cli.{module}"), options.command)(options))
    from bot.github.event import handle_event

    return handle_event(
        os.environ | ({"GITHUB_WORKSPACE": str(options.repo)} if options.repo else {}),
        mode=options.mode,
        issue=options.issue,
        config=options.config,
        out=options.out,
        overrides=overrides(options),
    )


def _load(name: str) -> ModuleType:
    """What is imported stays to the end, so the garbage collector need not go through it, now or at exit."""
    if name in sys.modules:
        return sys.modules[name]
    gc.disable()
    try:
        with uninterrupted():  # An import may turn the interrupt into another error.
            return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
