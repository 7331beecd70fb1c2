"""Small helpers for text: shortening, counting and hashing."""

import hashlib
import re

_FAILURE = re.compile(r"\b(FAIL(ED|URE)?|ERROR|[Ee]rror:|panic(ked)?|Traceback|not ok)|\w(Error|Exception)\b|^E {2,}")
_LONGEST_LINE = 240


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text[: limit * 20].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def excerpt(text: str, limit: int) -> str:
    """Shorten to about `limit` characters. Keep the head, the tail, and the lines that report a failure."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 4], text[len(text) - limit // 2 :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    middle = text[len(head) : len(text) - len(tail)]
    failures: list[str] = []
    room = limit // 4
    for line in dict.fromkeys(line[:_LONGEST_LINE] for line in middle.splitlines()):
        if len(line) < room and _FAILURE.search(line):
            failures.append(line)
            room -= len(line) + 1
    if not failures:
        return f"{head}\n[… {len(middle):,} characters left out …]\n{tail}"
    return "\n".join([head, f"[… {len(middle):,} characters left out, except these lines:]", *failures, "[…]", tail])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def short_digest(text: str) -> str:
    """Return a short hash. Checkpoints, status comments and folder names store it, so it must not change."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
