"""Carrying out the model's tool calls. `calls.py` declares the tools."""

from contextlib import suppress

from pydantic import ValidationError

from bot.agent import calls, files, scaffold, steps
from bot.agent.calls import Call, Refusal
from bot.agent.scratch import scratch_files
from bot.agent.work import RunContext, State, Stop, Work
from bot.core.plan import Plan
from bot.core.rendering import render
from bot.core.result import Outcome
from bot.core.text import counted, excerpt, one_line
from bot.guard import assess_command, assess_patch, is_protected, prepare_assessment
from bot.proof.integrity import syntax_findings
from bot.workspace import Patch, PathError, Tree

LOW_CONFIDENCE = 0.4
OUTPUT_CHARACTERS = 6000

_NEED_A_PLAN = (calls.Edit, calls.Write, calls.Delete, calls.FinishStep, calls.SubmitTests, calls.SubmitFix)


def execute(context: RunContext, work: Work, state: State, call: Call) -> str:
    """Carry out a call, and return what the model is told. Raises `Refusal`, or `Stop` when the call ends the run."""
    if state is State.PLAN and isinstance(call, _NEED_A_PLAN):
        raise Refusal("call submit_plan first.")
    if state is State.REPRODUCE and isinstance(call, calls.SubmitFix):
        raise Refusal("call submit_tests first, with a failing test or a reason why none fits.")
    if state is not State.PLAN:
        scaffold.arrange(context, work, call)
    working_copy = context.working_copy
    match call:
        case calls.Read():
            context.report(f"Reading {call.path}")
            return files.read(working_copy, call.path, call.start, call.end)
        case calls.Search():
            context.report(f"Searching for {one_line(call.query, 80)}")
            return files.search(context.workspace, working_copy.snapshot(), call.query)
        case calls.Edit():
            return _changed(context, work, call.path, files.edit(working_copy, call.path, call.old, call.new))
        case calls.Write():
            return _changed(context, work, call.path, files.write(working_copy, call.path, call.content, call.append))
        case calls.Delete():
            working_copy.delete(call.path)
            return _changed(context, work, call.path, f"Deleted {call.path}.")
        case calls.Run():
            return _run(context, work, state, call)
        case calls.RunTests():
            context.report(f"Running {one_line(' '.join(call.select), 100) or 'the tests'}")
            tree = current_tree(context, work)
            _check_dependencies(context, tree)
            trial = context.prover.try_tests(tree, call.select)
            is_for_old_tests = work.tests == (work.given or context.start)  # The model has submitted none of its own.
            if trial.problem or trial.new_failures or (is_for_old_tests and trial.old_failures and not trial.fixed):
                work.failed_on = tree
            return render("prompts/trial.md", trial=trial)
    return _record_progress(context, work, call)


def _record_progress(context: RunContext, work: Work, call: Call) -> str:
    """Carry out a call with which the model hands something in, or gives up."""
    match call:
        case calls.SubmitPlan():
            return _submit_plan(context, work, call)
        case calls.FinishStep():
            steps.finish_step(context, work, call.id, current_tree(context, work))
            context.report(f"Finished step {call.id}")
            return render("prompts/recorded.md", ran=steps.run_ready_steps(context, work))
        case calls.SubmitTests():
            return _submit_tests(context, work, call)
        case calls.SubmitFix():
            context.working_copy.snapshot()  # Refuses files that are too large to take.
            if work.failed_on and work.failed_on == current_tree(context, work):
                raise Refusal("a run failed after your last edit. Read its output, then fix that or submit again.")
            work.title, work.summary = one_line(call.title, 120), excerpt(call.summary.strip(), 10_000)
            return "Submitted."
    assert isinstance(call, calls.GiveUp)
    question = call.question.strip() or None
    outcome = Outcome.NEEDS_INFO if question else Outcome.GAVE_UP
    raise Stop(outcome, f"The model stopped: {one_line(call.reason, 1000)}", question)


def current_tree(context: RunContext, work: Work) -> Tree:
    """Return the files of the working copy, without scratch files."""
    return tree_and_scratch(context, work)[0]


def tree_and_scratch(context: RunContext, work: Work) -> tuple[Tree, list[str]]:
    everything = context.workspace.compare(context.start, context.working_copy.snapshot())
    scratch = scratch_files(context.workspace, everything, work, context.prover.is_test_side)
    return context.workspace.graft(everything.tree, context.start, scratch) if scratch else everything.tree, scratch


def _check_dependencies(context: RunContext, tree: Tree) -> None:
    """Check new dependencies before a test run, since `setup` would install them with the network."""
    if not context.settings.installs_patches:
        return
    patch = context.workspace.compare(context.start, tree)
    assessment = assess_patch(context.workspace, patch, context.settings.guardrails, context.secrets)
    if assessment.refusals:  # A refused patch has not been searched for dependencies.
        raise Refusal(assessment.refusals[0].message)
    context.require_approval("A new dependency", (each for each in assessment.approvals if each.kind == "dependency"))


def syntax_errors(context: RunContext, patch: Patch) -> list[str]:
    prover = context.prover
    findings = syntax_findings(prover.executor, prover.is_test_side, patch.base, patch.tree)
    return [finding.message for finding in findings]


def _changed(context: RunContext, work: Work, path: str, answer: str) -> str:
    workspace, working_copy = context.workspace, context.working_copy
    path = working_copy.relative(path)
    work.written.add(path)
    work.failed_on = None
    context.report(one_line(answer))
    if is_protected(path, context.settings.guardrails):
        return f"{answer} This path is protected: a patch that changes it cannot be published."
    is_new = workspace.read(context.start, path) is None and working_copy.read(path) is not None
    if is_new and workspace.read(working_copy.snapshot(), path) is None:
        context.report(f"Left out of the patch, since git ignores it or did not track it: {path}")
        return f"{answer} Git ignores this file, or did not track it: the patch and the proof will not have this."
    return answer


def _run(context: RunContext, work: Work, state: State, call: calls.Run) -> str:
    assessment = assess_command(call.command, context.settings.guardrails)
    if assessment.refusals:
        raise Refusal(assessment.refusals[0].message)
    context.require_approval("A command", assessment.approvals)
    context.report(f"Running {one_line(call.command, 100)}")
    work.commands.append(call.command)
    timeout = min(call.timeout, calls.MAX_TIMEOUT)
    network = any(each.kind == "network" for each in assessment.approvals)
    done = context.sandbox.run(call.command, context.working_copy.dirs, timeout=timeout, network=network)
    notes = [f"[stopped after {timeout:g} s]" if done.timed_out else f"[exit {done.exit_code}]"]
    if network:
        notes.append("[The proof does not see what this installed: declare dependencies in the project's files.]")
    given = work.given or context.start
    if state is State.PLAN and current_tree(context, work) != given:
        context.working_copy.restore(given)
        notes.append("[Its changes to the repository were undone: call submit_plan before you edit.]")
    if done.timed_out or done.exit_code:
        with suppress(PathError):  # A file is too large. The model is told so when it submits.
            work.failed_on = current_tree(context, work)
    return "\n".join(filter(None, [excerpt(done.output, OUTPUT_CHARACTERS).rstrip(), *notes]))


def _submit_plan(context: RunContext, work: Work, call: calls.SubmitPlan) -> str:
    if work.has_supplied_plan:
        return "The plan was supplied, and stays as it is. Go on with its pending steps."
    try:
        plan = Plan.model_validate(call.model_dump()).without_deploying()
    except ValidationError as error:
        raise Refusal(f"{calls.problems(error)}.") from None
    work.adopt(plan)
    if plan.confidence < LOW_CONFIDENCE:
        question = call.question.strip() or render("prompts/default_question.md", plan=plan)
        raise Stop(Outcome.NEEDS_INFO, "The model is not sure what is being asked for.", question)
    context.report(f"Planned {counted(len(plan.steps), 'step')}: {one_line(plan.approach, 100)}")
    left = [step.id for step in plan.steps if step.status == "for_maintainer"]
    return "Accepted." + (f" Do not carry out {', '.join(left)}: the maintainer deploys." if left else "")


def _submit_tests(context: RunContext, work: Work, call: calls.SubmitTests) -> str:
    patch = context.workspace.compare(context.start, current_tree(context, work))
    given = work.given or context.start
    tests = context.workspace.graft(given, patch.tree, filter(context.prover.is_test_side, patch.paths))
    reason, answer = call.reason.strip(), "Noted: no test."
    if tests != given or not reason:  # Models also fill `reason` in when they have written a test.
        try:
            reason, answer = "", _check_tests_fail(context, patch.tree, context.workspace.compare(given, tests))
        except Refusal:
            if not reason:
                raise
    work.no_test_reason, work.tests = reason or None, tests
    return answer


def _check_tests_fail(context: RunContext, tree: Tree, tests: Patch) -> str:
    if errors := syntax_errors(context, tests):
        raise Refusal(f"a test that does not parse shows nothing. {errors[0]}")
    _check_dependencies(context, tree)
    context.report("Checking that the tests fail without the fix")
    prepare_assessment(tests.paths)
    # On a pull request, its earlier commits may hold the fix already. So the base is tried too.
    for without_fix in dict.fromkeys([context.start, context.base]):
        trial = context.prover.reproduce(without_fix, tree)
        results = render("prompts/trial.md", trial=trial, reproducing=True)
        if failures := trial.new_failures or trial.old_failures:
            context.report(f"Reproduced: {counted(len(failures), 'test')} failing")
            return f"Accepted. Without the fix: {results}"
    advice = "no test fails without the fix. Write one that does, or give a `reason` why none fits."
    raise Refusal(f"{advice}{chr(10) if trial.problem else ' '}{results}")
