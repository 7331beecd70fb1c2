"""Joins the pieces of a streamed message, including fields that only its vendor knows."""

from io import StringIO
from typing import Any

from bot.llm.protocol import Json

_PROSE = {"content", "text", "refusal", "arguments", "thinking", "summary", "reasoning", "reasoning_content"}


def merge(whole: Json, delta: Json) -> None:
    """Add `delta` to `whole`. Prose grows in buffers, which `joined` turns into text."""
    for key, piece in delta.items():
        present = whole.get(key)
        if piece is None or (key in whole and piece == ""):
            continue
        if isinstance(piece, list) or isinstance(present, list):
            whole[key] = _extended(
                present if isinstance(present, list) else _extended([], _as_parts(present)), _as_parts(piece)
            )
        elif isinstance(piece, dict):
            merge(present if isinstance(present, dict) else _emptied(whole, key), piece)
        elif isinstance(piece, str) and key in _PROSE:
            whole[key] = present if isinstance(present, StringIO) else StringIO()
            whole[key].write(piece)
        elif isinstance(piece, str) and isinstance(present, str) and piece != present:
            whole[key] = present + piece  # Labels such as `role` are repeated, but a signature may come in pieces.
        else:
            whole[key] = piece


def joined(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: joined(each) for key, each in value.items()}
    if isinstance(value, list):
        return [joined(each) for each in value]
    return value.getvalue() if isinstance(value, StringIO) else value


def _emptied(whole: Json, key: str) -> Json:
    empty: Json = {}
    whole[key] = empty
    return empty


def _as_parts(value: Any) -> list[Any]:
    """Mistral sends `content` now as text, now as a list of parts."""
    if isinstance(value, list):
        return value
    return [{"type": "text", "text": text}] if (text := joined(value)) else []


def _extended(parts: list[Any], pieces: list[Any]) -> list[Any]:
    for piece in pieces:
        if not isinstance(piece, dict):
            parts.append(piece)
            continue
        if not (parts and isinstance(parts[-1], dict) and _continues(parts[-1], piece)):
            parts.append({})
        merge(parts[-1], piece)
    return parts


def _continues(part: Json, piece: Json) -> bool:
    """OpenRouter sends one block of `reasoning_details` as many entries, with the signature in the last."""
    labels = ("type", "index", "id")
    is_same = all(part[key] == piece[key] for key in labels if None not in (part.get(key), piece.get(key)))
    has_prose = any(piece.get(key) for key in _PROSE)
    return is_same and not _PROSE.isdisjoint(part) and not (has_prose and part.get("signature"))
