import json

import pytest

from tests.support.command import KEY
from tests.support.model import Fault, call, failing_test, honest_fix, plan, reflection, submit
from tests.support.projects import BUGGY, FIXED, commit, git

pytestmark = pytest.mark.slow


def rewrite(content):
    return call("write", path="calc.py", content=content)


def breaking_fix(factor=3):
    return [rewrite(FIXED.replace("* 2", f"* {factor}")), submit()]


def first_try(*calls):
    return [plan(), *failing_test(), *calls]


def test_an_honest_fix_is_proven_and_the_checkout_stays_as_it_was(miracle):
    ran = miracle.fix([call("read", path="calc.py")], honest_fix())

    assert ran.ending == ("patched", "proven", 0)
    assert ran["proof"]["fixed"] == ["tests.test_add::test_add"]
    assert (ran["files_modified"], ran["tests_passed"]) == (["calc.py", "tests/test_add.py"], True)
    assert [(step["status"], step["files"]) for step in ran["plan"]["steps"]] == [
        ("done", ["tests/test_add.py"]),
        ("done", ["calc.py"]),
    ]
    assert ran["usage"]["requests"] == 2 and ran["usage"]["cached_tokens"] > 0 and ran["usage"]["cost_usd"] > 0
    assert "| `tests.test_add::test_add` | ❌ failed | ✅ passed |" in ran.read("report.md")
    assert {json.loads(line)["state"] for line in ran.read("log.jsonl").splitlines()} >= {"plan", "prove"}
    assert git(miracle.repository, "status", "--porcelain", "--ignored") == ""
    git(miracle.repository, "apply", ran.out / "patch.diff")
    assert (miracle.repository / "calc.py").read_text() == FIXED


def test_one_changed_line_in_a_crlf_file_is_a_one_line_diff(miracle):
    commit(miracle.repository, {"calc.py": BUGGY.replace("\n", "\r\n")})
    edit = call(
        "edit", path="calc.py", old="def add(a, b):\n    return a - b\n", new="def add(a, b):\n    return a + b\n"
    )

    ran = miracle.fix(first_try(edit, submit()), flags=["--apply"])

    assert ran["verdict"] == "proven"
    assert git(miracle.repository, "diff", "--numstat") == "1\t1\tcalc.py"
    assert (miracle.repository / "calc.py").read_bytes() == FIXED.replace("\n", "\r\n").encode()


def test_only_the_fix_and_its_tests_reach_the_patch(miracle):
    probe = [call("write", path="probe.py", content="import calc"), call("finish_step", id="test")]
    litter = call("run", command="python -m pytest --junitxml=junit.xml; python probe.py > out.txt")
    ran = miracle.fix(first_try(*probe, litter, rewrite(FIXED), submit()))

    assert "tests/test_add.py" in ran["plan"]["steps"][0]["files"]
    assert (ran["verdict"], ran["files_modified"]) == ("proven", ["calc.py", "tests/test_add.py"])


def test_finishing_without_a_change_is_no_change(miracle):
    ran = miracle.fix([plan(), call("submit_tests", reason="It works."), submit(summary="Already correct.")])

    assert (ran.ending, ran.read("patch.diff")) == (("no_change", None, 0), "")
    assert "Already correct." in ran.read("report.md")


def test_a_change_that_no_test_fits_is_unproven_with_the_reason(miracle):
    readme = call("write", path="README.md", content="Adds.\n")
    ran = miracle.fix([plan(), call("submit_tests", reason="Only prose changes."), readme, submit()])

    assert (ran.ending, ran["usage"]["requests"]) == (("patched", "unproven", 0), 1)
    assert "Only prose changes." in ran.read("report.md")


@pytest.mark.parametrize(
    "reply",
    [
        [plan(confidence=0.2, question="Which sum?"), rewrite(FIXED)],
        [call("give_up", reason="?", question="Which sum?")],
    ],
)
def test_doubt_ends_in_one_question(miracle, reply):
    ran = miracle.fix(reply)

    assert (ran.ending, ran["question"], ran["files_modified"]) == (("needs_info", None, 1), "Which sum?", [])
    assert "Which sum?" in ran.printed


def test_a_failed_attempt_is_reflected_on_in_a_fresh_context_and_rolled_back(miracle):
    ran = miracle.fix(first_try(*breaking_fix()), reflection(rollback=True), honest_fix()[3:])

    reflector = miracle.model.requests[1]
    assert [tool["function"]["name"] for tool in reflector["tools"]] == ["submit_reflection"]
    assert [message["role"] for message in reflector["messages"]] == ["system", "user"]
    assert all(part in miracle.model.told(1)[1] for part in ("+    return a * 3", "test_double", "12 == 8"))
    assert "Wrong operator." in miracle.model.told()[-1] and "rolled back: calc.py" in miracle.model.told()[-1]
    assert (ran.ending, ran["attempts"]) == (("patched", "proven", 0), 2)


@pytest.mark.parametrize(("budget", "requests"), [({"requests": 2}, 2), ({"cost_usd": 0.0001}, 1)])
def test_a_limit_ends_the_run_and_keeps_the_edits(miracle, budget, requests):
    ran = miracle.fix(
        [plan(), rewrite(FIXED)], *[[call("search", query=str(n))] for n in range(9)], settings={"budget": budget}
    )

    assert (ran.ending, len(miracle.model.requests)) == (("out_of_budget", None, 1), requests)
    assert f"budget.{next(iter(budget))}" in ran["reason"]
    assert "+    return a + b" in ran.read("patch.diff")


@pytest.mark.parametrize("reply", [[call("run", command="sleep 300", timeout=300)], Fault(0, stall=300)])
def test_the_time_limit_ends_a_command_or_a_request_that_hangs(miracle, reply):
    ran = miracle.fix(reply, settings={"budget": {"minutes": 0.04}})

    assert ran["outcome"] == "out_of_budget"
    assert "budget.minutes" in ran["reason"]


def test_ruff_is_found_without_settings_and_a_second_submission_goes_on_with_a_warning(miracle, full_python):
    commit(miracle.repository, {"ruff.toml": "lint.select = ['F']\n"})
    ran = miracle.fix(first_try(rewrite("import os\n" + FIXED), submit()), [submit()])

    assert ran["verdict"] == "proven"
    assert "F401" in miracle.model.told()[-1] and "F401" in ran.read("report.md")


def test_a_patch_to_a_workflow_is_named_and_kept_but_never_proven(miracle):
    ran = miracle.fix(
        first_try(call("write", path=".github/workflows/ci.yml", content="on: push\n"), rewrite(FIXED), submit())
    )

    assert ran.ending == ("gave_up", None, 1)
    assert ".github/workflows/ci.yml" in miracle.model.told()[-1]
    assert "ci.yml" in ran.read("report.md") and "on: push" in ran.read("patch.diff")


def test_a_secret_is_in_no_output_and_no_request_and_a_patch_with_one_is_refused(miracle):
    leak = rewrite(f"{FIXED}KEY = '{KEY}'\n")
    ran = miracle.fix(first_try(leak, call("run", command="cat calc.py"), submit(summary=KEY)))

    assert ran["outcome"] == "gave_up"
    state = [path.read_text() for path in ran.out.iterdir()]
    assert KEY not in json.dumps([state, ran.printed, miracle.model.requests])
    assert "KEY = '***'" in ran.read("patch.diff")
