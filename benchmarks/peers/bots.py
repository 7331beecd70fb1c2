"""How each bot is installed and called, and the replies that take it through a task.

Each sees the source, adds the test, makes the fix and runs the suite, in as few replies as its design allows.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from shlex import quote

from tests.support.model import call, plan, submit

MODEL = "scripted"
# Without these, the peers would download prices, look for updates or send statistics.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_CONFIGURED": "true",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "AIDER_ANALYTICS": "false",
    "AIDER_CHECK_UPDATE": "false",
    "AIDER_SHOW_RELEASE_NOTES": "false",
    "AIDER_SHOW_MODEL_WARNINGS": "false",
    "AIDER_DETECT_URLS": "false",
}


@dataclass(frozen=True)
class Bot:
    package: str
    version: str | None  # None is this checkout.
    command: Callable  # From the task and a scratch folder.
    replies: Callable  # From the task.

    @property
    def title(self):
        return f"{self.package} {self.version}" if self.version else "Miracle"


def _miracle_command(task, scratch):
    return ["miracle", "fix", task.issue, "--apply", "--model", MODEL, "--out", scratch / "out"]  # Exits 0 if proven.


def _miracle_replies(task):
    test = call("write", path=task.test_file, content=task.test)
    fix = call("edit", path=task.source, old=task.old, new=task.new)
    return [[call("read", path=task.source)], [plan(), test, call("submit_tests"), fix, submit()]]


def _mini_command(task, _):
    return ["mini", "-m", f"openai/{MODEL}", "-y", "--exit-immediately", "-t", task.issue]


def _mini_replies(task):
    files = {task.test_file: task.test, task.source: task.fixed_source}
    edits = " && ".join(f"printf %s {quote(text)} > {name}" for name, text in files.items())
    commands = [f"cat {task.source}", f"{edits} && {task.command}", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    return [[call("bash", command=command)] for command in commands]


def _aider_command(task, scratch):
    facts = {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}  # Else it downloads them.
    (scratch / "models.json").write_text(json.dumps({f"openai/{MODEL}": facts}))
    return [
        *("aider", "--model", f"openai/{MODEL}", "--model-metadata-file", scratch / "models.json"),
        *("--yes-always", "--no-stream", "--no-auto-commits", "--no-gitignore", "--edit-format", "diff"),
        *("--auto-test", "--test-cmd", task.command, "--message", task.issue, task.source),
    ]


def _aider_replies(task):
    edits = [(task.test_file, "", task.test), (task.source, task.files[task.source], task.fixed_source)]
    return ["".join(f"{name}\n```\n<<<<<<< SEARCH\n{a}=======\n{b}>>>>>>> REPLACE\n```\n" for name, a, b in edits)]


MIRACLE = Bot("miracle-bot", None, _miracle_command, _miracle_replies)
MINI = Bot("mini-swe-agent", "2.4.6", _mini_command, _mini_replies)
AIDER = Bot("aider-chat", "0.86.2", _aider_command, _aider_replies)
BOTS = (MIRACLE, MINI, AIDER)
