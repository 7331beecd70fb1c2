"""Tells the model what the repository asks of a contribution."""

from bot.core.task import Task
from bot.run.job import Job
from bot.workspace import Tree, Workspace


def guidance(task: Task, job: Job, workspace: Workspace, base: Tree) -> str:
    return ""
