"""`miracle mcp`."""

import sys
from argparse import Namespace
from contextlib import suppress

from bot.cli.local import local_job
from bot.cli.terminal import Terminal
from bot.core.errors import SetupError
from bot.core.markdown import log_line
from bot.mcp import require_package


class _Log(Terminal):
    """Standard output belongs to the protocol."""

    def __init__(self) -> None:
        self._console = None

    def say(self, text: str, style: str = "") -> None:
        for line in text.splitlines():
            print(log_line(line), file=sys.stderr, flush=True)


def mcp(options: Namespace) -> int:
    require_package("`miracle mcp`")
    if options.config == "-":
        raise SetupError("Standard input carries the protocol. Give --config the path of a file.")
    log = _Log()
    job = local_job(options, log)
    from bot.serve.server import serve

    if sys.stdin.isatty():
        log.say("This is a server for an editor to start. It is waiting for MCP messages; Ctrl-C ends it.")
    serve(job, may_apply=options.apply, approved=options.approve)
    if not options.out:
        with suppress(OSError):  # Editors start servers that they never use.
            job.out.rmdir()
    return 0
