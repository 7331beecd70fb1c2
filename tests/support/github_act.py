"""Running the shipped workflows and the real action under act, with no way to any other machine."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.github_events import API_KEY, check_out
from tests.support.github_http import COMMENT_TOKEN, READ_TOKEN, WRITE_TOKEN
from tests.support.github_shapes import REPOSITORY
from tests.support.programs import require
from tests.support.projects import write_files

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".tools/wheels"
_INSIDE = "MIRACLE_TEST_IS_OFFLINE"
_ARTIFACT_ACTION = """name: Stand-in
description: Copies a folder.
inputs: {{name: {{}}, path: {{}}, include-hidden-files: {{}}, overwrite: {{}}, retention-days: {{}}}}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        FOLDER: ${{{{ inputs.path }}}}
        STORED: {store}/${{{{ inputs.name }}}}
      run: {script}
"""
_TOOLCHAIN_ACTION = """name: Stand-in
description: Does nothing.
inputs: {python-version: {}, python-version-file: {}, node-version: {}}
runs: {using: composite, steps: [{shell: bash, run: "true"}]}
"""


def offline(test):
    """Run the test again in a network namespace of its own, where its stand-ins are all there is."""

    @functools.wraps(test)
    def wrapper(**fixtures):
        if os.environ.get(_INSIDE):
            return test(**fixtures)
        require("act", "bwrap", "ip", "unshare")
        if not any(WHEELS.glob("*.whl")):
            pytest.skip("the wheels are not in .tools/wheels: run `make tools`")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        unshare = ["unshare", "--net", *([] if os.getuid() == 0 else ["--map-root-user"])]
        again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", name]
        again.append(f"--basetemp={fixtures['tmp_path'] / 'inside'}")
        command = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again]
        environ = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        done = subprocess.run(command, cwd=ROOT, env=environ | {_INSIDE: "1"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "1 passed" in done.stdout
        return None

    return wrapper


class Act:
    def __init__(self, github, model, folder, workflow, install=False):
        """Installing takes most of a job's time, so without `install` the action uses the tests' own Miracle."""
        self._github, self._model, self._folder, self._runs = github, model, folder, 0
        self.action = folder / "action"
        (_copy_action if install else _write_installed_action)(self.action)
        # Given a `ref`, act would download the real checkout action. Its own copies the default branch from here.
        self.workflow = re.sub(r"(?m)^ +ref: .*\n", "", (ROOT / "templates/workflows" / workflow).read_text())
        self.variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS}

    def __call__(self, event):
        """act's exit code and log."""
        self._runs += 1
        folder = self._folder / f"act-{self._runs}"
        checkout = check_out(self._github, folder / "checkout")
        (folder / "event.json").write_text(json.dumps(event.payload))
        (folder / "workflow.yml").write_text(_with_scoped_tokens(self.workflow))
        variables = {
            "GITHUB_API_URL": self._github.url,
            "GITHUB_SERVER_URL": self._github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": event.run_id,
            "OPENAI_BASE_URL": self._model.url,
            "RUNNER_ENVIRONMENT": "self-hosted",
            **self.variables,
        }
        command = ["act", event.name, "-W", folder / "workflow.yml", "-e", folder / "event.json"]
        command += ["-P", "ubuntu-latest=-self-hosted", "--no-cache-server", "--action-offline-mode"]
        command += ["--action-cache-path", folder / "cache", "-s", f"GITHUB_TOKEN={WRITE_TOKEN}"]
        command += ["-s", f"OPENAI_API_KEY={API_KEY}", *(f"--env={name}={value}" for name, value in variables.items())]
        command += [f"--local-repository={name}={path}" for name, path in self._actions(folder).items()]
        environ = os.environ | {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(folder / "config")}
        done = subprocess.run(command, cwd=checkout, env=environ, capture_output=True, text=True, timeout=600)
        print(done.stdout, done.stderr)  # For the report of a failing test.
        return done.returncode, done.stdout + done.stderr

    def jobs_started_by(self, event):
        """From here on each job only says its name."""
        steps = r"(?m)^    steps:\n(?:      .*\n|\n)*"
        self.workflow = re.sub(steps, '    steps:\n      - run: echo "started=$GITHUB_JOB"\n', self.workflow)
        code, log = self(event)
        assert code == 0
        return re.findall(r"\| started=(\w+)", log)

    def _actions(self, folder):
        scripts = {
            "upload": 'mkdir -p "$STORED" && cp -R "$FOLDER/." "$STORED"',
            "download": 'rm -rf "$FOLDER" && cp -R "$STORED" "$FOLDER"',
        }
        actions = {"OWNER/miracle@v1": self.action}
        for name in re.findall(
            r"actions/setup-\w+@\w+", self.workflow
        ):  # They would download; the machine has the tool.
            actions[name] = folder / "toolchain"
            write_files(actions[name], {"action.yml": _TOOLCHAIN_ACTION})
        for name, kind in re.findall(r"(actions/(\w+)-artifact@\w+)", self.workflow):
            actions[name] = folder / kind
            actions[name].mkdir()
            text = _ARTIFACT_ACTION.format(store=folder / "artifacts", script=json.dumps(scripts[kind]))
            (actions[name] / "action.yml").write_text(text)
        return actions


def _copy_action(folder):
    for name in ("bot", "templates"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "requirements.txt"):
        shutil.copy(ROOT / name, folder)


def _write_installed_action(folder):
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    [step] = [step for step in action["runs"]["steps"] if step.get("id") == "install"]
    step["run"] = f'echo "python={sys.executable}" >> "$GITHUB_OUTPUT"'
    folder.mkdir(parents=True)
    (folder / "action.yml").write_text(yaml.safe_dump(action))


def _with_scoped_tokens(workflow):
    """act ignores `permissions:`, so the modes that GitHub would give a weaker token are handed one."""
    may_comment = "pull-requests: write" in workflow
    for mode, token in {"work": COMMENT_TOKEN, "verify": COMMENT_TOKEN if may_comment else READ_TOKEN}.items():
        workflow = re.sub(rf"(?m)^( +)mode: {mode}$", rf"\g<0>\n\1github-token: {token}", workflow)
    return workflow
