"""Each chore with real tools, and then again with nothing changed."""

import json
import socket
import threading
from itertools import count

import pytest

from tests.support.chores import mend, npm_registry, wheel
from tests.support.github_events import labelled
from tests.support.github_project import BUGGY, FIXED, NEW_TEST, chore, fix, give_up, write
from tests.support.model import call
from tests.support.programs import require

pytestmark = pytest.mark.slow
NO_KEY = {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}


def test_failing_tests_are_fixed_and_proven(github, model, schedule):
    schedule.configure("chores: [failing-tests]", {"tests/test_add.sh": NEW_TEST})

    job = schedule(mend(write("calc.sh", FIXED)))

    [pull] = github.pulls
    assert (pull.branch, pull.draft, job.outputs["verdict"]) == ("miracle/chore-failing-tests", False, "proven")
    assert job.result["proof"]["fixed"] == ["test_add"]
    assert "test_add" in model.told(0)[1]
    assert "1 passed, 1 failed, 0 skipped. Failing: `test_add`" in job.summary
    assert "1 open, 0 merged, 0 closed" in job.summary
    schedule.idly()
    github.push("trunk", {"NEWS": "Unrelated.\n"})
    assert "waits for review" in schedule.idly().summary


def test_a_patch_that_leaves_the_tests_red_is_not_published(github, schedule):
    schedule.configure("chores: [failing-tests]", {"tests/test_add.sh": NEW_TEST})

    assert schedule(mend(write("calc.sh", f"{BUGGY}# Hm.\n"))).ending == (0, "gave_up")
    assert not github.branches


@pytest.fixture
def counter():
    """A port that answers 0, 1, 2 and so on: chance that a test can count on."""

    def serve():
        for number in count():
            try:
                with server.accept()[0] as client:
                    client.sendall(b"%d\n" % number)
            except OSError:
                return

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def add_flaky_test(schedule, port, chores):
    calc = f"{BUGGY}pick() {{ echo $(($(bash -c 'head -n1 </dev/tcp/127.0.0.1/{port}') % 2)); }}\n"
    files = {"calc.sh": calc, "tests/test_pick.sh": '[ "$(pick)" = 1 ]\n'}
    schedule.configure(f"sandbox: {{ports: [{port}]}}\nchores: {chores}", files)
    return calc


def test_a_flaky_test_is_fixed_and_its_rates_are_shown_but_not_called_proven(github, schedule, counter):
    add_flaky_test(schedule, counter, "[{kind: flaky-tests, runs: 4}, failing-tests]")

    job = schedule(mend(write("calc.sh", f"{BUGGY}pick() {{ echo 1; }}\n")))

    [pull] = github.pulls
    assert "failed in 2 of 4 runs (50%) before the patch, and in 0 of 4 runs (0%) after it" in pull.body
    assert (job.outputs["verdict"], pull.draft) == ("unproven", True)
    assert "**Flaky tests**: `test_pick`" in job.summary
    assert "No test fails every time." in job.summary
    assert "**Flaky tests**: `test_pick`" in schedule.idly().summary


def test_a_flaky_test_that_fails_in_each_of_the_proofs_runs_proves_nothing(github, schedule, counter):
    calc = f"{BUGGY}pick() {{ bash -c 'head -n1 </dev/tcp/127.0.0.1/{counter}'; }}\n"
    files = {"calc.sh": calc, "tests/test_pick.sh": '[ "$(pick)" = 1 ]\n'}  # Passes in the second run alone.
    schedule.configure(f"sandbox: {{ports: [{counter}]}}\nchores: [{{kind: flaky-tests, runs: 2}}]", files)

    job = schedule(mend(write("calc.sh", f"{BUGGY}pick() {{ echo 1; }}\n")))

    proof = job.result["proof"]
    assert (job.outputs["verdict"], proof["fixed"], proof["flaky"]) == ("unproven", [], ["test_pick"])
    assert github.pulls[0].draft


def test_a_sample_that_misses_one_flaky_test_does_not_redo_the_pull_request(github, schedule, counter):
    add_flaky_test(schedule, counter, "[{kind: flaky-tests, runs: 2}]")
    github.push("trunk", {"tests/test_twice.sh": '[ "$(pick)$(pick)" != 01 ]\n'})
    schedule(mend(write("calc.sh", f"{BUGGY}pick() {{ echo 1; }}\n")))
    assert "test_twice" in github.pulls[0].body
    github.push("trunk", {"tests/test_twice.sh": "true\n"})

    assert "waits for review" in schedule.idly().summary


def test_a_patch_that_leaves_a_test_flaky_is_not_published(github, schedule, counter):
    calc = add_flaky_test(schedule, counter, "[{kind: flaky-tests, runs: 2}]")

    job = schedule(mend(write("calc.sh", f"{calc}# Steady now.\n")))

    assert (job.ending, job.result["verdict"], github.branches) == ((0, "gave_up"), None, [])
    assert "in 1 of 2 runs (50%) after it" in job.summary


def test_lint_finds_the_projects_fixer_and_needs_no_key(github, schedule):
    require("ruff")
    files = {"ruff.toml": "[lint]\nselect = ['F']\n", "tool.py": "import os\r\nimport sys\r\n\r\nprint(sys, lost)\r\n"}
    schedule.configure("chores: lint", files | {".github/workflows/tool.py": "import os\n"})

    job = schedule(**NO_KEY)

    [pull] = github.pulls
    assert job.ending == (0, "patched")
    assert github.changed("trunk", pull.branch) == ["tool.py"]
    assert github.git("show", f"{pull.branch}:tool.py") == "import sys\r\n\r\nprint(sys, lost)"
    assert "`ruff check --fix .`, with no model" in pull.body
    schedule.idly(**NO_KEY)


def pinned(schedule, in_file="", in_setup="", pip="python3 -m pip"):
    """`greet` 2.0 renames the function that the project calls. `shout` 1.1 is harmless."""
    wheels = wheel("greet", "1.0", "def hello(): return 'hi'") | wheel("greet", "2.0", "def hail(): return 'hi'")
    wheels |= wheel("shout", "1.0", "") | wheel("shout", "1.1", "") | wheel("shout", "2.0rc1", "")
    files = {
        "requirements.txt": f"{in_file}greet==1.0  # Says hello.\nShout==1.0\n",
        "app.py": "import greet, shout\nprint(greet.hello())\n",
        "tests/test_app.sh": '[ "$(python3 app.py)" = hi ]\n',
    }
    setup = f"setup: {pip} install {in_setup} --no-compile --upgrade --target .deps -r requirements.txt\n"
    schedule.configure(f"{setup}sandbox: {{env: [PYTHONPATH=.deps]}}\nchores: [dependencies]", files | wheels)


def test_the_code_is_adapted_to_the_upgrade_that_breaks_it(github, model, schedule):
    pinned(schedule, in_file="--no-index\n--find-links wheels\n")

    job = schedule(mend(call("edit", path="app.py", old="hello", new="hail")))

    [pull] = github.pulls
    assert github.git("show", f"{pull.branch}:requirements.txt").endswith("greet==2.0  # Says hello.\nShout==1.1")
    assert github.changed("trunk", pull.branch) == ["app.py", "requirements.txt"]
    assert "Upgrading `greet` from 1.0 to 2.0 gives" in model.told(0)[1]
    assert "Upgrading `shout`" not in model.told(0)[1]
    assert "not listed as installed" not in pull.body
    assert job.outputs["verdict"] == "unproven"


def test_an_upgrade_that_breaks_the_tests_is_left_out_and_named(github, schedule):
    pinned(schedule, in_setup='--no-index -f "$PWD/wheels"', pip="python3 -m venv --without-pip .venv && pip")

    job = schedule(give_up())

    [pull] = github.pulls
    assert github.git("show", f"{pull.branch}:requirements.txt").endswith("greet==1.0  # Says hello.\nShout==1.1")
    assert "Not upgraded: `greet` from 1.0 to 2.0, since it breaks 1 test, such as `test_app`" in pull.body
    assert (pull.title, job.result["usage"]["requests"]) == ("Upgrade shout to 1.1", 1)
    schedule.idly()


def test_an_npm_version_is_upgraded_with_its_lock_file_with_no_key_and_no_setup(github, schedule):
    require("npm")
    with npm_registry("pad", {"1.0.0": "module.exports = 1", "1.2.0": "module.exports = 1"}) as (url, versions):
        manifest, old = {"name": "app", "dependencies": {"pad": "^1.0.0"}}, versions["1.0.0"]["dist"]
        pad = {"version": "1.0.0", "resolved": old["tarball"], "integrity": old["integrity"]}
        files = {
            ".npmrc": f"registry={url}\nnoproxy=127.0.0.1\nupdate-notifier=false\n",
            "package.json": json.dumps(manifest),
            "package-lock.json": json.dumps(
                {"lockfileVersion": 3, "packages": {"": manifest, "node_modules/pad": pad}}
            ),
            "tests/test_pad.sh": """[ "$(node -p 'require("pad")')" = 1 ]\n""",
        }
        schedule.configure("chores: [dependencies]", files)

        job = schedule(**NO_KEY)
        schedule.idly(**NO_KEY)

    [pull] = github.pulls
    assert '"pad": "^1.2.0"' in github.git("show", f"{pull.branch}:package.json")
    assert "pad-1.2.0.tgz" in github.git("show", f"{pull.branch}:package-lock.json")
    assert "**2 passed**" in pull.body
    assert "not listed as installed" not in pull.body
    assert job.outputs["verdict"] == "unproven"


def test_a_prompt_and_a_plan_each_get_a_pull_request(github, model, schedule):
    step = {
        "id": "year",
        "type": "file_operation",
        "description": "Date it",
        "files": "YEAR",
        "content": "{{ year }}\n",
    }
    chores = "[{kind: prompt, name: docs, prompt: Write the notes}, {kind: plan, plan: year, variables: {year: 2027}}]"
    schedule.configure(f"chores: {chores}", {".github/miracle/plans/year.json": json.dumps({"steps": [step]})})

    job = schedule(chore(write("NOTES", "Notes.\n")))

    assert github.branches == ["miracle/chore-docs", "miracle/chore-year"]
    assert github.git("show", "miracle/chore-year:YEAR") == "2027"
    assert "Write the notes" in model.told(0)[1]
    assert (job.ending, job.result["usage"]["requests"], len(github.pulls)) == ((0, "patched"), 1, 2)
    schedule.idly()


def test_refresh_merges_the_base_into_miracles_pull_requests_with_no_key(github, model, schedule):
    schedule.configure("chores: [refresh]")
    model.script(fix())
    schedule.run(labelled(github, github.add_issue("add subtracts")))
    theirs = github.add_pull({"OTHER": "A person's.\n"})
    before = theirs.commit
    schedule.idly(**NO_KEY)
    tip = github.push("trunk", {"NEWS": "Later.\n"})

    job = schedule(**NO_KEY)

    assert job.outputs["verdict"] == "proven"
    assert github.contains("miracle/issue-1", tip)
    assert github.tip(theirs.branch) == before
    schedule.idly(**NO_KEY)


def test_with_the_budget_spent_a_clean_merge_is_made_and_a_conflict_waits(github, schedule):
    schedule.configure("maintenance: {requests: 1}\nchores: [{kind: prompt, prompt: Tidy up}, refresh]")
    clean = github.add_pull({"A": "a\n"}, "miracle/chore-clean", github.login)
    conflicted = github.add_pull({"NEWS": "Ours.\n"}, "miracle/chore-old", github.login)
    tip = github.push("trunk", {"NEWS": "Theirs.\n"})

    job = schedule(give_up())

    assert github.contains(clean.branch, tip)
    assert not github.posts(conflicted.number)
    assert "total budget is spent" in job.summary


def test_a_conflict_that_the_model_cannot_resolve_is_not_paid_for_twice(github, model, schedule):
    schedule.configure("chores: [refresh]")
    pull = github.add_pull({"calc.sh": FIXED}, "miracle/chore-old", github.login)
    head = pull.commit
    github.push("trunk", {"calc.sh": BUGGY.replace("$1 - $2", "$2 - $1")})

    assert schedule(give_up()).ending == (0, "gave_up")
    assert (github.tip(pull.branch), len(model.requests)) == (head, 1)
    schedule.idly()
