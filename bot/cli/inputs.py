"""Reading the files and words that the user names."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from bot.core.errors import SetupError

MAX_ISSUE_BYTES = 1_000_000


def read_input(path: Path, flag: str, limit: int) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise SetupError(f"{path} cannot be read ({error.strerror}). Give {flag} the path of a file.") from None
    if len(content) > limit:
        raise SetupError(f"{path} is larger than {limit:,} bytes, the most that {flag} takes. Shorten it.")
    return content


def typed_issue(options: Namespace) -> str:
    """The issue file and the words on the command line, together."""
    content = read_input(options.issue_file, "--issue-file", MAX_ISSUE_BYTES) if options.issue_file else b""
    if b"\0" in content:
        raise SetupError(f"{options.issue_file} is not UTF-8 text. Save it as UTF-8.")
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    words = (options.text or "").encode(errors="replace").decode()
    return "\n".join([*lines, "", words]).strip()
