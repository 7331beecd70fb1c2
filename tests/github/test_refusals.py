"""What GitHub would refuse is found before the model is paid, and a refused nicety stops nothing."""

import pytest

from bot.core.errors import SetupError
from tests.support.github_events import ci_ended, labelled
from tests.support.github_http import COMMENT_TOKEN, WRITE_TOKEN, Fault
from tests.support.github_project import FIX_FILES, adding, fix

BRANCH = "miracle/issue-1"
CHECKS = {"required_status_checks": [], "strict_required_status_checks_policy": False}


def test_a_ruleset_that_forbids_the_branch_stops_the_run_with_the_remedy(github, model, either_form):
    github.add_rule("creation")

    either_form(labelled(github))

    assert "restricts who may create `miracle/issue-1`" in github.status()
    assert "pull_request.branch_prefix" in github.status()
    assert model.requests == github.branches == []


def test_a_token_that_cannot_push_stops_the_run(github, model, run):
    assert run(labelled(github), GITHUB_TOKEN=COMMENT_TOKEN).ending == (2, "error")
    assert "`contents: write`" in github.status()
    assert model.requests == []


@pytest.mark.parametrize(
    ("kind", "parameters", "exists", "refusal"),
    [
        ("branch_name_pattern", {"operator": "regex", "pattern": "^(fix|feat)/"}, False, "must match `^(fix|feat)/`"),
        ("branch_name_pattern", {"operator": "contains", "pattern": "issue", "negate": True}, False, "not contain"),
        ("branch_name_pattern", {"operator": "starts_with", "pattern": "miracle/"}, False, None),
        ("branch_name_pattern", {"operator": "regex", "pattern": r"\pL"}, False, None),
        ("commit_author_email_pattern", {"operator": "ends_with", "pattern": "@acme.example"}, True, "must end with"),
        ("branch_name_pattern", {"operator": "regex", "pattern": r"\Afix/.+\z"}, False, "must match"),
        ("branch_name_pattern", {"operator": "regex", "pattern": "^[[:alnum:]/-]+$"}, False, None),
        ("committer_email_pattern", {"operator": "ends_with", "pattern": "@acme.example"}, True, "must end with"),
        ("creation", {}, True, None),
        ("update", {}, False, None),
        ("update", {}, True, "no direct push"),
        ("required_status_checks", CHECKS, False, "wants CI to pass"),
        ("required_status_checks", CHECKS | {"do_not_enforce_on_create": True}, False, None),
        ("required_linear_history", {}, True, None),
    ],
)
def test_only_a_rule_that_would_refuse_the_push_stops_it(
    github, publisher, branch_now, kind, parameters, exists, refusal
):
    github.add_rule(kind, **parameters)
    if exists:
        github.add_own_pull(FIX_FILES)
    said = None

    try:
        publisher.prepare(branch_now(), None)
    except SetupError as error:
        said = str(error)

    assert refusal in said if refusal else said is None


def test_a_rule_stops_nothing_if_it_is_for_the_base_or_the_token_may_bypass_it(github, publisher_with, branch_now):
    github.add_rule("creation", "trunk")
    publisher_with().prepare(branch_now(), WRITE_TOKEN)
    github.add_rule("creation")
    with pytest.raises(SetupError):
        publisher_with().prepare(branch_now(), WRITE_TOKEN)

    github.may_bypass = True
    publisher_with().prepare(branch_now(), WRITE_TOKEN)


def test_a_rule_for_messages_is_told_to_the_model_and_met_by_code(github, model, run):
    github.add_rule("commit_message_pattern", "trunk", operator="regex", pattern="^(fix|feat): ")
    model.script(fix())

    run(labelled(github))

    assert "must match `^(fix|feat): `" in str(model.told(0))
    assert github.git("log", "-1", "--format=%s", BRANCH) == github.pulls[0].title == "fix: make add() add"


def test_a_personal_token_is_known_to_get_no_signature(github, publisher, branch_now):
    github.add_rule("required_signatures")

    with pytest.raises(SetupError, match="signs none for a personal token"):
        publisher.prepare(branch_now(), "ghp_madeUp")


@pytest.mark.parametrize("other", ["miracle", "miracle/issue-1/old"])
def test_a_branch_that_takes_the_names_place_is_named(github, publisher, branch_now, other):
    github.push(other, {"NOTES": "a\n"})

    with pytest.raises(SetupError, match=f"there is one called `{other}`"):
        publisher.prepare(branch_now(), None)


def test_where_force_pushes_are_blocked_a_new_start_keeps_the_old_commit_behind_it(github, deliver, own):
    github.add_rule("non_fast_forward")
    old, own.state = own.commit, "closed"

    deliver(adding("NOTES"))

    assert github.parents(BRANCH) == [github.tip("trunk"), old]
    assert github.changed("trunk", BRANCH) == ["NOTES"]


def test_a_ruleset_that_allows_neither_a_force_push_nor_a_merge_stops_a_new_start(github, publisher, branch_now, own):
    github.add_rule("non_fast_forward")
    github.add_rule("required_linear_history")
    own.state = "closed"

    with pytest.raises(SetupError, match="no merge commit"):
        publisher.prepare(branch_now(), None)


def test_a_linear_history_is_repaired_without_the_base(github, model, run, own):
    github.push("trunk", {"NEWS": "Later.\n"})
    github.add_rule("required_linear_history")

    assert "Going on without the base" in run(ci_ended(github, BRANCH, event="pull_request")).log
    assert model.requests


def test_a_refused_label_reviewer_and_draft_leave_a_pull_request_that_opens_with_its_verdict(github, deliver):
    github.has_drafts = False
    github.fault = lambda index, call: Fault(403, "Forbidden") if call.endswith("/labels") else None

    note = deliver(adding("NOTES"), "unproven", ["maria"], labels=["bot"], reviewers=["nobody", "adam"]).note

    [pull] = github.pulls
    assert (pull.draft, github.reviewers) == (False, ["maria", "adam"])
    assert "unproven" in pull.body.lower().partition("miracle:report")[0]
    assert all(words in note for words in ("convert it to a draft", "the label `bot`", "ask `nobody` for review"))


def test_a_label_that_a_person_took_off_stays_off(github, deliver):
    deliver(adding("NOTES"), labels=["bot"])
    github.pulls[0].labels.remove("bot")

    deliver(adding("MORE"), askers=["adam"], labels=["bot"])

    assert (github.pulls[0].labels, github.reviewers) == ([], ["adam"])


@pytest.mark.parametrize(
    ("setting", "file", "verdicts", "drafts"),
    [
        ("auto", "README.md", ["unproven", "needs_review"], [False, True]),
        ("auto", "requirements.txt", ["unproven", "proven"], [True, False]),
        ("True", "a", ["proven", "proven"], [True, True]),
        ("false", "a", ["unproven", "needs_review"], [False, False]),
    ],
)
def test_the_draft_setting(github, deliver, setting, file, verdicts, drafts):
    seen = []
    for folder, verdict in zip("xy", verdicts, strict=True):
        deliver(adding(f"{folder}/{file}"), verdict, draft=setting)
        seen.append(github.pulls[0].draft)

    assert seen == drafts


@pytest.mark.parametrize(("setting", "is_required"), [("auto", True), ("auto", False), (True, False), (False, True)])
def test_the_sign_off_setting(github, deliver, setting, is_required):
    github.flags["web_commit_signoff_required"] = is_required

    deliver(adding("NOTES"), sign_off=setting)

    signer = github.git("log", "-1", "--format=%(trailers:key=Signed-off-by,valueonly)", BRANCH)
    author = github.git("log", "-1", "--format=%an <%ae>", BRANCH)
    assert signer == (author if (is_required if setting == "auto" else setting) else "")
