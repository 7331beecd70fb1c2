import json

import pytest

from bot.llm.failures import Reaction, read_failure
from bot.llm.protocol import ContextOverflow, Message, ModelError
from tests.support.asking import APIS, OPENING, READ, answered, asker
from tests.support.command import KEY
from tests.support.model import Broken, Fault


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


def gemini_limit(*details):
    said = "You exceeded your current quota, please check your plan and billing details."
    return [error(said, code=429, status="RESOURCE_EXHAUSTED", details=list(details))]


def from_upstream(code, said):
    return error("Provider returned error", code=code, metadata={"raw": json.dumps(error(said))})


@pytest.mark.parametrize(
    ("status", "body", "action"),
    [
        (400, error("Your credit balance is too low to access the Anthropic API."), Reaction.STOP),
        (200, error("Insufficient credits", code=402), Reaction.STOP),
        (400, [error("API key not valid. Please pass a valid API key.", status="INVALID_ARGUMENT")], Reaction.STOP),
        (429, gemini_limit({"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}), Reaction.STOP),
        (429, gemini_limit({"retryDelay": "7s"}), Reaction.WAIT),
        (429, error("Too many tokens, please wait before trying again."), Reaction.WAIT),
        (429, error("Tokens per minute limit exceeded - too many tokens processed."), Reaction.WAIT),
        (429, error("Quota exceeded for metric 'input token count limit per model per minute'"), Reaction.WAIT),
        (429, error("Rate limit exceeded: free-models-per-day."), Reaction.STOP),
        (200, error("Too many tokens, please wait before trying again."), Reaction.WAIT),
        (400, error("The input token count (9) exceeds the maximum number of tokens allowed (8)."), Reaction.SHRINK),
        (400, error("The prompt (9) is longer than the maximum model length of 8."), Reaction.SHRINK),
        (400, error("prompt token count of 9 exceeds the limit of 8"), Reaction.SHRINK),
        (400, error("Range of input length should be [1, 30720]"), Reaction.SHRINK),
        (400, error("Please reduce the length of the messages or completion."), Reaction.SHRINK),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 4096"}, Reaction.SHRINK),
        (400, {"error": "Bad Request", "message": "prompt is too long"}, Reaction.SHRINK),
        (200, {"error": "Sorry", "code": 402}, Reaction.STOP),
        (403, error("Rate limit exceeded"), Reaction.WAIT),
        (200, from_upstream(429, "Slow down"), Reaction.WAIT),
        (529, error("Busy"), Reaction.WAIT),
        (429, error("Request too large for gpt on tokens per min", code="rate_limit_exceeded"), Reaction.SHRINK),
        (400, from_upstream(400, "prompt is too long: 250000 tokens > 200000 maximum"), Reaction.SHRINK),
        (400, error("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"), Reaction.SHRINK),
        (500, {"error": "the request exceeds the available context size"}, Reaction.SHRINK),
        (200, {"type": "response.failed", "response": error(code="context_length_exceeded")}, Reaction.SHRINK),
        (400, error("Failed to call a function.", code="tool_use_failed"), Reaction.ASK_AGAIN),
        (200, {"type": "error", "code": "server_error", "message": "Sorry"}, Reaction.ASK_AGAIN),
        (502, "<html>Bad gateway</html>", Reaction.ASK_AGAIN),
        (200, error("Bad.", type="invalid_request_error"), Reaction.ADAPT),
        (500, error("tools param requires --jinja flag"), Reaction.ADAPT),
    ],
)
def test_an_error_is_read_by_what_it_means(status, body, action):
    assert read_failure(status, {}, body).meaning.action is action


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"Retry-After": "3"}, error(), 3),
        ({"retry-after-ms": "250", "Retry-After": "1"}, error(), 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, error(), 0),
        ({"Retry-After": "soon"}, error(), 1),
        ({}, gemini_limit({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}), 37),
        ({}, error("Please try again in 1m2.5s."), 62.5),
        ({}, error("Please try again in 20ms."), 0.02),
        ({}, error("Please retry after 6 seconds."), 6),
    ],
)
def test_a_wait_is_as_long_as_the_header_or_the_body_says(model, waits, headers, body, seconds):
    model.script(Fault(429, headers=headers, body=body), READ)

    assert asker(model)(seconds=600).calls
    assert waits == [pytest.approx(seconds)]


@pytest.mark.parametrize("api", APIS)
def test_an_error_in_the_middle_of_a_stream_means_the_same(model, api):
    too_long, refused = error("prompt is too long"), error(f"Not {KEY}", type="authentication_error")
    model.script(Broken(READ, then=[too_long]), Broken(READ, then=[refused]))
    ask = asker(model, api=api)

    with pytest.raises(ContextOverflow):
        ask()
    with pytest.raises(ModelError, match=r"refused the API key \(Not \*\*\*\)"):
        ask()
    assert len(model.requests) == 2


def test_a_spoilt_sample_is_asked_for_again(model):
    choice = {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL", "message": {}}
    model.script(Fault(200, body={"choices": [choice]}), READ)

    assert asker(model)().calls


def test_the_cause_behind_a_gateway_is_told(model):
    model.script(Fault(200, body=from_upstream(400, "The moon is wrong")))
    with pytest.raises(ModelError, match="The moon is wrong"):
        asker(model)()


def test_a_user_message_never_follows_a_tool_result_or_another(model):
    model.script(READ, READ)
    ask = asker(model)

    ask([*answered(ask()), Message(text="Go on."), Message(text="Hurry.")])

    roles = [message["role"] for message in model.requests[1]["messages"][3:]]
    assert roles == ["tool", "assistant", "user", "assistant", "user"]


@pytest.mark.parametrize(("tokens", "warnings"), [(4096, 1), (12_000, 0), (100, 0)])
def test_a_prompt_that_the_server_cut_is_told_once(model, caplog, tokens, warnings):
    body = {"choices": [{"message": {"content": "Hm."}}], "usage": {"prompt_tokens": tokens}}
    model.script(Fault(200, body=body, forever=True))
    ask = asker(model)

    for _ in range(2):
        ask([OPENING[0], Message(text="word " * 10_000)])

    assert caplog.text.count("OLLAMA_CONTEXT_LENGTH") == warnings


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 400}, (300, 3100)),
        ({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 30}}, (0, 80)),
        ({"prompt_tokens": 100, "prompt_cache_hit_tokens": 90, "prompt_tokens_details": None}, (0, 10)),
        ({"prompt_tokens": 100, "cost": 0.5}, (0, 500_000)),
        (
            {"prompt_tokens": 1, "cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            (0, 2.1e6),
        ),
        ({"prompt_tokens": 100, "completion_tokens": "many", "cost": -1}, (0, 100)),
    ],
)
def test_the_cost_counts_all_that_is_billed(model, usage, expected):
    model.script(Fault(200, body={"choices": [{"message": {"content": "Hm."}}], "usage": usage}))

    counted = asker(model, price={"input": 1, "cached": 0, "cache_write": 2, "output": 10})().usage

    assert (counted.output_tokens, counted.cost_usd * 1e6) == pytest.approx(expected)


def test_a_reply_without_usage_is_not_taken_to_be_free(model):
    model.script(Fault(200, body={"choices": [{"message": {"content": "Hm."}}]}))
    assert asker(model)().usage.cost_usd is None


@pytest.mark.shell
def test_an_unknown_price_is_told_in_the_terminal_and_the_report(miracle, monkeypatch):
    monkeypatch.setenv("MIRACLE_MODEL", "home-made")

    ran = miracle.fix()

    assert ran["usage"]["cost_usd"] is None
    assert "cannot hold" in ran.printed and "cannot hold" in ran.read("report.md")
