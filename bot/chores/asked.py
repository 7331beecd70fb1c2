"""`prompt` and `plan`: chores that the settings spell out. Only doing one tells whether it was needed."""

from collections.abc import Collection

from bot.chores.ground import Ground
from bot.chores.need import Need, still_wanted
from bot.excerpt import short_digest
from bot.plan_file import plan_as_task, template_plan
from bot.rendering import render
from bot.run.solve import solve
from bot.settings import Chore
from bot.task import Task


def find_prompt(chore: Chore, ground: Ground, declined: Collection[str]) -> Need:
    task = Task(render("chores/prompt.md", prompt=chore.prompt), revisions=ground.revisions)
    return _need(task, " ".join((chore.prompt or "").split()), ground, declined)


def find_plan(chore: Chore, ground: Ground, declined: Collection[str]) -> Need:
    plan = template_plan(ground.read, chore.plan or "", chore.variables)
    steps = [(step.description, step.files, step.command, step.content) for step in plan.steps]
    return _need(Task(plan_as_task(plan), revisions=ground.revisions, plan=plan), repr(steps), ground, declined)


def _need(task: Task, wording: str, ground: Ground, declined: Collection[str]) -> Need:
    items = still_wanted([short_digest(wording)], declined, if_none="")
    return Need(items, lambda job: solve(task, job), detail=ground.tree)
