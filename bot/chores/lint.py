"""`lint`: what the project's own fixers change."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from bot.chores.context import ChoreContext
from bot.chores.need import ChoreFinding, NothingToDo, changed_lines, still_wanted, with_remarks
from bot.chores.proving import prove_change
from bot.config.settings import Chore
from bot.core.errors import SetupError
from bot.core.evidence import Finding
from bot.core.result import Result
from bot.core.text import one_line
from bot.guard import is_protected
from bot.run.job import Job
from bot.workspace import Tree

_CANNOT_START = (126, 127)
_CONFIGURATION = ("pyproject.toml", "ruff.toml", ".ruff.toml", ".pre-commit-config.yaml")
# What a fixer leaves in those files or among the names at the top, and its command.
_FIXERS = {
    r"\[tool\.ruff|^\.?ruff\.toml$|id: ruff(-check)?\s*$": "ruff check --fix .",
    r"\[tool\.ruff\.format|^\[format\]|id: ruff-format": "ruff format .",
    r"\[tool\.isort\]|^\.isort\.cfg$|id: isort": "isort .",
    r"\[tool\.black\]|id: black": "black .",
    r"^(eslint\.config\.|\.eslintrc)": "node_modules/.bin/eslint --fix .",
    r"^(prettier\.config\.|\.prettierrc)": "node_modules/.bin/prettier --write .",
    r"^go\.mod$": "go fmt ./...",
    r"^Cargo\.toml$": "cargo fmt --all",
}


def find_lint(chore: Chore, context: ChoreContext, declined: set[str]) -> ChoreFinding:
    settings, workspace = context.job.settings, context.workspace
    commands = [settings.lint.fix] if settings.lint.fix else list(_detected(context))
    if not commands:
        raise NothingToDo("The project configures no fixer that Miracle knows. Name yours in `lint.fix`.")
    fixed = _fixed_tree(context, commands)
    # A fixer's new files are its caches.
    changed = (change.path for change in workspace.changes(context.tree, fixed) if change.status == "modified")
    allowed = {path for path in changed if not is_protected(path, settings.guardrails)}
    declined &= allowed
    paths = still_wanted(allowed, declined, if_none="The fixers change nothing.")[: settings.guardrails.max_files]
    tree = workspace.graft(context.tree, fixed, paths)

    def meet(job: Job) -> Result:
        result = prove_change(context, job, tree, "Apply the project's lint fixes", *commands)
        remarks = (f"The changes were made by `{command}`, with no model." for command in commands)
        return with_remarks(result, (Finding(rule="fixer", path="", message=remark) for remark in remarks))

    return ChoreFinding(paths, meet, detail=changed_lines(workspace.compare(context.tree, tree).diff))


def _detected(context: ChoreContext) -> Iterator[str]:
    top = [path for path in context.workspace.paths(context.tree) if "/" not in path]
    texts = (
        content.decode(errors="replace") for _, content in context.workspace.read_many(context.tree, _CONFIGURATION)
    )
    signs = "\n".join([*top, *texts])
    scripts: list[str] = []
    with suppress(ValueError, KeyError, TypeError):
        scripts = [
            name
            for name in ("lint:fix", "format")
            if name in json.loads(context.read("package.json") or b"")["scripts"]
        ]
    yield from (f"npm run {name}" for name in scripts)
    for sign, command in _FIXERS.items():
        if re.search(sign, signs, re.MULTILINE) and not (scripts and command.startswith("node_modules")):
            yield command


def _fixed_tree(context: ChoreContext, commands: list[str]) -> Tree:
    working_copy = context.workspace.working_copy(context.tree, context.prover.environment)
    complaints = []
    for command in commands:
        context.report(f"Running {command}")
        finished = context.run(command, working_copy.dirs)
        complaint = f"`{command}` exited {finished.exit_code}: {one_line(finished.output[-250:], 250)}"
        if finished.timed_out or finished.exit_code in _CANNOT_START or "No module named" in finished.output[-250:]:
            raise SetupError(f"Install the fixer in the workflow or in `setup`, or correct `lint.fix`. {complaint}")
        if finished.exit_code:  # It may only say that some findings cannot be fixed.
            complaints.append(complaint)
    tree = working_copy.snapshot()
    if complaints and tree == context.tree:
        raise NothingToDo(f"The fixers change nothing, though {complaints[0]}")
    return tree
