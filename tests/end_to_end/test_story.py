import pytest

from tests.support.github import GitHub
from tests.support.github_events import Runners, ci_ended, commented, labelled, reviewed
from tests.support.github_project import BUGGY, FIXED, NEW_TEST, SHELL_CALC, chore, fix, write
from tests.support.github_pulls import job_log, zipped
from tests.support.model import call
from tests.support.programs import require

BRANCH = "miracle/issue-1"
TRIPLE = "triple() { echo $(($1 * 3)); }\n"


@pytest.mark.slow
def test_a_pull_request_is_seen_through_review_red_ci_and_a_conflict_with_a_persons_commit_intact(model, tmp_path):
    require("bwrap")
    with GitHub(tmp_path, SHELL_CALC) as github:
        run = Runners(github, model, tmp_path)

        # A label opens the pull request.
        github.add_issue("add subtracts", "`add 2 3` prints -1.")
        model.script(fix())
        run(labelled(github))
        [pull] = github.pulls
        assert len(github.api_calls) <= 20

        # A review with two line comments.
        threads = [
            github.add_line_comment(pull.number, "Say what this does."),
            github.add_line_comment(pull.number, "Try a negative number.", "tests/test_add.sh"),
        ]
        reviewed_code = FIXED.replace("\n", " # Sums.\n", 1)
        stricter_test = NEW_TEST + '[ "$(add 2 -3)" = -1 ]\n'
        model.script(chore(write("calc.sh", reviewed_code), write("tests/test_add.sh", stricter_test)))
        before = len(github.api_calls)
        run(reviewed(github, pull, "/miracle fix"))
        assert [pull.commit in reply for thread in threads for reply in github.replies(thread)] == [True, True]
        assert len(github.api_calls) - before <= 20

        # A person's commit turns CI red.
        theirs = github.push(BRANCH, {"calc.sh": reviewed_code.replace("* 2", "* 3") + TRIPLE})
        report = "<testsuite><testcase name='test_double'><failure message='got 12'/></testcase></testsuite>"
        evidence = {"logs": {"test": job_log("FAILED test_double")}, "artifacts": {"junit": zipped({"r.xml": report})}}
        model.script(
            chore(call("edit", path="calc.sh", old="double() { echo $(($1 * 3", new="double() { echo $(($1 * 2"))
        )
        assert run(ci_ended(github, BRANCH, **evidence)).outputs["verdict"] == "proven"
        repaired = pull.commit

        # The base changes the line that the pull request changed.
        base = github.push("main", {"calc.sh": BUGGY.replace("add() { echo", "add() { printf %s")})
        resolved = reviewed_code.replace("add() { echo", "add() { printf %s") + TRIPLE
        model.script(chore(write("calc.sh", resolved)))
        last = run(commented(github, "/miracle fix", pull.number))

        assert (last.outputs["verdict"], last.result["proof"]["fixed"]) == ("proven", ["test_add"])
        assert github.parents(BRANCH) == [repaired, base]
        assert github.parents(repaired) == [theirs]
        assert github.git("show", f"{BRANCH}:calc.sh") == resolved.strip()
        assert (github.pulls, pull.draft) == ([pull], False)
        assert all(words in pull.body for words in ("Proven", "Fixes #1", pull.commit, base))
        assert (len(github.posts(1)), len(github.posts(pull.number)), len(model.requests)) == (1, 1, 4)
