"""The server's life, from the first message to the last clean-up."""

from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import replace

from bot.core.rendering import render
from bot.run.job import Job, Progress
from bot.serve.calls import offered
from bot.serve.inbox import Inbox
from bot.serve.protocol import listen
from bot.serve.tools import Tools


def serve(job: Job, *, may_apply: bool, approved: Collection[str]) -> None:
    inbox, kinds = Inbox(), offered(may_apply)

    def progress(step: Progress) -> None:
        with suppress(OSError):  # The client may have closed the log as well.
            job.progress(step)
        if inbox.current and not inbox.current.answer.done():
            inbox.current.progress(step.message)

    instructions = render("mcp/instructions.md", checkout=job.checkout, may_apply=may_apply)
    with closing(Tools(replace(job, progress=progress, warn=progress), kinds, approved, inbox.cancellable)) as tools:
        inbox.serve(lambda: listen(inbox, kinds, instructions, job.secrets), tools.answer)
