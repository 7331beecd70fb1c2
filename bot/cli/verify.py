"""`miracle verify`."""

from argparse import Namespace

from bot.cli.inputs import read_input
from bot.cli.local import run_locally
from bot.cli.terminal import Terminal
from bot.core.result import Result
from bot.run.job import Job
from bot.run.verify import verify as prove

MAX_PATCH_BYTES = 100_000_000


def verify(options: Namespace) -> int:
    def work(job: Job, terminal: Terminal) -> Result:
        patch = read_input(options.patch, "--patch", MAX_PATCH_BYTES) if options.patch else None
        return prove(job, base=options.base, patch=patch)

    return run_locally(options, work, settings_ref=options.base)
