"""Tells the model what the repository asks of a contribution."""

import logging
from collections.abc import Iterator

from bot.conventions import read_conventions
from bot.conventions.changelog import changelog_advice
from bot.conventions.files import Files
from bot.conventions.guide import LEFT_OUT, guide_advice
from bot.conventions.history import recent_history
from bot.conventions.style import Style
from bot.core.errors import MiracleError
from bot.core.markdown import printable
from bot.core.rendering import render
from bot.core.task import Task
from bot.run.job import Job
from bot.workspace import Tree, Workspace
from bot.workspace.checkout import Repository

log = logging.getLogger(__name__)


def guidance(task: Task, job: Job, workspace: Workspace, base: Tree) -> str:
    files = Files(workspace.git, base)
    paths, guide = guide_advice(files)
    if left_out := guide.partition(LEFT_OUT)[2].removesuffix(")"):
        log.warning("The model gets the parts of %s that bear on a patch. %s%s", paths[0], LEFT_OUT, left_out)
    text = render(
        "prompts/guidance.md",
        issue=task.issue,
        title=list(_title_rules(read_conventions(files, _history(task, workspace)).style)),
        changelog=changelog_advice(files, task.issue),
        paths=paths,
        guide=guide,
    )
    return job.secrets.redact(printable(text))


def _history(task: Task, workspace: Workspace) -> list[str]:
    place, commit = (task.revisions.repository, task.revisions.base) if task.revisions else (workspace.checkout, "HEAD")
    try:
        return recent_history(Repository.at(place).git, commit)
    except MiracleError as error:
        log.debug("The history could not be read: %s", error)
        return []


def _title_rules(style: Style) -> Iterator[str]:
    """Leave out what code mends with no loss, such as a full stop."""
    if style.types:
        form = "type(scope): subject" if style.scope == "required" else "type: subject"
        yield f"Write `{form}`, with a type from {', '.join(style.types)}."
    elif style.is_plain:  # Code cannot drop it: "fix: crash on start" would change its meaning.
        yield "Use no prefix such as `fix:`."
    if style.scopes:
        yield f"A scope is one of {', '.join(style.scopes[:40])}."
    if style.areas:
        yield f"Write `area: subject`, with an area such as {', '.join(style.areas[:10])}."
    if style.tags:
        yield f"Start with a tag such as {' '.join(style.tags[:10])}"
    if "lower" in style.case or style.case == "never upper":
        yield "Start the subject in lower case."
    if style.title_length < Style.title_length:
        yield f"Use at most {style.title_length} characters."
    if style.examples:
        yield f"Recent ones: {' | '.join(style.examples)}"
