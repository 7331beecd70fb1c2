"""How a run goes from attempt to attempt."""

import pytest

from tests.support.github_project import FIXED, NEW_TEST, fix, write
from tests.support.model import call, plan, reflection, submit

pytestmark = pytest.mark.slow


def rewrite(content):
    return write("calc.sh", content)


def failing_test():
    return fix()[1:3]


def breaking_fix():
    return [rewrite(FIXED.replace("* 2", "* 3")), submit()]


def first_try(*calls):
    return [plan(), *failing_test(), *calls]


def test_a_bug_fix_that_lost_its_test_goes_back_for_one(runner):
    lose_it = call("delete", path="tests/test_add.sh")
    ran = runner.fix(
        [plan(), failing_test()[0], call("submit_tests", reason="Added one."), lose_it, rewrite(FIXED), submit()],
        [call("submit_reflection", cause="The test is gone.")],
        [*failing_test(), submit()],
    )

    assert "Verdict: unproven" in runner.model.told()[-1] and "The test is gone." in runner.model.told()[-1]
    assert ran["verdict"] == "proven"
    assert [step["files"] for step in ran["plan"]["steps"]] == [["tests/test_add.sh"], ["calc.sh"]]


def test_an_earlier_attempt_stands_when_the_last_one_ends_worse(runner):
    untested = first_try(call("delete", path="tests/test_add.sh"), rewrite(FIXED), submit())
    ran = runner.fix(untested, reflection(), [*failing_test(), call("delete", path="tests/test_double.sh"), submit()])

    assert (ran.ending, ran["files_modified"]) == (("patched", "unproven", 0), ["calc.sh"])


def test_steps_keep_their_order_and_deployments_are_left_to_the_maintainer(runner):
    steps = [
        {"id": "look", "type": "preparation", "description": "Look"},
        {"id": "fix", "type": "code_generation", "description": "Fix", "needs": ["look"]},
        {"id": "ship", "type": "deployment", "description": "Publish to the index", "needs": ["fix"]},
    ]
    finish = {name: call("finish_step", id=name) for name in ("look", "fix", "ship", "other")}
    ran = runner.fix(
        [plan(steps=steps), finish["fix"], finish["ship"], finish["other"], call("run", command="ls"), finish["look"]],
        fix()[1:],
    )

    early, deployment, unknown = runner.model.told()[3:6]
    assert "needs look" in early and "left to the maintainer" in deployment and "no step 'other'" in unknown
    look, fixing, ship = ran["plan"]["steps"]
    assert (look["commands"], fixing["commands"], ship["status"]) == (["ls"], [], "for_maintainer")
    assert look["snapshot"] != fixing["snapshot"] and fixing["seconds"] > 0
    assert "- [ ] Publish to the index" in ran.read("report.md")


def test_a_wrong_test_can_be_corrected_later(runner):
    wrong = call("write", path="tests/test_add.sh", content=NEW_TEST.replace("5", "6"))
    ran = runner.fix(
        [plan(), wrong, call("submit_tests"), rewrite(FIXED), submit()], "No idea.", [*failing_test(), submit()]
    )

    assert (ran["verdict"], ran["proof"]["fixed"]) == ("proven", ["test_add"])


def test_the_best_attempt_is_kept_when_the_attempts_run_out(runner):
    worse = [rewrite("add() { echo 0; }\ndouble() { echo 0; }\n"), submit()]
    ran = runner.fix(first_try(*breaking_fix()), reflection(), worse, settings={"budget": {"attempts": 2}})

    assert (ran.ending, ran["usage"]["requests"]) == (("out_of_budget", "failed", 1), 3)
    assert ran["proof"]["broken"] == ["test_double"]
    assert "$1 * 3" in ran.read("patch.diff")


def test_attempts_that_make_no_progress_are_stopped(runner):
    ran = runner.fix(first_try(*breaking_fix()), *[reflection(), [submit()]] * 9)

    assert (ran.ending, ran["attempts"]) == (("gave_up", "failed", 1), 3)
    assert "ended in the same way" in ran["reason"]


def test_later_candidates_start_afresh_with_the_stronger_model_until_one_is_proven(runner):
    untested = [plan(), call("submit_tests", reason="Obvious."), rewrite(FIXED), submit()]
    settings = {"budget": {"candidates": 4}, "model": {"name": "small", "escalate": "large"}}

    ran = runner.fix([call("give_up", reason="Hard.")], untested, fix(), settings=settings)

    assert [(each["model"], len(each["messages"])) for each in runner.model.requests] == [
        ("small", 2),
        *[("large", 2)] * 2,
    ]
    assert (ran["verdict"], ran["model"], ran["usage"]["cost_usd"]) == ("proven", "large", None)


def test_each_candidate_has_its_own_attempts(runner):
    settings = {"budget": {"candidates": 2, "attempts": 1}}
    ran = runner.fix(first_try(*breaking_fix()), fix(), settings=settings)

    assert (ran.ending, ran["attempts"], ran["usage"]["requests"]) == (("patched", "proven", 0), 2, 2)


def test_of_unproven_candidates_the_smallest_is_taken(runner):
    def untested(padding):
        return [plan(), call("submit_tests", reason="Obvious."), rewrite(FIXED + padding), submit(title=repr(padding))]

    ran = runner.fix(untested("# a\n# b\n"), untested(""), untested("# c\n"), settings={"budget": {"candidates": 4}})

    assert (ran.ending, ran["title"]) == (("patched", "unproven", 0), "''")


def test_finishing_without_a_change_is_no_change(runner):
    ran = runner.fix([plan(), call("submit_tests", reason="It works."), submit(summary="Already correct.")])

    assert (ran.ending, ran.read("patch.diff")) == (("no_change", None, 0), "")
    assert "Already correct." in ran.read("report.md")


def test_a_change_that_no_test_fits_is_unproven_with_the_reason(runner):
    readme = call("write", path="README.md", content="Adds.\n")
    ran = runner.fix([plan(), call("submit_tests", reason="Only prose changes."), readme, submit()])

    assert (ran.ending, ran["usage"]["requests"]) == (("patched", "unproven", 0), 1)
    assert "Only prose changes." in ran.read("report.md")


def test_a_failed_attempt_is_reflected_on_in_a_fresh_context_and_rolled_back(runner):
    ran = runner.fix(first_try(*breaking_fix()), reflection(rollback=True), fix()[3:])

    reflector = runner.model.requests[1]
    assert [tool["function"]["name"] for tool in reflector["tools"]] == ["submit_reflection"]
    assert [message["role"] for message in reflector["messages"]] == ["system", "user"]
    assert all(part in runner.model.told(1)[1] for part in ("+double() { echo $(($1 * 3)); }", "test_double", "wrong"))
    assert "Wrong operator." in runner.model.told()[-1] and "rolled back: calc.sh" in runner.model.told()[-1]
    assert (ran.ending, ran["attempts"]) == (("patched", "proven", 0), 2)


@pytest.mark.parametrize(("budget", "requests"), [({"requests": 2}, 2), ({"cost_usd": 0.0001}, 1)])
def test_a_limit_ends_the_run_and_keeps_the_edits(runner, budget, requests):
    ran = runner.fix(
        [plan(), rewrite(FIXED)], *[[call("search", query=str(n))] for n in range(9)], settings={"budget": budget}
    )

    assert (ran.ending, len(runner.model.requests)) == (("out_of_budget", None, 1), requests)
    assert f"budget.{next(iter(budget))}" in ran["reason"]
    assert "$1 + $2" in ran.read("patch.diff")


def test_a_patch_to_a_workflow_is_named_and_kept_but_never_proven(runner):
    ran = runner.fix(
        first_try(call("write", path=".github/workflows/ci.yml", content="on: push\n"), rewrite(FIXED), submit())
    )

    assert ran.ending == ("gave_up", None, 1)
    assert ".github/workflows/ci.yml" in runner.model.told()[-1]
    assert "ci.yml" in ran.read("report.md") and "on: push" in ran.read("patch.diff")


def test_a_plan_with_low_confidence_ends_in_its_question_before_any_edit(runner):
    ran = runner.fix([plan(confidence=0.2, question="Which sum?"), rewrite(FIXED)])

    assert (ran.ending, ran["question"], ran["files_modified"]) == (("needs_info", None, 1), "Which sum?", [])
