"""What `init` takes from a project's CI. test_trying.py has what it runs."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from bot.adopt.workflow import action_ref
from bot.cli.main import main
from bot.config.settings_file import parse_settings
from bot.core.rendering import template_path
from tests.support.github import GitHub
from tests.support.github_shapes import REPOSITORY
from tests.support.programs import require
from tests.support.projects import write_files

WORKFLOW, SETTINGS, CI = ".github/workflows/miracle.yml", ".github/miracle.yml", ".github/workflows/ci.yml"
PYTHON = {"pyproject.toml": '[project]\nname = "calc"\n[project.optional-dependencies]\ntest = ["pytest"]\n'}
NODE = {"package.json": '{"scripts": {"test": "jest", "test:unit": "vitest run unit"}}', "package-lock.json": "{}"}
WEB_APP = """
name: Checks
on: [push, pull_request]
env:
  DJANGO_SETTINGS_MODULE: shop.settings
  STRIPE_KEY: ${{ secrets.STRIPE_KEY }}
jobs:
  lint:
    runs-on: ubuntu-latest
    steps: [{run: pip install ruff}, {run: ruff check .}]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        python: [3.9, 3.10, pypy3.11, 3.15-dev]
        include: [{python: 3.10, postgres: 16}]
    services:
      db:
        image: postgres:${{ matrix.postgres }}
        env: {POSTGRES_PASSWORD: "${{ secrets.DB_PASSWORD }}"}
        ports: [5432/tcp]
      cache: {image: redis, ports: ["6380:6379"]}
    steps:
      - uses: actions/checkout@v2
        with: {submodules: true, token: "${{ secrets.PAT }}"}
      - uses: actions/setup-python@v1
        with: {python-version: "${{ matrix.python }}"}
      - uses: extractions/setup-just@v2
      - {id: cache, uses: actions/cache@v2, with: {key: "${{ hashFiles('x') }}", path: .venv}}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: |
          pip install -r requirements.txt
          flake8 .
      - {if: runner.os == 'Windows', run: choco install make}
      - run: python manage.py migrate && rm -rf src
      - run: sudo apt-get update && sudo apt-get install -y -t backports libpq-dev "$EXTRA" gettext
      - run: pytest --version
      - run: npm install -g sass && echo "$PWD/bin" >> "$GITHUB_PATH"
      - run: pytest -v --cov shop -m "not slow" --junitxml=out.xml
        env:
          DATABASE_URL: postgres://postgres:${{ secrets.DB_PASSWORD }}@localhost:${{ job.services.db.ports[5432] }}/shop
      - run: ./scripts/announce.sh
"""


@dataclass
class Written:
    exit_code: int
    printed: str
    folder: Path

    @property
    def text(self):
        return (self.folder / WORKFLOW).read_text()

    @property
    def jobs(self):
        return yaml.safe_load(self.text)["jobs"]

    @property
    def job(self):
        return self.jobs.get("work") or self.jobs["miracle"]

    @property
    def scripts(self):
        return [step["run"] for step in self.job["steps"] if "run" in step]

    @property
    def settings(self):
        file = self.folder / SETTINGS
        return parse_settings(file.read_bytes() if file.exists() else None, SETTINGS)

    def inputs(self, action):
        [step] = [step for step in self.job["steps"] if action in step.get("uses", "")]
        return step["with"]


@pytest.fixture
def init(tmp_path, capsys):
    folder = tmp_path / "project"
    subprocess.run(["git", "init", "--quiet", "--template=", folder], check=True)

    def run(files, *flags):
        write_files(folder, files)
        exit_code = main(["init", "--repo", str(folder), "--action", "acme/miracle@v1", "--no-run", *flags])
        return Written(exit_code, "".join(capsys.readouterr()), folder)

    return run


def ci(*steps, **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {CI: json.dumps({"on": "push", "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps, **job}}})}


def test_with_only_an_anthropic_key_the_workflow_asks_for_that_secret(init, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-made-up")

    written = init(PYTHON)

    assert set(re.findall(r"\w+_API_KEY", written.text + written.printed)) == {"ANTHROPIC_API_KEY"}


def test_only_what_the_test_job_declares_is_taken_with_its_matrix_resolved(init):
    written = init(PYTHON | {CI: WEB_APP})

    url = "postgres://postgres:testing@localhost:5432/shop"
    assert written.exit_code == 0
    assert written.scripts == ["sudo apt-get update && sudo apt-get install --yes libpq-dev gettext"]
    assert "setup-just" not in written.text
    assert written.inputs("setup-python") == {"python-version": "3.10"}
    assert written.inputs("checkout")["submodules"] is True
    assert written.job["services"] == {
        "db": {"image": "postgres:16", "env": {"POSTGRES_PASSWORD": "testing"}, "ports": ["5432:5432"]},
        "cache": {"image": "redis", "ports": ["6380:6379"]},
    }
    assert written.settings.sandbox.env == ("DJANGO_SETTINGS_MODULE=shop.settings", f"DATABASE_URL={url}")
    assert written.settings.sandbox.ports == (5432, 6380)
    assert 'workflows: ["Checks"]' in written.text
    for words in ("variable STRIPE_KEY: it needs a secret", "secret OPENAI_API_KEY", "nothing was run"):
        assert words in written.printed


@pytest.mark.parametrize(("flag", "template"), [("--private", "miracle.yml"), ("--public", "miracle-two-jobs.yml")])
def test_what_is_written_has_the_shipped_triggers_and_permissions_and_passes_the_linters(init, flag, template):
    require("actionlint")
    written = init(PYTHON | {CI: WEB_APP.replace("name: Checks", "name: CI")}, flag)

    ours, shipped = map(yaml.safe_load, (written.text, template_path(f"workflows/{template}").read_text()))
    for workflow in (ours, shipped):
        for job in workflow["jobs"].values():
            steps = job.pop("steps")
            assert ("services" in job) == (workflow is ours and "actions/checkout" in str(steps))
            job.update(env=None, services=None)
    assert ours == shipped
    for linter in (["actionlint"], [Path(sys.executable).with_name("zizmor"), "--offline"]):
        done = subprocess.run([*linter, WORKFLOW], cwd=written.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "step",
    [
        {"run": "./leak ${{ secrets.A }}"},
        {"run": "./leak ${{ SECRETS['A'] }}"},
        {"run": "./leak ${{ toJSON(secrets) }}"},
        {"run": "./leak ${{ github.token }}"},
        {"run": "./leak ${{ env.OF_THE_JOB }}"},
        {"run": "./leak ${{ matrix.login.key }}"},
        {"run": "./leak $OF_THE_JOB"},
        {"run": "./leak", "env": {"A": "${{ secrets.A || 'none' }}"}},
        {"run": "./leak", "env": {"API_TOKEN": "0123456789abcdef0123456789"}},
        {"run": "./leak ghp_" + "a1" * 18},
        {"run": "pip install leak --index-url https://me:pass@index.example.invalid"},
        {"run": "./leak '${{ github.event.issue.title }}'"},
        {"uses": "leak/setup-tool@v3", "with": {"licence": "${{ secrets.A }}"}},
        {"uses": "./.github/actions/own", "with": {"key": "${{ secrets.A }}"}},
    ],
    ids=str,
)
def test_the_steps_for_coding_agents_are_kept_but_for_one_with_a_secret(init, step):
    matrix = {"login": [{"key": "${{ secrets.A }}"}]}
    own = {"runs": {"steps": [{"run": "./leak ${{ inputs.key }}", "shell": "bash"}]}}
    job = ci(step, "npm ci", env={"OF_THE_JOB": "${{ secrets.A }}"}, strategy={"matrix": matrix})
    job = {".github/workflows/copilot-setup-steps.yml": job[CI].replace('"test"', '"copilot-setup-steps"')}

    written = init(NODE | job | {".github/actions/own/action.yml": json.dumps(own)})

    assert written.scripts == ["npm ci"]
    assert "leak" not in written.text
    assert set(re.findall(r"secrets\W+(\w+)", written.text)) == {"OPENAI_API_KEY"}
    assert "Left out the step" in written.printed
    assert "ghp_" not in written.printed


def test_a_variable_that_would_steer_miracle_reaches_only_the_sandbox(init):
    env = {"OPENAI_BASE_URL": "http://mock.invalid", "OPENAI_API_KEY": "dummy", "SRC": "${{ github.workspace }}/src"}

    written = init(NODE | ci("npm ci", "npm test", env=env))

    assert written.job["env"] == {"SRC": "${{ github.workspace }}/src"}
    assert set(written.settings.sandbox.env) == {"OPENAI_BASE_URL=http://mock.invalid", "OPENAI_API_KEY=dummy", "SRC"}


@pytest.mark.parametrize(
    ("files", "actions"),
    [
        (PYTHON | {".python-version": "3.13"}, {"setup-python": {"python-version-file": ".python-version"}}),
        ({"api/package.json": "{}", "api/a.test.js": ""}, {"setup-node": {"node-version": "lts/*"}}),
        ({"go.mod": ""}, {"setup-go": {"go-version-file": "go.mod"}}),
        ({"Cargo.toml": ""}, {}),
        (
            {"pom.xml": ""} | ci({"uses": "actions/setup-java@v1", "with": {"java-version": 17, "cache": "x"}}, "mvn"),
            {"setup-java": {"distribution": "temurin", "java-version": "17"}},
        ),
        (
            PYTHON
            | ci({"uses": "astral-sh/setup-uv@v5", "with": {"python-version": 3.13, "version": 1}}, "uv run tox"),
            {"setup-python": {"python-version": "3.13"}},
        ),
    ],
)
def test_an_ordinary_project_gets_one_file_with_only_its_toolchain_added(init, files, actions):
    written = init(files)

    added = {re.split("[/@]", step["uses"])[1]: step["with"] for step in written.job["steps"] if "/setup-" in str(step)}
    assert (added, written.scripts) == (actions, [])
    assert not (written.folder / SETTINGS).exists()


def test_the_job_is_the_one_that_runs_the_main_suite_and_needs_least(init):
    def job(script, **more):
        return {"runs-on": "ubuntu-latest", "steps": [{"run": script}], **more}

    jobs = {
        "test-js": job("npm test", env={"A": "js"}),
        "test-old-versions": job("sed -i s/a/b/ tests/* && tox", env={"A": "old"}),
        "mysql": job("tox", env={"A": "mysql"}, services={"db": {"image": "mysql"}}),
        "sqlite": job("tox", env={"A": "sqlite"}),
    }
    tests = {"tests/test_a.py": "", "tests/test_b.py": "", "web/a.test.js": ""}

    written = init(PYTHON | NODE | tests | {CI: json.dumps({"on": "push", "jobs": jobs})})

    assert written.settings.sandbox.env == ("A=sqlite",)
    assert ["setup-python" in written.text, "setup-node" in written.text] == [True, True]


def test_the_variables_that_tox_sets_are_set_without_it(init):
    tox = "[testenv]\nsetenv =\n  MODE = test\n  DATA = {envtmpdir}\n  pypy: SLOW = 1\n"

    assert init(PYTHON | ci("tox") | {"tox.ini": tox}).settings.sandbox.env == ("MODE=test",)


def test_services_that_ci_starts_from_a_compose_file_get_their_ports(init):
    database = {"image": "postgres:18", "environment": ["POSTGRES_DB=${NAME:-app}", "POSTGRES_PASSWORD=${LOCAL}"]}
    files = {
        "compose.yml": json.dumps({"services": {"db": database, "proxy": {"image": "traefik"}, "app": {"build": "."}}}),
        "compose.override.yml": json.dumps({"services": {"db": {"ports": [{"published": 5433, "target": 5432}]}}}),
        ".env": "LOCAL=never-committed\n",
    }

    written = init(PYTHON | files | ci("docker compose up -d db app", "pytest"))

    env = {"POSTGRES_DB": "app", "POSTGRES_PASSWORD": ""}
    assert written.job["services"] == {"db": {"image": "postgres:18", "env": env, "ports": ["5433:5432"]}}
    assert written.settings.sandbox.ports == (5433,)


def test_a_container_job_finds_its_services_on_localhost(init):
    env = {"DB_HOST": "postgres", "DB_USER": "postgres", "URL": "postgres://postgres@postgres:5432/postgres"}
    job = {"container": "node:20", "services": {"postgres": {"image": "postgres"}}, "env": env}

    written = init(NODE | ci("apt-get install -y jq", "npm ci", "npm test", **job))

    url = "URL=postgres://postgres@localhost:5432/postgres"
    assert written.settings.sandbox.env == ("DB_HOST=localhost", "DB_USER=postgres", url)
    assert written.scripts[0].endswith("sudo apt-get install --yes jq")
    assert written.inputs("setup-node") == {"node-version": "20"}
    assert written.settings.sandbox.ports == (5432,)


def test_a_reusable_workflow_is_followed_with_its_callers_inputs(init):
    caller = {"on": "push", "jobs": {"all": {"uses": f"./{CI}", "with": {"node": "22"}}}}
    called = ci({"uses": "actions/setup-node@v3", "with": {"node-version": "${{ inputs.node }}"}}, "npm test")
    called[CI] = called[CI].replace('"push"', '"workflow_call"')

    written = init(NODE | called | {".github/workflows/main.yml": json.dumps(caller)})

    assert written.inputs("setup-node") == {"node-version": "22"}


def test_another_job_can_be_named(init):
    assert "services" not in init(PYTHON | {CI: WEB_APP}, "--job", "ci.yml:lint").job

    wrong = init({}, "--job", "tset")

    assert wrong.exit_code == 2
    assert "ci.yml:lint, ci.yml:test" in wrong.printed


@pytest.mark.parametrize(
    "broken", ["jobs: [", "jobs: {a: {steps: 3}}", "- a", b"\xff\xfe\x00", "#" * 1_000_001], ids=len
)
def test_a_workflow_that_cannot_be_read_is_passed_over(init, broken):
    written = init(NODE | {CI: broken})

    assert (written.exit_code, written.scripts) == (0, [])
    assert "Passed over a workflow. .github/workflows/ci.yml" in written.printed


def test_a_workflow_saved_on_windows_gives_the_same(init):
    clean = init(PYTHON | {CI: WEB_APP}).text

    assert init({CI: "\ufeff" + WEB_APP.replace("\n", "\r\n"), WORKFLOW: None}).text == clean


def test_nothing_is_overwritten_unasked(init):
    mine = "# Mine.\nsandbox: {ports: [5432]}\ntriggers: {label: it's for the bot}\n"

    refused = init(PYTHON | {CI: WEB_APP, WORKFLOW: "mine", SETTINGS: mine})
    assert (refused.exit_code, refused.text) == (2, "mine")
    assert "--force" in refused.printed

    shown = init({}, "--dry-run")
    assert (shown.exit_code, shown.text) == (0, "mine")
    assert "postgres:16" in shown.printed

    forced = init({}, "--force")
    assert "label.name == 'it''s for the bot'" in forced.text
    assert (forced.folder / SETTINGS).read_text() == mine
    assert "- 6380" in forced.printed
    assert "- 5432" not in forced.printed
    again = init({})
    assert (again.exit_code, again.text) == (0, forced.text)
    assert "Nothing was written" in again.printed


def test_a_second_workflow_that_would_answer_the_same_comments_is_named(init):
    other = {"on": "issue_comment", "jobs": {"bot": {"steps": [{"uses": "acme/miracle@v1"}]}}}

    assert "bot.yml runs Miracle on comments too" in init({".github/workflows/bot.yml": json.dumps(other)}).printed


@pytest.mark.parametrize(
    ("private", "token", "one_job"), [(True, GitHub.token, True), (False, GitHub.token, False), (True, "wrong", False)]
)
def test_only_a_repository_known_to_be_private_gets_one_job(init, tmp_path, monkeypatch, private, token, one_job):
    with GitHub(tmp_path, NODE) as github:
        github.private = private
        monkeypatch.setenv("GITHUB_API_URL", github.url)
        monkeypatch.setenv("GITHUB_REPOSITORY", REPOSITORY)
        assert "publish" in init(NODE).jobs
        assert not github.calls

        monkeypatch.setenv("GITHUB_TOKEN", token)
        assert ("publish" not in init({}, "--force").jobs) == one_job


@pytest.mark.parametrize(
    ("source", "given", "action"),
    [
        ("https://github.com/acme/bot.git", None, "acme/bot@v1"),
        ("https://files.invalid/miracle.whl", None, "OWNER/miracle@v1"),
        ("https://github.com/acme/bot.git", "other", "other/miracle@v1"),
    ],
)
def test_the_action_is_the_one_that_miracle_was_installed_from(tmp_path, monkeypatch, source, given, action):
    write_files(tmp_path, {"miracle_bot-9.dist-info/direct_url.json": json.dumps({"url": source})})
    monkeypatch.syspath_prepend(tmp_path)

    assert action_ref(given) == action
