import pytest

from bot.github.actions import ActionInputs, ActionsJob
from bot.github.handlers.dispatch import dispatch
from bot.github.session import open_session
from bot.github.trigger import Skip, Trigger
from tests.support.github_events import commented, dispatched
from tests.support.github_http import Fault
from tests.support.github_project import BUGGY, FIX_FILES, FIXED, chore, meanwhile, write
from tests.support.model import call, submit

CLASHING = {"calc.sh": BUGGY.replace("add() { echo", "add() { printf %s"), "tests/test_base.sh": "true\n"}
RESOLVED = FIXED.replace("add() { echo", "add() { printf %s")
RESOLVE = chore(write("calc.sh", RESOLVED))


def test_a_conflict_is_resolved_in_a_real_merge_commit_and_proven_against_the_new_base(github, model, either_form, own):
    head, base = own.commit, github.push("trunk", CLASHING | {"CODEOWNERS": "* @maria\n"})
    model.script(RESOLVE)

    job = either_form(commented(github, "/miracle fix", own.number))

    assert github.parents(own.branch) == [head, base]
    assert github.git("show", f"{own.branch}:calc.sh") == RESOLVED.strip()
    assert github.changed("trunk", own.branch) == ["calc.sh", "tests/test_add.sh"]
    assert (job.result["proof"]["fixed"], job.result["base_commit"]) == (["test_add"], base)
    assert "conflicts with it in `calc.sh`" in str(model.told(0))
    assert "resolves the conflicts in `calc.sh`" in github.status(own.number)
    assert job.result["warnings"] == []
    assert "<<<<<<<" not in github.git("log", "--patch", "-m", "--branches")


def test_a_clean_merge_needs_no_model_and_counts_for_no_limit(github, model, run, own):
    head, base = own.commit, github.push("trunk", {"NEWS": "Later.\n"})
    github.add_review(own.number, "Looks good.", state="APPROVED")

    assert run(commented(github, "/miracle fix", own.number)).outputs["verdict"] == "proven"
    assert github.parents(own.branch) == [head, base]
    assert model.requests == []
    assert github.state(own.number).runs == ()


@pytest.mark.parametrize(("words", "merges"), [("add notes", False), ("merge trunk and add notes", True)])
def test_a_base_that_does_not_conflict_is_merged_only_on_request(github, run, own, words, merges):
    base = github.push("trunk", {"NEWS": "Later.\n"})

    assert run(commented(github, f"/miracle fix {words}", own.number)).ending == (0, "gave_up")
    assert github.state(own.number).merged == (base if merges else "")


def test_a_clean_merge_that_breaks_a_test_goes_to_the_model(github, model, run, own):
    leans_on_the_bug = "sum() { add $1 -$2; }\n"
    github.push("trunk", {"tests/test_sum.sh": '. ./sum.sh; [ "$(sum 2 3)" = 5 ]\n', "sum.sh": leans_on_the_bug})
    model.script(chore(call("edit", path="sum.sh", old="-$2", new="$2")))

    job = run(commented(github, "/miracle fix", own.number))

    assert "Make them pass: `test_sum`" in str(model.told(0))
    assert job.outputs["outcome"] == "patched"
    assert len(github.parents(own.branch)) == 2


def test_a_file_that_the_base_deleted_and_the_branch_changed_goes_to_the_model(github, model, run):
    github.push("trunk", {"NOTES": "Old.\n"})
    pull = github.add_pull(FIX_FILES | {"NOTES": "Changed.\n"})
    github.push("trunk", {"NOTES": None})
    model.script(chore(call("delete", path="NOTES")))

    assert run(commented(github, "/miracle fix", pull.number)).outputs["verdict"] == "proven"
    assert github.changed("trunk", "feature") == sorted(FIX_FILES)


def test_conflict_markers_are_sent_back_and_never_published(github, model, run):
    pull = github.add_pull({"NOTES": "Ours.\n"})
    head = pull.commit
    github.push("trunk", {"NOTES": "Theirs.\n"})
    half_done = call("run", command="sed -i '/^[<>]/d' NOTES")
    model.script(chore(), [half_done, submit()])

    run(commented(github, "/miracle fix", pull.number))

    assert "conflict markers" in model.told(1)[-1]
    assert "`NOTES` holds conflict markers" in github.status(pull.number)
    assert github.tip("feature") == head


@pytest.mark.parametrize(("path", "content"), [("logo.png", "\0{}"), ("CODEOWNERS", "* @{}\n")])
def test_a_conflict_that_needs_a_person_is_named_before_anything_is_spent(github, model, run, path, content):
    pull = github.add_pull({path: content.format("ours")})
    github.push("trunk", {path: content.format("theirs")})

    run(commented(github, "/miracle fix", pull.number))

    assert f"`{path}`" in github.status(pull.number)
    assert "by hand" in github.status(pull.number)
    assert model.requests == []


def test_a_persons_commit_that_arrives_during_a_merge_becomes_its_first_parent(github, model, run, own):
    base, theirs = github.push("trunk", CLASHING), []
    model.script(meanwhile(lambda: theirs.append(github.push(own.branch, {"THEIRS": "Mine.\n"})), RESOLVE))

    assert run(commented(github, "/miracle fix", 1)).outputs["verdict"] == "proven"
    assert github.parents(own.branch) == [*theirs, base]
    assert "THEIRS" in github.changed("trunk", own.branch)


def test_the_publisher_merges_only_the_base_and_pushes_a_merge_once(github, model, run, own):
    head, base = own.commit, github.push("trunk", {"NEWS": "Later.\n"})
    event = commented(github, "/miracle fix", own.number)
    done = run.work(event)
    status = github.comments[-1]
    honest = status.body

    status.body = honest.replace(base, github.push("elsewhere", {"CODEOWNERS": "* @sly\n"}))
    assert "no longer on the base branch" in run.publish(event, done).summary
    status.body = honest
    github.push("trunk", {"NEWS": "Later still.\n"})
    github.fault = lambda index, call: Fault(500) if call.startswith("PATCH") else None
    assert run.publish(event, done).code != 0
    github.fault = lambda index, call: None

    assert run.publish(event, done).outputs["verdict"] == "proven"
    assert github.parents(own.branch) == [head, base]


def test_a_refresh_tries_each_merge_once_and_leaves_the_review_alone(github, model, run, own):
    def refresh():
        _, environ = run.prepare(dispatched(github, ""))
        with open_session(ActionsJob(environ, None), ActionInputs("all", None, {})) as session:
            return dispatch(session, Trigger(own.number, sender=None, refresh=True))

    github.add_line_comment(own.number, "Say what this does.")
    with pytest.raises(Skip, match="up to date"):
        refresh()
    github.push("trunk", CLASHING)

    assert refresh().result.outcome == "gave_up"
    assert "Say what" not in str(model.told())
    with pytest.raises(Skip, match="tried already"):
        refresh()


def test_a_resolution_that_drops_one_sides_change_says_so(github, model, run, own):
    github.push("trunk", {"calc.sh": CLASHING["calc.sh"] + "half() { echo $(($1 / 2)); }\n"})
    model.script(RESOLVE)

    run(commented(github, "/miracle fix", own.number))

    assert "In `calc.sh` it does not keep all" in github.status(own.number)
    assert "undid 1 line that the base had changed, such as: half" in own.body


@pytest.mark.parametrize("conflicting", ["tests/test_double.sh", "NOTES"])
def test_a_merge_that_gives_up_a_test_of_the_pull_requests_own_is_not_proven(github, model, run, conflicting):
    ours, theirs = '[ "$(double 0)" = 0 ]\n', '[ "$(double 4)" = 8 ]\ntrue\n'
    pull = github.add_pull(FIX_FILES | {conflicting: ours, "tests/test_red.sh": "grep -q 0 NOTES\n"})
    github.push("trunk", {conflicting: theirs})
    gets_green = call("delete", path="tests/test_red.sh") if conflicting == "NOTES" else write("NOTES", "0\n")
    model.script(chore(write(conflicting, theirs), gets_green))

    assert run(commented(github, "/miracle fix", pull.number)).outputs["verdict"] == "needs_review"


def test_a_bare_command_after_a_maintainers_comment_does_more_than_merge(github, model, run, own):
    github.push("trunk", {"NEWS": "Later.\n"})
    github.add_comment(own.number, "This needs notes.")

    run(commented(github, "/miracle fix", own.number))

    assert "This needs notes." in str(model.told(0))
