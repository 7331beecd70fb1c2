"""Watching the processes that a test has started."""

import time
from contextlib import suppress
from pathlib import Path


def running(command):
    """Whether a process has exactly this command line."""
    wanted = command.replace(" ", "\0").encode() + b"\0"
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (file / "cmdline").read_bytes() == wanted:
                return True
    return False


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
