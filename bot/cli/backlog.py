"""`miracle backlog`. Standard output holds the matrix and nothing else."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from bot.chores.budget import SharedBudget
from bot.cli.local import local_job
from bot.cli.maintain import as_on_schedule
from bot.cli.terminal import Terminal
from bot.core.errors import SetupError
from bot.core.text import counted
from bot.github.git import ask_git
from bot.github.session import open_session
from bot.github.upkeep.census import take_census
from bot.github.upkeep.waiting import job_matrix, matrix_json, room_for_pulls, waiting_issues


def backlog(options: Namespace) -> int:
    if not all(os.environ.get(name, "").strip() for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY")):
        raise SetupError("The backlog is on GitHub. Set GITHUB_TOKEN, and GITHUB_REPOSITORY to OWNER/NAME.")
    runner, given = as_on_schedule(options, Path())
    with redirect_stdout(sys.stderr), open_session(runner, given) as session:
        if ask_git(runner.workspace, "rev-parse", "HEAD"):
            options.repo = runner.workspace
            settings = local_job(options, Terminal(), out=runner.out).settings
        else:
            settings = session.settings
        census = take_census(session.api, runner.repository)
        waiting, room = waiting_issues(session.api, census, settings.triggers.label), room_for_pulls(census, settings)
        jobs = job_matrix(waiting, room, SharedBudget.full(settings))
        print(f"{counted(len(waiting), 'issue')} waiting, and the limits leave {counted(len(jobs), 'job')}.")
    print(matrix_json(jobs))
    return 0
