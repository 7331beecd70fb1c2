import pytest

from tests.support.github_events import commented, labelled
from tests.support.github_project import fix, give_up, meanwhile, write

RISKY = write("tool.py", "def work(text):\n    return eval(text)\n")
RISKIER = write("other.py", "def work(text):\n    exec(text)\n")


@pytest.fixture
def waiting(github, model, run):
    model.script(fix(RISKY))
    assert run(labelled(github)).ending == (0, "awaiting_approval")


def test_only_a_maintainers_approval_resumes_the_run_and_it_needs_no_new_request(github, model, run, waiting):
    assert "tool.py" in github.status()
    assert "/miracle approve" in github.status()
    assert run(commented(github, "/miracle approve", by="rita")).ending == (0, "skipped")
    assert run(commented(github, "/miracle fix")).ending == (0, "awaiting_approval")
    assert not github.branches
    github.push("trunk", {"NEWS": "Later.\n"})

    assert run(commented(github, "/miracle approve")).outputs["verdict"] == "proven"
    assert "tool.py" in github.changed("trunk", "miracle/issue-1")
    assert len(model.requests) == 1


def test_an_approval_covers_only_what_was_shown(github, model, run, waiting):
    github.git("update-ref", "-d", "refs/miracle/state/issue-1")  # So the run starts anew, and may go another way.
    model.script(fix(RISKY, RISKIER))

    assert run(commented(github, "/miracle approve")).ending == (0, "awaiting_approval")
    assert "other.py:2 adds" in github.status()
    assert not github.branches


def test_an_approval_given_before_the_request_was_shown_does_not_count(github, model, run):
    early = []
    model.script(meanwhile(lambda: early.append(commented(github, "/miracle approve")), fix(RISKY)))
    run(labelled(github))

    run(early[0])

    assert "does not count" in github.posts()[-1]
    assert not github.branches


def test_approving_when_nothing_waits_is_answered(github, model, run):
    model.script(give_up())
    run(labelled(github))

    run(commented(github, "/miracle approve"))

    assert "Nothing is waiting" in github.posts()[-1]
    assert len(model.requests) == 1
