"""`miracle maintain`."""

import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from bot.chores.dispatch import run_chores
from bot.chores.maintenance import NO_CHORES, SUMMARY, chosen_chores, overall
from bot.cli.arguments import overrides
from bot.cli.local import local_job
from bot.cli.terminal import Terminal
from bot.core.errors import MiracleError
from bot.core.markdown import log_line
from bot.core.result import Outcome, Result
from bot.core.secrets import Secrets
from bot.github.actions import ActionInputs, ActionsJob
from bot.github.trigger import Skip
from bot.run.outputs import clear_outputs, redacted, write_outputs
from bot.run.results import error_result
from bot.workspace import find_checkout


def maintain(options: Namespace) -> int:
    out = (options.out or Path(tempfile.mkdtemp(prefix="miracle-"))).resolve()
    secrets, terminal = Secrets.from_environment(os.environ), Terminal()
    publishes = all(os.environ.get(name, "").strip() for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY"))
    clear_outputs(out, spare=())
    (out / SUMMARY).unlink(missing_ok=True)
    try:
        result = _on_github(options, out) if publishes else _locally(options, terminal, out)
    except Skip as skip:
        result = Result(outcome=Outcome.SKIPPED, reason=str(skip))
    except (MiracleError, OSError, KeyboardInterrupt) as error:
        result = error_result(error)
    finally:
        terminal.pause()
    result = redacted(result, secrets)
    write_outputs(result, out, secrets)
    if result.outcome is Outcome.ERROR:
        print(*map(log_line, f"miracle: {result.reason}".splitlines()), sep="\n", file=sys.stderr)
    else:
        terminal.say(f"\n{result.outcome}: {result.reason} {result.pull_request or ''}".rstrip(), "bold")
    if (out / SUMMARY).exists():
        terminal.say(f"Summary: {out / SUMMARY}")
    if result.files_modified and not publishes:
        terminal.say(f"Your checkout is unchanged. Each chore's patch.diff is in its folder under {out}")
    return result.exit_code


def as_on_schedule(options: Namespace, out: Path | None) -> tuple[ActionsJob, ActionInputs]:
    workspace = options.repo or os.environ.get("GITHUB_WORKSPACE") or "."
    environ = {**os.environ, "GITHUB_EVENT_NAME": "schedule", "GITHUB_WORKSPACE": str(workspace)}
    config = str(Path(options.config).absolute()) if options.config else None
    return ActionsJob(environ, out), ActionInputs("all", config, overrides(options))


def _locally(options: Namespace, terminal: Terminal, out: Path) -> Result:
    job = local_job(options, terminal, out=out)
    chores = chosen_chores(job.settings, options.chores)
    if not chores:
        raise Skip(NO_CHORES)
    return overall(run_chores(job, chores).entries)


def _on_github(options: Namespace, out: Path) -> Result:
    from bot.github.handlers.chores import on_schedule

    actions, inputs = as_on_schedule(options, out)
    find_checkout(actions.workspace)  # For its error, which speaks of --repo and not of a workflow.
    ending = on_schedule(actions, inputs, options.chores)
    actions.summarise(ending.summary)
    return ending.result
