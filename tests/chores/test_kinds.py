"""Each kind of chore, with real tools. A test runs on the GitHub stand-in only if it checks what is published."""

import json
import socket
import threading
from itertools import count

import pytest

from tests.support.chores import mend
from tests.support.github_project import BUGGY, FIX_FILES, FIXED, NEW_TEST, SETTINGS, chore, give_up, write
from tests.support.model import call
from tests.support.programs import require
from tests.support.projects import commit, git
from tests.support.registry import open_registry, wheel

pytestmark = [pytest.mark.slow, pytest.mark.shell]
NO_KEY = {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}


@pytest.fixture
def maintain(miracle, calc, monkeypatch):
    """Run `miracle maintain` locally and apply its patch. With no replies, there is no model and no key."""

    def run(settings, files, *replies):
        commit(calc, {".github/miracle.yml": SETTINGS + settings, **files})
        miracle.model.script(*replies)
        for name in () if replies else NO_KEY:
            monkeypatch.delenv(name)
        ran = miracle("maintain")
        if ran["outcome"] == "patched":
            git(calc, "apply", ran.out / "patch.diff")
        return ran

    return run


def remarks(ran):
    return [warning["message"] for warning in ran["warnings"]]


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


def test_a_patch_that_leaves_the_tests_red_is_given_up(maintain):
    ran = maintain(
        "chores: [failing-tests]", {"tests/test_add.sh": NEW_TEST}, mend(write("calc.sh", f"{BUGGY}# Hm.\n"))
    )

    assert (ran["outcome"], ran["reason"]) == ("gave_up", "The tests still fail.")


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


def add_flaky_test(schedule, port, chores, others=None):
    calc = f"{BUGGY}pick() {{ echo $(($(bash -c 'head -n1 </dev/tcp/127.0.0.1/{port}') % 2)); }}\n"
    files = {"calc.sh": calc, "tests/test_pick.sh": '[ "$(pick)" = 1 ]\n', **(others or {})}
    schedule.configure(f"sandbox: {{ports: [{port}]}}\nchores: {chores}", files)
    return calc


def test_flaky_tests_are_fixed_once_and_their_rates_are_shown_but_not_called_proven(github, schedule, counter):
    twice = {"tests/test_twice.sh": '[ "$(pick)$(pick)" != 01 ]\n'}
    add_flaky_test(schedule, counter, "[{kind: flaky-tests, runs: 3}, failing-tests]", twice)

    job = schedule(mend(write("calc.sh", f"{BUGGY}pick() {{ echo 1; }}\n")))

    [pull] = github.pulls
    assert "`test_pick` failed in 2 of 3 runs (67%) before the patch, and in 0 of 3 runs (0%) after it" in pull.body
    assert "test_twice" in pull.body
    assert (job.outputs["verdict"], pull.draft) == ("unproven", True)
    assert "**Flaky tests**: `test_pick`" in job.summary
    assert "No test fails every time." in job.summary
    assert "**Flaky tests**: `test_pick`" in schedule.idly().summary
    github.push("trunk", {"tests/test_twice.sh": "true\n"})  # Finding fewer flaky tests is not new work.
    assert "waits for review" in schedule.idly().summary


def test_a_flaky_test_that_fails_in_each_of_the_proofs_runs_proves_nothing(maintain, counter):
    calc = f"{BUGGY}pick() {{ bash -c 'head -n1 </dev/tcp/127.0.0.1/{counter}'; }}\n"
    files = {"calc.sh": calc, "tests/test_pick.sh": '[ "$(pick)" = 1 ]\n'}  # Passes in the second run alone.
    settings = f"sandbox: {{ports: [{counter}]}}\nchores: [{{kind: flaky-tests, runs: 2}}]"

    ran = maintain(settings, files, mend(write("calc.sh", f"{BUGGY}pick() {{ echo 1; }}\n")))

    assert (ran["verdict"], ran["proof"]["fixed"], ran["proof"]["flaky"]) == ("unproven", [], ["test_pick"])


def test_a_patch_that_leaves_a_test_flaky_is_not_published(github, schedule, counter):
    calc = add_flaky_test(schedule, counter, "[{kind: flaky-tests, runs: 2}]")

    job = schedule(mend(write("calc.sh", f"{calc}# Steady now.\n")))

    assert (job.ending, job.result["verdict"], github.branches) == ((0, "gave_up"), None, [])
    assert "in 1 of 2 runs (50%) after it" in job.summary


def test_lint_finds_the_projects_fixer_and_needs_no_key(maintain, calc):
    require("ruff")
    files = {"ruff.toml": "[lint]\nselect = ['F']\n", "tool.py": "import os\r\nimport sys\r\n\r\nprint(sys, lost)\r\n"}

    ran = maintain("chores: lint", files | {".github/workflows/tool.py": "import os\n"})

    assert (ran["outcome"], ran["files_modified"]) == ("patched", ["tool.py"])
    assert (calc / "tool.py").read_bytes() == b"import sys\r\n\r\nprint(sys, lost)\r\n"
    assert "The changes were made by `ruff check --fix .`, with no model." in remarks(ran)


# `greet` 2.0 renames the function that the project calls. `shout` 1.1 is harmless.
PINNED = {
    "requirements.txt": "--no-index\n--find-links wheels\ngreet==1.0  # Says hello.\nShout==1.0\n",
    "app.py": "import greet, shout\nprint(greet.hello())\n",
    "tests/test_app.sh": '[ "$(python3 -S app.py)" = hi ]\n',
    **wheel("greet", "1.0", "def hello(): return 'hi'"),
    **wheel("greet", "2.0", "def hail(): return 'hi'"),
    **wheel("shout", "1.0", ""),
    **wheel("shout", "1.1", ""),
    **wheel("shout", "2.0rc1", ""),
}
# Unpacking the pinned wheels installs them, and is much quicker than pip.
PINNED_SETTINGS = r"""setup: |
  for pin in $(tr A-Z a-z < requirements.txt | sed -n 's/^\([a-z]*\)==\([0-9.]*\).*/\1-\2/p'); do
    python3 -S -m zipfile --extract wheels/$pin-py3-none-any.whl .deps
  done
sandbox: {env: [PYTHONPATH=.deps]}
chores: [dependencies]
"""


def test_the_code_is_adapted_to_the_upgrade_that_breaks_it(maintain, model, calc):
    ran = maintain(PINNED_SETTINGS, PINNED, mend(call("edit", path="app.py", old="hello", new="hail")))

    assert (calc / "requirements.txt").read_text().endswith("greet==2.0  # Says hello.\nShout==1.1\n")
    assert (ran["verdict"], ran["files_modified"]) == ("unproven", ["app.py", "requirements.txt"])
    assert "Upgrading `greet` from 1.0 to 2.0 gives" in model.told(0)[1]
    assert "Upgrading `shout`" not in model.told(0)[1]
    assert remarks(ran) == ["Upgraded `greet` from 1.0 to 2.0.", "Upgraded `shout` from 1.0 to 1.1."]


def test_an_upgrade_that_breaks_the_tests_is_left_out_and_named(github, schedule):
    schedule.configure(PINNED_SETTINGS, PINNED)

    job = schedule(give_up())

    [pull] = github.pulls
    assert github.git("show", f"{pull.branch}:requirements.txt").endswith("greet==1.0  # Says hello.\nShout==1.1")
    assert "Not upgraded: `greet` from 1.0 to 2.0, since it breaks 1 test, such as `test_app`" in pull.body
    assert (pull.title, job.result["usage"]["requests"]) == ("Upgrade shout to 1.1", 1)
    schedule.idly()


def test_an_npm_version_is_upgraded_with_its_lock_file_with_no_key_and_no_setup(maintain, calc):
    require("npm")
    with open_registry() as registry:
        old, _ = (registry.add_npm("pad", version, "module.exports = 1") for version in ("1.0.0", "1.2.0"))
        manifest = {"name": "app", "dependencies": {"pad": "^1.0.0"}}
        pad = {"version": "1.0.0", "resolved": old["tarball"], "integrity": old["integrity"]}
        lock = {"lockfileVersion": 3, "packages": {"": manifest, "node_modules/pad": pad}}
        files = {
            ".npmrc": f"registry={registry.url}\nnoproxy=127.0.0.1\nupdate-notifier=false\n",
            "package.json": json.dumps(manifest),
            "package-lock.json": json.dumps(lock),
            "tests/test_pad.sh": "grep -q 'exports = 1' node_modules/pad/index.js\n",
        }

        ran = maintain("chores: [dependencies]", files)

    assert '"pad": "^1.2.0"' in (calc / "package.json").read_text()
    assert "pad-1.2.0.tgz" in (calc / "package-lock.json").read_text()
    assert "**2 passed**" in ran.read("report.md")
    assert (ran["verdict"], remarks(ran)) == ("unproven", ["Upgraded `pad` from 1.0.0 to 1.2.0."])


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


def test_refresh_merges_the_base_into_miracles_pull_requests_with_no_key(github, schedule):
    schedule.configure("chores: [refresh]")
    github.add_pull(FIX_FILES, f"miracle/issue-{github.add_issue('add subtracts')}", github.login)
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
