"""Which runs show that the project's CI passed its tests."""

import pytest

from bot.github.green_ci import run_that_tested
from bot.github.trigger import Skip
from tests.support.github_events import ci_passed
from tests.support.github_http import Fault
from tests.support.github_pulls import job_log

OK, SKIPPED = "success", "skipped"
WORKFLOW = ".github/workflows/ci.yml"


@pytest.fixture
def objection(github, api, clone):
    """Add a green run with each set of fields. Return why they are not enough, or ""."""

    def ask(*runs):
        for fields in runs:
            ci_passed(github, "trunk", **fields)
        try:
            run_that_tested(api, clone, clone.branch_tip("trunk"))
        except Skip as skip:
            return str(skip)
        return ""

    return ask


@pytest.mark.parametrize(
    "jobs",
    [
        {"test": OK},
        {"build": {"Run ./ci.sh": OK}},
        {"test": {"Run acme/runner@v1": OK}},
        {"3.12": {"Run python -m pytest": OK, "Upload test results": SKIPPED, "Show test logs": SKIPPED}},
        {"lint-and-test": {"Install and test": OK}, "deploy": SKIPPED, "Publish to Test PyPI": SKIPPED},
        {"test": {"Test": OK}, "docs": "failure", "notify": SKIPPED},
        {"test (linux)": {"Test": OK, "Test on a Mac": SKIPPED}, "test (mac)": {"Test": SKIPPED, "Test on a Mac": OK}},
    ],
    ids=str,
)
def test_a_green_run_of_the_tests_is_enough(objection, jobs):
    assert objection({"jobs": jobs}) == ""


@pytest.mark.parametrize(
    ("jobs", "reason"),
    [
        ({}, "No job or step"),
        ({"lint": {"Run tox": OK}, "docs": {"Test the links": OK}}, "No job or step"),
        ({"ci": {"Install test dependencies": OK, "Run tox -e lint": OK}}, "No job or step"),
        ({"smoke-test": OK}, "No job or step"),
        ({"build": {"Compile": OK}, "test": SKIPPED}, "skipped `test`"),
        ({"build": SKIPPED, "tests-passed": OK}, "skipped `build`"),
        ({"build": {"Compile": OK, "Run npm test": SKIPPED}}, "skipped `build: Run npm test`"),
        ({"test": {"Find changes": OK, "Run ./ci.sh": SKIPPED}}, "skipped `test: Run ./ci.sh`"),
        ({"test": {"Run acme/runner@v1": SKIPPED}}, "skipped `test: Run acme/runner@v1`"),
        ({"web": {"Test": OK}, "api": {"Test": SKIPPED}}, "skipped `api: Test`"),
        ({"test (3.13)": {"Test": OK}, "test (3.14)": {"Test": "failure"}}, "`test: Test` did not pass"),
    ],
    ids=str,
)
def test_a_green_run_that_did_not_pass_the_tests_is_not(objection, jobs, reason):
    assert reason in objection({"jobs": jobs})


def test_a_job_with_an_ordinary_name_counts_only_in_a_workflow_that_tests(objection):
    assert "No job or step" in objection({"name": "Docs", "jobs": {"build": {"Run tox": OK}}})


@pytest.mark.parametrize(("script", "is_enough"), [("./gradlew build", True), ("npm run build # No tests.", False)])
def test_the_workflows_file_tells_what_a_named_step_runs(github, objection, script, is_enough):
    github.push("trunk", {WORKFLOW: f"jobs:\n  build:\n    runs-on: ubuntu-latest\n    steps:\n    - run: {script}\n"})

    assert (objection({"jobs": {"build": {"Build": OK}}}) == "") is is_enough


@pytest.mark.parametrize(
    ("conclusion", "shown"),
    [("failure", "failure"), (None, "in_progress"), ("action_required", "action_required"), ("cancelled", "cancelled")],
)
def test_every_other_run_on_the_commit_must_be_green(objection, conclusion, shown):
    assert f"is `{shown}`" in objection({}, {"name": "Other", "conclusion": conclusion})


@pytest.mark.parametrize(
    "other",
    [
        {"conclusion": "cancelled"},
        {"conclusion": SKIPPED, "jobs": {"test": SKIPPED}},
        {"conclusion": "failure", "fork": "stranger/calc"},
        {"conclusion": "failure", "commit": "0" * 40},
        {"conclusion": None, "event": "pull_request_review"},
    ],
    ids=["replaced", "a skipped twin", "a fork's", "on another commit", "Miracle's own"],
)
def test_a_run_that_says_nothing_of_the_commit_is_passed_over(objection, other):
    assert objection(other, {}) == ""


def test_a_failure_is_found_among_more_jobs_than_fit_on_a_page(objection):
    assert "did not pass" in objection({"jobs": {f"test ({n})": OK for n in range(100)} | {"test (last)": "failure"}})


@pytest.mark.parametrize(
    ("log", "reason"), [("12 passed", ""), (job_log("1 failed"), "failed under"), (None, "log cannot be read")]
)
def test_the_log_shows_a_step_that_failed_under_continue_on_error(github, objection, log, reason):
    github.push("trunk", {WORKFLOW: "continue-on-error: true\n"})
    github.fault = lambda index, call: Fault(410) if log is None and call.endswith("/logs") else None

    found = objection({"logs": {"test": log}})

    assert reason in found
    assert bool(found) is bool(reason)
