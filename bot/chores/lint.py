"""`lint`: what the project's own fixers change."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from bot.chores.ground import Ground
from bot.chores.need import Need, NothingToDo, changed_lines, still_wanted, with_remarks
from bot.chores.proving import prove_change
from bot.errors import SetupError
from bot.evidence import Finding
from bot.excerpt import one_line
from bot.guard import is_protected
from bot.result import Result
from bot.run.job import Job
from bot.settings import Chore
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


def find_lint(chore: Chore, ground: Ground, declined: set[str]) -> Need:
    settings, workspace = ground.job.settings, ground.workspace
    commands = [settings.lint.fix] if settings.lint.fix else list(_detected(ground))
    if not commands:
        raise NothingToDo("The project configures no fixer that Miracle knows. Name yours in `lint.fix`.")
    fixed = _fixed_tree(ground, commands)
    # A fixer's new files are its caches.
    changed = (change.path for change in workspace.changes(ground.tree, fixed) if change.status == "modified")
    allowed = {path for path in changed if not is_protected(path, settings.guardrails)}
    declined &= allowed
    paths = still_wanted(allowed, declined, if_none="The fixers change nothing.")[: settings.guardrails.max_files]
    tree = workspace.graft(ground.tree, fixed, paths)

    def meet(job: Job) -> Result:
        result = prove_change(ground, job, tree, "Apply the project's lint fixes", *commands)
        remarks = (f"The changes were made by `{command}`, with no model." for command in commands)
        return with_remarks(result, (Finding(rule="fixer", path="", message=remark) for remark in remarks))

    return Need(paths, meet, detail=changed_lines(workspace.compare(ground.tree, tree).diff))


def _detected(ground: Ground) -> Iterator[str]:
    top = [path for path in ground.workspace.paths(ground.tree) if "/" not in path]
    texts = (content.decode(errors="replace") for _, content in ground.workspace.read_many(ground.tree, _CONFIGURATION))
    signs = "\n".join([*top, *texts])
    scripts: list[str] = []
    with suppress(ValueError, KeyError, TypeError):
        scripts = [
            name for name in ("lint:fix", "format") if name in json.loads(ground.read("package.json") or b"")["scripts"]
        ]
    yield from (f"npm run {name}" for name in scripts)
    for sign, command in _FIXERS.items():
        if re.search(sign, signs, re.MULTILINE) and not (scripts and command.startswith("node_modules")):
            yield command


def _fixed_tree(ground: Ground, commands: list[str]) -> Tree:
    desk = ground.workspace.desk(ground.tree, ground.prover.environment)
    complaints = []
    for command in commands:
        ground.report(f"Running {command}")
        finished = ground.run(command, desk.site)
        complaint = f"`{command}` exited {finished.exit_code}: {one_line(finished.output[-250:], 250)}"
        if finished.timed_out or finished.exit_code in _CANNOT_START or "No module named" in finished.output[-250:]:
            raise SetupError(f"Install the fixer in the workflow or in `setup`, or correct `lint.fix`. {complaint}")
        if finished.exit_code:  # It may only say that some findings cannot be fixed.
            complaints.append(complaint)
    tree = desk.snapshot()
    if complaints and tree == ground.tree:
        raise NothingToDo(f"The fixers change nothing, though {complaints[0]}")
    return tree
