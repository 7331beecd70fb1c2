"""The `miracle` command. Only the chosen subcommand is imported, so that a skipped event ends quickly."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from types import FrameType

from bot.cli.arguments import overrides, parse_arguments
from bot.core.errors import MiracleError, SetupError
from bot.core.markdown import log_line
from bot.core.secrets import Secrets

# The module of each subcommand but `event`. It has a function of the subcommand's name.
_COMMANDS = {
    "fix": "bot.cli.commands",
    "verify": "bot.cli.commands",
    "demo": "bot.cli.commands",
    "mcp": "bot.cli.commands",
    "locate": "bot.cli.locate",
    "memory": "bot.cli.memory",
    "init": "bot.cli.init",
    "doctor": "bot.cli.doctor",
    "maintain": "bot.cli.maintain",
    "backlog": "bot.cli.backlog",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_arguments(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that lacks a character must not end a paid run.
    handlers = {number: signal.signal(number, _cancel) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        if options.command != "event":
            exit_code: int = getattr(import_module(_COMMANDS[options.command]), options.command)(options)
            return exit_code
        from bot.github.event import handle_event

        return handle_event(
            os.environ | ({"GITHUB_WORKSPACE": str(options.repo)} if options.repo else {}),
            mode=options.mode,
            issue=options.issue,
            config=options.config,
            out=options.out,
            overrides=overrides(options),
        )
    except (MiracleError, OSError) as error:
        for line in Secrets.from_environment(os.environ).redact(f"miracle: {error}").splitlines():
            print(log_line(line), file=sys.stderr)
        return 2 if isinstance(error, SetupError) else 1
    except KeyboardInterrupt:
        print("miracle: cancelled.", file=sys.stderr)
        return 1
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _cancel(number: int, frame: FrameType | None) -> None:
    # A runner follows SIGINT with SIGTERM, which must not interrupt the clean-up.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    raise KeyboardInterrupt
