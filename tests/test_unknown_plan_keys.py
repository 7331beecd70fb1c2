import json

from bot.config.plan_file import read_plan


def test_unknown_keys_are_named_and_those_that_miracle_wrote_are_not(caplog):
    step = {"id": "a", "type": "testing", "description": "Test", "command": "true", "timeout": 5}

    plan = read_plan(json.dumps({"owner": "me", "steps": [step]}).encode(), "plan.json")
    read_plan(plan.model_dump_json().encode(), "saved.json")

    assert caplog.messages == ["plan.json: these keys have no effect: owner, timeout"]
