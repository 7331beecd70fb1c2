"""What a job needs before Miracle can run the project's tests."""

from dataclasses import dataclass, field
from typing import Any

Entry = dict[str, Any]  # A step or a service, as a workflow holds it.

# Old releases of these no longer run, so the project's own choice of release is not kept.
PINS = {
    "actions/setup-python": ("5fda3b95a4ea91299a34e894583c3862153e4b97", "v7.0.0"),
    "actions/setup-node": ("2028fbc5c25fe9cf00d9f06a71cc4710d4507903", "v6.0.0"),
    "actions/setup-go": ("44694675825211faa026b3c33043df3e48a5fa00", "v6.0.0"),
    "actions/setup-java": ("dded0888837ed1f317902acf8a20df0ad188d165", "v5.0.0"),
}


@dataclass
class Recipe:
    source: str = ""  # The CI job that it follows, if any.
    watched: str = ""  # The name of that job's workflow.
    runner: str = "ubuntu-latest"
    checkout: dict[str, str] = field(default_factory=dict)
    steps: list[Entry] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: dict[str, Entry] = field(default_factory=dict)
    directory: str = "."
    ecosystem: str | None = None  # None until a test command is found.
    ci_command: str = ""
    later: list[str] = field(default_factory=list)  # The scripts that follow it.
    notes: list[str] = field(default_factory=list)

    @property
    def script(self) -> str:
        return "\n".join(step.get("run", "") for step in self.steps)


def pinned(action: str, inputs: dict[str, str]) -> Entry:
    return {"uses": f"{action}@{PINS[action][0]}"} | ({"with": inputs} if inputs else {})
