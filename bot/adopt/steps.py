"""The steps of a job that sets a project up for a bot: `copilot-setup-steps`, or Miracle's own."""

import re
from pathlib import Path

from bot.adopt.ci import CiJob, Entry, WorkflowStep
from bot.adopt.context import context_of, steps_that_run
from bot.adopt.expressions import Partial, Unknown
from bot.adopt.variables import resolved
from bot.core.text import one_line
from bot.languages.manifests import SETUP_ACTIONS

_NEEDLESS = re.compile(r"actions/(checkout|cache(/\w+)?)")


def copied_steps(ci: CiJob, checkout: Path, notes: list[str]) -> list[Entry]:
    """All but the checkout, caches and toolchains. One that needs a secret is left out, with a note."""
    defaults = ci.workflow.defaults.get("run", {}) | ci.job.defaults.get("run", {})
    entries = []
    for step, context in steps_that_run(ci.job.steps, context_of(ci), checkout):
        action = step.uses.partition("@")[0].lower()
        try:
            if not (action in SETUP_ACTIONS or _NEEDLESS.fullmatch(action)):
                entries.append(_entry(step, context, defaults.get("working-directory", "")))
        except Unknown as unknown:
            notes.append(f"Left out the step `{title_of(step.model_dump(include={'name', 'uses'}))}`: {unknown}.")
    return entries


def title_of(step: Entry) -> str:
    return one_line(
        step.get("name") or step.get("uses", "").partition("@")[0] or step.get("run") or "without a name", 60
    )


def _entry(step: WorkflowStep, context: Partial, directory: str) -> Entry:
    for name, value in context["env"].items():
        if isinstance(value, Unknown) and re.search(rf"\b{re.escape(name)}\b", step.run):
            raise value
    texts = {"name": step.name, "uses": step.uses, "run": step.run.strip(), "shell": step.shell}
    texts["working-directory"] = (step.directory or directory) if step.run else ""
    entry: Entry = {key: resolved(value, context) for key, value in texts.items()}
    for key, table in (("with", step.inputs), ("env", step.env)):
        entry[key] = {name: resolved(value, context, name) for name, value in table.items()}
    return {key: value for key, value in entry.items() if value}
