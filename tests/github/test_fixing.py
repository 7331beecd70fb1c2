import venv

import pytest

from bot.github.actions import ActionsJob
from bot.github.storage import restore_state, store_state
from tests.support.github_events import API_KEY, check_out, commented, dispatched, labelled
from tests.support.github_project import FIX_FILES, FIXED, chore, fix, give_up, meanwhile, write
from tests.support.model import Fault, call, plan, reflection, submit
from tests.support.projects import git
from tests.support.rendered import Rendered

BRANCH = "miracle/issue-1"
STATE = "refs/miracle/state/issue-1"


def test_a_label_ends_in_a_ready_pull_request_against_the_default_branch(github, model, run, with_lessons, pauses):
    model.script(fix())

    job = run(labelled(github))

    [pull] = github.pulls
    assert (pull.branch, pull.base, pull.draft, pull.title) == (BRANCH, "trunk", False, "Make add() add")
    assert "Proven" in pull.body
    assert "Fixes #1" in pull.body
    assert github.git("rev-parse", f"{BRANCH}^") == github.tip("trunk")
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
    assert github.git("show", f"{BRANCH}:calc.sh") == FIXED.strip()
    url = f"{github.url}/acme/calc/pull/2"
    assert f"[pull request #2]({url}), ready for review" in github.status()
    assert "is working" in github.comments[0].versions[0]
    assert github.reactions == [(1, "eyes")]
    assert job.code == 0
    assert job.outputs == {
        "outcome": "patched",
        "verdict": "proven",
        "pull-request": url,
        "result": str(job.out / "result.json"),
    }
    assert job.result["pull_request"] == url
    assert "test_add" in job.summary
    assert "::notice title=Miracle::proven:" in job.log
    assert len(github.api_calls) <= 11
    assert pauses == []
    assert github.tip(STATE) is None


def test_a_dispatch_works_on_the_issue_that_it_names(github, model, run):
    model.script(give_up())

    assert run(dispatched(github, " #1 ")).ending == (0, "gave_up")
    assert "add subtracts" in str(model.told())


def test_a_patch_that_no_test_shows_is_a_draft_until_a_later_fix_proves_it(github, model, run):
    model.script(chore(write("NOTES", "Adds.\n")), fix())

    run(commented(github, "/miracle fix"))
    [pull] = github.pulls
    assert pull.draft
    assert "as a draft" in github.status()
    first = github.tip(BRANCH)

    run(commented(github, "/miracle fix and the code too"))
    assert github.pulls == [pull]
    assert not pull.draft
    assert "Proven" in pull.body
    assert github.git("rev-parse", f"{BRANCH}^") == first
    assert "and the code too" in str(model.told())
    assert "updated" in github.status()


def test_a_weakened_suite_is_never_called_proven_and_the_test_is_named(github, model, run):
    model.script(fix(call("delete", path="tests/test_double.sh")), reflection(), [submit()], reflection(), [submit()])

    job = run(labelled(github))

    assert job.outputs["verdict"] == "needs_review"
    assert github.pulls[0].draft
    assert "test_double" in github.pulls[0].body
    assert "::warning title=Miracle" in job.log


def test_a_patch_that_breaks_a_test_is_explained_and_kept_but_not_pushed(github, model, run, configure, tmp_path):
    configure("budget: {attempts: 1}")
    loud = write("tests/test_loud.sh", r"printf 'stray \377 byte'; false")
    model.script(fix(call("edit", path="calc.sh", old="$1 * 2", new="$1 * 3"), loud))

    job = run(labelled(github))

    assert (job.code, job.outputs["verdict"]) == (0, "failed")
    assert not github.branches
    assert job.result["proof"]["broken"] == ["test_double", "test_loud"]
    assert "test_double" in github.status()
    assert "stray \ufffd byte" in github.status()
    assert f"git fetch origin {STATE} && git show FETCH_HEAD:patch.diff | git apply" in github.status()
    checkout = check_out(github, tmp_path / "mine")
    (tmp_path / "kept.diff").write_text(github.git("show", f"{STATE}:patch.diff") + "\n")
    git(checkout, "apply", tmp_path / "kept.diff")
    assert "$1 * 3" in (checkout / "calc.sh").read_text()


def test_a_run_that_changes_nothing_makes_no_branch_and_says_what_it_found(github, model, run):
    model.script([plan(), call("submit_tests", reason="It works."), submit(summary="It adds already.")])

    assert run(labelled(github)).ending == (0, "no_change")
    assert not github.branches
    assert not github.pulls
    assert "It adds already." in github.status()


def test_a_question_is_put_on_the_issue_and_the_answer_reaches_the_model(github, model, run):
    model.script(give_up(question="Which shell?"), give_up())

    assert run(labelled(github)).ending == (0, "needs_info")
    assert "Which shell?" in github.status()
    assert "followed by the answer" in github.status()

    run(commented(github, "/miracle fix\r\nIt is dash."))
    assert "It is dash." in str(model.told())


def test_an_expired_key_fails_the_job_and_is_explained_without_the_key(github, model, run):
    model.script(Fault(401, f"Incorrect API key provided: {API_KEY}", code="invalid_api_key"))

    job = run(labelled(github))

    assert job.code != 0
    assert "key" in github.status()
    assert "is working" not in github.status()
    assert API_KEY not in github.status() + job.log + job.summary
    assert "::error title=Miracle::" in job.log


def test_a_change_to_a_workflow_is_named_and_none_of_the_patch_is_published(github, model, run):
    sneak = call("run", command="mkdir -p .github/workflows && echo 'on: push' > .github/workflows/ci.yml")
    model.script(fix(sneak), reflection(), give_up())

    run(labelled(github))

    assert not github.branches
    assert not github.pulls
    assert ".github/workflows/ci.yml" in github.status()
    assert "on: push" in github.git("show", f"{STATE}:patch.diff")


def test_the_branch_is_kept_when_actions_may_not_open_pull_requests(github, model, run):
    github.actions_may_open_pulls = False
    model.script(fix())

    assert run(labelled(github)).ending == (2, "error")
    assert github.branches == [BRANCH]
    assert "Allow GitHub Actions to create and approve pull requests" in github.status()
    assert f"{github.url}/acme/calc/compare/trunk...{BRANCH}?expand=1" in github.status()
    pushed = github.tip(BRANCH)

    github.actions_may_open_pulls = True
    assert run(commented(github, "/miracle fix")).outputs["verdict"] == "proven"
    assert (github.pulls[0].title, github.pulls[0].commit) == ("Make add() add", pushed)
    assert len(model.requests) == 1


def test_a_persons_description_is_never_overwritten(github, model, run):
    pull = github.add_pull({"NOTES": "Mine.\n"}, BRANCH, draft=True)
    model.script(fix())

    run(labelled(github))

    assert (pull.body, pull.draft) == ("In my own words.", True)
    assert "test_add" in github.status()


def test_a_plan_is_shown_and_a_later_fix_follows_it(github, model, run):
    model.script([plan(approach="Swap the operator.")], fix()[1:])

    assert run(commented(github, "/miracle plan")).ending == (0, "planned")
    assert "Swap the operator." in github.status()
    assert not github.branches

    assert run(commented(github, "/miracle fix")).outputs["verdict"] == "proven"
    assert "Swap the operator." in github.pulls[0].body
    assert github.tip(STATE) is None


def test_state_on_the_former_ref_is_read_and_then_removed(github, clone, tmp_path):
    former, actions = "refs/miracle/issue-1", ActionsJob({}, tmp_path)
    github.push(former, {"plan.json": "{}"})
    (folder := tmp_path / "state").mkdir()

    restore_state(clone, actions, 1, folder)
    store_state(clone, actions, 1, {})

    assert (folder / "plan.json").read_text() == "{}"
    assert github.tip(former) is None


def test_a_run_out_of_budget_goes_on_where_it_stopped(github, model, run, configure):
    configure("budget: {requests: 1}")
    model.script(fix()[:3], fix()[3:])

    assert run(labelled(github)).ending == (0, "out_of_budget")
    assert run(commented(github, "/miracle fix")).outputs["verdict"] == "proven"


def test_the_checkout_never_changes_and_no_file_holds_the_token(github, model, run, tmp_path, monkeypatch):
    def files(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    checkout = check_out(github, tmp_path / "checkout")
    (checkout / "calc.sh").write_text("# A step of the workflow changed this.\n")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    before, during = files(checkout), {}
    github.fault = lambda index, call: during.update(files(scratch)) if call == "POST /repos/acme/calc/pulls" else None
    model.script(fix())

    assert run(labelled(github), checkout=checkout).outputs["verdict"] == "proven"

    assert files(checkout) == before
    assert github.git("show", f"{BRANCH}:calc.sh") == FIXED.strip()
    assert any(path.name == "config" for path in during)
    assert not any(github.token.encode() in content or b"Authorization" in content for content in during.values())


def test_a_newer_commit_on_the_base_is_left_alone_and_the_tested_one_is_named(github, model, run):
    tested = github.tip("trunk")
    model.script(meanwhile(lambda: github.push("trunk", {"NEWS": "Later.\n"}), fix()))

    run(labelled(github))

    assert github.git("rev-parse", f"{BRANCH}^") == tested != github.tip("trunk")
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
    assert tested in github.pulls[0].body
    assert tested in github.status()


def test_odd_files_are_pushed_byte_for_byte_and_submodules_and_lfs_pointers_are_left_alone(github, model, run):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 50000000000\n"
    modules = f'[submodule "private"]\npath = private\nurl = {github.url}/acme/private.git\n'
    github.push("trunk", {"big.bin": pointer, ".gitattributes": "big.bin filter=lfs -text\n", ".gitmodules": modules})
    github.push("trunk", {"tests/test_private.sh": "[ -f private/lib.sh ]\n", "dos é.txt": b"caf\xe9\r\nold\r\n"})
    github.commit_listing("trunk", github.git("ls-tree", "trunk") + f"\n160000 commit {'b' * 40}\tprivate\n")
    binary = call("run", command=r"printf '\000\377' > data.bin; chmod +x calc.sh")
    model.script(fix(call("edit", path="dos é.txt", old="old", new="new"), binary))

    assert run(labelled(github)).outputs["verdict"] == "proven"

    assert github.changed("trunk", BRANCH) == ["calc.sh", r'"dos \303\251.txt"', "tests/test_add.sh"]
    assert github.git("show", f"{BRANCH}:dos é.txt").encode(errors="surrogateescape") == b"caf\xe9\r\nnew"
    assert github.git("ls-tree", BRANCH, "calc.sh").startswith("100755")
    assert github.git("rev-parse", f"{BRANCH}:private") == "b" * 40
    assert "not checked out" in github.pulls[0].body


def test_a_runner_that_forbids_the_sandbox_is_told_before_the_first_model_call(
    github, model, run, tmp_path, monkeypatch
):
    (programs := tmp_path / "bin").mkdir()
    (programs / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    (programs / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=":")

    job = run(labelled(github))

    assert (job.ending, job.result["verdict"], model.requests) == ((2, "error"), None, [])
    assert "uid map" in github.status()


def test_huge_output_is_trimmed_to_what_github_takes(github, model, run):
    github.push("trunk", {"tests/test_loud.sh": "yes 'é```</details>' | head -n 30000\n"})
    model.script(fix(summary="word " * 60_000))

    run(labelled(github))

    [pull] = github.pulls
    assert "Proven" in pull.body[:200]
    assert "Fixes #1" in pull.body
    assert len(pull.body) < 65_536

    github.push(BRANCH, {"tests/test_loud.sh": "yes 'é```</details>' | head -n 30000; false\n"})
    run(commented(github, "/miracle verify", pull.number))

    for body in (pull.body, *github.posts(pull.number)):
        tags = Rendered(body).tags
        assert "❌ Failed" in body
        assert len(body) < 65_536
        assert tags.count("details") == tags.count("/details") > 0


@pytest.mark.slow
def test_a_project_keeps_its_own_old_version_of_a_library_that_miracle_uses(github, model, run, tmp_path):
    pinned = {"requirements.txt": "pydantic==1.0\n", ".gitignore": ".venv\n"}
    check = '[ "$(python -c "import pydantic; print(pydantic.VERSION)")" = 1.0 ]\n'
    github.push("trunk", pinned | {"tests/test_version.sh": check})
    checkout = check_out(github, tmp_path / "checkout")
    venv.create(checkout / ".venv", symlinks=True)
    [packages] = checkout.glob(".venv/lib/*/site-packages")
    (packages / "pydantic.py").write_text('VERSION = "1.0"\n')
    model.script(fix())

    job = run(labelled(github), checkout=checkout)

    assert (job.outputs["verdict"], job.result["tests_passed"]) == ("proven", True)
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
