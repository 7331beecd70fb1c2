"""`miracle locate`."""

import json
from argparse import Namespace
from pathlib import Path

from bot.cli.arguments import typed_issue
from bot.core.errors import SetupError
from bot.core.markdown import log_line
from bot.locate import checkout_files, rank_files
from bot.workspace import find_checkout

SHOWN_FILES = 20


def locate(options: Namespace) -> int:
    issue = typed_issue(options)
    if not issue:
        raise SetupError('There is no issue to locate. Give its text (miracle locate "…") or --issue-file F.')
    ranked = rank_files(issue, checkout_files(find_checkout(options.repo or Path.cwd())))[:SHOWN_FILES]
    if options.json:
        print(json.dumps([{"path": file.path, "score": round(file.score, 4)} for file in ranked], indent=2))
    else:
        lines = (log_line(f"{file.score:6.2f}  {file.path}") for file in ranked)
        print("\n".join(lines) or "No file shares a word with the issue.")
    return 0
