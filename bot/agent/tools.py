"""Carrying out one call from the model."""

from bot.agent import calls, files, scaffold, steps
from bot.agent.calls import Call, Refusal
from bot.agent.scratch import Intent, scratch_files
from bot.agent.scripted import run_ready_steps
from bot.agent.work import RunContext, State, Stop, Work
from bot.core.rendering import render
from bot.core.result import Outcome
from bot.core.text import counted, excerpt, one_line
from bot.guard import assess_command, assess_patch, is_protected
from bot.workspace import Patch, Tree

LOW_CONFIDENCE = 0.4
OUTPUT_CHARACTERS = 6000

_NEED_A_PLAN = (calls.Edit, calls.Write, calls.Delete, calls.FinishStep, calls.SubmitTests, calls.SubmitFix)


def carry_out(bench: RunContext, work: Work, state: State, call: Call) -> str:
    """What the model is told. Raises `Refusal`, or `Stop` when the call ends the run."""
    if state is State.PLAN and isinstance(call, _NEED_A_PLAN):
        raise Refusal("call submit_plan first.")
    if state is State.REPRODUCE and isinstance(call, calls.SubmitFix):
        raise Refusal("call submit_tests first, with a failing test or a reason why none fits.")
    if state is not State.PLAN:
        scaffold.arrange(bench, work, call)
    tools = _Tools(bench, work, state)
    answer: str = getattr(tools, call.name)(call)
    return answer


def current_tree(bench: RunContext, work: Work) -> Tree:
    """The desk's files, without scratch."""
    return tree_and_scratch(bench, work)[0]


def tree_and_scratch(bench: RunContext, work: Work) -> tuple[Tree, list[str]]:
    everything = bench.workspace.compare(bench.start, bench.working_copy.snapshot())
    intent = Intent(work.planned, work.written, work.commands)
    scratch = scratch_files(bench.workspace, everything, intent, bench.prover.is_test_side)
    return bench.workspace.graft(everything.tree, bench.start, scratch) if scratch else everything.tree, scratch


def guard_setup(bench: RunContext, tree: Tree) -> None:
    """Testing a tree may run `setup` on it, with the network, which would install what its manifests name."""
    if not bench.settings.setup:
        return
    patch = bench.workspace.compare(bench.start, tree)
    assessment = assess_patch(bench.workspace, patch, bench.settings.guardrails, bench.secrets)
    if assessment.refusals:  # A refused patch has not been searched for dependencies.
        raise Refusal(assessment.refusals[0].message)
    bench.require_approval("A new dependency", (each for each in assessment.approvals if each.kind == "dependency"))


def syntax_errors(bench: RunContext, patch: Patch) -> list[str]:
    paths = [change.path for change in patch.changes if change.new_mode.startswith("100")]
    old = dict(bench.workspace.read_many(patch.base, paths))
    return [
        f"{path}: {problem}"
        for path, content in bench.workspace.read_many(patch.tree, paths)
        if (problem := files.new_syntax_error(path, old.get(path), content))
        if not (bench.prover.is_test_side(path) and _may_be_broken_on_purpose(path))
    ]


def _may_be_broken_on_purpose(test_side_path: str) -> bool:
    folders = set(test_side_path.split("/")[:-1])
    return bool(folders & {"data", "fixtures", "testdata", "resources"}) or (
        bool(folders) and not test_side_path.endswith(".py")
    )


class _Tools:
    """One method for each tool, under the tool's name."""

    def __init__(self, bench: RunContext, work: Work, state: State) -> None:
        self._bench, self._work, self._state = bench, work, state
        self._given = work.given or bench.start

    def read(self, call: calls.Read) -> str:
        self._bench.report(f"Reading {call.path}")
        return files.read(self._bench.working_copy, call.path, call.start, call.end)

    def search(self, call: calls.Search) -> str:
        self._bench.report(f"Searching for {one_line(call.query, 80)}")
        return files.search(self._bench.workspace, self._bench.working_copy.snapshot(), call.query)

    def edit(self, call: calls.Edit) -> str:
        return self._changed(call.path, files.edit(self._bench.working_copy, call.path, call.old, call.new))

    def write(self, call: calls.Write) -> str:
        return self._changed(call.path, files.write(self._bench.working_copy, call.path, call.content, call.append))

    def delete(self, call: calls.Delete) -> str:
        return self._changed(call.path, files.delete(self._bench.working_copy, call.path))

    def run(self, call: calls.Run) -> str:
        bench = self._bench
        assessment = assess_command(call.command, bench.settings.guardrails)
        if assessment.refusals:
            raise Refusal(assessment.refusals[0].message)
        bench.require_approval("A command", assessment.approvals)
        bench.report(f"Running {one_line(call.command, 100)}")
        self._work.commands.append(call.command)
        timeout = min(call.timeout, calls.LONGEST_TIMEOUT)
        network = any(each.kind == "network" for each in assessment.approvals)
        done = bench.sandbox.run(call.command, bench.working_copy.dirs, timeout=timeout, network=network)
        notes = [f"[stopped after {timeout:g} s]" if done.timed_out else f"[exit {done.exit_code}]"]
        if network:
            notes.append("[The proof does not see what this installed: declare dependencies in the project's files.]")
        if self._state is State.PLAN and self._undo_early_edits():
            notes.append("[Its changes to the repository were undone: call submit_plan before you edit.]")
        return "\n".join(filter(None, [excerpt(done.output, OUTPUT_CHARACTERS).rstrip(), *notes]))

    def run_tests(self, call: calls.RunTests) -> str:
        self._bench.report(f"Running {one_line(' '.join(call.select), 100) or 'the tests'}")
        tree = current_tree(self._bench, self._work)
        guard_setup(self._bench, tree)
        trial = self._bench.prover.try_tests(tree, call.select)
        return render("prompts/trial.md", trial=trial)

    def submit_plan(self, call: calls.SubmitPlan) -> str:
        if self._work.plan and self._work.plan.supplied:
            return "The plan was supplied, and stays as it is. Go on with its pending steps."
        plan = steps.accepted_plan(call)
        self._work.adopt(plan)
        if plan.confidence < LOW_CONFIDENCE:
            question = call.question.strip() or render("prompts/default_question.md", plan=plan)
            raise Stop(Outcome.NEEDS_INFO, "The model is not sure what is being asked for.", question)
        self._bench.report(f"Planned {counted(len(plan.steps), 'step')}: {one_line(plan.approach, 100)}")
        left = [step.id for step in plan.steps if step.status == "for_maintainer"]
        return "Accepted." + (f" Do not carry out {', '.join(left)}: the maintainer deploys." if left else "")

    def finish_step(self, call: calls.FinishStep) -> str:
        steps.finish_step(self._bench, self._work, call.id, current_tree(self._bench, self._work))
        self._bench.report(f"Finished step {call.id}")
        return render("prompts/recorded.md", ran=run_ready_steps(self._bench, self._work))

    def submit_tests(self, call: calls.SubmitTests) -> str:
        bench, work = self._bench, self._work
        patch = bench.workspace.compare(bench.start, current_tree(bench, work))
        tests = bench.workspace.graft(self._given, patch.tree, filter(bench.prover.is_test_side, patch.paths))
        reason, answer = call.reason.strip(), "Noted: no test."
        if tests != self._given or not reason:  # Models also fill `reason` in when they have written a test.
            try:
                reason, answer = "", self._see_tests_fail(patch, tests)
            except Refusal:
                if not reason:
                    raise
        work.no_test_reason, work.tests = reason or None, tests
        return answer

    def submit_fix(self, call: calls.SubmitFix) -> str:
        self._bench.working_copy.snapshot()  # Refuses files that are too large to take.
        self._work.title, self._work.summary = one_line(call.title, 120), excerpt(call.summary.strip(), 10_000)
        return "Submitted."

    def give_up(self, call: calls.GiveUp) -> str:
        question = call.question.strip() or None
        outcome = Outcome.NEEDS_INFO if question else Outcome.GAVE_UP
        raise Stop(outcome, f"The model stopped: {one_line(call.reason, 1000)}", question)

    def _changed(self, path: str, answer: str) -> str:
        relative = self._bench.working_copy.relative(path)
        self._work.written.add(relative)
        self._bench.report(one_line(answer))
        if is_protected(relative, self._bench.settings.guardrails):
            return f"{answer} This path is protected: a patch that changes it cannot be published."
        if self._is_beyond_patches(relative):
            return f"{answer} Git ignores this file, or did not track it: the patch and the proof will not have this."
        return answer

    def _is_beyond_patches(self, path: str) -> bool:
        workspace, working_copy = self._bench.workspace, self._bench.working_copy
        if workspace.read(self._bench.start, path) is not None or working_copy.read(path) is None:
            return False
        return workspace.read(working_copy.snapshot(), path) is None

    def _undo_early_edits(self) -> bool:
        if current_tree(self._bench, self._work) == self._given:
            return False
        self._bench.working_copy.restore(self._given)
        return True

    def _see_tests_fail(self, patch: Patch, tests: Tree) -> str:
        bench = self._bench
        if errors := syntax_errors(bench, bench.workspace.compare(self._given, tests)):
            raise Refusal(f"a test that does not parse shows nothing. {errors[0]}")
        guard_setup(bench, patch.tree)
        bench.report("Checking that the tests fail without the fix")
        trial = bench.prover.reproduce(bench.start, patch.tree)
        if not (trial.new_failures or trial.old_failures) and bench.start != bench.base:
            # On a pull request, its earlier commits may hold the fix already.
            trial = bench.prover.reproduce(bench.base, patch.tree)
        results = render("prompts/trial.md", trial=trial, reproducing=True)
        if not (trial.new_failures or trial.old_failures):
            advice = "no test fails without the fix. Write one that does, or give a `reason` why none fits."
            raise Refusal(f"{advice}{chr(10) if trial.problem else ' '}{results}")
        bench.report(f"Reproduced: {counted(len(trial.new_failures or trial.old_failures), 'test')} failing")
        return f"Accepted. Without the fix: {results}"
