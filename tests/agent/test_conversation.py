import json
from itertools import pairwise

import pytest

from bot.agent.loop import MASKED
from bot.config.settings import DEFAULT_MODEL
from bot.core.result import Usage
from bot.llm.costs import cost_of
from tests.support.github_project import fix
from tests.support.model import CutOff, Fault, call, failing_test, plan, submit
from tests.support.projects import commit

pytestmark = pytest.mark.slow
READ = call("read", path="calc.sh")
FIX = call("edit", path="calc.sh", old="$1 - $2", new="$1 + $2")
OVERFLOW = Fault(400, code="context_length_exceeded")


def as_prompt(request):
    """The request as text, with the conversation last and left open, so that a later request can extend it."""
    key = "messages" if "messages" in request else "input"
    return json.dumps([request | {key: None}, request[key]]).removesuffix("]]")


@pytest.mark.shell
def test_the_first_message_shows_the_code_and_the_projects_instructions(miracle):
    commit(miracle.repository, {"AGENTS.md": "Always spell colour with a u.\n"})
    miracle.fix()

    opening = miracle.model.told()[1]
    assert "add() subtracts" in opening
    assert "$1 - $2" in opening
    assert "colour with a u" in opening


def test_calls_out_of_turn_are_refused_and_spoil_the_submissions_of_their_reply(runner):
    ran = runner.fix(
        [FIX, plan(), call("run", command="sed -i s/-/+/ calc.sh"), READ],
        [plan(), submit()],
        [call("submit_tests")],
        [call("edit", path="calc.sh", old="a / b", new="$1 + $2"), *fix()[1:3]],
    )

    told = runner.model.told()[2:]
    assert told[:2] == ["Refused: call submit_plan first.", "Refused: an earlier call in this reply failed."]
    assert "were undone" in told[2]
    assert "$1 - $2" in told[3]
    assert told[5].startswith("Refused: call submit_tests first")
    assert told[6].startswith("Refused: no test fails without the fix")
    assert told[-2:] == ["Wrote tests/test_add.sh.", "Refused: an earlier call in this reply failed."]
    assert ran.ending == ("gave_up", None, 1)


def test_malformed_calls_are_explained_and_the_run_goes_on(runner):
    steps = [{"id": 1, "type": "testing", "description": "", "needs": [2]}]
    mistakes = {
        "not valid JSON": {"name": "read", "arguments": "{path"},
        "`path`: Field required": call("read"),
        "there is no tool 'bash'": call("bash", command="ls"),
        "`confidence`": plan(confidence=90),
        "needs the unknown step '2'": plan(steps=steps),
        "cycle": plan(steps=[*steps, {"id": 2, "type": "cleanup", "description": "", "needs": [1]}]),
        "../outside": call("read", path="../outside"),
    }
    ran = runner.fix(*([mistake] for mistake in mistakes.values()), fix())

    for expected, told in zip(mistakes, runner.model.told()[2:], strict=True):
        assert told.startswith("Refused") and expected in told
    assert ran.ending == ("patched", "proven", 0)


def test_commands_and_tests_report_back(miracle):
    miracle.fix(
        [
            plan(),
            call("run", command="printf 'bad \\377 byte'; exit 3"),
            call("run", command="sleep 60", timeout=0.2),
            call("write", path="tests/test_add.py", content="def test_broken(:\n"),
            call("submit_tests"),
        ],
        [
            *failing_test(),
            call("run_tests", select="tests/test_add.py"),
            call("edit", path="calc.py", old="a - b", new="a + b"),
            call("run_tests"),
        ],
    )

    _, exited, stopped, _, unparsed, _, reproduced, failing, _, passing = miracle.model.told()[2:]
    assert exited == "bad \ufffd byte\n[exit 3]"
    assert stopped.endswith("[stopped after 0.2 s]")
    assert "does not parse" in unparsed
    assert "FAILED tests.test_add::test_add" in reproduced and "-1 == 5" in reproduced
    assert failing.startswith("1 failed, 0 passed")
    assert passing.startswith("0 failed")


def test_an_edit_that_keeps_missing_ends_the_run_and_says_why(runner):
    miss = [call("edit", path="calc.sh", old="echo $(($1 -- $2))", new="echo $(($1 + $2))")]
    ran = runner.fix([plan()], *[miss] * 20)

    assert "1|add() { echo $(($1 - $2)); }" in runner.model.told()[-1]
    assert (ran["outcome"], ran["usage"]["requests"], ran.read("patch.diff")) == ("gave_up", 5, "")
    assert "same `edit` call 4 times" in ran["reason"]


@pytest.mark.parametrize(
    ("replies", "requests", "reason"),
    [
        (["I have fixed it."] * 9, 3, "without calling a tool"),
        ([[plan()], *[[FIX], [call("edit", path="calc.sh", old="$1 + $2", new="$1 - $2")]] * 9], 8, "same `edit` call"),
        ([[call(f"tool{number}")] for number in range(20)], 8, "failed or was refused"),
        (
            [Fault(200, body={"choices": [{"message": {"refusal": "I will not."}}]})],
            1,
            "declined the task: I will not.",
        ),
    ],
)
def test_a_model_that_gets_nowhere_is_stopped_early(runner, replies, requests, reason):
    ran = runner.fix(*replies)

    assert (ran.ending, ran["usage"]["requests"]) == (("gave_up", None, 1), requests)
    assert reason in ran["reason"]


def test_the_same_check_after_different_edits_is_no_loop(runner):
    rounds = [
        [call("run", command=f"echo '# {number}' >> calc.sh"), call("run", command="false")] for number in range(5)
    ]

    assert "script has ended" in runner.fix([plan()], *rounds)["reason"]


@pytest.mark.shell
def test_the_model_hears_of_a_change_that_no_patch_can_hold_and_survives_an_odd_search(miracle):
    commit(miracle.repository, {".gitignore": "build/\n"})
    (miracle.repository / "draft.py").write_text("x = 1\n")
    changes = [call("write", path=path, content="x = 2\n") for path in ("build/a.py", "draft.py", "new.py")]

    miracle.fix([plan(), *changes, call("search", query="double() {\n    r\0"), call("search", query="x" * 200_000)])

    *written, lines, long = miracle.model.told()[3:]
    assert ["will not have this" in text for text in written] == [True, True, False]
    assert (lines, long) == ("calc.sh\n6|double() { echo $(($1 * 2)); }", "No matches.")


def test_a_reply_that_is_cut_off_or_has_no_call_is_nudged_on(runner):
    ran = runner.fix("Let me think.", CutOff([{"name": "read", "arguments": '{"pa'}]), fix())

    assert "Only tool calls" in runner.model.told()[2]
    assert "cut off" in runner.model.told()[-1]
    assert ran["verdict"] == "proven"


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_each_request_extends_the_last_byte_for_byte(runner, api):
    broken = call("write", path="extra.py", content="def (:")
    replies = (
        [READ],
        [plan()],
        [*fix()[1:4], broken, submit(), READ],
        [call("delete", path="extra.py"), submit()],
    )
    ran = runner.fix(*replies, settings={"model": {"api": api}})

    sent = [as_prompt(request) for request in runner.model.requests]
    assert (len(sent), ran["verdict"]) == (4, "proven")
    assert all(later.startswith(earlier) for earlier, later in pairwise(sent))


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_nine_tenths_of_a_long_runs_input_is_read_from_the_cache(runner, api, record_property):
    runner.model.streams = True
    steps = [[call("run", command=f"seq {step} 99999 | head -c 1500")] for step in range(28)]
    many = [call("read", path="calc.sh", end=line) for line in range(1, 16)]  # More blocks than Anthropic looks back.

    ran = runner.fix(*steps[:20], many, *steps[20:], fix(), settings={"model": {"api": api}})

    share = ran["usage"]["cached_tokens"] / ran["usage"]["input_tokens"]
    record_property("cached_share", share)
    assert (ran["verdict"], ran["usage"]["requests"]) == ("proven", 30)
    assert share >= 0.9


def test_an_overflowing_context_is_compacted_and_the_run_goes_on(runner):
    noise = [[call("run", command=f"seq {number} 9000")] for number in range(4)]
    ran = runner.fix(fix()[:3], *noise, OVERFLOW, fix()[3:])

    overflowed, compacted = map(json.dumps, runner.model.requests[-2:])
    assert len(compacted) < len(overflowed) / 2
    assert all(kept in compacted for kept in ("add() subtracts", "Use +.", "$(add 2 3)", "submit_fix"))
    assert ran["verdict"] == "proven"


def test_a_context_too_small_for_any_request_is_an_error_with_the_remedy(runner):
    ran = runner.fix(Fault(400, code="context_length_exceeded", forever=True))

    assert ran["outcome"] == "error"
    assert "larger context" in ran["reason"]
    assert len(runner.model.requests) <= 3


@pytest.mark.no_cover
def test_sixty_large_outputs_cost_under_half_of_appending_them_uncut(runner):
    size = 20_000
    noise = [[call("run", command=f"seq {step} 99999 | head -c {size}")] for step in range(59)]

    ran = runner.fix(*noise, fix())

    opening = len(json.dumps(runner.model.requests[0])) // 4
    prompts = [opening + step * size // 4 for step in range(60)]
    uncut = sum(
        cost_of(Usage(input_tokens=new, cached_tokens=old, cache_write_tokens=new - old), DEFAULT_MODEL, None)
        for old, new in pairwise([0, *prompts])
    )
    sent = [as_prompt(request) for request in runner.model.requests]
    rewrites = sum(not later.startswith(earlier) for earlier, later in pairwise(sent))
    assert ran["verdict"] == "proven"
    assert ran["usage"]["cost_usd"] <= uncut / 2
    assert MASKED in runner.model.told()
    assert rewrites <= 3
