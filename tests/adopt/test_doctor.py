import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from shlex import quote

import pytest

from bot.cli.main import main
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


def test_a_sound_set_up_passes_with_one_request_to_the_model(doctor, model):
    exit_code, printed = doctor("--compare")

    assert (exit_code, model.keys) == (0, [KEY])
    for subject in ("settings", "key", "model", "sandbox", "tests", "compare"):
        assert f"ok {subject} " in printed
    assert "1 passed" in printed


def test_an_endpoint_that_may_need_no_key_is_tried_without_one(doctor, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    model.script(Fault(401, "A key is needed."))

    exit_code, printed = doctor()

    assert exit_code == 1
    assert "WRONG model" in printed
    assert "note key OPENAI_API_KEY is not set" in printed


def test_a_key_that_cannot_be_one_is_wrong_and_is_not_sent(doctor, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"Bearer {KEY}")

    exit_code, printed = doctor()

    assert (exit_code, model.requests) == (1, [])
    assert "WRONG key" in printed


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (Fault(401, f"Incorrect key {KEY}"), 1, "refused the API key"),
        (Fault(404, "No such model"), 1, "Check `model.name`"),
        ("Hello.", 0, "did not call the tool"),
    ],
)
def test_trouble_with_the_model_is_named_and_the_rest_is_still_checked(doctor, model, reply, code, words):
    model.script(reply)

    exit_code, printed = doctor()

    assert exit_code == code
    assert words in printed
    assert "ok tests" in printed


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
        ({"tests/test_bad.sh": "false"}, 0, "1 passed, 1 failed"),
        ({SETTINGS: SHELL_CALC[SETTINGS] + "sandbox: {env: [NOT_SET_HERE]}"}, 0, "names NOT_SET_HERE"),
        ({SETTINGS: SHELL_CALC[SETTINGS] + "model: other"}, 0, "Commit it"),
        ({".github/workflows/bot.yml": "- uses: OWNER/miracle@v1"}, 0, "bot.yml still names OWNER"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_comes_with_its_remedy(doctor, project, files, code, words):
    write_files(project, files)

    exit_code, printed = doctor()

    assert words in printed
    assert exit_code == code


@route("GET", "/actions/permissions/workflow")
def actions_settings(github, query):
    allowed = github.actions_may_open_pulls
    return 200, {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": allowed}


@pytest.mark.parametrize(
    ("token", "allowed", "code", "words"),
    [
        (GitHub.token, True, 0, "ok token"),
        (GitHub.token, False, 1, "Workflows may not open pull requests"),
        ("expired-token", True, 1, "WRONG token"),
    ],
)
def test_the_token_is_tried_and_never_shown(doctor, tmp_path, monkeypatch, token, allowed, code, words):
    with GitHub(tmp_path, SHELL_CALC) as github:
        github.actions_may_open_pulls = allowed
        for name, value in {"API_URL": github.url, "REPOSITORY": REPOSITORY, "TOKEN": token}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)

        exit_code, printed = doctor()

    assert (exit_code, github.writes) == (code, [])
    assert words in printed
    assert token not in printed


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
