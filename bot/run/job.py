"""Where and with what a task is run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bot.config.settings import Settings
from bot.core.secrets import Secrets
from bot.memory import Memory


@dataclass(frozen=True)
class Progress:
    state: str
    message: str


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "miracle"


@dataclass(frozen=True)
class Job:
    checkout: Path
    out: Path
    state: Path  # Plain files that belong to this one task. The caller may carry them between machines.
    settings: Settings
    secrets: Secrets
    api_key: str = field(default="", repr=False)
    base_url: str = ""
    progress: Callable[[Progress], None] = lambda progress: None
    cache: Path = field(default_factory=user_cache)
    memory: Memory | None = None
