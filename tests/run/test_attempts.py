"""How a run goes from attempt to attempt. The test runner is not the point, so the project is the shell one."""

import pytest
import yaml

from bot.cli.main import main
from tests.support.command import Ran
from tests.support.github_project import BUGGY, FIXED, NEW_TEST, SETTINGS, fix, write
from tests.support.model import call, plan, reflection, submit
from tests.support.projects import ISSUE, commit, git

pytestmark = [pytest.mark.slow, pytest.mark.shell]
SHELL = yaml.safe_load(SETTINGS)


def rewrite(content):
    return write("calc.sh", content)


def failing_test():
    return fix()[1:3]


def breaking_fix():
    return [rewrite(FIXED.replace("* 2", "* 3")), submit()]


def first_try(*calls):
    return [plan(), *failing_test(), *calls]


def test_a_bug_fix_that_lost_its_test_goes_back_for_one(miracle):
    lose_it = call("delete", path="tests/test_add.sh")
    ran = miracle.fix(
        [plan(), failing_test()[0], call("submit_tests", reason="Added one."), lose_it, rewrite(FIXED), submit()],
        [call("submit_reflection", cause="The test is gone.")],
        [*failing_test(), submit()],
    )

    assert "Verdict: unproven" in miracle.model.told()[-1] and "The test is gone." in miracle.model.told()[-1]
    assert ran["verdict"] == "proven"
    assert [step["files"] for step in ran["plan"]["steps"]] == [["tests/test_add.sh"], ["calc.sh"]]


def test_an_earlier_attempt_stands_when_the_last_one_ends_worse(miracle):
    untested = first_try(call("delete", path="tests/test_add.sh"), rewrite(FIXED), submit())
    ran = miracle.fix(untested, reflection(), [*failing_test(), call("delete", path="tests/test_double.sh"), submit()])

    assert (ran.ending, ran["files_modified"]) == (("patched", "unproven", 0), ["calc.sh"])


def test_a_dry_run_stops_at_the_plan_and_the_next_run_uses_it(miracle):
    planned = miracle.fix(fix(), flags=["--dry-run"])
    assert (planned.ending, planned.read("patch.diff")) == (("planned", None, 0), "")
    assert "Correct the operator" in planned.printed

    ran = miracle.fix(fix()[1:])

    assert "Correct the operator" in miracle.model.told()[1]
    assert ran["verdict"] == "proven"


def test_steps_keep_their_order_and_deployments_are_left_to_the_maintainer(miracle):
    steps = [
        {"id": "look", "type": "preparation", "description": "Look"},
        {"id": "fix", "type": "code_generation", "description": "Fix", "needs": ["look"]},
        {"id": "ship", "type": "deployment", "description": "Publish to the index", "needs": ["fix"]},
    ]
    finish = {name: call("finish_step", id=name) for name in ("look", "fix", "ship", "other")}
    ran = miracle.fix(
        [plan(steps=steps), finish["fix"], finish["ship"], finish["other"], call("run", command="ls"), finish["look"]],
        fix()[1:],
    )

    early, deployment, unknown = miracle.model.told()[3:6]
    assert "needs look" in early and "left to the maintainer" in deployment and "no step 'other'" in unknown
    look, fixing, ship = ran["plan"]["steps"]
    assert (look["commands"], fixing["commands"], ship["status"]) == (["ls"], [], "for_maintainer")
    assert look["snapshot"] != fixing["snapshot"] and fixing["seconds"] > 0
    assert "- [ ] Publish to the index" in ran.read("report.md")


def test_a_wrong_test_can_be_corrected_later(miracle):
    wrong = call("write", path="tests/test_add.sh", content=NEW_TEST.replace("5", "6"))
    ran = miracle.fix(
        [plan(), wrong, call("submit_tests"), rewrite(FIXED), submit()], "No idea.", [*failing_test(), submit()]
    )

    assert (ran["verdict"], ran["proof"]["fixed"]) == ("proven", ["test_add"])


def test_the_best_attempt_is_kept_when_the_attempts_run_out(miracle):
    worse = [rewrite("add() { echo 0; }\ndouble() { echo 0; }\n"), submit()]
    ran = miracle.fix(
        first_try(*breaking_fix()), reflection(), worse, flags=["--apply"], settings=SHELL | {"budget": {"attempts": 2}}
    )

    assert (ran.ending, ran["usage"]["requests"]) == (("out_of_budget", "failed", 1), 3)
    assert ran["proof"]["broken"] == ["test_double"]
    assert "$1 * 3" in ran.read("patch.diff")
    assert git(miracle.repository, "status", "--porcelain") == ""


def test_attempts_that_make_no_progress_are_stopped(miracle):
    ran = miracle.fix(first_try(*breaking_fix()), *[reflection(), [submit()]] * 9)

    assert (ran.ending, ran["attempts"]) == (("gave_up", "failed", 1), 3)
    assert "ended in the same way" in ran["reason"]


def test_later_candidates_start_afresh_with_the_stronger_model_until_one_is_proven(miracle):
    untested = [plan(), call("submit_tests", reason="Obvious."), rewrite(FIXED), submit()]
    settings = SHELL | {"budget": {"candidates": 4}, "model": {"name": "small", "escalate": "large"}}

    ran = miracle.fix([call("give_up", reason="Hard.")], untested, fix(), settings=settings)

    assert [(each["model"], len(each["messages"])) for each in miracle.model.requests] == [
        ("small", 2),
        *[("large", 2)] * 2,
    ]
    assert (ran["verdict"], ran["model"], ran["usage"]["cost_usd"]) == ("proven", "large", None)


def test_each_candidate_has_its_own_attempts(miracle):
    settings = SHELL | {"budget": {"candidates": 2, "attempts": 1}}
    ran = miracle.fix(first_try(*breaking_fix()), fix(), settings=settings)

    assert (ran.ending, ran["attempts"], ran["usage"]["requests"]) == (("patched", "proven", 0), 2, 2)


def test_of_unproven_candidates_the_smallest_is_taken(miracle):
    def untested(padding):
        return [plan(), call("submit_tests", reason="Obvious."), rewrite(FIXED + padding), submit(title=repr(padding))]

    ran = miracle.fix(
        untested("# a\n# b\n"), untested(""), untested("# c\n"), settings=SHELL | {"budget": {"candidates": 4}}
    )

    assert (ran.ending, ran["title"]) == (("patched", "unproven", 0), "''")


def test_only_new_lint_goes_back_to_the_model(miracle):
    commit(miracle.repository, {"calc.sh": BUGGY + "# TODO old\n"})
    lint = SHELL | {"lint": {"command": "! grep -Hn TODO calc.sh"}}
    with_todo = rewrite("# TODO new\n" + FIXED + "# TODO old\n")

    ran = miracle.fix(first_try(with_todo, submit()), [rewrite("\n" + FIXED + "# TODO old\n"), submit()], settings=lint)

    assert "TODO new" in miracle.model.told()[-1] and "TODO old" not in miracle.model.told()[-1]
    assert (ran["verdict"], ran["warnings"]) == ("proven", [])


def test_a_transcript_replays_to_the_same_patch_with_no_model(miracle, monkeypatch):
    recorded = miracle.fix(first_try(*breaking_fix()), reflection(rollback=True), fix()[3:])
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    patch = recorded.read("patch.diff")

    flags = ["--repo", miracle.repository, "--out", recorded.out, "--replay", recorded.out / "transcript.jsonl"]
    replayed = Ran(main(["fix", ISSUE, *map(str, flags)]), recorded.out, "")

    assert (replayed.ending, replayed.read("patch.diff")) == (("patched", "proven", 0), patch)
    assert (replayed["replayed"], replayed["usage"]["cost_usd"]) == (True, 0)
    assert "No model was called" in replayed.read("report.md")
