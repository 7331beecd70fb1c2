"""Events on the stand-in, and the jobs that a runner would start for them."""

import contextlib
import io
import itertools
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from tests.support import github_shapes as shapes
from tests.support.github_http import COMMENT_TOKEN
from tests.support.github_rest import pull_shape
from tests.support.github_shapes import REPOSITORY
from tests.support.programs import require
from tests.support.projects import git

API_KEY = "sk-madeUpModelKey0000000000000000"
_run_ids = itertools.count(9001)


@dataclass(frozen=True)
class Event:
    name: str
    payload: dict
    run_id: int = field(default_factory=lambda: next(_run_ids))


def event(github, name, by="maria", **fields):
    repository = shapes.repository(REPOSITORY, github.default_branch) | github.flags
    return Event(name, {"repository": repository, "sender": shapes.user(by), **fields})


def labelled(github, number=1, label="miracle", by="maria"):
    issue = github.issues[number]
    issue.updated_at = github.now()
    issue.labels.append(label)
    issue.labellings.append((by, label, issue.updated_at))
    return event(github, "issues", by, action="labeled", label={"name": label}, issue=shapes.issue(issue))


def commented(github, body, number=1, by="maria"):
    comment = shapes.comment(github.add_comment(number, body, by))
    return event(
        github, "issue_comment", by, action="created", comment=comment, issue=shapes.issue(github.issues[number])
    )


def reviewed(github, pull, body, by="maria"):
    review = shapes.review(github.add_review(pull.number, body, by)) | {"state": "commented"}
    shape = pull_shape(github, pull)
    return event(github, "pull_request_review", by, action="submitted", review=review, pull_request=shape)


def commented_on_line(github, pull, body, by="maria", **spot):
    comment = shapes.line_comment(github.add_line_comment(pull.number, body, author=by, **spot))
    shape = pull_shape(github, pull)
    return event(github, "pull_request_review_comment", by, action="created", comment=comment, pull_request=shape)


def ci_ended(github, branch, **fields):
    run = shapes.run(github.add_run(branch, **fields))
    return event(github, "workflow_run", github.login, action="completed", workflow_run=run)


def ci_passed(github, branch, **fields):
    jobs = {"test": {"Run actions/checkout@v7": "success", "Run make check": "success"}}
    return ci_ended(github, branch, **{"conclusion": "success", "jobs": jobs} | fields)


def dispatched(github, issue, by="maria"):
    return event(github, "workflow_dispatch", by, inputs={"issue": issue}, ref=f"refs/heads/{github.default_branch}")


def pull_opened(github, pull):
    shape = pull_shape(github, pull)
    return event(github, "pull_request", pull.author, action="opened", number=pull.number, pull_request=shape)


def keep_runs_short(runners, monkeypatch):
    """Store no lessons, and give the sandbox only the toolchain that the shell project needs."""
    require("bwrap")
    runners.overrides["memory.store"] = "none"
    folders = dict.fromkeys(str(Path(shutil.which(program)).parent) for program in ("git", "bwrap", "sh", "sed"))
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    return runners


def check_out(github, path, branch=None):
    """One commit, as `actions/checkout` leaves it."""
    branch = branch or github.default_branch
    git(github.folder, "clone", "--depth=1", "--template=", f"--branch={branch}", github.bare.as_uri(), path)
    config = Path(path, ".git/config")
    config.write_text(config.read_text().replace(github.bare.as_uri(), f"{github.url}/{REPOSITORY}"))
    return path


def runner_variables(github, event, folder, checkout=None):
    """The variables of a fresh runner, whose files lie in `folder`."""
    (folder / "temp").mkdir(parents=True)
    (folder / "event.json").write_text(json.dumps(event.payload))
    for name in ("output", "summary"):
        (folder / name).touch()
    return {
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_TOKEN": github.token,
        "GITHUB_RUN_ID": str(event.run_id),
        "GITHUB_EVENT_NAME": event.name,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
        "GITHUB_WORKSPACE": str(checkout or check_out(github, folder / "checkout")),
        "RUNNER_TEMP": str(folder / "temp"),
    }


@dataclass
class Job:
    """A job that has ended."""

    folder: Path
    code: int
    log: str

    @property
    def out(self):
        return self.folder / "temp/miracle"

    @property
    def result(self):
        return json.loads((self.out / "result.json").read_text())

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in (self.folder / "output").read_text().splitlines())

    @property
    def summary(self):
        return (self.folder / "summary").read_text()

    @property
    def ending(self):
        return self.code, self.outputs["outcome"]


class Runners:
    """Runs `miracle event` in this process, each time as on a fresh runner."""

    def __init__(self, github, model, folder):
        self._github, self._model, self._folder = github, model, folder
        self.overrides = {}  # Of settings, as flags give them.
        self._numbers = itertools.count(1)

    def prepare(self, event, checkout=None, **variables):
        folder = self._folder / f"job-{next(self._numbers)}"
        model = {"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": self._model.url}
        return folder, os.environ | runner_variables(self._github, event, folder, checkout) | model | variables

    def __call__(self, event, *, mode="all", issue=None, config=None, before=lambda folder: None, **variables):
        from bot.github.event import handle_event

        folder, environ = self.prepare(event, **variables)
        before(folder)
        with contextlib.redirect_stdout(io.StringIO()) as log:
            code = handle_event(environ, mode=mode, issue=issue, config=config, out=None, overrides=self.overrides)
        print(log.getvalue())  # For the report of a failing test.
        return Job(folder, code, log.getvalue())

    def work(self, event):
        return self(event, mode="work", GITHUB_TOKEN=COMMENT_TOKEN)

    def publish(self, event, work_job, doctor=lambda out: None):
        """On another runner, with no key and no checkout."""

        def download(folder):
            shutil.copytree(work_job.out, folder / "temp/miracle")
            doctor(folder / "temp/miracle")

        return self(event, mode="publish", before=download, checkout=work_job.folder / "none", OPENAI_API_KEY="")

    def in_two_jobs(self, event):
        done = self.work(event)
        return done if done.outputs["outcome"] == "skipped" else self.publish(event, done)
