import gzip
import json
import random
import threading
import tracemalloc
from itertools import chain, repeat

import httpx2
import pytest

from bot.core.secrets import Secrets
from bot.llm import endpoint
from bot.llm.protocol import ModelError, Reply
from bot.llm.transport import Exchange
from tests.support.asking import APIS, READ, answered, asker
from tests.support.model import Broken, CutOff, Fault, ModelServer, call
from tests.support.model_streams import chunk, encoded, events

every_api = pytest.mark.parametrize("api", APIS)
CALLS = [call("write", path="é.py", content='print("😀\u2028")\r\n' * 9), call("read", path="b.py")]


def streamed(*sent):
    return Fault(200, chunks=map(encoded, sent))


def part(index=None, call_id=None, name=None, arguments=None, **more):
    return chunk(
        tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}, **more}]
    )


def read(api, pieces):
    response = httpx2.Response(200, content=iter(pieces), request=httpx2.Request("POST", "http://model.invalid"))
    exchange = Exchange(endpoint.APIS[api], Secrets(), 60, 60)
    return exchange._send(lambda *sent: response, {}), exchange.usage


def whole_answer(api):
    with ModelServer() as server:
        server.script(CALLS)
        request = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": []}]}
        return server.answer(endpoint.APIS[api].path, request).body


@every_api
def test_a_stream_cut_anywhere_into_pieces_gives_the_plain_answer(api):
    body = whole_answer(api)
    plain = read(api, [json.dumps(body).encode()])
    assert len(plain[0].calls) == 2

    for chance in map(random.Random, range(30)):
        sent = b": hello\n\n".join(map(encoded, events(body, chance.randint(1, 50))))
        sent = chance.choice([b"", b"\xef\xbb\xbf"]) + sent.replace(b"\n", chance.choice([b"\n", b"\r\n", b"\r"]))
        cuts = sorted({0, len(sent), *chance.choices(range(len(sent)), k=60), chance.randint(1, 5)})
        reply, usage = read(api, map(sent.__getitem__, map(slice, cuts, cuts[1:])))

        assert (reply.calls, usage) == (plain[0].calls, plain[1])
        assert reply.raw == plain[0].raw


@every_api
def test_a_stream_that_ends_anywhere_early_gives_all_its_calls_or_none(api):
    body = whole_answer(api)
    sent, whole = b"".join(map(encoded, events(body))), read(api, [json.dumps(body).encode()])[0]

    answers = [read(api, [sent[:end]])[0] for end in random.Random(1).sample(range(len(sent)), 120)]

    replies = [each for each in answers if isinstance(each, Reply)]
    assert all(reply.calls == whole.calls for reply in replies)
    assert len(replies) < 10


@every_api
def test_a_streamed_reply_is_asked_for_counted_and_sent_back(model, api):
    model.streams = True
    model.script(CALLS, CutOff([]))
    ask = asker(model, api=api)

    reply = ask()

    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 10 and reply.usage.cost_usd > 0
    assert ask(answered(reply)).stop == "cut_off"
    assert model.requests[0]["stream"] is True
    assert model.requests[0].get("stream_options") == ({"include_usage": True} if api == "chat" else None)


@every_api
@pytest.mark.parametrize(
    "fault",
    [
        Broken(CALLS),
        Broken(CALLS, then=["[DONE]"]),
        Broken(CALLS, stall=30),
        Broken(CALLS, then=[{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
    ],
    ids=["breaks off", "done too soon", "stalls", "error"],
)
def test_a_broken_stream_is_retried_and_none_of_its_calls_is_kept(model, api, fault):
    model.script(fault, READ)

    reply = asker(model, api=api, silence=0.1 if fault.stall else 60)()

    assert ([each.name for each in reply.calls], reply.usage.requests) == (["read"], 1)


def test_what_broken_streams_cost_is_counted(model):
    model.script(READ, Broken(READ), READ, Broken(READ, forever=True))
    ask = asker(model, api="anthropic")
    once = ask().usage.input_tokens

    assert ask().usage.input_tokens == 2 * once
    with pytest.raises(ModelError, match="stream ended") as raised:
        ask()
    assert (raised.value.usage.input_tokens, raised.value.usage.requests) == (5 * once, 0)
    assert raised.value.usage.cost_usd > 0


def test_a_silent_model_gets_longer_each_time(model, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_TRIES", 3)
    model.script(Fault(0, stall=30, forever=True))
    with pytest.raises(ModelError, match=r"silent for 0\.08 s"):
        asker(model, silence=0.02)()


def test_keep_alive_comments_do_not_defeat_the_time_limit(model, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_TRIES", 1)
    hung_up = threading.Event()

    def comments():
        try:
            while not hung_up.wait(0.01):
                yield b": PROCESSING\n\n"
        finally:
            hung_up.set()

    model.script(lambda request: Fault(200, chunks=comments()))
    with pytest.raises(ModelError, match="no complete answer"):
        asker(model, timeout=0.2)()
    assert hung_up.wait(10)


@pytest.mark.parametrize(
    ("status", "start", "more", "headers"),
    [
        (200, b"", encoded(chunk(content="x" * 50_000)), {}),
        (200, b"data: ", b"x" * 50_000, {}),
        (200, b'{"choices": "', b"x" * 50_000, {}),
        (200, b"", gzip.compress(b"x" * 500_000), {"Content-Encoding": "gzip"}),
        (400, b"", b"x" * 50_000, {}),
    ],
    ids=["events", "one line", "plain", "compressed", "error"],
)
def test_an_endless_answer_is_refused_in_bounded_memory(model, monkeypatch, status, start, more, headers):
    monkeypatch.setattr("bot.llm.transport.MAX_REPLY_BYTES", 500_000)
    monkeypatch.setattr("bot.llm.transport.MAX_STREAM_BYTES", 1_000_000)
    model.script(READ, *[Fault(status, headers=headers, chunks=chain([start], repeat(more))) for _ in range(2)])
    ask = asker(model)
    ask()

    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match="larger than" if status == 200 else "refused the request"):
            ask()
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()


def test_a_redirect_is_followed_without_reading_its_body_but_never_with_anthropics_key(model):
    def moved(request):
        return Fault(307, headers={"Location": "/v2/chat/completions"}, chunks=repeat(b"x" * 50_000))

    model.script(moved, READ, moved)

    assert asker(model)().calls
    with pytest.raises(ModelError, match="307"):
        asker(model, api="anthropic")()
    assert model.paths == ["/v1/chat/completions", "/v2/chat/completions", "/v1/messages"]


@pytest.mark.parametrize(
    "parts",
    [
        [
            part(0, "a", "read", '{"n"'),
            part(1, "b", "read", '{"n"'),
            part(0, arguments=":1}"),
            part(1, arguments=":2}"),
        ],
        [part(None, "a", "read", '{"n"'), part(arguments=":1}"), part(None, "b", "read", '{"n":2}')],
        [part(0, "a", "read", '{"n":1}'), part(0, "b", "read", '{"n"'), part(0, arguments=":2}")],
        [part(0, "", "read", '{"n":1}'), part(0, "", "read", '{"n":2}')],
        [part(3, "a", "read", '{"n"'), part(3, "a", "read", ":1}"), part(7, "a", "read", '{"n":2}')],
        [part(0, "a", "re"), part(0, None, "ad", '{"n"'), part(0, "z", None, ":1}"), part(1, "b", "read", {"n": 2})],
    ],
    ids=["interleaved", "no index", "all index 0", "no id", "repeated name and id", "split name"],
)
def test_calls_are_told_apart_however_they_are_numbered(parts):
    reply, _ = read("chat", map(encoded, [*parts, chunk("stop")]))

    assert [(each.name, json.loads(each.arguments)) for each in reply.calls] == [("read", {"n": 1}), ("read", {"n": 2})]
    assert len({each.id for each in reply.calls}) == 2


def test_vendor_fields_survive_a_chat_stream(model):
    signature = {"google": {"thought_signature": "abc"}}
    text = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    hidden = [{"type": "reasoning.encrypted", "data": data, "index": 0} for data in "xy"]
    details = [text | {"text": "ha"}, text | {"text": "ha", "signature": ""}, text | {"signature": "s"}, *hidden]
    thoughts = [chunk(role="assistant", reasoning_content="ha", reasoning_details=[each]) for each in details]
    model.script(streamed(*thoughts, part(0, "a", "read", "{}"), part(0, extra_content=signature), chunk("stop")))
    ask = asker(model)

    ask(answered(ask()))

    assert model.requests[1]["messages"][2] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "ha" * 5,
        "reasoning_details": [text | {"text": "haha", "signature": "s"}, *hidden],
        "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}, "extra_content": signature}
        ],
    }


def test_content_that_comes_as_parts_and_as_text_is_joined():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    sent = [chunk(content=each) for each in ("", [thought], [thought], "Do", "ne.")]

    reply, _ = read("chat", map(encoded, [*sent, "[DONE]"]))

    assert (reply.text, reply.raw[0]["content"][0]["thinking"][0]["text"]) == ("Done.", "HmHm")


@pytest.mark.parametrize("in_last_event", [[], [{"id": "m", "type": "message", "content": [], "phase": None}]])
def test_what_the_last_responses_event_leaves_out_is_taken_from_the_items(in_last_event):
    item = {"id": "m", "type": "message", "content": [], "phase": "commentary"}
    last = {"type": "response.completed", "response": {"output": in_last_event}}

    reply, _ = read("responses", map(encoded, [{"type": "response.output_item.done", "item": item}, last]))

    assert reply.raw == (item,)


@pytest.mark.parametrize(
    ("refusal", "left"),
    [
        (Fault(400, "Your organization must be verified to stream this model.", param="stream"), set()),
        (Fault(500, "Cannot use tools with stream"), set()),
        (Fault(501, "No streaming here."), set()),
        (Fault(500, "This backend doesn't support streaming."), set()),
        (Fault(403, "Streaming is disabled for this key."), set()),
        (Fault(400, body={"error": "Bad Request", "message": "stream must be false"}), set()),
        (Fault(200, "Streaming is not supported."), set()),
        (Fault(422, body={"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}), {"stream"}),
    ],
)
def test_a_refusal_to_stream_is_asked_again_without_it(model, refusal, left):
    model.script(refusal, READ, READ)
    ask = asker(model)

    assert ask().calls and ask().calls
    assert [{key for key in request if "stream" in key} for request in model.requests[1:]] == [left, left]
