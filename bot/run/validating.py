"""The state `validate`: the checks on a patch that need no test run."""

import re

from bot.agent import steps, worker
from bot.agent.tools import syntax_errors, tree_and_scratch
from bot.agent.work import Stop
from bot.core.evidence import Finding
from bot.core.rendering import render
from bot.core.result import Outcome
from bot.core.text import one_line
from bot.guard import assess_patch
from bot.run.linting import new_lint
from bot.run.run import Run
from bot.workspace import Patch, Tree


def validate(run: Run) -> str:
    bench = run.bench
    bench.report("Checking the patch")
    tree, scratch = tree_and_scratch(bench, run.work)
    if scratch:
        bench.report(f"Left out as scratch: {one_line(', '.join(scratch))}")
    if tree == bench.start and not _conflicts_left(run, tree):
        raise _nothing_changed(run, scratch)
    problems = _problems(run, bench.workspace.compare(bench.start, tree))
    if not problems:
        steps.finish_remaining(bench, run.work, tree)
        return "valid"
    run.budget.count_attempt()
    run.reject(str(problems), problems[0].message)
    bench.report(f"Sent back: {one_line(problems[0].message)}")
    worker.tell(bench, run.work, render("prompts/not_valid.md", problems=problems))
    return "invalid"


def _problems(run: Run, patch: Patch) -> list[Finding]:
    bench, checkpoint = run.bench, run.checkpoint
    assessment = assess_patch(bench.workspace, patch, bench.settings.guardrails, bench.secrets)
    problems = [*assessment.refusals, *_conflicts_left(run, patch.tree)]
    problems += [Finding(rule="syntax_error", path="", message=error) for error in syntax_errors(bench, patch)]
    checkpoint.warnings = (*problems, *assessment.warnings)
    if problems:
        return problems
    bench.require_approval("The patch", assessment.approvals)
    lint = new_lint(bench, patch)
    checkpoint.warnings += tuple(lint)
    # The second time, the reviewer is told and the patch goes on.
    return lint if run.has_coder and not run.times_rejected(str(lint)) else []


def _conflicts_left(run: Run, tree: Tree) -> list[Finding]:
    return [
        Finding(rule="conflict_marker", path=path, message=f"{path} still holds conflict markers. Resolve them.")
        for path, content in run.bench.workspace.read_many(tree, run.task.conflicts)
        if re.search(rb"(?m)^(<{7} ours|>{7} base)\b", content)
    ]


def _nothing_changed(run: Run, scratch: list[str]) -> Stop:
    if run.work.plan and run.work.plan.having("failed"):
        return Stop(Outcome.GAVE_UP, "Nothing was changed.")
    found = "The model found nothing to change" if run.has_coder else "The plan's steps changed nothing"
    aside = f", apart from files that were left out as scratch: {one_line(', '.join(scratch))}" if scratch else ""
    return Stop(Outcome.NO_CHANGE, f"{found}{aside}.")
