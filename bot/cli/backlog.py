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
from bot.git import ask_git
from bot.github.handlers.backlog import job_matrix, list_own_pulls, matrix_json, waiting_issues
from bot.github.session import open_session


def backlog(options: Namespace) -> int:
    if not all(os.environ.get(name, "").strip() for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY")):
        raise SetupError("The backlog is on GitHub. Set GITHUB_TOKEN, and GITHUB_REPOSITORY to OWNER/NAME.")
    actions, inputs = as_on_schedule(options, Path())
    with redirect_stdout(sys.stderr), open_session(actions, inputs) as session:
        if ask_git(actions.workspace, "rev-parse", "HEAD"):
            settings = local_job(options, Terminal(), out=actions.out, checkout=actions.workspace).settings
        else:
            settings = session.settings
        own = list_own_pulls(session.api)
        waiting = waiting_issues(session.api, own, settings.triggers.label)
        jobs = job_matrix(waiting, own.room(settings), SharedBudget.full(settings))
        print(f"{counted(len(waiting), 'issue')} waiting, and the limits leave {counted(len(jobs), 'job')}.")
    print(matrix_json(jobs))
    return 0
