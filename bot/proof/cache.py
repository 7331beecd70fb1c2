"""Keeps base runs, and how long each test file takes, on disk. A file that cannot be read counts as absent."""

import hashlib
import logging
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Generic, Literal, TypeVar

from pydantic import NonNegativeFloat, TypeAdapter

from bot.core.atomic import write_file
from bot.core.errors import WriteError
from bot.suites import Case, SuiteRun

logger = logging.getLogger(__name__)

_MOST_FILES = 50  # Of each kind.
Value = TypeVar("Value")


@dataclass(frozen=True)
class _Stored(Generic[Value]):
    format: Literal[1]  # Raise it whenever a field of `SuiteRun` or `Case` changes its meaning.
    key: str
    value: Value


_RUN = TypeAdapter(_Stored[SuiteRun])
_DURATIONS = TypeAdapter(_Stored[dict[str, NonNegativeFloat]])


def cache_key(*parts: str) -> str:
    """The names of the stored fields are part of the key, so that a run with other fields is never read."""
    names = [field.name for field in (*fields(SuiteRun), *fields(Case))]
    return hashlib.sha256(repr([*names, *parts]).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path | None

    def run(self, key: str) -> SuiteRun | None:
        return self._load("base", _RUN, key)

    def store_run(self, key: str, run: SuiteRun) -> None:
        self._store("base", _RUN, key, replace(run, output=""))

    def durations(self, key: str) -> dict[str, float]:
        return self._load("durations", _DURATIONS, key) or {}

    def store_durations(self, key: str, seconds: dict[str, float]) -> None:
        self._store("durations", _DURATIONS, key, seconds)

    def _load(self, kind: str, shape: TypeAdapter[_Stored[Value]], key: str) -> Value | None:
        if not self.folder:
            return None
        try:
            stored = shape.validate_json((self.folder / f"{kind}-{key}.json").read_bytes())
        except (OSError, ValueError):
            return None
        return stored.value if stored.key == key else None

    def _store(self, kind: str, shape: TypeAdapter[_Stored[Value]], key: str, value: Value) -> None:
        if not (folder := self.folder):
            return
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_file(folder / f"{kind}-{key}.json", shape.dump_json(_Stored(1, key, value)), follow_link=False)
            for old in sorted(folder.glob(f"{kind}-*.json"), key=lambda path: path.stat().st_mtime)[:-_MOST_FILES]:
                old.unlink(missing_ok=True)
        except (OSError, ValueError, WriteError) as error:
            logger.warning("The cache was not written: %s", error)
