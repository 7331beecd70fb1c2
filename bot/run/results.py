"""Building the `Result` of a run from the way it ended."""

from typing import Any

from bot.agent.work import Stop, Stuck, Work
from bot.core.errors import MiracleError, SetupError
from bot.core.evidence import Finding, Judgement, Verdict
from bot.core.plan import Plan
from bot.core.result import Outcome, Result
from bot.core.text import counted, one_line
from bot.run.checkpoint import Attempt, Checkpoint
from bot.workspace import Patch, Tree, Workspace

Fields = dict[str, Any]


def error_result(error: BaseException) -> Result:
    return Result(**error_fields(error))


def error_fields(error: BaseException) -> Fields:
    if isinstance(error, KeyboardInterrupt):
        kind, reason = "cancelled", "The run was cancelled."
    elif isinstance(error, MiracleError):
        kind, reason = "setup" if isinstance(error, SetupError) else "failure", str(error)
    elif isinstance(error, OSError):
        kind, reason = "failure", f"The system refused an operation ({error}). Check free space and permissions."
    else:
        kind, reason = "failure", f"Miracle has a bug ({error!r}). Please report it, with log.jsonl."
    return {"outcome": Outcome.ERROR, "reason": reason, "error": kind}


def judgement_fields(judgement: Judgement) -> Fields:
    return {name: getattr(judgement, name) for name in ("verdict", "proof", "tests_passed", "test_output")}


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
        fields = {name: getattr(ending, name) for name in ("outcome", "reason", "question", "approvals")}
    else:
        assert ending
        fields = error_fields(ending)

    commands = [*checkpoint.earlier_commands, *work.commands]
    if best and fields["outcome"] not in (Outcome.NO_CHANGE, Outcome.AWAITING_APPROVAL):
        fields |= (
            _description_fields(best)
            | judgement_fields(best.judgement)
            | {"warnings": best.warnings, "model": best.model}
        )
        commands += proof_commands(best.judgement)
        tree = best.tree
    else:
        fields |= _description_fields(work) | {"warnings": checkpoint.warnings}
        tree = working_tree
    fields["reason"] += _unfinished_steps(fields["plan"])
    if fields["plan"] and (left_out := fields["plan"].left_out):
        fields["reason"] += f" Not in the patch, though steps name or made them: {one_line(', '.join(left_out))}."
    return Result(
        **fields | patch_fields(workspace.compare(checkpoint.start, tree)),
        commands_executed=tuple(commands),
        usage=checkpoint.ledger.usage,
        attempts=checkpoint.ledger.attempts,
    )


def _is_worth_publishing(best: Attempt, ending: BaseException | None) -> bool:
    """A patch that broke nothing is published even if a later attempt went wrong, unless the model gave up on it."""
    if best.judgement.verdict is Verdict.FAILED or isinstance(ending, KeyboardInterrupt):
        return False
    if isinstance(ending, Stop) and ending.outcome is Outcome.AWAITING_APPROVAL:
        return False
    ran_out = isinstance(ending, Stuck) or (isinstance(ending, Stop) and ending.outcome is Outcome.OUT_OF_BUDGET)
    return best.settled or ran_out or ending is None


def _unfinished_steps(plan: Plan | None) -> str:
    if not (plan and (failed := plan.having("failed"))):
        return ""
    skipped = f", and {counted(len(skips), 'more step')} skipped" if (skips := plan.having("skipped")) else ""
    return f" The plan is not complete: step {one_line(', '.join(step.id for step in failed))} failed{skipped}."


def _description_fields(source: Attempt | Work) -> Fields:
    return {name: getattr(source, name) for name in ("plan", "title", "summary", "no_test_reason")}
