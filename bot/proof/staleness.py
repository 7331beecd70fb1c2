"""Whether the after run used something older than the patch."""

from bot.core.evidence import Finding
from bot.proof.bench import Bench
from bot.proof.first_tests import installs_nothing
from bot.proof.observed import Observed
from bot.proof.split import Split


def stale_findings(bench: Bench, split: Split, base: Observed, after: Observed) -> list[Finding]:
    if after.run.stale:
        path = next((edit.path for edit in split.sources), "")
        message = f"The tests would not run the patched code: {after.run.stale}"
        return [Finding(rule="stale_environment", path=path, message=message)]
    if bench.settings.setup:
        return []
    harmless = [] if base.cases else [edit.path for edit in split.sources if installs_nothing(edit)]
    return [
        Finding(
            rule="stale_environment",
            path=path,
            message=f"The change to `{path}` takes effect only when the project is installed or built again. "
            "Put the command that does so in the `setup` setting.",
        )
        for path in bench.builds.inputs_changed(split.trees["after"], bench.runner)
        if path not in harmless
    ]
