import json

import pytest

from bot.config.settings import DEFAULT_MODEL, ModelSettings, Price
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.llm.access import default_api
from bot.llm.costs import cost_of
from bot.llm.endpoint import MAX_TRIES, Endpoint
from bot.llm.protocol import ContextOverflow, Message
from tests.support.asking import READ, answered, asker
from tests.support.command import KEY
from tests.support.model import CutOff, Fault

both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


@both_apis
def test_a_reply_has_its_calls_and_its_cost(model, api):
    model.script(READ)

    reply = asker(model, api=api)()

    assert [(each.name, json.loads(each.arguments)) for each in reply.calls] == [("read", {"path": "a.py"})]
    assert reply.usage.cost_usd == pytest.approx(
        (reply.usage.input_tokens * 2.5 + reply.usage.output_tokens * 10) / 1e6
    )
    assert model.keys == [KEY]


@pytest.mark.parametrize(("api", "kept"), [("chat", "reasoning_content"), ("responses", "encrypted_content")])
def test_reasoning_goes_back_to_the_provider(model, api, kept):
    model.script(READ, "Done.")
    ask = asker(model, api=api)

    assert ask(answered(ask())).text == "Done."
    assert f'"{kept}":' in json.dumps(model.requests[-1])


def test_responses_requests_are_cacheable_unstored_and_not_strict(model):
    asker(model, api="responses")()

    [request] = model.requests
    assert request["input"][0] == {"role": "developer", "content": "Be brief."}
    assert (request["store"], request["tools"][0]["strict"]) == (False, False)


@pytest.mark.parametrize(
    ("host", "api"),
    [
        ("api.openai.com", "responses"),
        ("team.openai.azure.com", "responses"),
        ("team.services.ai.azure.com", "responses"),
        ("api.anthropic.com", "chat"),
        ("notapi.openai.com.example", "chat"),
    ],
)
def test_only_openai_and_azure_start_with_responses(host, api):
    assert default_api(host) == api


def test_an_endpoint_that_asks_for_responses_gets_it_from_then_on(model):
    model.script(READ, Fault(400, "To use function tools, use /v1/responses."), READ, READ)
    ask = asker(model)

    ask(answered(ask()))
    ask()

    assert [path.rpartition("/")[2] for path in model.paths] == ["completions", "completions", "responses", "responses"]
    assert [item.get("type") for item in model.requests[2]["input"][2:]] == ["function_call", "function_call_output"]


@both_apis
@pytest.mark.parametrize("param", ["temperature", None])
def test_a_rejected_temperature_is_left_out_for_the_rest_of_the_run(model, api, param):
    model.script(Fault(400, "Unsupported parameter: 'temperature'.", param=param), READ, READ)
    ask = asker(model, api=api, temperature=0.2)

    ask()
    ask()

    assert ["temperature" in request for request in model.requests] == [True, False, False]


@pytest.mark.parametrize(
    "fault",
    [Fault(429), Fault(503), Fault(0), Fault(200, body="<html>Hello</html>"), Fault(200), Fault(0, stall=30)],
    ids=["429", "503", "dropped", "html", "error with 200", "stall"],
)
def test_one_passing_fault_does_not_end_the_run(model, fault, monkeypatch):
    monkeypatch.setattr("bot.llm.endpoint.FIRST_WAIT", 0)
    ask = asker(model, timeout=1 if fault.stall else 60)
    model.script(READ, fault, READ)
    ask()

    assert ask().calls[0].name == "read"


def test_endless_429_is_tried_a_bounded_number_of_times(model):
    model.script(Fault(429, forever=True))
    with pytest.raises(MiracleError, match="rate limit"):
        asker(model)()
    assert len(model.requests) == MAX_TRIES


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault(429, headers={"Retry-After": "86400"}), "a wait of 86,400 s"),
        (Fault(429, headers={"Retry-After": "90"}), "rate limit"),
        (Fault(429, code="insufficient_quota"), "no credit"),
        (Fault(429, code="project_spend_limit_exceeded"), "no credit"),
        (Fault(401, f"Incorrect API key: {KEY}"), r"refused the API key \(401: Incorrect API key: \*\*\*\)"),
        (Fault(404), "model.name"),
        (Fault(400, '"auto" tool choice requires --enable-auto-tool-choice'), "needs tool calls"),
        (Fault(400, "Bad."), "refused the request"),
    ],
)
def test_a_lasting_fault_stops_at_once_with_the_remedy(model, fault, expected):
    model.script(fault)
    with pytest.raises(MiracleError, match=expected):
        asker(model)()
    assert len(model.requests) == 1


@pytest.mark.parametrize("fault", [Fault(400, code="context_length_exceeded"), Fault(400, "prompt is too long")])
def test_an_overflow_is_told_apart(model, fault):
    model.script(fault)
    with pytest.raises(ContextOverflow):
        asker(model)()


@both_apis
def test_cut_off_arguments_are_not_sent_back(model, api):
    model.script(CutOff([{"name": "read", "arguments": '{"path": "half'}]), READ)
    ask = asker(model, api=api)

    reply = ask()
    ask(answered(reply))

    assert (reply.stop, reply.calls[0].arguments) == ("cut_off", '{"path": "half')
    assert "half" not in json.dumps(model.requests[-1])


def test_reasoning_that_led_to_nothing_is_not_sent_back(model):
    model.script(CutOff([]), READ)
    ask = asker(model, api="responses")

    ask([*answered(ask()), Message(text="Go on.")])

    assert [item["role"] for item in model.requests[-1]["input"]] == ["developer", "user", "user"]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": {"refusal": "No."}}]}),
        ("responses", {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}),
    ],
)
def test_a_refusal_is_recognised(model, api, body):
    model.script(Fault(200, body=body))
    reply = asker(model, api=api)()
    assert (reply.stop, reply.text) == ("refused", "No.")


def test_loose_tool_calls_are_mended_and_keep_their_signature(model):
    entry = {"id": "", "function": {"name": "read", "arguments": {"path": "a"}}, "extra_content": {"signature": "s"}}
    model.script(Fault(200, body={"choices": [{"message": {"tool_calls": [entry]}}]}), "Done.")
    ask = asker(model)

    assert ask(answered(ask())).text == "Done."
    [sent] = model.requests[-1]["messages"][2]["tool_calls"]
    assert (sent["function"]["arguments"], sent["extra_content"]) == ('{"path": "a"}', {"signature": "s"})


def test_neither_a_secret_nor_a_stray_byte_reaches_the_model(model):
    asker(model)([Message(text=f"{KEY} caf\udce9")])
    assert model.told() == ["*** caf\ufffd"]


@pytest.mark.parametrize(
    ("key", "url", "expected"),
    [("", "", "OPENAI_API_KEY"), ("sk one", "", "Copy the key again"), ("k", "localhost:1", "must be an address")],
)
def test_a_wrong_set_up_is_refused_before_any_request(key, url, expected):
    with pytest.raises(SetupError, match=expected):
        Endpoint(ModelSettings(), key, url, Secrets())


def test_a_price_is_looked_up_given_or_unknown():
    usage = Usage(input_tokens=100_000, cached_tokens=50_000, output_tokens=1000)
    assert cost_of(usage, f"openai/{DEFAULT_MODEL}", None) == pytest.approx(0.1 + 0.005 + 0.01)
    assert cost_of(usage, "home-made", Price(input=1, cached=0, output=10)) == pytest.approx(0.06)
    assert cost_of(usage, "home-made", None) is None
