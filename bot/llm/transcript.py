"""Writes, reads and replays `transcript.jsonl`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from bot.core.atomic import write_file
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.llm.protocol import Item, Reply, Tool, ToolResult

FORMAT = 1
MAX_BYTES = 100_000_000
_ITEM: TypeAdapter[Item] = TypeAdapter(Item)


def write_transcript(path: Path, items: Iterable[Item], secrets: Secrets) -> None:
    entries = [{"format": FORMAT}, *(item.model_dump(exclude={"raw", "was_accepted"}) for item in items)]
    lines = "".join(json.dumps(secrets.redact_json(entry)) + "\n" for entry in entries)
    write_file(path, lines.encode(), follow_link=False)


def read_transcript(path: Path) -> list[Item]:
    remedy = "Give --replay the transcript.jsonl of an earlier run."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path} is larger than {MAX_BYTES:,} bytes. {remedy}")
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise SetupError(f"{path} cannot be read ({error.strerror}). {remedy}") from None
    items = []
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line) if line.strip(b"\xef\xbb\xbf \t") else {"format": FORMAT}
            if "format" not in entry:
                items.append(_ITEM.validate_python(entry))
            elif entry["format"] > FORMAT:
                raise SetupError(f"{path} has format {entry['format']}, and this Miracle reads {FORMAT}. Upgrade it.")
        except (ValueError, TypeError, RecursionError):
            raise SetupError(f"{path}, line {number}: this is no transcript entry in UTF-8. {remedy}") from None
    return items


class Replay:
    """A model that returns the recorded replies in order, whatever it is asked. It uses no tokens."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._replies: list[Reply] = []
        for item in read_transcript(path):
            if isinstance(item, Reply):
                self._replies.append(item.model_copy(update={"was_accepted": True}))
            elif isinstance(item, ToolResult) and item.failed and self._replies:
                self._replies[-1] = self._replies[-1].model_copy(update={"was_accepted": False})

    def skip(self, count: int) -> None:
        del self._replies[:count]

    def reply(self, name: str, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float) -> Reply:
        if not self._replies:
            raise MiracleError(
                f"The run needs more replies than {self._path.name} holds. "
                "Replay it on the commit and with the settings that it was recorded with."
            )
        return self._replies.pop(0).model_copy(update={"usage": Usage(requests=1)})
