"""What the project's linter finds in a patch that it did not find before."""

import re
from collections import Counter

from bot.agent.work import RunContext
from bot.core.evidence import Finding
from bot.languages.manifests import lint_commands
from bot.sandbox import Finished
from bot.workspace import Patch, Tree

TIMEOUT = 300


def new_lint(context: RunContext, patch: Patch) -> list[Finding]:
    changed = [change.path for change in patch.changes if change.status != "deleted"]
    given = context.settings.lint.command
    commands = [given] if given else lint_commands(context.workspace, context.base, changed)
    return [finding for command in commands for finding in _new_findings(context, patch, command)]


def _new_findings(context: RunContext, patch: Patch, command: str) -> list[Finding]:
    after = _lint(context, patch.tree, command)
    if after.exit_code == 0:
        return []
    if after.timed_out or after.exit_code in (126, 127):  # The shell could not start it.
        context.report(f"The linter did not run to its end, and is passed over. Check `lint.command`: {command}")
        return []
    before = _lint(context, patch.base, command)
    known = Counter(map(_without_numbers, before.output.splitlines()))
    findings = []
    for line in after.output.splitlines():
        known[_without_numbers(line)] -= 1
        # If the linter failed before too, count only lines that name a changed file. Others may be its summary.
        about_patch = before.exit_code == 0 or any(path.rpartition("/")[2] in line for path in patch.paths)
        if line.strip() and known[_without_numbers(line)] < 0 and about_patch:
            findings.append(Finding(rule="lint", path="", message=line.strip()))
    if not findings and before.exit_code == 0:
        return [Finding(rule="lint", path="", message=f"`{command}` now exits with {after.exit_code}.")]
    return findings[:20]


def _lint(context: RunContext, tree: Tree, command: str) -> Finished:
    sandbox, environment = context.sandbox, context.prover.environment
    return context.workspace.on_fresh(
        tree, environment, lambda dirs: sandbox.run(command, dirs, timeout=TIMEOUT), sandbox.enters
    )


def _without_numbers(line: str) -> str:
    return re.sub(r"\d+|\s+", "", line)
