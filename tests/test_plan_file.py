import json
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.plan_file import MAX_BYTES, read_plan
from bot.core.errors import SetupError

YAML = """\
steps:
  - id: 1
    type: file_operation
    description: Write it
    files: [notes.txt]
    content: |
      {{ kept }}
      two
  - id: 2
    type: command_execution
    description: Check it
    needs: [1]
    command: "true"
"""
STEP = {"id": "a", "type": "testing", "description": "Check"}


def read(fields, **variables):
    return read_plan(json.dumps(fields).encode(), "plan.json", variables)


def test_yaml_and_json_give_the_same_plan_however_they_are_saved():
    plan = read_plan(YAML.encode(), "plan.yml")
    as_json = json.dumps(plan.model_dump(), indent="\t")
    forms = [
        b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode(),
        YAML.encode("utf-16"),
        f"\n\n{YAML}\n\n".replace("steps", "Steps").replace("file_operation", "File Operation").encode(),
        YAML.replace("[1]", "1").replace("[notes.txt]", "./notes.txt").replace('"true"', "true").encode(),
        b"\xef\xbb\xbf" + as_json.replace("\n", "\r\n").encode(),
        json.dumps({"format": 1, "outcome": "planned", "plan": plan.model_dump()}).encode(),
    ]

    assert [read_plan(form, "plan") for form in forms] == [plan] * len(forms)
    assert (plan.steps[0].content, plan.steps[1].needs) == ("{{ kept }}\ntwo\n", ("1",))


def test_what_a_file_says_was_done_is_not_believed():
    [step] = read({"steps": [STEP | {"status": "done", "snapshot": "abc", "priority": 3}]}).steps

    assert (step.status, step.snapshot) == ("pending", None)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "must hold `steps`"),
        ({}, "`steps` is missing"),
        ({"steps": []}, "`steps` is"),
        ({"steps": ["ls"]}, "in step 1, must hold the keys id, type"),
        ({"steps": [STEP | {"comand": "ls"}]}, "in step 1, there is no key `comand`. Did you mean `command`?"),
        ({"steps": [STEP | {"commands": ["ls"]}]}, "Did you mean `command`?"),
        ({"steps": [STEP | {"depends-on": ["b"]}]}, "Did you mean `needs`?"),
        ({"steps": [STEP | {"type": "magic"}]}, "must be 'preparation'"),
        ({"steps": [STEP | {"content": "x"}]}, "exactly one path"),
        ({"steps": [STEP | {"content": "x", "files": ["../x"]}]}, "inside the repository"),
        ({"steps": [STEP, STEP]}, "plan.json: two steps have the id 'a'"),
        ({"steps": [STEP | {"needs": ["a"]}]}, "cycle"),
        ({"steps": [STEP] * 501}, "at most 500"),
        ({"steps": [STEP], "title": "x" * MAX_BYTES}, "larger than"),
        ({"steps": [STEP], "format": 2}, "Upgrade Miracle"),
        ({"steps": [STEP | {"command": "echo {{ who }}"}], "variables": {"who": None}}, "--var who="),
    ],
)
def test_a_wrong_plan_is_refused_with_its_cause(fields, message):
    with pytest.raises(SetupError) as refusal:
        read(fields)

    assert message in str(refusal.value)


def test_deep_nesting_is_refused():
    with pytest.raises(SetupError, match="nested too deeply"):
        read_plan(b'{"variables": {}, "steps": ' + b"[" * 700 + b"]" * 700 + b"}", "plan.json")


def test_an_error_in_yaml_names_its_line():
    with pytest.raises(SetupError, match=r"plan\.yml, line 10: in step 2, `type` is 'run'"):
        read_plan(YAML.replace("command_execution", "run").encode(), "plan.yml")


def test_a_syntax_error_in_json_is_explained_as_json():
    with pytest.raises(SetupError, match=r"plan\.json, line 2: this is not valid JSON"):
        read_plan(b'{\n // the steps\n "steps": [],\n "title": "a"\n}', "plan.json")


def test_an_error_of_the_whole_plan_names_no_line():
    with pytest.raises(SetupError, match=r"^plan\.yml: step '2' needs the unknown step '3'"):
        read_plan(YAML.replace("[1]", "[3]").encode(), "plan.yml")


def test_a_misspelt_variable_is_refused():
    with pytest.raises(SetupError, match="no variable `verison`"):
        read({"steps": [STEP | {"command": "echo {{ version }}"}], "variables": {"version": "1"}}, verison="2")


@given(st.text("ab '\"\\$`;\n(){}*#", max_size=8), st.sampled_from(["{{v}}", "'{{ v }}'", '"{{ v }}"', "''\"\"{{v}}"]))
def test_a_value_reaches_the_command_as_it_was_given(value, place):
    [step] = read({"steps": [STEP | {"command": f"printf \\'%s. {place}"}]}, v=value).steps

    assert subprocess.run(["sh", "-c", step.command], capture_output=True, text=True).stdout == f"'{value}."


@pytest.mark.parametrize("command", ['echo "$(echo {{ v }})"', "cat <<E\n{{ v }}\nE", "echo \\{{ v }}", "# {{ v }}"])
def test_a_value_that_cannot_be_quoted_at_its_place_is_refused(command):
    with pytest.raises(SetupError, match="cannot be quoted safely"):
        read({"steps": [STEP | {"command": command}]}, v="a; b")


_KEYS = st.sampled_from(["steps", "plan", "format", "variables", "files", "needs", "command", "content", *STEP])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "testing", "{{ a }}", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(_KEYS, _VALUES, max_size=3), st.dictionaries(_KEYS, _VALUES, max_size=3))
def test_any_file_gives_a_plan_that_can_be_stored_or_a_clear_refusal(fields, step):
    with suppress(SetupError):
        assert read({"steps": [STEP | step]} | fields).model_dump_json()


def test_needs_and_files_may_be_one_string_with_commas():
    steps = [STEP, STEP | {"id": "b"}, STEP | {"id": "c", "needs": "a, b", "files": "x.py,y z.py"}]

    last = read_plan(json.dumps({"steps": steps}).encode(), "plan.json").steps[-1]

    assert (last.needs, last.files) == (("a", "b"), ("x.py", "y z.py"))


def test_a_key_that_json_repeats_is_refused():
    text = json.dumps({"steps": [STEP | {"needs": [], "x": []}]}).replace('"x"', '"needs"')

    with pytest.raises(SetupError, match="`needs` is already set"):
        read_plan(text.encode(), "plan.json")
