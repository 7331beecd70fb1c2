"""Building the `Result` of a run from the way it ended."""

import tempfile
from pathlib import Path
from typing import Any

from bot.agent.loop import TASK_CHARACTERS
from bot.agent.work import Stop, Stuck
from bot.core.errors import MiracleError, SetupError, WriteError, no_room
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.omissions import shortened
from bot.core.plan import Plan
from bot.core.result import Outcome, Result
from bot.core.text import counted, one_line
from bot.run.checkpoint import Attempt, Checkpoint
from bot.run.images import unseen_images
from bot.workspace import Patch, Tree, Workspace

Fields = dict[str, Any]


def error_result(error: BaseException) -> Result:
    return Result(**error_fields(error))


def error_fields(error: BaseException) -> Fields:
    if any(isinstance(each, KeyboardInterrupt) for each in (error, error.__cause__)):  # An import may wrap it.
        kind, reason = "cancelled", "The run was cancelled."
    elif isinstance(error, MiracleError):
        kind, reason = "setup" if isinstance(error, SetupError) else "failure", str(error)
    elif isinstance(error, OSError) and (full := no_room(error)):
        is_temporary = not error.filename or str(error.filename).startswith(tempfile.gettempdir())
        kind, reason = "failure", str(full if is_temporary else WriteError(Path(error.filename), error))
    elif isinstance(error, OSError):
        kind, reason = "failure", f"The system refused an operation ({error}). Check free space and permissions."
    else:
        kind, reason = "failure", f"Miracle has a bug ({error!r}). Please report it, with log.jsonl."
    return {"outcome": Outcome.ERROR, "reason": reason, "error": kind}


def judgement_fields(judgement: Judgement) -> Fields:
    return _fields_of(judgement, "verdict", "proof", "tests_passed", "test_output")


def patch_fields(patch: Patch) -> Fields:
    return {"patch": patch.diff, "files_modified": tuple(patch.paths)}


def proof_commands(judgement: Judgement) -> list[str]:
    return list(dict.fromkeys(run.command for run in judgement.proof.runs))


def with_absent_submodules(result: Result, workspace: Workspace, tree: Tree) -> Result:
    """If tests fail, warn of each submodule that is not checked out. Miracle does not fetch them."""
    if result.tests_passed or not result.verdict:
        return result
    absent = (path for path in workspace.submodules(tree) if not (workspace.checkout / path / ".git").exists())
    message = "This submodule is not checked out, so tests that need it cannot pass. Check it out before Miracle runs."
    found = (Finding(rule="submodule_absent", path=path, message=message) for path in absent)
    return result.model_copy(update={"warnings": (*result.warnings, *found)})


def with_what_went_unheard(result: Result, checkpoint: Checkpoint, model: str) -> Result:
    """Warn of each part of the task that did not reach this model."""
    found = [*checkpoint.work.omissions, *unseen_images(model, checkpoint)]
    if len(checkpoint.task) > TASK_CHARACTERS:
        message = f"The task has over {TASK_CHARACTERS:,} characters, so the model was not given its middle. Split it."
        found.insert(0, shortened(message))
    return result.model_copy(update={"warnings": (*found, *result.warnings)})


def final_result(
    checkpoint: Checkpoint, ending: BaseException | None, workspace: Workspace, working_tree: Tree
) -> Result:
    """Return the result with the best attempt, or else with `working_tree`, the edits that have no verdict.

    `ending` is what stopped the run, or None if it reached the state `done`.
    """
    best, work = checkpoint.best, checkpoint.work
    if best and _is_worth_publishing(best, ending):
        fields: Fields = {"outcome": Outcome.PATCHED, "reason": best.judgement.reason}
    elif isinstance(ending, Stop):
        fields = _fields_of(ending, "outcome", "reason", "question", "approvals")
    else:
        assert ending
        fields = error_fields(ending)

    commands = [*checkpoint.earlier_commands, *work.commands]
    if fields["outcome"] in (Outcome.NO_CHANGE, Outcome.AWAITING_APPROVAL):
        best = None
    fields |= _fields_of(best or work, "plan", "title", "summary", "no_test_reason")
    if best:
        fields |= judgement_fields(best.judgement) | _fields_of(best, "warnings", "model")
        commands += proof_commands(best.judgement)
    else:
        fields["warnings"] = checkpoint.warnings
    if fields["plan"]:
        fields["reason"] += _gaps_in(fields["plan"])
    return Result(
        **fields | patch_fields(workspace.compare(checkpoint.start, best.tree if best else working_tree)),
        commands_executed=tuple(commands),
        usage=checkpoint.ledger.usage,
        attempts=checkpoint.ledger.attempts,
    )


def _is_worth_publishing(best: Attempt, ending: BaseException | None) -> bool:
    """A patch that broke nothing is published even if a later attempt went wrong, unless the model gave up on it."""
    if best.judgement.verdict is Verdict.FAILED or isinstance(ending, KeyboardInterrupt):
        return False
    outcome = ending.outcome if isinstance(ending, Stop) else None
    ran_out = isinstance(ending, Stuck) or outcome is Outcome.OUT_OF_BUDGET
    return outcome is not Outcome.AWAITING_APPROVAL and (best.settled or ran_out or ending is None)


def _gaps_in(plan: Plan) -> str:
    text = ""
    if failed := plan.having("failed"):
        skipped = f", and {counted(len(skips), 'more step')} skipped" if (skips := plan.having("skipped")) else ""
        text += f" The plan is not complete: step {one_line(', '.join(step.id for step in failed))} failed{skipped}."
    if plan.left_out:
        text += f" Not in the patch, though steps name or made them: {one_line(', '.join(plan.left_out))}."
    return text


def _fields_of(source: object, *names: str) -> Fields:
    return {name: getattr(source, name) for name in names}
