"""Has a release write its samples into a folder named after its commit.

    python -m tests.compatibility.record CHECKOUT

CHECKOUT is at the release's commit, and `make demo` has run in it. PostgreSQL with pgvector must be first on PATH.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility import scenarios
from tests.compatibility.scenarios import FIRST_ATTEMPT, SECOND_ATTEMPT
from tests.compatibility.surface import surface
from tests.support.command import KEY
from tests.support.github import GitHub
from tests.support.github_events import Event, Runners, commented, labelled
from tests.support.github_project import fix
from tests.support.model import ModelServer, plan
from tests.support.postgres import running_postgres
from tests.support.projects import ISSUE, git

HERE = Path(__file__).parent
# The one use of the release's Python modules: no command prints the settings.
READ_SETTINGS = """
import sys
from importlib import import_module, util
reader = import_module("bot.config.settings_file" if util.find_spec("bot.config") else "bot.settings_file")
print(reader.parse_settings(sys.stdin.buffer.read(), "miracle.yml", {}).model_dump_json(indent=1))
"""


class Recorder:
    def __init__(self, release, model, scratch):
        self.release, self.model, self.scratch = release, model, scratch
        self.samples = HERE / git(release, "rev-parse", "--short=7", "HEAD")
        self.checkout = scenarios.make_checkout(scratch / "calc")
        self.environ = os.environ | {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url}
        self.environ |= {"XDG_STATE_HOME": str(scratch / "state"), "XDG_CACHE_HOME": str(scratch / "cache")}

    def miracle(self, *arguments, replies=(), code=0, **variables):
        self.model.script(*replies)
        command = [self.release / ".venv/bin/miracle", *arguments]
        done = subprocess.run(command, cwd=self.checkout, env=self.environ | variables, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def whole_fix(self):
        out = self.scratch / "out"
        self.miracle("fix", ISSUE, "--out", out, replies=[FIRST_ATTEMPT, *SECOND_ATTEMPT])
        names = surface(self.release, lambda *words: self.miracle(*words, "--help"), self.model.requests[0], out)
        (self.samples / "surface.json").write_text(json.dumps(names, indent=1) + "\n")
        for name in ("result.json", "patch.diff", "transcript.jsonl"):
            shutil.copy(out / name, self.samples)
        (self.samples / "lessons.json").write_text(self.miracle("memory", "--json", "--local"))

    def local_state(self):
        out = ["--out", self.scratch / "later"]
        self.miracle("fix", scenarios.UNFINISHED_ISSUE, "--max-requests=1", *out, replies=[FIRST_ATTEMPT], code=1)
        self.miracle("fix", scenarios.PLANNED_ISSUE, "--dry-run", *out, replies=[[plan()]])
        shutil.copy(self.scratch / "later/plan.json", self.samples)
        scenarios.tasks_folder(self.scratch / "state", self.checkout).rename(self.scratch / "state/miracle/tasks")
        shutil.copytree(self.scratch / "state/miracle", self.samples / "state", ignore=shutil.ignore_patterns("*.lock"))

    def settings(self):
        text = (HERE / "every-setting.yml").read_bytes()
        for name, given in {"settings.json": text, "defaults.json": b""}.items():
            read = subprocess.check_output([self.release / ".venv/bin/python", "-Ic", READ_SETTINGS], input=given)
            (self.samples / name).write_bytes(read)

    def github(self):
        with GitHub(self.scratch, scenarios.PROJECT) as github:
            runners = Runners(github, self.model, self.scratch)

            def handle(event, *flags, replies=()):
                self.miracle("event", *flags, replies=replies, **runners.prepare(event)[1])

            handle(labelled(github, github.add_issue("add subtracts")), replies=[fix()])
            unfinished = github.add_issue(scenarios.UNFINISHED_ISSUE)
            handle(commented(github, "/miracle fix", unfinished), "--max-requests=1", replies=[FIRST_ATTEMPT])
            handle(Event("schedule", {}))
            scenarios.save_github(github, self.samples)

    def postgres(self):
        (self.scratch / "postgres.yml").write_text(json.dumps(scenarios.POSTGRES_SETTINGS))
        flags = ["--config", self.scratch / "postgres.yml", "--out", self.scratch / "postgres"]
        with running_postgres() as server:
            url = server.new_database()
            self.miracle("fix", ISSUE, *flags, replies=[FIRST_ATTEMPT, *SECOND_ATTEMPT], MIRACLE_MEMORY_URL=url)
            listed = self.miracle("memory", "--json", *flags, MIRACLE_MEMORY_URL=url)
            dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        (self.samples / "postgres-lessons.json").write_text(listed)
        (self.samples / "postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", dump))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        recorder = Recorder(Path(sys.argv[1]).resolve(), model, Path(scratch))
        recorder.samples.mkdir()
        recorder.whole_fix()
        recorder.local_state()
        recorder.settings()
        recorder.github()
        recorder.postgres()
