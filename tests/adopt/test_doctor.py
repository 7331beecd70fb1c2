import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from shlex import quote

import pytest

from bot.adopt.checks import check_model, check_token
from bot.cli.main import main
from bot.config.settings import ModelSettings
from bot.core.secrets import Secrets
from tests.support.command import KEY
from tests.support.github import GitHub
from tests.support.github_project import SHELL_CALC
from tests.support.github_rest import route
from tests.support.github_shapes import REPOSITORY
from tests.support.model import Fault, call
from tests.support.programs import require
from tests.support.projects import commit, make_repository, write_files

SETTINGS = ".github/miracle.yml"
HALF_SKIPPED = '<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>'


@pytest.fixture
def project(tmp_path):
    return make_repository(tmp_path / "calc", SHELL_CALC)


@pytest.fixture
def doctor(project, model, monkeypatch, capsys):
    require("bwrap")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.script([call("ready")])

    def run(*flags):
        exit_code = main(["doctor", "--repo", str(project), *flags])
        printed = "".join(capsys.readouterr())
        assert KEY not in printed
        return exit_code, " ".join(printed.split())

    return run


@route("GET", "/actions/permissions/workflow")
def actions_settings(github, query):
    allowed = github.actions_may_open_pulls
    return 200, {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": allowed}


@pytest.fixture
def github(tmp_path, monkeypatch):
    with GitHub(tmp_path, SHELL_CALC) as github:
        for name, value in {"API_URL": github.url, "REPOSITORY": REPOSITORY, "TOKEN": github.token}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        yield github
        assert github.writes == []


def lines(checks):
    return "\n".join(f"{check.status} {check.subject} {check.message}" for check in checks)


def test_a_sound_set_up_passes_with_one_request_to_the_model(doctor, model, github):
    exit_code, printed = doctor("--compare")

    assert (exit_code, model.keys) == (0, [KEY])
    for subject in ("settings", "key", "model", "token", "sandbox", "tests", "compare"):
        assert f"ok {subject} " in printed
    assert "1 passed" in printed
    assert "Checked only the local install" in printed
    assert github.token not in printed


def test_a_refused_key_and_token_are_named_but_not_shown_and_the_rest_is_checked(doctor, model, github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "expired-token")
    model.script(Fault(401, f"Incorrect key {KEY}"))

    exit_code, printed = doctor()

    assert exit_code == 1
    for words in ("refused the API key", "WRONG token", "ok tests"):
        assert words in printed
    assert "expired-token" not in printed


@pytest.mark.parametrize(
    ("key", "reply", "requests", "expected"),
    [
        ("", Fault(401, "A key is needed."), 1, "note key OPENAI_API_KEY is not set.*\nWRONG model"),
        (f"Bearer {KEY}", "Hello.", 0, "WRONG key"),
        (KEY, Fault(404, "No such model"), 1, "WRONG model .*Check `model.name`"),
        (KEY, "Hello.", 1, "note model .*did not call the tool"),
    ],
)
def test_trouble_with_the_key_or_the_model_is_named(model, key, reply, requests, expected):
    model.script(reply)

    said = lines(check_model(ModelSettings(), {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": model.url}, Secrets()))

    assert re.search(expected, said), said
    assert len(model.requests) == requests
    assert KEY not in said


def test_an_anthropic_key_is_tried_on_claude(model):
    environ = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}

    said = lines(check_model(ModelSettings(), environ, Secrets()))

    assert re.search("ok key ANTHROPIC_API_KEY is set.*\nok model `claude", said), said


def test_workflows_must_be_allowed_to_open_pull_requests(github, tmp_path):
    github.actions_may_open_pulls = False

    assert "WRONG actions Workflows may not open pull requests" in lines(check_token(tmp_path, os.environ))


def test_notes_give_advice_and_are_no_fault(doctor, project):
    files = {
        SETTINGS: SHELL_CALC[SETTINGS] + "sandbox: {env: [NOT_SET_HERE]}",
        ".github/workflows/bot.yml": "- uses: OWNER/miracle@v1",
        "tests/test_bad.sh": "false",
    }
    write_files(project, files)

    exit_code, printed = doctor()

    assert exit_code == 0
    for words in ("Commit it", "names NOT_SET_HERE", "bot.yml still names OWNER", "1 passed, 1 failed"):
        assert words in printed


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        ({SETTINGS: "\nsandbx: {}"}, 1, "line 2: there is no setting `sandbx`. Did you mean `sandbox`?"),
        ({SETTINGS: None, ".github/miracle.yaml": ""}, 1, "Rename miracle.yaml"),
        ({SETTINGS: "sandbox: {env: [OPENAI_API_KEY]}"}, 1, "WRONG sandbox `sandbox.env` names OPENAI_API_KEY"),
        ({SETTINGS: "test: {command: 'no-such-runner {report}'}"}, 1, "Install what it needs"),
        ({SETTINGS: "test: {command: 'true'}"}, 1, "wrote no report"),
        ({SETTINGS: "setup: exit 3"}, 1, "The `setup` command `exit 3` exited 3"),
        ({"check": f"echo '{HALF_SKIPPED}' > $1"}, 0, "A skipped test guards nothing"),
        ({"calc.sh": ""}, 1, "Too few pass"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_comes_with_its_remedy(doctor, project, files, code, words):
    write_files(project, files)

    exit_code, printed = doctor()

    assert words in printed
    assert exit_code == code


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.slow
def test_each_test_that_the_sandbox_changes_is_given_its_own_cause(doctor, project, tmp_path, port, monkeypatch):
    monkeypatch.setenv("SHOP_MODE", "made-up-value")
    write_files(tmp_path, {"outside.txt": "data"})
    tests = {
        "variable": '[ -n "$SHOP_MODE" ] || [ -n "$SHOP_OTHER" ]',
        "file": "[ -f .env.local ]",
        "service": f"bash -c ': </dev/tcp/127.0.0.1/{port}'",
        "path": f"[ -f {quote(str(tmp_path / 'outside.txt'))} ]",
        "key": '[ -z "$OPENAI_API_KEY" ]',
    }
    commit(project, {f"tests/{name}.sh": script for name, script in tests.items()})
    write_files(project, {".env.local": "A=b"})

    exit_code, printed = doctor("--compare")

    assert exit_code == 1
    assert "4 of 6 tests differ" in printed
    causes = {"variable": "It needs SHOP_MODE from", "file": "It needs .env.local,", "service": "It needs the network"}
    for name, cause in (causes | {"path": "No variable, left-out file or network cures it"}).items():
        assert f"{name}: passed without the sandbox, failed in it. {cause}" in printed
    assert "made-up-value" not in printed


def test_a_test_that_passes_only_in_the_sandbox_is_no_fault(doctor, project, monkeypatch):
    monkeypatch.setenv("SHOP_MODE", "live")
    commit(project, {"tests/clean.sh": '[ -z "$SHOP_MODE" ]'})

    exit_code, printed = doctor("--compare")

    assert exit_code == 0
    assert "clean: failed without the sandbox, passed in it. Miracle loses nothing" in printed
