"""Servers that bend the APIs, or hold to them more strictly than their makers."""

import json
import re

import pytest

from bot.config.settings import DEFAULT_CLAUDE, ModelSettings
from bot.core.secrets import Secrets
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Message, Reply, ToolCall, ToolResult
from tests.support.asking import APIS, OPENING, READ, TOOLS, answered, asker
from tests.support.model import Fault
from tests.support.model_anthropic import THINKING
from tests.support.model_streams import chunk, encoded

CALL = {"index": 0, "id": "a", "function": {"name": "read", "arguments": '{"n":1}'}}
COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}


def streamed(*sent):
    return Fault(200, chunks=[each if isinstance(each, bytes) else encoded(each) for each in (*sent, "[DONE]")])


def arguments(text):
    return chunk(tool_calls=[{"index": 0, "function": {"arguments": text}}])


@pytest.mark.parametrize(
    "sent",
    [
        [chunk(tool_calls=[CALL]), chunk("tool_calls", tool_calls=[CALL])],
        [chunk(tool_calls=[CALL]), arguments('{"n":1}'), chunk("stop")],
        [chunk(tool_calls=[CALL | {"function": {"name": "read", "arguments": "{}"}}]), arguments('{"n":1}')],
        [{"choices": [{"message": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}],
        [b"event: keep-alive\ndata: 12:00\n\n", chunk("stop", tool_calls=[CALL])],
    ],
    ids=["call repeated", "arguments repeated", "placeholder", "whole message", "named keep-alive"],
)
def test_one_streamed_call_is_one_call(model, sent):
    model.script(streamed(*sent))
    assert [(each.name, each.arguments) for each in asker(model)().calls] == [("read", '{"n":1}')]


def test_a_reply_that_the_server_aborted_is_asked_for_again(model):
    model.script(streamed(chunk("abort", content="I wi")), READ)
    assert asker(model)().calls


@pytest.mark.parametrize(
    "last",
    [
        [{"x_groq": {"usage": COUNTS}}],
        [{"usage": COUNTS}, {"usage": dict.fromkeys(COUNTS, 0)}],
        [{"usage": {key: count}} for key, count in COUNTS.items()],
    ],
    ids=["Groq", "then zeros", "in pieces"],
)
def test_usage_is_found_wherever_a_stream_has_it(model, last):
    model.script(streamed(chunk("stop", content="Hm."), *last))
    usage = asker(model)().usage
    assert (usage.input_tokens, usage.output_tokens) == (100, 10)


def test_the_given_price_does_not_hide_the_known_price_of_the_stronger_model(model):
    settings = ModelSettings(name="home-made", escalate="gpt-4o", price={"input": 0, "output": 0})
    endpoint = Endpoint(settings, "", model.url, Secrets())

    costs = [endpoint.reply(name, OPENING, TOOLS, 60).usage.cost_usd for name in ("home-made", "gpt-4o", "unknown")]

    assert costs[0] == costs[2] == 0 < costs[1]


def test_a_field_that_the_server_sends_but_does_not_take_is_left_out(model):
    thought = chunk("stop", reasoning="Hm.", channel="analysis", tool_calls=[CALL])
    model.script(streamed(thought), Fault(400, "'messages.2': property 'channel' is unsupported"), READ)
    ask = asker(model)

    assert ask(answered(ask())).calls
    assert model.requests[-1]["messages"][2].keys() == {"role", "content", "reasoning", "tool_calls"}


def test_where_replies_have_reasoning_the_added_assistant_message_has_too(model):
    model.script(READ, READ)
    ask = asker(model)

    ask([*answered(ask()), Message(text="Go on.")])

    said = [each for each in model.requests[1]["messages"] if each["role"] == "assistant"]
    assert [bool(each.get("reasoning_content")) for each in said] == [True, True]


@pytest.mark.parametrize(
    "fault",
    [
        Fault(404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."),
        Fault(400, "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item: 'rs_1'."),
    ],
)
def test_lost_reasoning_is_left_out_and_storing_stays_off(model, fault):
    model.script(READ, fault, READ)
    ask = asker(model, api="responses", effort="high")

    ask(answered(ask()))

    assert model.requests[-1].keys() == model.requests[0].keys()
    assert "rs_scripted" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("said", ["Model grok-4 does not support parameter reasoningEffort.", "No reasoning effort"])
def test_a_refused_effort_is_left_out_however_it_is_spelt(model, said):
    model.script(Fault(400, said), READ)
    assert asker(model, effort="high")().calls


@pytest.mark.parametrize("api", APIS)
def test_the_ids_of_another_api_become_ones_that_every_server_takes(model, api):
    foreign = Reply(calls=(ToolCall(id="functions.read:0", name="read", arguments="{}"),), api="other")

    asker(model, api=api)(answered(foreign, answered(foreign)))

    ids = re.findall(r'"(?:id|\w+_id)": "([^"]*)"', json.dumps(model.requests[0]))
    assert ids[0] == ids[1] != ids[2] == ids[3]
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in ids)


def test_anthropic_gets_back_neither_a_last_thought_nor_a_blank(model):
    text, unsigned = {"type": "text", "text": "Hm."}, {"type": "thinking", "thinking": "Now", "signature": ""}
    model.script(Fault(200, body={"content": [*THINKING, text, unsigned], "stop_reason": "max_tokens"}), READ, READ)
    ask = asker(model, api="anthropic", name=DEFAULT_CLAUDE)
    conversation = [*answered(ask()), Message(text="\n")]
    reply = ask(conversation)

    ask([*conversation, reply, ToolResult(call_id=reply.calls[0].id, text="\n")])

    turns = model.requests[-1]["messages"]
    assert turns[1]["content"] == [*THINKING, text]
    assert turns[-1]["content"][0]["content"].strip()
