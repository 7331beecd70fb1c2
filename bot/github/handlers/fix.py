"""The fix handler: from a label or a command to a pull request. It also plans, repairs CI and merges the base."""

from collections.abc import Sequence
from dataclasses import replace

from bot.core.errors import MiracleError
from bot.core.evidence import Verdict
from bot.core.rendering import render
from bot.core.result import Outcome, Result
from bot.core.task import Revisions, Task
from bot.git import ask_git
from bot.github.branch import (
    BranchPlan,
    CannotMove,
    plan_again,
    plan_for_pull,
    plan_for_thread,
    with_base_merged,
    with_latest_base,
)
from bot.github.ci import failures_of, reason_to_blame_base
from bot.github.client.records import Issue
from bot.github.clone import RefMoved
from bot.github.handlers.artifact import write_artifact
from bot.github.handlers.verify import prove_later_commits
from bot.github.images import with_images
from bot.github.lessons import ReviewReader, keep_lessons
from bot.github.pending import PendingCommand, keys_of
from bot.github.rebase import BranchProver, pushed_earlier
from bot.github.session import Session
from bot.github.status import Ending, StatusReporter, failure
from bot.github.storage import read_state, restore_state
from bot.github.task import FixRequest, remarks_on, request_on_issue, request_on_pull
from bot.github.thread import Thread
from bot.github.trigger import Trigger
from bot.run.checkpoint import CHECKPOINT, SAVED_PLAN, Checkpoint, load
from bot.run.job import Job
from bot.run.solve import solve

MAX_PUSHES = 2
_NO_PATCH = Result(outcome=Outcome.PATCHED, reason="")
_NOTHING_TO_PUSH = (Outcome.GAVE_UP, Outcome.OUT_OF_BUDGET, Outcome.NO_CHANGE)


def handle_fix(
    session: Session, thread: Thread, issue: Issue, trigger: Trigger, commands: Sequence[PendingCommand]
) -> Ending:
    """Build the task, run it, publish the patch and reply. Once the run has begun, an error is replied too."""
    actions, clone, is_work_job = session.actions, session.clone, session.inputs.mode == "work"

    # 1. Read what is asked, and count the run.
    said = remarks_on(thread, commands, session.triggers, session.pull_requests.branch_prefix)
    if thread.pull:
        request = request_on_pull(clone, thread, thread.pull, trigger, commands, said)
    else:
        request = request_on_issue(issue, said)
    request = request.following(thread.state, {command.verb for command in commands})
    thread.state.start_run(keys_of(commands), sender=trigger.sender_login, run_id=actions.run_id)
    thread.state.start_fix(request.digest, request.asked, request.approved, is_repair=request.is_repair)
    askers = (each.asker.login for each in commands if each.asker and not each.asker.is_bot)
    thread.state.record_commands(askers, next((each.base for each in reversed(commands) if each.base), ""))
    activity = "plan" if request.plan_only else "repair" if request.is_repair else "fix"
    status = StatusReporter(thread, clone, actions, activity)

    memory = result = state_files = None
    try:
        # 2. Set up the job, with the lessons and with what an earlier run saved.
        status.show_working("prepare")
        memory = session.open_memory(this_pull=thread.number if thread.pull else None)
        job = session.job(status.show_progress, memory)
        if memory and thread.pull:
            with thread.api.best_effort("learn from the review"):
                reviews = ReviewReader(thread.api, clone, actions.secrets)
                memory.learn(list(reviews.lessons_in(thread.number, thread.conversation())))
        restore_state(clone, actions, thread.number, job.state)
        prover = BranchProver(clone, thread.api, actions, replace(job, out=session.scratch / "proof"))

        # 3. Choose the branch, build the task and run it.
        branch, result = _choose_branch(session, prover, thread, request)
        if not result:
            demands = [] if request.plan_only else _prepare_to_publish(session, branch, status)
            result = _run_task(prover, branch, request, job, demands)
        state_files = read_state(job.state, actions.secrets)
        if thread.pull and not result.usage.requests:
            thread.state.record_no_model_call(is_repair=request.is_repair, is_bare=request.is_bare)

        # 4. Publish the patch. A work job only checks it, and leaves the push to the publish job.
        ending = _publish(session, prover, thread, request, branch, result)
    except (Exception, KeyboardInterrupt) as error:
        ending = Ending(failure(error, result))

    # 5. Reply in the status comment, and store what the next run needs.
    if is_work_job:
        ending = write_artifact(actions, thread, status, ending, state_files)
    else:
        ending = status.finish(ending, state_files)
    keep_lessons(memory, ending.result, actions, may_push=not is_work_job)
    return ending


def _plan_branch(session: Session, thread: Thread, resume_commit: str | None) -> BranchPlan:
    clone, state = session.clone, thread.state
    if thread.pull:
        return plan_for_pull(clone, thread.api, thread.pull, session.pull_requests.branch_prefix)
    route, preferred = session.route(state.asked_base), None
    if resume_commit and state.target in ("", route.target):
        preferred = resume_commit
    elif route.target == clone.default_branch:  # On any other branch, the checkout's commit is an old one.
        preferred = ask_git(session.actions.workspace, "rev-parse", "--verify", "-q", "HEAD")
    try:
        return plan_for_thread(clone, thread.api, thread.number, None, route, preferred)
    except CannotMove:
        state.forget_base()
        raise


def _prepare_to_publish(session: Session, branch: BranchPlan, status: StatusReporter) -> list[str]:
    """Raise if GitHub would refuse the branch. Return what it demands of a commit's message."""
    session.publisher.prepare(branch, None if session.inputs.mode == "work" else session.actions.token)
    rules = session.publisher.rules(branch.name, branch.target)
    if rules.wants_signature:
        status.spare_requests()
    return list(dict.fromkeys(rule.demand for rule in rules.for_messages))


def _choose_branch(
    session: Session, prover: BranchProver, thread: Thread, request: FixRequest
) -> tuple[BranchPlan, Result | None]:
    """Return where to work. If an earlier run has already pushed the fix there, return its new proof too."""
    clone, job, state = prover.clone, prover.job, thread.state
    # Resume from the old commit only if the model was already called. Otherwise a newer commit may work better.
    saved = load(Checkpoint, job.state / CHECKPOINT) if request.resume_at else None
    resume_commit = request.resume_at if saved and saved.ledger.usage.requests else None
    branch = _plan_branch(session, thread, resume_commit)

    other_thread = branch.issue if thread.pull else branch.pull and branch.pull.number
    if other_thread and thread.wait_for_earlier_run_on(other_thread, prover.actions.run_id):
        branch = plan_again(clone, thread.api, branch)

    may_be_unannounced = not request.plan_only and branch.head != state.delivered
    if may_be_unannounced and (message := pushed_earlier(clone, branch, request.digest)):
        prover.actions.log("An earlier run pushed this fix and then broke off. Proving it again, with no model.")
        return branch, prover.prove(branch, _NO_PATCH.model_copy(update={"title": message[0], "summary": message[1]}))

    resumed = with_base_merged(clone, branch, state.merged) if resume_commit else None
    branch = resumed if resumed and resumed.start == resume_commit else _merge_base_if_needed(session, branch, request)
    state.record_branch(branch)
    return branch, None


def _merge_base_if_needed(session: Session, branch: BranchPlan, request: FixRequest) -> BranchPlan:
    """Merge the base if it conflicts, or on request. Otherwise the merge would add a commit that nobody needs."""
    tip = session.clone.branch_tip(branch.target)
    try:
        merged = with_latest_base(session.clone, branch, tip, session.settings.guardrails)
    except MiracleError as error:
        if request.wants_merge:
            raise
        session.actions.annotate("warning", f"Going on without the base. {error}")
        return branch
    if not (merged.merged and (merged.conflicts or request.wants_merge)):
        return branch
    has_other_work = request.failed_run or not request.is_bare
    if has_other_work and session.publisher.rules(branch.name, branch.target).has("required_linear_history"):
        session.actions.annotate("warning", "Going on without the base, since a ruleset allows no merge commit.")
        return branch
    return merged


def _run_task(prover: BranchProver, branch: BranchPlan, request: FixRequest, job: Job, demands: list[str]) -> Result:
    """Build the task and solve it. After a CI failure or for a plain merge, the tests run first and may settle it."""
    clone, ci_run, target = prover.clone, request.failed_run, branch.target
    failures = failures_of(prover.api, ci_run.id) if ci_run else []
    has_plans = request.plan_only or request.approved or (job.state / SAVED_PLAN).exists()
    only_merges = branch.merged and request.is_bare and not (request.asked or has_plans)
    tried = prover.prove(branch, _NO_PATCH) if (ci_run or only_merges) and not branch.conflicts else None
    if tried and (tried.outcome is Outcome.ERROR or not (ci_run or tried.verdict is Verdict.FAILED)):
        return tried
    if tried and ci_run and request.is_repair:
        reason = reason_to_blame_base(prover.api, ci_run, failures, tried, target)
        if reason:
            return Result(outcome=Outcome.NO_CHANGE, reason=reason, base_commit=branch.base)

    text = render(
        "github/continued.md",
        request=request,
        branch=branch,
        target=target,
        changed=clone.changed_paths(branch.base, branch.start),
        failures=failures,
        tried=tried,
        demands=demands,
    )
    task = Task(
        text,
        branch.issue,
        Revisions(clone.path, branch.base, branch.start),
        request.plan_only,
        tests_exist=bool(ci_run or branch.merged),
        conflicts=branch.conflicts,
        omissions=request.omissions,
    )
    task = with_images(task, request, prover.actions)
    result = solve(task, job, resume=request.resume_at is not None, approved=request.approved)
    if branch.merged and result.outcome is Outcome.NO_CHANGE:  # The merge must still be proven and pushed.
        return prover.prove(branch, result)
    return result


def _publish(
    session: Session, prover: BranchProver, thread: Thread, request: FixRequest, branch: BranchPlan, result: Result
) -> Ending:
    publisher, may_push = session.publisher, session.inputs.mode != "work"
    for _ in range(MAX_PUSHES):
        judged, now = _judge_on_latest_head(prover, thread, request, branch, result)
        if judged.outcome in _NOTHING_TO_PUSH:
            return Ending(judged, prove_later_commits(session, now, prover.job))
        if judged.outcome is not Outcome.PATCHED:
            return Ending(judged)
        try:
            # A work job checks the patch too, because only it knows the model key.
            publisher.check(now, judged, prover.job.settings.guardrails, request.approved)
            return publisher.publish(now, judged, request.digest, thread.state.askers) if may_push else Ending(judged)
        except RefMoved as error:  # Someone pushed at that very moment, so try again.
            ending = Ending(failure(error, judged))
        except MiracleError as error:
            return Ending(failure(error, judged))
    return ending


def _judge_on_latest_head(
    prover: BranchProver, thread: Thread, request: FixRequest, branch: BranchPlan, result: Result
) -> tuple[Result, BranchPlan]:
    if result.outcome is not Outcome.PATCHED:
        return result, branch
    result, now = prover.rebase(branch, result, request.digest)
    thread.state.record_branch(now)
    if thread.pull and now.head != branch.head:
        thread.read_new_replies()
    if result.outcome is Outcome.PATCHED and now.pull:
        result = prover.check_earlier_work(now, result, for_ci=request.failed_run is not None)
    return result, now
