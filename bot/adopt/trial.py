"""The checks of `miracle doctor` that run the project's tests."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bot.adopt import installs
from bot.adopt.checks import Check, Health
from bot.adopt.comparison import Rig, compare, gist
from bot.adopt.folder import Folder
from bot.config.settings import SandboxSettings, Settings
from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.proof.builds import Builds
from bot.proof.judge import TOLERATED_FAILURES, TOLERATED_SHARE
from bot.sandbox import open_sandbox
from bot.suites import Status, SuiteRun
from bot.workspace import open_workspace

_SHOWN_FAILURES = 3


def check_tests(checkout: Path, settings: Settings, *, comparing: bool) -> Iterator[Check]:
    with ExitStack() as stack:
        subject = "sandbox"
        try:
            sandbox = stack.enter_context(open_sandbox(settings.sandbox, checkout))
            yield from _sandbox_checks(settings.sandbox)
            subject = "tests"
            workspace = stack.enter_context(open_workspace(checkout))
            tree = workspace.working_tree()
            environment = Builds(workspace, sandbox, settings, tree, lambda message: None, ()).pristine
            rig = Rig(workspace, tree, environment, settings, sandbox)
            run = rig.run()
            yield _judged(run, Folder(checkout, settings.test.directory), comparing)
            if comparing:
                subject = "compare"
                yield from compare(rig, run)
        except MiracleError as error:
            yield Check(subject, Health.WRONG, str(error))
            if subject == "sandbox":
                yield Check("tests", Health.NOTE, "They were not run, since there is no sandbox.")


def _sandbox_checks(settings: SandboxSettings) -> Iterator[Check]:
    if settings.chosen_kind == "none":
        yield Check(
            "sandbox", Health.NOTE, "`none` lets the tests and the model do all that you can. Prefer bubblewrap."
        )
    else:
        yield Check("sandbox", Health.OK, f"{settings.chosen_kind} starts.")
    if unset := [name for name in settings.env if "=" not in name and name not in os.environ]:
        yield Check(
            "sandbox", Health.NOTE, f"`sandbox.env` names {', '.join(unset)}, not set here. Export what is needed."
        )
    for port in settings.ports:
        with socket.socket() as probe:
            probe.settimeout(2)
            if probe.connect_ex(("127.0.0.1", port)):
                yield Check(
                    "sandbox", Health.NOTE, f"Nothing listens on port {port} here. Start it, if the tests need it."
                )


def _judged(run: SuiteRun, folder: Folder, comparing: bool) -> Check:
    counts = Counter(case.status for case in run.cases.values())
    failed = [case for case in run.cases.values() if case.status is Status.FAILED]
    advice = _how_to_install(folder) if run.cannot_start or any(case.load_error for case in failed) else []
    if run.problem or run.stale:
        return Check("tests", Health.WRONG, "\n".join([str(run.problem or run.stale), *advice]))
    tally = ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status]) or "no tests"
    lines = [f"`{run.command}`: {tally}, in {run.seconds:.1f} s."]
    lines += [f"  {one_line(case.id, 100)}: {gist(case.message)}" for case in failed[:_SHOWN_FAILURES]]
    if failed and not advice and not comparing:
        advice = ["If they pass on their own, `miracle doctor --compare` finds what the sandbox keeps from them."]
    if failed and (
        not counts[Status.PASSED] or len(failed) > max(TOLERATED_FAILURES, TOLERATED_SHARE * len(run.cases))
    ):
        return Check("tests", Health.WRONG, "\n".join([*lines, "Too few pass to prove a patch.", *advice]))
    if failed:
        lines.append("A test that already fails guards nothing, but proofs go on.")
    elif not counts[Status.PASSED]:
        lines.append("Nothing guards a patch. If there are tests, set `test.directory` or `test.command`.")
    elif counts[Status.SKIPPED] > TOLERATED_SHARE * len(run.cases):
        lines.append("A skipped test guards nothing. If they lack a package or a service, add it to the set-up.")
    elif run.exit_code:
        lines.append(f"It exits with {run.exit_code} all the same, as for a coverage threshold. Run it to see why.")
    return Check("tests", Health.NOTE if lines[1:] else Health.OK, "\n".join([*lines, *advice]))


def _how_to_install(folder: Folder) -> list[str]:
    commands = [line for name in installs.ecosystems(folder) for line in installs.install_commands(name, folder)]
    return [f"If the project is not installed here yet: {' && '.join(commands)}"] if commands else []
