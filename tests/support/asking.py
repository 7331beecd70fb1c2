"""Asks the stand-in model through a real `Endpoint`."""

from bot.config.settings import ModelSettings
from bot.core.secrets import Secrets
from bot.llm.endpoint import Endpoint
from bot.llm.protocol import Message, Tool, ToolResult
from tests.support.command import KEY
from tests.support.model import call

APIS = ["chat", "responses", "anthropic"]
OPENING = [Message(role="system", text="Be brief."), Message(text="Fix it.")]
TOOLS = [Tool("read", "Read.", {"type": "object", "properties": {}})]
READ = [call("read", path="a.py")]


def asker(model, key=KEY, **settings):
    chosen = ModelSettings(**settings)
    endpoint = Endpoint(chosen, key + "\n", model.url, Secrets([key]))
    return lambda conversation=OPENING, seconds=60: endpoint.reply(chosen.name, conversation, TOOLS, seconds)


def answered(reply, before=OPENING):
    return [*before, reply, *(ToolResult(call_id=each.id, text="Done.") for each in reply.calls)]
