"""What a job needs before Miracle can run the project's tests."""

from dataclasses import dataclass, field
from typing import Any

from bot.languages.manifests import INSTALLERS

Entry = dict[str, Any]  # A step or a service, as a workflow holds it.

# The actions that set up toolchains. Miracle's pin replaces the project's, because their old releases do not run.
PINS = {each.action.name: each.action for each in INSTALLERS.values() if each.action and each.action.release}


@dataclass
class Recipe:
    source: str = ""  # The CI job that it was copied from, if any.
    watched: str = ""  # The name of that job's workflow.
    runner: str = "ubuntu-latest"
    checkout: dict[str, str] = field(default_factory=dict)
    steps: list[Entry] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: dict[str, Entry] = field(default_factory=dict)
    directory: str = "."
    ecosystem: str | None = None  # Starts with an installer's name. "" if unknown, None if CI runs no tests.
    ci_command: str = ""
    later: list[str] = field(default_factory=list)  # The scripts that CI runs after that command.
    notes: list[str] = field(default_factory=list)

    @property
    def script(self) -> str:
        return "\n".join(step.get("run", "") for step in self.steps)


def pinned(action: str, inputs: dict[str, str]) -> Entry:
    return {"uses": PINS[action].uses} | ({"with": inputs} if inputs else {})
