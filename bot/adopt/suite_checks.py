"""The checks of `miracle doctor` that run the project's tests: as its workflow would, or else as it is installed."""

import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from bot.adopt.checks import NOTE, OK, WRONG, Check
from bot.adopt.ci import WORKFLOWS, CiJob, WorkflowStep, read_jobs
from bot.adopt.comparison import TestSetup, compare, error_line
from bot.adopt.context import context_of
from bot.adopt.steps import copied_steps, title_of
from bot.adopt.trial import SetupTrial, Trials, can_be_tried, silent_ports
from bot.config.settings import SandboxSettings, Settings
from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.proof.judge import TOLERATED_SHARE
from bot.sandbox import open_sandbox
from bot.suites import Status
from bot.workspace import open_workspace

_SHOWN_FAILURES = 3


def check_tests(checkout: Path, settings: Settings, report: Callable[[str], None], comparing: bool) -> Iterator[Check]:
    subject = "sandbox"
    try:
        with open_sandbox(settings.sandbox, checkout) as sandbox, open_workspace(checkout) as workspace:
            yield from _sandbox_checks(settings.sandbox)
            subject = "tests"
            is_settled = yield from _as_the_workflow(Trials.of_clone(workspace, report), settings)
            if is_settled and not comparing:
                return
            trials = Trials(workspace, workspace.working_tree(), report)
            trial = trials.attempt(settings, workspace.environment(trials.tree))
            yield _check(trial, "Checked only the local install, not a fresh clone.", comparing)
            if comparing and not trial.failure:
                subject = "compare"
                yield compare(TestSetup(workspace, trials.tree, trial.environment, settings, sandbox), trial.run)
    except MiracleError as error:
        yield Check(subject, WRONG, str(error))
        if subject == "sandbox":
            yield Check("tests", NOTE, "They were not run, since there is no sandbox.")


def _as_the_workflow(trials: Trials, settings: Settings) -> Generator[Check, None, bool]:
    """Try the steps before Miracle's, and then its own set-up. Return whether that says if the workflow works."""
    checkout = trials.workspace.checkout
    if not (ci := _miracles_job(checkout)):
        return False
    left_out: list[str] = []
    steps = copied_steps(ci, checkout, left_out)
    env = {name: value for name, value in context_of(ci)["env"].items() if isinstance(value, str)}
    trial = trials.from_clone(settings, steps, env)
    untried = [*left_out, *(f"The step `{title_of(each)}` was not tried." for each in steps if not can_be_tried(each))]
    untried += [f"The service on port {port} was not tried." for port in silent_ports(settings.sandbox.ports)]
    untried += ["This machine lacks a program that runners may have."] * bool(
        trial.failure and trial.failure.lacks_program
    )
    scope = " ".join([f"Tried {WORKFLOWS}/{ci.file} from a fresh clone, with this machine's toolchains.", *untried])
    check = _check(trial, scope, comparing=False)
    is_settled = check.status is not WRONG or not untried
    yield check if is_settled else replace(check, status=NOTE)
    return is_settled


def _miracles_job(checkout: Path) -> CiJob | None:
    """The job that runs the tests, with only the steps that come before Miracle's."""

    def is_ours(step: WorkflowStep) -> bool:
        is_named = "miracle@" in step.uses.lower() or "api-key" in step.inputs
        return is_named and step.inputs.get("mode") != "publish"

    jobs = [ci for ci in read_jobs(checkout, with_ours=True)[0] if any(map(is_ours, ci.job.steps))]
    jobs = [ci for ci in jobs if ci.file.startswith("miracle") or "miracle@" in str(ci.job.steps).lower()]
    if not (ci := max(jobs, key=lambda ci: (ci.file == "miracle.yml", "api-key" in str(ci.job.steps)), default=None)):
        return None
    before = tuple(takewhile(lambda step: not is_ours(step), ci.job.steps))
    return replace(ci, job=ci.job.model_copy(update={"steps": before}))


def _sandbox_checks(settings: SandboxSettings) -> Iterator[Check]:
    if settings.chosen_kind == "none":
        yield Check("sandbox", NOTE, "`none` lets the tests and the model do all that you can. Prefer bubblewrap.")
    else:
        yield Check("sandbox", OK, f"{settings.chosen_kind} starts.")
    if unset := [name for name in settings.env if "=" not in name and name not in os.environ]:
        yield Check("sandbox", NOTE, f"`sandbox.env` names {', '.join(unset)}, not set here. Export what is needed.")
    for port in silent_ports(settings.ports):
        yield Check("sandbox", NOTE, f"Nothing listens on port {port} here. Start it, if the tests need it.")


def _check(trial: SetupTrial, scope: str, comparing: bool) -> Check:
    lines = explain(trial).splitlines()
    has_only_skips = not (trial.failure or trial.run.problem or trial.run.stale or trial.counts[Status.FAILED])
    status = WRONG if not (trial.works or has_only_skips) else NOTE if lines[1:] else OK
    lines += [f"Installed with `{command}`." for command in trial.commands]
    if trial.counts[Status.FAILED] and not (comparing or trial.lacks_dependencies):
        lines.append("If they pass on their own, `miracle doctor --compare` finds what the sandbox keeps from them.")
    return Check("tests", status, "\n".join([*lines, scope]))


def explain(trial: SetupTrial) -> str:
    """How the trial ended. Any line after the first is something that the user should know."""
    run, counts = trial.run, trial.counts
    if trial.failure or run.problem or run.stale:
        return str(trial.failure or run.problem or run.stale)
    failed = [case for case in run.cases.values() if case.status is Status.FAILED]
    lines = [trial.tally if run.command else "There are no tests yet."]
    lines += [f"  {one_line(case.id, 100)}: {error_line(case.message)}" for case in failed[:_SHOWN_FAILURES]]
    if failed:
        lines.append(
            "A test that already fails guards nothing, but proofs go on."
            if trial.works
            else "Too few pass to prove a patch."
        )
    elif not counts[Status.PASSED]:
        lines.append("Nothing guards a patch. If there are tests, set `test.directory` or `test.command`.")
    elif counts[Status.SKIPPED] > TOLERATED_SHARE * len(run.cases):
        lines.append("A skipped test guards nothing. If they lack a package or a service, add it to the set-up.")
    elif run.exit_code:
        lines.append(f"It exits with {run.exit_code} all the same, as for a coverage threshold. Run it to see why.")
    lines += [str(failure).splitlines()[0].removesuffix(" Its output ends:") for failure in trial.partial_failures]
    lines += [f"Not run: {suite}. {why}" for suite, why in run.unusable.items()]
    return "\n".join(lines)
