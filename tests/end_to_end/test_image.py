"""The Dockerfile, built for real, handles an event as the action does."""

import os
import re
import subprocess
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.docker import require_image
from tests.support.github import GitHub
from tests.support.github_events import API_KEY, Job, labelled, runner_variables
from tests.support.model import call, honest_fix
from tests.support.programs import ROOT, require, require_wheels
from tests.support.projects import CALC, FIXED, ISSUE

pytestmark = pytest.mark.slow

# Taken from the manual, so that it cannot drift from what works.
OPTIONS = list(dict.fromkeys(re.findall(r"--security-opt (\w+=\w+)", (ROOT / "docs/container.md").read_text())))


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def docker(*arguments, **variables):
    command = ["docker", *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900
    )


@pytest.fixture
def image():
    base = require_image()
    require("docker")
    files = partial(QuietFiles, directory=require_wheels())
    tag = f"miracle-test:{uuid.uuid4().hex}"
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as wheels:
        threading.Thread(target=wheels.serve_forever, daemon=True).start()
        arguments = [f"BASE_IMAGE={base}", "PIP_NO_INDEX=1", f"PIP_FIND_LINKS=http://127.0.0.1:{wheels.server_port}/"]
        options = [f"--build-arg={argument}" for argument in [*arguments, "EXTRAS=mcp postgres"]]
        built = docker("build", "--network=host", "--force-rm", f"--tag={tag}", *options, ROOT, DOCKER_BUILDKIT="0")
        wheels.shutdown()
    assert built.returncode == 0, built.stdout
    yield tag
    docker("rmi", tag)


def handle_in_container(image, github, model, folder, options):
    variables = runner_variables(github, labelled(github), folder)
    variables |= {"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": model.url}
    done = docker(
        "run",
        "--rm",
        "--network=host",  # Only to reach the stand-ins.
        f"--user={os.getuid()}:{os.getgid()}",
        f"--volume={folder}:{folder}",
        *(f"--security-opt={option}" for option in options),
        *(f"--env={name}={value}" for name, value in variables.items()),
        image,
        "event",
    )
    return Job(folder, done.returncode, done.stdout)


def test_the_image_opens_a_proven_pull_request_and_never_runs_without_its_sandbox(image, model, tmp_path):
    extras = docker("run", "--rm", "--entrypoint=/opt/miracle/bin/python", image, "-c", "import mcp.server, psycopg")
    assert extras.returncode == 0, extras.stdout

    with GitHub(tmp_path, CALC) as github:
        github.add_issue(*ISSUE.split("\n\n"))

        confined = handle_in_container(image, github, model, tmp_path / "confined", options=[])

        assert confined.code != 0, confined.log
        assert set(re.findall(r"\w+=unconfined", confined.result["reason"])) == set(OPTIONS) != set()
        assert (model.requests, github.pulls) == ([], [])

        model.script([call("run", command="env; echo sum=$((20 + 22))")], honest_fix())
        job = handle_in_container(image, github, model, tmp_path / "allowed", OPTIONS)

        assert job.code == 0, job.log
        assert (job.result["verdict"], job.result["sandbox"]) == ("proven", "bubblewrap")
        assert "sum=42" in model.told()[-1]
        assert "OPENAI_API_KEY" not in model.told()[-1]
        [pull] = github.pulls
        assert (pull.branch, pull.draft) == ("miracle/issue-1", False)
        assert github.git("show", f"{pull.branch}:calc.py") == FIXED.strip()
        assert "test_add" in pull.body
