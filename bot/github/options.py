"""What the action's inputs, or the flags of `miracle event`, say."""

from collections.abc import Mapping
from dataclasses import dataclass

MODES = ("all", "work", "publish", "verify")
DEFAULT_CONFIG = ".github/miracle.yml"  # As in `settings_file`, which is too slow to import for a skipped event.


@dataclass(frozen=True)
class Options:
    mode: str
    config: str | None
    overrides: Mapping[str, object]
