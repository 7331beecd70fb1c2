"""What the project's linter finds in a patch that it did not find before."""

import re
import shlex
from collections import Counter

from bot.agent.work import RunContext
from bot.core.evidence import Finding
from bot.sandbox import Finished
from bot.workspace import Patch, Tree

TIMEOUT = 300
_CANNOT_START = (126, 127)


def new_lint(bench: RunContext, patch: Patch) -> list[Finding]:
    command = bench.settings.lint.command or _detected_command(bench, patch)
    if not command:
        return []
    after = _lint(bench, patch.tree, command)
    if after.exit_code == 0:
        return []
    if after.timed_out or after.exit_code in _CANNOT_START:
        bench.report(f"The linter did not run to its end, and is passed over. Check `lint.command`: {command}")
        return []
    before = _lint(bench, patch.base, command)
    known = Counter(map(_without_numbers, before.output.splitlines()))
    findings = []
    for line in after.output.splitlines():
        known[_without_numbers(line)] -= 1
        # Where the linter complained already, only a line about a changed file is surely no mere summary.
        about_patch = before.exit_code == 0 or any(path.rpartition("/")[2] in line for path in patch.paths)
        if line.strip() and known[_without_numbers(line)] < 0 and about_patch:
            findings.append(Finding(rule="lint", path="", message=line.strip()))
    if not findings and before.exit_code == 0:
        return [Finding(rule="lint", path="", message=f"`{command}` now exits with {after.exit_code}.")]
    return findings[:20]


def _detected_command(bench: RunContext, patch: Patch) -> str | None:
    """Ruff, where the project configures it and has it in its own environment."""
    files = [change.path for change in patch.changes if change.path.endswith(".py") and change.status != "deleted"]
    configuration = dict(bench.workspace.read_many(bench.base, ["pyproject.toml", "ruff.toml", ".ruff.toml"]))
    if not files or not (b"[tool.ruff" in configuration.pop("pyproject.toml", b"") or configuration):
        return None
    check = "python -m ruff check --no-fix --no-cache --force-exclude --output-format=concise --"
    return f"python -c 'import ruff' 2>/dev/null || exit 0; {check} {shlex.join(files)}"


def _lint(bench: RunContext, tree: Tree, command: str) -> Finished:
    sandbox, environment = bench.sandbox, bench.prover.environment
    return bench.workspace.on_fresh(
        tree, environment, lambda dirs: sandbox.run(command, dirs, timeout=TIMEOUT), sandbox.enters
    )


def _without_numbers(line: str) -> str:
    return re.sub(r"\d+|\s+", "", line)
