"""`verify`: the proof alone, with no model."""

from contextlib import ExitStack
from functools import partial

from bot.agent.work import State
from bot.core.errors import OutOfTime, Stopped
from bot.core.result import Outcome, Result
from bot.core.task import Revisions
from bot.proof import Clock, Prover
from bot.run.budget import out_of_time, stopping_at
from bot.run.job import Job
from bot.run.outputs import RunLog
from bot.run.own_files import own_files
from bot.run.results import Fields, error_fields, judgement_fields, patch_fields, proof_commands, with_absent_submodules
from bot.sandbox import open_sandbox
from bot.workspace import Patch, Workspace, open_workspace


def verify(job: Job, *, revisions: Revisions | None = None, base: str = "HEAD", patch: bytes | None = None) -> Result:
    """Prove a change, reporting to `job.progress`. Never raises: an error is a result too.

    The change is `revisions`, or else `patch` on HEAD, or else the working tree.
    The last two are compared with the merge base of `base` and HEAD. The result is also written to `job.out`.
    """
    run_log = RunLog(job)
    found: Fields = {}
    try:
        with run_log.recording(), open_workspace(job.checkout, partial(own_files, job.out)) as workspace:
            commit = revisions.base if revisions else workspace.merge_base(base)
            change = _change(workspace, commit, revisions, patch)
            found = patch_fields(change)
            result = _prove(job, run_log, workspace, commit, change)
    except (Exception, KeyboardInterrupt) as error:
        result = Result(**error_fields(error) | found)
    return run_log.finish(result)


def _prove(job: Job, run_log: RunLog, workspace: Workspace, commit: str, change: Patch) -> Result:
    if not change.changes:
        reason = "There is nothing to prove: nothing differs from the base."
        return Result(outcome=Outcome.NO_CHANGE, reason=reason, base_commit=commit)
    run_log.report(f"Proving the change against {commit[:7]}")
    end = run_log.began + job.settings.budget.minutes * 60
    clock = Clock.until(end, run_log.tally)
    with ExitStack() as stack:
        sandbox = stack.enter_context(open_sandbox(job.settings.sandbox, job.checkout))
        stack.enter_context(stopping_at(end, sandbox))
        try:
            prover = Prover(workspace, sandbox, job.settings, change.base, job.cache, run_log.report, clock, change)
            stack.callback(prover.close)
            stack.callback(workspace.stop)
            run_log.enter(State.PROVE)
            judgement = prover.prove(change.tree)
        except (OutOfTime, Stopped):
            stop = out_of_time(job.settings.budget)
            return Result(outcome=stop.outcome, reason=stop.reason, base_commit=commit, **patch_fields(change))
    result = Result(
        outcome=Outcome.VERIFIED,
        reason=judgement.reason,
        commands_executed=tuple(proof_commands(judgement)),
        base_commit=commit,
        sandbox=sandbox.kind,
        **judgement_fields(judgement) | patch_fields(change),
    )
    return with_absent_submodules(result, workspace, change.tree)


def _change(workspace: Workspace, commit: str, revisions: Revisions | None, patch: bytes | None) -> Patch:
    if revisions:
        old, new = (workspace.commit_tree(ref, revisions.repository) for ref in (commit, revisions.start))
        return workspace.compare(old, new)
    old = workspace.commit_tree(commit)
    if patch is not None:
        head = workspace.commit_tree("HEAD")
        return workspace.compare(old, workspace.apply(head, patch) if patch.strip() else head)
    return workspace.compare(old, workspace.working_tree())
