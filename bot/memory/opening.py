"""From the settings and the environment to a memory."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from bot.config.settings import MemorySettings
from bot.core.secrets import Secrets
from bot.core.text import short_digest
from bot.llm.endpoint import OPENAI_URL
from bot.memory.embeddings import Embedder
from bot.memory.lines import FileStore
from bot.memory.memory import Memory
from bot.memory.postgres import URL_VARIABLE, PostgresStore
from bot.memory.protocol import MemoryStore
from bot.workspace.checkout import Repository

_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:(?!//))(.+?)(?:\.git)?/*")


def open_memory(
    settings: MemorySettings, secrets: Secrets, variable: Callable[[str], str], repository: str, embedded: MemoryStore
) -> Memory | None:
    """Nothing is read or contacted until the memory is used. `variable` reads the environment."""
    if settings.store == "none":
        return None
    store = embedded
    if settings.store == "postgres":
        store = PostgresStore(variable(URL_VARIABLE), repository.casefold(), shares=settings.share)
    base_url = variable("OPENAI_BASE_URL") or OPENAI_URL
    embedder = Embedder(settings.embeddings, base_url, variable("OPENAI_API_KEY")) if settings.embeddings else None
    return Memory(store, settings, secrets, embedder)


def local_memory(checkout: Path, settings: MemorySettings, secrets: Secrets, state: Path) -> Memory | None:
    """Clones of one hosted repository share their lessons."""
    name = hosted_name(origin_of(checkout)) or str(checkout)
    store = FileStore(state / f"lessons-{short_digest(name)}.jsonl")
    return open_memory(settings, secrets, lambda name: os.environ.get(name, "").strip(), name, store)


def origin_of(checkout: Path) -> str:
    return Repository.at(checkout).git.text("config", "--get", "remote.origin.url", accept=(0, 1))


def hosted_name(url: str) -> str | None:
    """OWNER/NAME, as the action knows the repository."""
    found = _HOSTED.fullmatch(url)
    return found[1].casefold() if found else None
