"""The `miracle` command. Each subcommand imports what it needs, so that a skipped event costs next to nothing."""

import atexit
import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from io import TextIOWrapper
from types import FrameType

from bot.cli.arguments import overrides, parse_arguments
from bot.core.errors import MiracleError, SetupError
from bot.core.markdown import log_line
from bot.core.secrets import Secrets

COLLECT_AFTER = 50_000  # New objects, between two passes of the garbage collector.


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # The process is ours, and most of what it makes lives to its end.
        gc.set_threshold(COLLECT_AFTER)
        atexit.register(gc.freeze)
    options = parse_arguments(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that lacks a character must not end a paid run.
    handlers = {number: signal.signal(number, _cancel) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return _dispatch(options)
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


def _dispatch(options: Namespace) -> int:
    if options.command == "event":
        from bot.github.event import handle_event

        environ = os.environ | ({"GITHUB_WORKSPACE": str(options.repo)} if options.repo else {})
        return handle_event(
            environ,
            mode=options.mode,
            issue=options.issue,
            config=options.config,
            out=options.out,
            overrides=overrides(options),
        )
    command: Callable[[Namespace], int] = getattr(import_module(f"bot.cli.{options.command}"), options.command)
    return command(options)


def _cancel(number: int, frame: FrameType | None) -> None:
    # A runner follows SIGINT with SIGTERM, which must not cut the cleaning up short.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    raise KeyboardInterrupt
