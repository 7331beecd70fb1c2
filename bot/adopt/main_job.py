"""Chooses the CI job that runs the project's main suite."""

import re
from collections.abc import Sequence

from bot.adopt.ci import WORKFLOWS, CiJob, WorkflowStep
from bot.adopt.context import context_of
from bot.adopt.expressions import text
from bot.adopt.matrix import OTHER_SYSTEM
from bot.adopt.variables import resolved_or
from bot.core.errors import SetupError
from bot.github.ci_names import ANY_TESTS, NO_TESTS, OTHER_TESTS, without_installs
from bot.languages.installer import Installer

_SIDE_JOB = re.compile(
    rf"{NO_TESTS}|{OTHER_TESTS}|\bcd\b|nightly|cron|msrv|\bmin|legacy|\bold|multiple|coverage", re.IGNORECASE
)


def main_job(jobs: Sequence[CiJob], installer: Installer | None) -> CiJob | None:
    """`installer` is the main suite's."""

    def suitability(ci: CiJob) -> tuple[int, ...]:
        actions = (step.uses.partition("@")[0].lower() for step in ci.job.steps)
        has_toolchain = installer and installer.action and any(map(installer.action.stands_for, actions))
        names_runner = installer and any(re.search(installer.test_commands, step.run) for step in ci.job.steps)
        return (
            ci.checks_changes,
            bool(names_runner or has_toolchain),
            not _SIDE_JOB.search(ci.key),
            not _SIDE_JOB.search(ci.file),
            bool(names_runner),
            "test" in ci.key.lower(),
            len(ci.job.services),
        )

    def scripts(ci: CiJob) -> list[str]:
        return [step.run.strip() for step in test_steps(ci.job.steps, installer)][-1:]

    # A job with an `environment` deploys, and may test only the thing that it deployed.
    testing = [ci for ci in jobs if _is_on_linux(ci) and not ci.job.environment and scripts(ci)]
    best = max(testing, key=suitability, default=None)
    # Jobs that differ only in their database run the same tests, so take the one that needs least.
    twins = [
        ci for ci in testing if best and (scripts(ci), suitability(ci)[:-1]) == (scripts(best), suitability(best)[:-1])
    ]
    return min(twins, key=lambda ci: len(ci.job.services), default=None)


def named_job(jobs: Sequence[CiJob], wanted: str, installer: Installer | None) -> CiJob:
    name = wanted.removeprefix(f"{WORKFLOWS}/").lower()
    fitting = [ci for ci in jobs if name in (str(ci).lower(), ci.file.lower(), ci.key.lower()) and _is_on_linux(ci)]
    if not fitting:
        known = ", ".join(dict.fromkeys(map(str, jobs))) or "none"
        raise SetupError(f"No job that runs on Linux is called `{wanted}`. The jobs in {WORKFLOWS} are: {known}.")
    return main_job(fitting, installer) or fitting[0]


def test_steps(steps: Sequence[WorkflowStep], installer: Installer | None) -> list[WorkflowStep]:
    """Those that name the test runner, or else those that speak of tests."""
    scripts = [step for step in steps if step.run]
    running = [step for step in scripts if installer and re.search(installer.test_commands, without_installs(step.run))]
    return running or [step for step in scripts if ANY_TESTS.search(f"{step.name}\n{without_installs(step.run)}")]


def _is_on_linux(ci: CiJob) -> bool:
    return not OTHER_SYSTEM.search(resolved_or("", text(ci.job.runs_on), context_of(ci)))
