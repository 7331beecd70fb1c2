import json

import pytest

from bot.config.settings import DEFAULT_CLAUDE, DEFAULT_MODEL, ModelSettings
from bot.core.errors import MiracleError, SetupError
from bot.core.secrets import Secrets
from bot.github.actions import ActionsJob
from bot.llm.access import ANTHROPIC_URL, OPENAI_URL, ModelAccount, route, with_default_model
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Message, Reply, ToolCall
from bot.memory.embeddings import Embedder
from bot.sandbox.variables import named_variables
from tests.support.asking import OPENING, READ, TOOLS, answered, asker
from tests.support.github_project import fix
from tests.support.model import Broken, CutOff, Fault, ModelServer, call
from tests.support.model_anthropic import THINKING

ANT, OWN = "sk-ant-made-up-key", "sk-made-up-key"
GATEWAY, PROXY, AZURE = "https://gateway.invalid/v1", "https://proxy.invalid", "https://a.openai.azure.com/openai/v1/"
NONE = ("", "")


def chosen(settings, general, anthropic):
    accounts = ModelAccount(*general), ModelAccount(*anthropic, "ANTHROPIC")
    model = with_default_model(ModelSettings(**settings), *accounts)
    found = route(model.escalate or model.name, model, *accounts)
    return found.api, found.account.key, found.account.url


@pytest.mark.parametrize(
    ("settings", "general", "anthropic", "expected"),
    [
        ({}, NONE, (ANT, ""), ("anthropic", ANT, ANTHROPIC_URL)),
        ({}, (ANT, ""), NONE, ("anthropic", ANT, ANTHROPIC_URL)),
        ({}, (ANT, ""), ("", PROXY), ("anthropic", ANT, PROXY)),
        ({}, (OWN, ""), (ANT, ""), ("responses", OWN, OPENAI_URL)),
        ({"name": "claude-x"}, (OWN, ""), (ANT, ""), ("anthropic", ANT, ANTHROPIC_URL)),
        ({"name": "claude-x"}, (OWN, GATEWAY), (ANT, ""), ("chat", OWN, GATEWAY)),
        ({"name": "claude-x"}, (OWN, GATEWAY), (ANT, PROXY), ("anthropic", ANT, PROXY)),
        ({"name": "claude-x"}, (OWN, AZURE), NONE, ("responses", OWN, AZURE)),
        ({"name": "claude-x"}, (ANT, f"{ANTHROPIC_URL}/v1/"), NONE, ("anthropic", ANT, f"{ANTHROPIC_URL}/v1/")),
        ({"name": "claude-x", "api": "chat"}, (ANT, ANTHROPIC_URL), NONE, ("chat", ANT, ANTHROPIC_URL)),
        ({"name": "anthropic/claude-x"}, (OWN, GATEWAY), (ANT, PROXY), ("chat", OWN, GATEWAY)),
        ({"name": "kimi", "api": "anthropic"}, (OWN, GATEWAY), NONE, ("anthropic", OWN, GATEWAY)),
        ({"api": "anthropic"}, (OWN, GATEWAY), (ANT, ""), ("anthropic", OWN, GATEWAY)),
        ({"name": "qwen", "api": "anthropic"}, ("", GATEWAY), (ANT, ""), ("anthropic", "", GATEWAY)),
        ({"api": "anthropic"}, ("", ANTHROPIC_URL), (ANT, ""), ("anthropic", ANT, ANTHROPIC_URL)),
        ({"api": "anthropic"}, (OWN, ""), ("", PROXY), ("anthropic", "", PROXY)),
        ({"api": "anthropic", "escalate": "gpt-x"}, (OWN, ""), (ANT, ""), ("responses", OWN, OPENAI_URL)),
    ],
)
def test_each_key_goes_to_its_own_address(settings, general, anthropic, expected):
    assert chosen(settings, general, anthropic) == expected


@pytest.mark.parametrize(
    ("settings", "general", "anthropic", "remedy"),
    [
        ({"name": "gpt-x"}, (ANT, ""), NONE, "not sent to OpenAI"),
        ({"name": "gpt-x"}, NONE, (ANT, ""), "Name a Claude model"),
        ({"name": "claude-x"}, (OWN, ""), NONE, "Set ANTHROPIC_API_KEY"),
        ({"api": "anthropic"}, (OWN, AZURE), NONE, "Set ANTHROPIC_API_KEY"),
        ({"api": "anthropic"}, (OWN, ANTHROPIC_URL), NONE, "no Anthropic key"),
        ({}, NONE, (ANT, "localhost"), "ANTHROPIC_BASE_URL .* must be an address"),
    ],
)
def test_a_key_is_never_tried_on_the_other_vendor(settings, general, anthropic, remedy):
    with pytest.raises(SetupError, match=remedy):
        chosen(settings, general, anthropic)


def test_anthropics_key_goes_neither_to_openais_embeddings_nor_into_the_sandbox(model, monkeypatch):
    monkeypatch.setattr(ModelAccount, "is_at_openai", True)
    with pytest.raises(MiracleError, match="not sent to OpenAI"):
        Embedder("small", model.url, ANT).embed(["text"])
    with pytest.raises(SetupError, match="must never see"):
        named_variables(["ANTHROPIC_API_KEY"], {"ANTHROPIC_API_KEY": ANT})
    assert model.requests == []


def test_a_job_with_anthropics_key_counts_as_one_that_may_run_no_forks_code(tmp_path):
    assert [ActionsJob({"ANTHROPIC_API_KEY": key}, tmp_path).has_model_key for key in (ANT, "")] == [True, False]


@pytest.mark.parametrize("streams", [False, True])
def test_thinking_goes_back_whole_and_results_share_a_turn(model, streams):
    model.streams = streams
    model.script([*READ, *READ], "Done.")
    ask = asker(model, ANT, name=DEFAULT_CLAUDE)

    assert ask([*answered(ask()), Message(text="Go on.")]).text == "Done."

    _, said, told = model.requests[1]["messages"]
    assert said["content"][:2] == THINKING
    assert [block["type"] for block in told["content"]] == ["tool_result", "tool_result", "text"]
    assert (model.paths[0], model.keys[0]) == ("/v1/messages", ANT)


def test_the_cache_holds_across_a_reply_with_many_calls(model):
    model.script(READ, READ * 30, READ)
    ask = asker(model, ANT, name=DEFAULT_CLAUDE)
    conversation = answered(ask())
    second = ask(conversation)

    usage = ask(answered(second, conversation)).usage

    assert usage.cached_tokens == second.usage.input_tokens == usage.input_tokens - usage.cache_write_tokens
    assert usage.cost_usd > 0


@pytest.mark.parametrize(("name", "marks"), [("anthropic/claude-sonnet-5.5", [2, 3]), ("openai/gpt-x", [0, 0])])
def test_the_cache_is_marked_for_claude_behind_openrouter(model, name, marks):
    ask = asker(model, name=name)
    ask(answered(ask()))
    assert [json.dumps(request).count("cache_control") for request in model.requests] == marks


@pytest.mark.parametrize("streams", [False, True])
def test_the_call_that_the_output_limit_cut_is_dropped(model, streams):
    model.streams = streams
    model.script(CutOff([*READ, call("write", path="a", content="half")]), CutOff([]), READ)
    ask = asker(model, api="anthropic")

    reply = ask()
    conversation = answered(reply)

    assert (reply.stop, [each.name for each in reply.calls]) == ("cut_off", ["read"])
    assert ask([*conversation, ask(conversation), Message(text="Go on.")]).calls


def test_a_refusal_is_recognised(model):
    model.script(Fault(200, body={"content": [], "stop_reason": "refusal"}))
    assert asker(model, api="anthropic")().stop == "refused"


def test_the_output_limit_and_the_effort_give_way_to_what_the_model_takes(model):
    refusals = [
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude-3-20240307",
        "adaptive thinking is not supported on this model",
        "This model does not support the effort parameter.",
    ]
    model.script(*(Fault(400, each) for each in refusals), READ)

    asker(model, api="anthropic", effort="high")()

    first, last = model.requests[0], model.requests[-1]
    assert (first["output_config"], first["max_tokens"], last["max_tokens"]) == ({"effort": "high"}, 32_000, 8192)
    assert first.keys() - last.keys() == {"thinking", "output_config"}


def test_reasoning_that_is_no_longer_accepted_is_left_out(model):
    model.script(READ, Fault(400, "messages.1.content.0: Invalid `signature` in `thinking` block"), READ)
    ask = asker(model, api="anthropic")

    assert ask(answered(ask())).calls
    assert ["signature" in json.dumps(request) for request in model.requests] == [False, True, False]


def test_a_proxy_with_only_chat_completions_still_serves_claude(model):
    model.script(Fault(404), READ, READ)
    ask = asker(model, ANT, name=DEFAULT_CLAUDE)

    ask(answered(ask()))

    assert model.paths == ["/v1/messages", "/v1/chat/completions", "/v1/chat/completions"]


def test_a_conversation_moves_between_vendors(model):
    odd = Reply(calls=(ToolCall(id="functions.read:0", name="read", arguments="{"),))
    with ModelServer() as claude:
        settings, conversation = ModelSettings(escalate=DEFAULT_CLAUDE), answered(odd, OPENING)
        endpoint = Endpoint(settings, OWN, model.url, Secrets(), ModelAccount(ANT, claude.url, "ANTHROPIC"))
        for name in (DEFAULT_MODEL, DEFAULT_CLAUDE, DEFAULT_MODEL):
            conversation = answered(endpoint.reply(name, conversation, TOOLS, 60), conversation)

    assert (model.keys, claude.keys) == ([OWN, OWN], [ANT])
    assert "signature" not in json.dumps(model.requests) and "reasoning_content" not in json.dumps(claude.requests)


@pytest.mark.slow
@pytest.mark.shell
def test_an_anthropic_key_alone_makes_a_fix_and_stays_secret(miracle, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("ANTHROPIC_API_KEY", ANT)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", miracle.model.url.removesuffix("/v1"))
    miracle.model.streams = True

    ran = miracle.fix(Broken([call("give_up", reason="Half made.")]), [call("run", command=f"env; echo {ANT}")], fix())

    assert (ran["verdict"], ran["model"], ran["usage"]["requests"]) == ("proven", DEFAULT_CLAUDE, 2)
    assert ran["usage"]["cache_write_tokens"] > 0 and ran["usage"]["cost_usd"] > 0
    assert "ANTHROPIC" not in json.dumps(miracle.model.requests)
    assert not any(ANT in path.read_text() for path in ran.out.iterdir() if path.is_file())
