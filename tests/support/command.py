"""Running the `miracle` command as a user would, and reading what it leaves."""

import json
import signal
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from bot.cli.main import main
from tests.support.processes import running, wait_until
from tests.support.programs import require
from tests.support.projects import ISSUE

KEY = "sk-made-up-model-key-0123456789"
EXECUTABLE = str(Path(sys.executable).with_name("miracle"))
FIVE_FILES = {"result.json", "patch.diff", "report.md", "transcript.jsonl", "log.jsonl"}


def cancel_when_running(command):
    """Send SIGTERM to the `miracle` in this process, once its sandbox runs this command. Call it from a thread."""
    wait_until(lambda: running(command), 120)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)


@dataclass
class Ran:
    exit_code: int
    out: Path
    printed: str

    def __getitem__(self, field):
        return json.loads(self.read("result.json"))[field]

    def read(self, name):
        return (self.out / name).read_text(errors="replace")

    @property
    def ending(self):
        return self["outcome"], self["verdict"], self.exit_code


class Miracle:
    """In this process, which saves a second of imports on each run."""

    def __init__(self, repository, model, folder, monkeypatch, capsys):
        require("bwrap")
        self.repository, self.model = repository, model
        self._folder, self._capsys, self._runs = folder, capsys, 0
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)

    def __call__(self, command, *arguments, settings=None):
        line, out = self.line(command, *arguments, settings=settings)
        exit_code = main(line)
        printed = self._capsys.readouterr()
        assert "Traceback" not in printed.err
        assert {path.name for path in out.iterdir()} >= FIVE_FILES
        return Ran(exit_code, out, printed.out + printed.err)

    def fix(self, *replies, flags=(), settings=None):
        self.model.script(*replies)
        return self("fix", ISSUE, *flags, settings=settings)

    def line(self, command, *arguments, settings=None):
        self._runs += 1
        out = self._folder / f"out{self._runs}"
        line = [command, "--repo", self.repository, "--out", out, *arguments]
        if settings is not None:
            (self._folder / "settings.yml").write_text(json.dumps(settings))
            line += ["--config", self._folder / "settings.yml"]
        return list(map(str, line)), out
