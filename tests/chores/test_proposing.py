"""One branch and one pull request for each chore, and never noise."""

import json
from pathlib import Path

import pytest

from tests.support.chores import mend
from tests.support.github_events import dispatched, keep_runs_short
from tests.support.github_project import BUGGY, FIXED, NEW_TEST, chore, give_up, meanwhile, write

BRANCH = "miracle/chore-lint"
LINT = "lint: {fix: \"sed -i 's/ *$//' *.txt\"}\n"
DOCS = "{kind: prompt, name: docs, prompt: Write the notes}"
NOTES = chore(write("NOTES", "Notes.\n"))


@pytest.fixture(autouse=True)
def short_runs(schedule, monkeypatch):
    keep_runs_short(schedule.run, monkeypatch)


@pytest.fixture
def untidy(schedule):
    schedule.configure(f"{LINT}chores: [lint]", {"a.txt": "a  \n"})


def test_with_nothing_to_do_nothing_is_said(github, schedule):
    schedule.configure(f"{LINT}chores: [lint, failing-tests, dependencies, refresh, backlog]", {"a.txt": "a\n"})

    job = schedule.idly()

    assert job.ending == (0, "no_change")
    assert "The fixers change nothing." in job.summary


@pytest.mark.slow
def test_a_chore_is_signed_for_the_configured_base_and_replaces_its_own_commit(github, schedule):
    schedule.configure(f"{LINT}chores: [lint]\npull_request: {{base: develop, branch_prefix: bot/}}")
    github.add_rule("required_signatures")
    for name in ("a.txt", "b.txt"):
        tip = github.push("develop", {name: "a  \n"})
        schedule()

    [pull] = github.pulls
    assert (pull.branch, pull.base) == ("bot/chore-lint", "develop")
    assert (github.parents(pull.branch), github.is_signed(pull.branch)) == ([tip], True)
    assert github.changed("develop", pull.branch) == ["a.txt", "b.txt"]


@pytest.mark.slow
def test_the_pull_request_is_updated_and_never_duplicated(github, schedule, untidy):
    schedule.run(dispatched(github, ""))
    github.push("trunk", {"NEWS": "Unrelated.\n"})
    schedule.idly()
    tip = github.push("trunk", {"b.txt": "b \n"})

    schedule()

    [pull] = github.pulls
    assert github.changed("trunk", BRANCH) == ["a.txt", "b.txt"]
    assert github.git("rev-parse", f"{BRANCH}^") == tip
    assert "b.txt" in pull.body


@pytest.mark.slow
def test_a_branch_with_a_persons_commit_is_left_alone(github, schedule, untidy):
    schedule()
    github.push(BRANCH, {"MINE": "A person's.\n"})
    github.push("trunk", {"b.txt": "b \n"})

    assert "holds other work too" in schedule.idly().summary


@pytest.mark.slow
def test_what_a_maintainer_closed_is_not_proposed_again(github, schedule, untidy):
    schedule()
    github.pulls[0].state = "closed"
    github.git("branch", "-D", BRANCH)
    github.push("trunk", {"NEWS": "Unrelated.\n"})
    assert "0 open, 0 merged, 1 closed" in schedule.idly().summary
    github.push("trunk", {"b.txt": "b \n"})

    schedule()

    assert github.changed("trunk", BRANCH) == ["b.txt"]


@pytest.mark.slow
def test_what_was_declined_and_then_cured_is_new_work_when_it_comes_back(github, schedule):
    schedule.configure("chores: [failing-tests]", {"tests/test_add.sh": NEW_TEST})
    schedule(mend(write("calc.sh", FIXED)))
    github.pulls[0].state = "closed"
    github.push("trunk", {"calc.sh": FIXED})
    schedule()
    schedule.idly()
    github.push("trunk", {"calc.sh": f"{BUGGY}# Again.\n"})

    schedule(mend(write("calc.sh", FIXED)))

    assert [pull.state for pull in github.pulls] == ["closed", "open"]


def test_a_closed_pull_request_of_unknown_content_holds_the_chore_back(github, schedule, untidy):
    github.add_pull({"a.txt": "a\n"}, BRANCH, github.login, state="closed")

    assert "not proposed again" in schedule.idly().summary


@pytest.mark.slow
def test_after_a_merge_new_work_gets_a_new_pull_request(github, schedule, untidy):
    schedule()
    github.squash(github.pulls[0])
    github.push("trunk", {"a.txt": "again \n"})

    job = schedule()

    assert [pull.state for pull in github.pulls] == ["closed", "open"]
    assert "1 open, 1 merged, 0 closed" in job.summary


@pytest.mark.slow
def test_a_fruitless_try_is_paid_for_again_only_when_something_has_changed(github, schedule):
    schedule.configure(f"chores: [{DOCS}]")
    assert schedule(give_up()).ending == (0, "gave_up")
    assert "I cannot find the cause" in schedule.idly().summary
    github.push("trunk", {"NEWS": "Later.\n"})

    assert schedule(NOTES).ending == (0, "patched")


@pytest.mark.slow
@pytest.mark.parametrize("act", ["push", "close"])
def test_what_a_person_does_mid_run_stands(github, schedule, act):
    schedule.configure(f"chores: [{DOCS}]")
    schedule(NOTES)
    [pull] = github.pulls
    github.push("trunk", {"NEWS": "Later.\n"})
    heads = []

    def intervene():
        heads.append(github.push(pull.branch, {"MINE": "Mine.\n"}) if act == "push" else pull.commit)
        pull.state = "open" if act == "push" else "closed"

    job = schedule(meanwhile(intervene, chore(write("NOTES", "Other notes.\n"))))

    assert [github.tip(pull.branch)] == heads
    assert "nothing was pushed" in job.summary
    assert github.pulls == [pull]


@pytest.mark.slow
def test_a_pull_request_that_could_not_be_opened_is_not_paid_for_twice(github, model, schedule):
    schedule.configure(f"chores: [{DOCS}]")
    github.actions_may_open_pulls = False
    job = schedule(NOTES)
    assert (job.code, "Workflow permissions" in job.summary) == (2, True)
    github.actions_may_open_pulls = True

    schedule()

    assert ([pull.title for pull in github.pulls], len(model.requests)) == (["Tidy up"], 1)


@pytest.mark.slow
def test_one_chores_failure_does_not_stop_the_others_and_the_cap_holds(github, schedule):
    chores = f"[{{kind: plan, plan: gone}}, lint, {DOCS}]"
    schedule.configure(f"{LINT}maintenance: {{open_pull_requests: 1}}\nchores: {chores}", {"a.txt": "a \n"})

    job = schedule()

    assert job.ending == (2, "error")
    assert github.branches == [BRANCH]
    assert "There is no plan `gone`" in job.summary
    assert "maintenance.open_pull_requests" in job.summary


@pytest.mark.slow
def test_a_spent_budget_stops_the_model_but_not_the_fixers(github, model, schedule):
    chores = f"[{DOCS}, {{kind: prompt, name: more, prompt: More}}, lint]"
    schedule.configure(f"{LINT}maintenance: {{requests: 1}}\nchores: {chores}", {"a.txt": "a \n"})

    job = schedule(NOTES, NOTES)

    assert (github.branches, len(model.requests)) == (["miracle/chore-docs", BRANCH], 1)
    assert "total budget is spent" in job.summary


def test_a_record_from_a_newer_miracle_is_refused_and_kept(github, schedule, untidy):
    record = github.push("refs/miracle/chores/lint", {"chore.json": json.dumps({"format": 2})})

    job = schedule()

    assert "newer Miracle" in job.result["reason"]
    assert (github.tip("refs/miracle/chores/lint"), github.branches) == (record, [])


def test_the_two_job_form_refuses_chores_clearly(github, schedule, untidy):
    work, publish = schedule(mode="work"), schedule(mode="publish")

    assert (work.ending, publish.ending) == ((2, "error"), (0, "skipped"))
    assert "only with `mode: all`" in work.summary
    assert github.writes == []


def test_a_stored_record_of_format_1_still_opens(github, schedule, untidy):
    sample = Path(__file__).parents[1] / "formats/1/chore.json"
    github.push("refs/miracle/chores/lint", {"chore.json": sample.read_text()})
    github.add_pull({"a.txt": "a\n"}, BRANCH, github.login, state="closed")
    github.git("branch", "-D", BRANCH)
    github.push("trunk", {"b.txt": "b \n"})

    schedule()

    assert github.changed("trunk", BRANCH) == ["b.txt"]
