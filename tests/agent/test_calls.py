"""Arguments as servers send them, and submissions that would be blind."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agent.calls import WORKER_CALLS, Refusal, parse
from bot.llm.arguments import parse_arguments
from bot.llm.protocol import ToolCall
from tests.support.github_project import NEW_TEST, chore, fix, write
from tests.support.model import call, plan, submit
from tests.support.projects import commit

FAIL = call("run", command="echo broken; exit 3")
HELD = "a run failed after your last edit"


def parsed(made):
    return parse(ToolCall(id="1", **made), WORKER_CALLS)


def stringified(value, chance):
    """As a careless server sends it: any value that is no text may become JSON in a string."""
    if isinstance(value, dict):
        value = {name: stringified(item, chance) for name, item in value.items()}
    elif isinstance(value, list):
        value = [stringified(item, chance) for item in value]
    return json.dumps(value) if not isinstance(value, str) and chance.random() < 0.5 else value


@given(
    st.sampled_from(
        [
            plan(),
            call("read", path="12", start=3, end=None),
            call("write", path="a.json", content='["a"]', append=True),
            call("run", command="true", timeout=1.5),
            call("run_tests", select=["tests/a.py::test[a b]", "tests/b.py"]),
        ]
    ),
    st.randoms(use_true_random=False),
)
def test_a_value_in_a_json_string_is_taken_for_what_the_schema_says(made, chance):
    sent = json.dumps(stringified(json.loads(made["arguments"]), chance))

    assert parsed(made | {"arguments": sent}) == parsed(made)


def test_a_string_that_holds_another_kind_of_value_is_refused():
    with pytest.raises(Refusal, match="`steps`"):
        parsed(plan(steps="12"))


def test_another_servers_schema_is_followed_through_references_and_choices():
    fields = {"tags": {"anyOf": [{"$ref": "#/$defs/tags"}, {"type": "null"}]}, "id": {"type": ["string", "integer"]}}
    tags = {"type": "array", "items": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields | {"loop": {"$ref": "#/$defs/loop"}}}
    schema["$defs"] = {"tags": tags, "loop": {"$ref": "#/$defs/loop"}}
    sent = {"tags": '["True"]', "id": "1", "loop": "1", "unknown": "1"}

    assert parse_arguments(json.dumps(sent), schema) == sent | {"tags": [True]}


@pytest.mark.shell
@pytest.mark.parametrize(
    "failing", [[FAIL, call("run", command="true")], [call("run_tests")]], ids=["run", "run_tests"]
)
def test_a_run_that_fails_after_the_last_edit_holds_the_submission_back(miracle, failing):
    spoil, mend = write("tests/test_new.sh", "false\n"), write("tests/test_new.sh", NEW_TEST)

    ran = miracle.fix(fix(spoil, *failing), [mend, submit()])

    assert HELD in miracle.model.told()[-1]
    assert (ran["verdict"], ran["attempts"]) == ("proven", 1)


@pytest.mark.shell
def test_an_old_failure_holds_it_back_only_if_that_is_what_is_to_be_fixed(miracle):
    commit(miracle.repository, {"tests/test_old.sh": "false\n"})
    assert miracle.fix(fix(call("run_tests")))["verdict"] == "proven"

    miracle.fix(chore(write("NOTES", "a\n"), call("run_tests")))

    assert HELD in miracle.model.told()[-1]


@pytest.mark.shell
def test_a_failure_before_the_last_change_holds_nothing_back(miracle):
    by_command = call("run", command="sed -i 's/$1 - $2/$1 + $2/' calc.sh")

    ran = miracle.fix([*fix()[:2], call("run_tests"), call("submit_tests"), FAIL, by_command, submit()])

    assert (ran["verdict"], ran["usage"]["requests"]) == ("proven", 1)


@pytest.mark.shell
def test_a_replay_holds_a_submission_back_only_if_the_recorded_run_did(miracle, tmp_path):
    recorded = miracle.fix(fix(FAIL), [submit()])
    entries = [json.loads(line) for line in recorded.read("transcript.jsonl").splitlines()]
    held = next(index for index, entry in enumerate(entries) if HELD in entry.get("text", ""))
    released = [*entries[:held], entries[held] | {"text": "Submitted.", "failed": False}]
    (tmp_path / "released.jsonl").write_text("\n".join(map(json.dumps, released)))

    for transcript, requests in ((recorded.out / "transcript.jsonl", 2), (tmp_path / "released.jsonl", 1)):
        again = miracle.fix(flags=["--replay", transcript])
        assert (again.read("patch.diff"), again["usage"]["requests"]) == (recorded.read("patch.diff"), requests)
