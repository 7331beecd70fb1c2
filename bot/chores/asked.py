"""`prompt` and `plan`: chores that the settings spell out. Only doing one tells whether it was needed."""

from collections.abc import Collection

from bot.chores.context import ChoreContext
from bot.chores.need import ChoreFinding, still_wanted
from bot.config.plan_file import plan_as_task, template_plan
from bot.config.settings import Chore
from bot.core.rendering import render
from bot.core.task import Task
from bot.core.text import short_digest
from bot.run.solve import solve


def find_prompt(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    task = Task(render("chores/prompt.md", prompt=chore.prompt), revisions=context.revisions)
    return _need(task, " ".join((chore.prompt or "").split()), context, declined)


def find_plan(chore: Chore, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    plan = template_plan(context.read, chore.plan or "", chore.variables)
    steps = [(step.description, step.files, step.command, step.content) for step in plan.steps]
    return _need(Task(plan_as_task(plan), revisions=context.revisions, plan=plan), repr(steps), context, declined)


def _need(task: Task, wording: str, context: ChoreContext, declined: Collection[str]) -> ChoreFinding:
    items = still_wanted([short_digest(wording)], declined, if_none="")
    return ChoreFinding(items, lambda job: solve(task, job), detail=context.tree)
