"""What /proc says about a command's processes. Where there is no /proc, it says nothing."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path


def family(root: int) -> list[int]:
    """A process and all that descend from it."""
    children = defaultdict(list)
    for pid in _all():
        if fields := _status_fields(pid):
            children[int(fields[1])].append(pid)
    found = [root]
    for pid in found:
        found += children.pop(pid, ())
    return found


def marked_with(variable: str) -> list[int]:
    """The processes that were started with this `NAME=value`."""
    return [pid for pid in _all() if os.fsencode(variable) in _read(pid, "environ").split(b"\0")]


def use_more_than(pids: Iterable[int], limit: int) -> bool:
    """The quick figure counts pages that forked processes share once for each, so the slow one has to agree."""
    pids = list(pids)
    quick = _bytes(pids, "status", rb"RssAnon|RssShmem")
    return quick > limit and (_bytes(pids, "smaps_rollup", rb"Pss_Anon|Pss_Shmem") or quick) > limit


def is_running(pid: int) -> bool:
    fields = _status_fields(pid)
    return bool(fields) and fields[0] not in (b"Z", b"X")


def _all() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if Path("/proc").is_dir() else []  # noqa: PTH208


def _status_fields(pid: int) -> list[bytes]:
    """State, parent and the rest. They follow the program's name, which may hold anything."""
    return _read(pid, "stat").rpartition(b")")[2].split(maxsplit=2)


def _bytes(pids: list[int], file: str, names: bytes) -> int:
    pattern = re.compile(rb"(?m)^(?:" + names + rb"):\s+(\d+) kB")
    return 1024 * sum(int(size) for pid in pids for size in pattern.findall(_read(pid, file)))


def _read(pid: int, file: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{file}", "rb", buffering=0) as source:  # noqa: PTH123
            return source.read()
    except OSError:
        return b""
