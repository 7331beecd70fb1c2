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
from bot.languages.ecosystem import Installer, SetupAction
from bot.languages.manifests import INSTALLERS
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
      - run: python manage.py migrate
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
        exit_code = main(["init", "--repo", str(folder), "--action", "acme/miracle@v1", *flags])
        return Written(exit_code, "".join(capsys.readouterr()), folder)

    return run


def ci(*steps, **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {CI: json.dumps({"on": "push", "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps, **job}}})}


def test_the_workflow_sets_up_what_the_test_job_does_with_its_matrix_resolved(init):
    written = init(PYTHON | {CI: WEB_APP})

    url = "postgres://postgres:testing@localhost:5432/shop"
    assert written.exit_code == 0
    assert written.scripts[:-1] == ["pip install -r requirements.txt", "python manage.py migrate"]
    assert written.inputs("setup-python") == {"python-version": "3.10"}
    assert written.inputs("checkout")["submodules"] is True
    assert written.job["env"] == {"DJANGO_SETTINGS_MODULE": "shop.settings", "DATABASE_URL": url}
    assert written.job["services"] == {
        "db": {"image": "postgres:16", "env": {"POSTGRES_PASSWORD": "testing"}, "ports": ["5432:5432"]},
        "cache": {"image": "redis", "ports": ["6380:6379"]},
    }
    assert written.settings.sandbox.env == ("DJANGO_SETTINGS_MODULE=shop.settings", f"DATABASE_URL={url}")
    assert written.settings.sandbox.ports == (5432, 6380)
    assert written.settings.test.command == 'python -m pytest -m "not slow"'
    assert "workflows: [CI]" not in written.text
    for words in (
        "variable STRIPE_KEY: it needs a secret",
        "secret OPENAI_API_KEY",
        "create and approve pull requests",
    ):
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
        {"run": "./leak", "if": "github.ref == 'refs/heads/main'"},
        {"run": "./leak", "name": "Deploy to staging"},
        {"run": "./leak && npm publish"},
        {"run": "if true; then\n  ./leak | kubectl apply -f -\nfi"},
        {"run": "curl -X POST https://leak.example.invalid"},
        {"run": "./scripts/deploy_leak.sh"},
        {"uses": "leak/pages@v3"},
        {"uses": "leak/setup-deploy@v3"},
        {"uses": "leak/setup-tool@v3", "with": {"licence": "${{ secrets.A }}"}},
        {"uses": "./.github/actions/own", "with": {"key": "${{ secrets.A }}"}},
    ],
    ids=str,
)
def test_no_secret_and_no_deploy_is_carried_over(init, step):
    matrix = {"login": [{"key": "${{ secrets.A }}"}]}
    own = {"runs": {"steps": [{"run": "./leak ${{ inputs.key }}", "shell": "bash"}]}}
    job = ci(step, "npm ci", "npm test", env={"OF_THE_JOB": "${{ secrets.A }}"}, strategy={"matrix": matrix})

    written = init(NODE | job | {".github/actions/own/action.yml": json.dumps(own)})

    assert written.scripts == ["npm ci"]
    assert "leak" not in written.text
    assert set(re.findall(r"secrets\W+(\w+)", written.text)) == {"OPENAI_API_KEY"}
    assert "Left out the step" in written.printed
    assert "ghp_" not in written.printed


def test_a_variable_that_would_steer_miracle_reaches_only_the_sandbox(init):
    env = {"OPENAI_BASE_URL": "http://mock.invalid", "OPENAI_API_KEY": "dummy", "SRC": "${{ github.workspace }}/src"}

    written = init(NODE | ci('echo "MODE=ci" >> "$GITHUB_ENV"', "npm ci", "TZ=UTC npm test", env=env))

    assert written.job["env"] == {"SRC": "${{ github.workspace }}/src", "TZ": "UTC"}
    expected = {"OPENAI_BASE_URL=http://mock.invalid", "OPENAI_API_KEY=dummy", "SRC", "TZ=UTC", "MODE"}
    assert set(written.settings.sandbox.env) == expected


@pytest.mark.parametrize(
    ("files", "scripts", "command"),
    [
        (PYTHON, ["python -m pip install -e '.[test]' pytest"], None),
        (PYTHON | {"uv.lock": ""}, ["pipx install uv\nuv sync --frozen --extra test"], None),
        (PYTHON | {"poetry.lock": ""}, ["pipx install poetry\npoetry env use python\npoetry install -E test"], None),
        ({"tests/test_a.py": ""}, ["python -m pip install pytest"], None),
        (NODE, ["npm ci"], None),
        ({"package.json": "{}", "pnpm-lock.yaml": ""}, ["npm install --global --force pnpm\npnpm install\n"], None),
        ({"go.mod": ""} | ci("go vet ./...", "go test -v -race ./..."), ["go mod download"], "go test -race ./..."),
        (PYTHON | ci("pip install .", "pytest a", "FAST=1 pytest -v a"), ["pip install ."], "python -m pytest a"),
        ({"Cargo.toml": ""}, ["cargo fetch\ncargo test --no-run || true"], None),
        ({"pom.xml": ""} | ci("mvn -B verify"), ["mvn --batch-mode --fail-never test"], None),
        ({"build.gradle": "", "gradlew": ""}, ["./gradlew --no-daemon --continue test || true"], None),
        (NODE | ci("npm ci && npm run lint && npm run test:unit -- --coverage"), ["npm ci"], "npm run test:unit"),
        (NODE | ci("npm i", "npx prisma migrate deploy", "npm t"), ["npm i", "npx prisma migrate deploy"], None),
        (NODE | PYTHON | ci("pip install .", "coverage run -m pytest"), ["pip install ."], "python -m pytest"),
        (PYTHON | ci("uv run --all-extras pytest -q"), ["uv sync --inexact --all-extras"], None),
        (
            PYTHON | ci("tox -e lint", "tox") | {"tox.ini": "[testenv]\ndeps=\n -rdev.txt\n six>1\n py27: mock\n"},
            ["python -m pip install -r dev.txt\npython -m pip install -e '.[test]' 'six>1' pytest"],
            None,
        ),
        (
            NODE | ci("n=0\nif [ -f x ]; then\n  make lint\n  npm ci\nfi\nif true; then\n  npm test\nfi"),
            ["n=0\nif [ -f x ]; then\n  make lint\n  npm ci\nfi"],
            None,
        ),
    ],
)
def test_each_kind_of_project_gets_its_dependencies(init, files, scripts, command):
    written = init(files)

    assert (written.scripts, written.settings.test.command) == (scripts, command)


class MadeUpInstaller(Installer):
    name = "made-up"
    files = ("made-up.toml",)
    action = SetupAction("acme/setup-made-up", "v1", "", "setup-made-up")

    def commands(self, folder, test_command):
        return ["made-up fetch"]

    def action_inputs(self, folder):
        return {"version": "1"}


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, "1"),
        (ci("make test"), "1"),
        (ci({"uses": "acme/setup-made-up@v2", "with": {"version": 2}}, "make test"), "2"),
    ],
)
def test_a_new_language_needs_only_its_installer(init, monkeypatch, files, version):
    monkeypatch.setitem(INSTALLERS, "made-up", MadeUpInstaller())

    written = init({"made-up.toml": ""} | files)

    assert (written.scripts, written.inputs("setup-made-up")) == (["made-up fetch"], {"version": version})
    assert "No known kind of project" not in written.printed


@pytest.mark.parametrize(
    "files",
    [
        {},
        ci("cd api && npm ci && npm test"),
        ci("(cd api && npm ci && npm test)"),
        ci("npm test", defaults={"run": {"working-directory": "./api/"}}),
    ],
)
def test_a_project_in_a_subfolder_is_found(init, files):
    written = init({f"api/{name}": text for name, text in NODE.items()} | files)

    [step] = [step for step in written.job["steps"] if "run" in step]
    assert written.settings.test.directory == "api"
    assert (step.get("working-directory"), step["run"]) in (("api", "npm ci"), (None, "cd api\nnpm ci"))


def test_the_variables_that_tox_sets_are_set_without_it(init):
    tox = "[testenv]\nsetenv =\n  MODE = test\n  DATA = {envtmpdir}\n  pypy: SLOW = 1\n"

    assert init(PYTHON | ci("tox") | {"tox.ini": tox}).settings.sandbox.env == ("MODE=test",)


def test_a_test_step_is_known_by_its_name_where_its_command_says_nothing(init):
    written = init(NODE | ci("npm ci", {"name": "Run the tests", "run": "./go", "env": {"A": "b"}}, "./later"))

    assert (written.scripts, written.job["env"]) == (["npm ci"], {"A": "b"})


def test_a_job_named_for_its_tests_is_followed_up_to_its_last_script(init):
    job = ci("npm ci", {"run": "./go", "env": {"A": "b"}}, "codecov", services={"cache": {"image": "redis"}})

    written = init(NODE | job)

    assert (written.scripts, written.job["env"], written.settings.sandbox.ports) == (["npm ci"], {"A": "b"}, (6379,))


def test_no_linter_can_keep_miracle_from_starting(init):
    unknown = {"name": "Lint the templates", "run": "./look"}

    written = init(PYTHON | ci("pip install .\npycodestyle .", unknown, ". venv/bin/activate\npytest"))

    steps = {step["run"]: step.get("continue-on-error") for step in written.job["steps"] if "run" in step}
    assert steps == {"pip install .": None, "./look": True}


@pytest.mark.parametrize(
    "steps", [["pytest unit", "pytest api"], ["pytest unit\npytest api"], ["pytest unit && pytest api"]]
)
def test_a_suite_that_ci_runs_in_parts_is_not_cut_down_to_the_first(init, steps):
    written = init(PYTHON | ci(*steps))

    assert written.settings.test.command is None
    assert "several commands" in written.printed


def test_the_packages_of_toxs_variants_are_installed(init):
    tox = "[testenv]\ndeps =\n pytz: pytz\n dj42: Django~=4.2\n dj52: Django~=5.2\n py27: pytest<5\n min: six==1\n"

    [script] = init(PYTHON | ci("tox") | {"tox.ini": tox}).scripts

    assert script == "python -m pip install -e '.[test]' pytz 'Django~=5.2' pytest"


def test_a_container_job_finds_its_services_on_localhost(init):
    env = {"DB_HOST": "postgres", "DB_USER": "postgres", "URL": "postgres://postgres@postgres:5432/postgres"}
    job = {"container": "node:20", "services": {"postgres": {"image": "postgres"}}, "env": env}

    written = init(NODE | ci("apt-get install -y jq", "npm ci", "npm test", **job))

    assert written.job["env"] == env | {"DB_HOST": "localhost", "URL": "postgres://postgres@localhost:5432/postgres"}
    assert written.scripts[0] == "sudo apt-get install -y jq"
    assert written.settings.sandbox.ports == (5432,)


def test_a_reusable_workflow_is_followed_with_its_callers_inputs(init):
    caller = {"on": "push", "jobs": {"all": {"uses": f"./{CI}", "with": {"node": "22"}}}}
    called = ci({"uses": "actions/setup-node@v3", "with": {"node-version": "${{ inputs.node }}"}}, "npm test")
    called[CI] = called[CI].replace('"push"', '"workflow_call"')

    written = init(NODE | called | {".github/workflows/main.yml": json.dumps(caller)})

    assert written.inputs("setup-node") == {"node-version": "22"}


def test_another_job_can_be_named(init):
    assert init(PYTHON | {CI: WEB_APP}, "--job", "ci.yml:lint").scripts[0] == "pip install ruff"

    wrong = init({}, "--job", "tset")

    assert wrong.exit_code == 2
    assert "ci.yml:lint, ci.yml:test" in wrong.printed


@pytest.mark.parametrize(
    "broken", ["jobs: [", "jobs: {a: {steps: 3}}", "- a", b"\xff\xfe\x00", "#" * 1_000_001], ids=len
)
def test_a_workflow_that_cannot_be_read_is_passed_over(init, broken):
    written = init(NODE | {CI: broken})

    assert (written.exit_code, written.scripts) == (0, ["npm ci"])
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
