"""What the caller gives a run besides its task: folders, settings, keys, and where progress goes."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.config.settings import Settings
from bot.core.secrets import Secrets
from bot.core.tally import Tally
from bot.llm.access import NO_ANTHROPIC, ModelAccount, read_accounts, with_default_model
from bot.memory import Memory


@dataclass(frozen=True)
class Progress:
    state: str
    message: str


def user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "miracle"


@dataclass(frozen=True)
class Job:
    checkout: Path
    out: Path  # The folder for result.json and the other outputs.
    state: Path  # The folder for this task's checkpoint and saved plan. The caller may move it between machines.
    settings: Settings
    secrets: Secrets
    api_key: str = field(default="", repr=False)
    base_url: str = ""
    progress: Callable[[Progress], None] = lambda progress: None  # Called for each step of the run.
    cache: Path = field(default_factory=lambda: user_folder("XDG_CACHE_HOME", ".cache"))
    memory: Memory | None = None
    warn: Callable[[Progress], None] = lambda warning: None  # Called for each warning that is logged during the run.
    bar: Callable[[Tally | None], None] | None = None  # Shows a long test run. Without it, `progress` gets a line.
    anthropic: ModelAccount = NO_ANTHROPIC
    inputs: tuple[Path, ...] = ()  # Files in `out` that the run was given. They stay as they are.

    @property
    def has_key(self) -> bool:
        return bool(self.api_key or self.anthropic.key)

    def with_accounts(self, variable: Callable[[str], str | None]) -> "Job":
        """Take the model's keys and addresses from the environment. They also decide the default model."""
        general, anthropic = read_accounts(variable)
        model = with_default_model(self.settings.model, general, anthropic)
        settings = self.settings.model_copy(update={"model": model})
        return replace(self, settings=settings, api_key=general.key, base_url=general.url, anthropic=anthropic)
