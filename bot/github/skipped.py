"""The output files of a skipped event, written without the libraries whose import would take most of its time."""

import json

from bot.core.markdown import text
from bot.github.runner import Runner

_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_PROOF_LISTS = ("fixed", "broken", "missing", "flaky", "already_failing", "findings")


def report_skip(runner: Runner, reason: str) -> None:
    reason = runner.secrets.redact(reason)
    result = {
        "format": 1,
        "outcome": "skipped",
        "reason": reason,
        "verdict": None,
        "proof": {name: [] for name in _PROOF_LISTS},
        "plan": None,
        "files_modified": [],
        "tests_passed": False,
        "test_output": "",
        "commands_executed": [],
        "logs": [],
        "usage": {"requests": 0, **dict.fromkeys(_TOKENS, 0), "cost_usd": 0.0},
        "pull_request": None,
    }
    report = f"Miracle did not run. {text(reason)}"
    files = {
        "result.json": json.dumps(result, indent=2) + "\n",
        "report.md": report + "\n",
        "patch.diff": "",
        "transcript.jsonl": "",
        "log.jsonl": json.dumps({"level": "info", "message": reason}) + "\n",
    }
    runner.log(f"Skipped. {reason}")
    runner.summarise(report)
    runner.set_outputs("skipped")
    runner.out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (runner.out / name).write_text(content, encoding="utf-8")
