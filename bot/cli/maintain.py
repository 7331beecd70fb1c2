"""The commands that run on a schedule: `maintain` and `backlog`."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from bot.chores.dispatch import run_chores
from bot.chores.maintenance import NO_CHORES, SUMMARY, SharedBudget, chosen_chores, overall
from bot.cli.arguments import overrides, print_error
from bot.cli.local import local_job, output_folder
from bot.cli.terminal import Terminal
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Outcome, Result
from bot.core.secrets import Secrets
from bot.core.text import counted
from bot.git import ask_git
from bot.github.actions import ActionInputs, ActionsJob
from bot.github.trigger import Skip
from bot.run.outputs import OUTPUTS, clear_outputs, written
from bot.run.own_files import claim
from bot.run.results import error_result
from bot.workspace import find_checkout


def maintain(options: Namespace) -> int:
    out = output_folder(options.out)
    secrets, terminal = Secrets.from_environment(os.environ), Terminal()
    publishes = _has_github()
    claim(out, (*OUTPUTS, SUMMARY), options.repo or Path.cwd())
    clear_outputs(out)
    (out / SUMMARY).unlink(missing_ok=True)
    try:
        result = _on_github(options, out) if publishes else _locally(options, terminal, out)
    except Skip as skip:
        result = Result(outcome=Outcome.SKIPPED, reason=str(skip))
    except (MiracleError, OSError, KeyboardInterrupt) as error:
        result = error_result(error)
    finally:
        terminal.pause()
    result = written(result, out, secrets)
    if result.outcome is Outcome.ERROR:
        print_error(result.reason)
    else:
        terminal.say(f"\n{result.outcome}: {result.reason} {result.pull_request or ''}".rstrip(), "bold")
    if (out / SUMMARY).exists():
        terminal.say(f"Summary: {out / SUMMARY}")
    if result.files_modified and not publishes:
        terminal.say(f"Your checkout is unchanged. Each chore's patch.diff is in its folder under {out}")
    return result.exit_code


def backlog(options: Namespace) -> int:
    """Standard output holds the matrix and nothing else."""
    from bot.github.handlers.backlog import job_matrix, list_own_pulls, matrix_json, waiting_issues
    from bot.github.session import open_session

    if not _has_github():
        raise SetupError("The backlog is on GitHub. Set GITHUB_TOKEN, and GITHUB_REPOSITORY to OWNER/NAME.")
    actions, inputs = _as_on_schedule(options, Path())
    with redirect_stdout(sys.stderr), open_session(actions, inputs) as session:
        if ask_git(actions.workspace, "rev-parse", "HEAD"):
            settings = local_job(options, Terminal(), out=actions.out, checkout=actions.workspace).settings
        else:
            settings = session.settings
        own = list_own_pulls(session.api, settings.pull_request.branch_prefix)
        waiting = waiting_issues(session.api, own, settings)
        jobs = job_matrix(waiting, own.room(settings), SharedBudget.full(settings))
        print(f"{counted(len(waiting), 'issue')} waiting, and the limits leave {counted(len(jobs), 'job')}.")
    print(matrix_json(jobs))
    return 0


def _has_github() -> bool:
    return all(os.environ.get(name, "").strip() for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY"))


def _as_on_schedule(options: Namespace, out: Path | None) -> tuple[ActionsJob, ActionInputs]:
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

    actions, inputs = _as_on_schedule(options, out)
    find_checkout(actions.workspace)  # For its error, which speaks of --repo and not of a workflow.
    ending = on_schedule(actions, inputs, options.chores)
    actions.summarise(ending.summary)
    return ending.result
