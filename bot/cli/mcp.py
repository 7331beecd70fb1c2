"""`miracle mcp`: start the MCP server in `bot.serve`."""

import sys
from argparse import Namespace
from contextlib import suppress

from bot.cli.local import local_job
from bot.cli.terminal import Terminal
from bot.core.errors import SetupError
from bot.mcp import require_package


def mcp(options: Namespace) -> int:
    require_package("`miracle mcp`")
    if options.config == "-":
        raise SetupError("Standard input carries the protocol. Give --config the path of a file.")
    log = Terminal(sys.stderr)  # Standard output carries the protocol.
    job = local_job(options, log)
    from bot.serve.server import serve

    if sys.stdin.isatty():
        log.say("This is a server for an editor to start. It is waiting for MCP messages; Ctrl-C ends it.")
    serve(job, may_apply=options.apply, approved=options.approve)
    if not options.out:
        with suppress(OSError):  # Editors start servers that they never use.
            job.out.rmdir()
    return 0
