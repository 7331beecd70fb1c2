"""The `lint` chore: run the project's own fixers and formatters, with no model."""

from bot.chores.context import ChoreContext
from bot.chores.finding import ChoreFinding, NothingToDo, changed_lines, prove_change, still_wanted, with_remarks
from bot.config.settings import Chore
from bot.core.errors import SetupError
from bot.core.result import Result
from bot.core.scripts import remembering_failure
from bot.core.text import one_line
from bot.guard import is_protected
from bot.languages.manifests import ECOSYSTEMS, fixers
from bot.run.job import Job
from bot.workspace import Tree

_CANNOT_START = (126, 127)


def find_lint(chore: Chore, context: ChoreContext, declined: set[str]) -> ChoreFinding:
    settings, workspace = context.job.settings, context.workspace
    commands = [settings.lint.fix] if settings.lint.fix else fixers(workspace, context.tree)
    if not commands:
        raise NothingToDo("The project configures no fixer that Miracle knows. Name yours in `lint.fix`.")
    fixed = _fixed_tree(context, commands)
    # Files that a fixer adds are its caches, so they are left out.
    changed = (change.path for change in workspace.changes(context.tree, fixed) if change.status == "modified")
    allowed = {path for path in changed if not is_protected(path, settings.guardrails)}
    declined &= allowed
    paths = still_wanted(allowed, declined, if_none="The fixers change nothing.")[: settings.guardrails.max_files]
    tree = workspace.graft(context.tree, fixed, paths)

    def fix(job: Job) -> Result:
        result = prove_change(context, job, tree, "Apply the project's lint fixes", *commands)
        return with_remarks(result, fixer=(f"The changes were made by `{each}`, with no model." for each in commands))

    return ChoreFinding(paths, fix, detail=changed_lines(workspace.compare(context.tree, tree).diff))


def _fixed_tree(context: ChoreContext, commands: list[str]) -> Tree:
    working_copy = context.workspace.working_copy(context.tree, context.prover.environment)
    complaints = []
    for command in commands:
        context.report(f"Running {command}")
        finished = context.run(remembering_failure(command), working_copy.dirs)
        complaint = f"`{command}` exited {finished.exit_code}: {one_line(finished.output[-250:], 250)}"
        is_missing = any(text in finished.output[-250:] for each in ECOSYSTEMS for text in each.missing_tool_errors)
        if finished.timed_out or finished.exit_code in _CANNOT_START or is_missing:
            raise SetupError(f"Install the fixer in the workflow or in `setup`, or correct `lint.fix`. {complaint}")
        if finished.exit_code:  # This may only mean that some findings have no automatic fix.
            complaints.append(complaint)
    tree = working_copy.snapshot()
    if complaints and tree == context.tree:
        raise NothingToDo(f"The fixers change nothing, though {complaints[0]}")
    return tree
