"""What a release is made to do while its samples are recorded. The tests go on from where it stopped."""

import hashlib
import json
import subprocess
from dataclasses import asdict

from tests.support import github_shapes as shapes
from tests.support.github_project import FIXED, SETTINGS, SHELL_CALC, fix, write
from tests.support.model import reflection, submit
from tests.support.projects import git, make_repository

PROJECT = SHELL_CALC | {
    ".github/miracle.yml": SETTINGS + "lint: {fix: 'echo a > a.txt'}\nchores: [lint]\n",
    "a.txt": "a \n",
}
# The first attempt breaks `double`. A run that has these three replies is proven, and learns a lesson.
FIRST_ATTEMPT = [*fix()[:3], write("calc.sh", FIXED.replace("* 2", "* 3")), submit()]
SECOND_ATTEMPT = [reflection(rollback=True), fix()[3:]]
POSTGRES_SETTINGS = {"test": {"command": "sh check {report}"}, "memory": {"store": "postgres"}}
# Local state is kept for each task, so each scenario has a text of its own.
UNFINISHED_ISSUE = "add subtracts, and should add"
PLANNED_ISSUE = "add gives the difference"


def make_checkout(path):
    make_repository(path, PROJECT)
    git(path, "remote", "add", "origin", f"https://github.invalid/{shapes.REPOSITORY}")
    return path


def tasks_folder(state, checkout):
    """Where a release keeps the state of a checkout's tasks."""
    return state / "miracle" / hashlib.sha256(str(checkout).encode()).hexdigest()[:16]


def save_github(github, folder):
    """Every ref, as a stream for `git fast-import`, and every issue, pull request and comment."""
    (folder / "github.git-stream").write_bytes(
        subprocess.check_output(["git", "fast-export", "--all"], cwd=github.bare)
    )
    threads = {"issues": [*map(asdict, github.issues.values())], "comments": [*map(asdict, github.comments)]}
    (folder / "github.json").write_text(json.dumps(threads, indent=1) + "\n")


def restore_github(github, folder):
    stream = (folder / "github.git-stream").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet", "--force"], cwd=github.bare, input=stream, check=True)
    threads = json.loads((folder / "github.json").read_text())
    for fields in threads["issues"]:
        github.issues[fields["number"]] = (shapes.Pull if "branch" in fields else shapes.Issue)(**fields)
    for fields in threads["comments"]:
        # Through the stand-in, which numbers comments as it did then, and gives later ones other numbers.
        vars(github.add_comment(fields["number"], "")).update(fields)
    github.catch_up_with_the_runner()
