"""Keeps base runs on disk. A file that cannot be read or written is only a run that has to be made."""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from bot.suites import SuiteRun

logger = logging.getLogger(__name__)

KEPT_RUNS = 50


@dataclass(frozen=True)
class _Stored:
    format: Literal[1]
    key: str
    run: SuiteRun


_JSON = TypeAdapter(_Stored)


def cache_key(parts: Sequence[str]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()


def load_run(folder: Path, key: str) -> SuiteRun | None:
    try:
        stored = _JSON.validate_json((folder / f"base-{key}.json").read_bytes())
    except (OSError, ValueError):
        return None
    return stored.run if stored.key == key else None


def store_run(folder: Path, key: str, run: SuiteRun) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, "run")
            draft.write_bytes(_JSON.dump_json(_Stored(1, key, run)))
            draft.replace(folder / f"base-{key}.json")
        for old in sorted(folder.glob("base-*.json"), key=lambda path: path.stat().st_mtime)[:-KEPT_RUNS]:
            old.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        logger.warning("The base run was not cached: %s", error)
