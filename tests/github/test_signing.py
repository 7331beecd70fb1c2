"""Commits that GitHub signs: the proven tree exactly, and never over a person's commit."""

from dataclasses import replace

import pytest

from bot.core.errors import MiracleError
from bot.github.pushing import BranchMoved
from tests.support import github_git
from tests.support.github_events import check_out, commented, labelled
from tests.support.github_http import Fault
from tests.support.github_project import FIX_FILES, adding, chore, fix, meanwhile, write
from tests.support.model import call, plan
from tests.support.projects import git

BRANCH = "miracle/issue-1"


@pytest.fixture
def strict(github):
    github.add_rule("required_signatures")


def test_a_ruleset_gets_a_verified_commit_of_five_files_in_twenty_requests(
    github, model, run, strict, configure, with_lessons, monkeypatch
):
    monkeypatch.setattr("bot.github.status.SECONDS_BETWEEN_EDITS", 0)
    configure("pull_request: {labels: bot, reviewers: adam}\n")
    files = ["a.bin", "b.bin", "c.bin"]
    script = fix(call("run", command="for n in a b c; do printf '\\0%s' $n > $n.bin; done"))
    model.script(
        [plan(steps=[{"id": "a", "type": "code_generation", "description": "Fix", "files": files}]), *script[1:]]
    )

    job = run(labelled(github))

    assert (job.outputs["verdict"], github.is_signed(BRANCH)) == ("proven", True)
    assert github.changed("trunk", BRANCH) == sorted([*files, *FIX_FILES])
    assert github.tip(BRANCH) in github.pulls[0].body
    assert len(github.api_calls) <= 20


def test_the_signed_tree_has_every_kind_of_change(github, deliver, strict, tmp_path):
    github.push("trunk", {"gone/only": "a\n", "to_folder": "a\n", "to_file/a": "a\n", "to_link": "a\n", "moved": "m\n"})
    folder = check_out(github, tmp_path / "checkout")
    git(folder, "rm", "-rq", "gone", "to_folder", "to_file", "to_link")
    git(folder, "mv", "moved", "renamed")
    files = {"to_folder/a": b"a", "to_file": b"", "é b.txt": "é\r\n".encode(), "latin": b"\xe9\n", "logo": b"\0\1"}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "to_link").symlink_to("calc.sh")
    (folder / "check").chmod(0o755)
    git(folder, "add", "-A")
    git(folder, "diff", "--cached", "--binary", f"--output={tmp_path / 'patch'}")

    deliver((tmp_path / "patch").read_bytes())

    assert github.is_signed(BRANCH)
    assert github.git("rev-parse", f"{BRANCH}^{{tree}}") == git(folder, "write-tree")


def test_a_tree_that_differs_from_the_proven_one_reaches_no_branch(github, deliver, strict, monkeypatch):
    store = github_git._store
    monkeypatch.setattr(github_git, "_store", lambda github, kind, content: store(github, kind, content + b"\n"))

    with pytest.raises(MiracleError, match="the proven one is"):
        deliver(adding("NOTES"))

    assert github.branches == []


@pytest.mark.parametrize(
    "demand",
    [
        lambda github: github.add_rule("required_signatures", "trunk"),
        lambda github: github.protected.append("refs/heads/trunk"),
        lambda github: github.refuse_unsigned_pushes(),
    ],
    ids=["a ruleset on the base alone", "classic protection of the base", "only the refused push tells"],
)
def test_the_demand_is_met_however_it_shows(github, deliver, demand):
    demand(github)

    note = deliver(adding("NOTES")).note

    assert (github.is_signed(BRANCH), len(github.pulls)) == (True, 1)
    assert "sign" not in note


def test_earlier_commits_without_a_signature_are_named(github, deliver, own, strict):
    assert "earlier ones on this branch are not signed" in deliver(adding("NOTES")).note


def test_a_commit_that_cannot_be_fetched_back_is_still_told_as_pushed(github, deliver, strict):
    github.fault = lambda index, call: Fault(502) if github.tip(BRANCH) and "upload-pack" in call else None

    ending = deliver(adding("NOTES"))

    assert (ending.result.outcome, ending.is_pushed) == ("error", True)
    assert f"The fix is on `{BRANCH}`" in ending.note


def test_the_sign_off_names_the_app_that_github_makes_the_author(github, deliver, strict):
    github.login, github.flags["web_commit_signoff_required"] = "acme-ci[bot]", True

    deliver(adding("NOTES"))

    author, signer = github.git("log", "-1", "--format=%an <%ae>%n%(trailers:key=Signed-off-by)", BRANCH).splitlines()
    assert author.startswith("acme-ci[bot] <")
    assert signer == f"Signed-off-by: {author}"


def test_a_token_that_github_does_not_sign_for_pushes_only_where_that_is_allowed(github, deliver):
    github.login = "maria"
    github.add_rule("required_signatures", "trunk")
    assert "did not sign this one" in deliver(adding("NOTES")).note
    head = github.tip(BRANCH)

    github.add_rule("required_signatures")
    with pytest.raises(MiracleError, match="`github-token`"):
        deliver(adding("MORE"))
    assert github.tip(BRANCH) == head


@pytest.mark.parametrize("way", ["create", "add to", "replace"])
def test_a_commit_pushed_at_the_last_moment_is_kept(github, deliver, branch_now, strict, way):
    if way != "create":
        github.add_own_pull(FIX_FILES)
    branch = branch_now()
    branch = replace(branch, start=branch.base) if way == "replace" else branch
    theirs = []

    def push_during_the_signing(index, call):
        if call.endswith("/git/commits"):
            theirs.append(github.push(BRANCH, {"THEIRS": "Mine.\n"}))

    github.fault = push_during_the_signing

    with pytest.raises(BranchMoved):
        deliver(adding("NOTES"), branch=branch)

    assert [github.tip(BRANCH)] == theirs


def test_a_signed_commit_is_known_as_miracles_and_replaced_after_a_close(github, deliver, strict):
    deliver(adding("NOTES"))
    github.pulls[0].state = "closed"

    deliver(adding("OTHER"))

    assert (github.parents(BRANCH), github.is_signed(BRANCH)) == ([github.tip("trunk")], True)
    assert github.changed("trunk", BRANCH) == ["OTHER"]


def test_another_bots_commit_is_not_taken_for_miracles(github, branch_now, own):
    theirs = github.push(BRANCH, {"NOTES": "a\n"}, "Format", by="lint[bot] <1+lint[bot]@users.noreply.github.com>")
    own.state = "closed"

    assert branch_now().parents == [theirs]


def test_a_patch_moved_onto_a_persons_commit_is_signed_there(github, model, run, strict, own):
    theirs = []
    reply = chore(write("NOTES", "a\n"))
    model.script(meanwhile(lambda: theirs.append(github.push(BRANCH, {"THEIRS": "Mine.\n"})), reply))

    run(commented(github, "/miracle fix add notes", own.number))

    assert (github.parents(BRANCH), github.is_signed(BRANCH)) == (theirs, True)


def test_a_merge_of_the_base_is_signed_and_sends_none_of_the_bases_files(github, run, strict, own):
    head, base = own.commit, github.push("trunk", {"logo": b"\0\1", ".github/workflows/ci.yml": "name: CI\n"})

    assert run(commented(github, "/miracle fix", own.number)).outputs["verdict"] == "proven"

    assert (github.parents(BRANCH), github.is_signed(BRANCH)) == ([head, base], True)
    assert github.changed("trunk", BRANCH) == sorted(FIX_FILES)
    assert not [each for each in github.calls if each.endswith("/blobs")]
