import json
import os
import re
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.settings import McpServer, SandboxSettings
from bot.core.errors import SetupError
from bot.core.secrets import Secrets
from bot.mcp import ToolError, open_toolbox
from bot.mcp.toolbox import tool_names
from bot.sandbox import open_sandbox
from bot.workspace import open_workspace
from tests.support.command import KEY
from tests.support.docker import require_image
from tests.support.processes import running, wait_until
from tests.support.programs import require
from tests.support.projects import make_repository

UNRULY = {"server.py": Path(__file__).with_name("unruly_server.py").read_text()}


def unruly(*tools, **more):
    return McpServer(command=["python3", "-S", "server.py"], tools=tools, **more)


class Opened:
    def __init__(self, stack, checkout):
        self._stack, self._checkout = stack, checkout

    def __call__(self, kind="bubblewrap", **servers):
        require("bwrap")
        settings = SandboxSettings(kind=kind, image=require_image() if kind == "docker" else None)
        self.workspace = workspace = self._stack.enter_context(open_workspace(self._checkout))
        sandbox = self._stack.enter_context(open_sandbox(settings, self._checkout))
        self.tree = workspace.tracked_tree()
        parts = (servers, sandbox, workspace, workspace.environment(self.tree), self.tree)
        self.toolbox = self._stack.enter_context(open_toolbox(*parts, secrets=Secrets([KEY]), reserved=["read"]))
        return [tool.name for tool in self.toolbox.tools]

    def call(self, name, **arguments):
        return self.toolbox.call(name, json.dumps(arguments), self.tree)

    def error(self, name, **arguments):
        with pytest.raises(ToolError) as raised:
            self.call(name, **arguments)
        return str(raised.value)


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:
        yield Opened(stack, make_repository(tmp_path / "project", UNRULY))


def test_only_allowed_tools_are_offered_and_a_shared_name_gets_its_server(opened, caplog):
    names = opened(a=unruly("echo", "long", "lookup"), b=unruly("echo"), c=unruly())

    assert names == ["a__echo", "long", "b__echo"]
    assert [opened.toolbox.offers(name) for name in ("a__long", "echo", "die", "a__die")] == [True, False, False, False]
    assert opened.call("b__echo", text="hello") == "hello"
    assert "`a` has no tool lookup. It has: echo, long" in caplog.text
    assert "`mcp.c.tools`" in caplog.text


_names = st.text("ab_. é", max_size=4) | st.sampled_from(["read", "a__b", "x" * 70, "x" * 71])


@given(st.dictionaries(st.sampled_from(["a", "a_", "a__b", "b"]), st.lists(_names, max_size=5)))
def test_every_tool_gets_a_legal_name_of_its_own_that_shadows_nothing(allowlists):
    given = tool_names(allowlists, ["read", "a__a"])

    names = [name for names in given.values() for name in names]
    assert set(given) == {(server, tool) for server, tools in allowlists.items() for tool in tools}
    assert all(given.values())
    assert len({*names, "read", "a__a"}) == len(names) + 2
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)


def test_a_schema_that_a_provider_would_refuse_is_mended_or_left_out(opened, caplog):
    assert opened(docs=unruly("listing", "invalid")) == ["listing"]

    assert opened.toolbox.tools[0].parameters == {
        "type": "object",
        "properties": {"names": {"type": "array", "items": {}}},
    }
    assert "`invalid` of the MCP server `docs` is left out" in caplog.text


def test_answers_are_capped_and_redacted_text(opened):
    opened(docs=unruly("echo", "long", "fail", "picture", "nonsense"))

    assert opened.call("echo", first=KEY[:10], rest=KEY[10:]) == "***"
    assert opened.call("echo", text=f"The server is not given {KEY}").endswith("given ***")
    assert len(opened.call("long")) < 13_000
    assert len(opened.call("echo", text="é" * 500_000)) < 13_000
    assert opened.call("picture") == "[image left out]"
    assert opened.error("fail", first=KEY[:10], rest=KEY[10:]) == "The server `docs` answered with an error: ***"
    assert "broke the protocol" in opened.error("nonsense")
    assert opened.call("echo", text="\ud800") == "?"
    for arguments, complaint in (("{", "not valid JSON"), ("[]", "must be a JSON object")):
        with pytest.raises(ToolError, match=complaint):
            opened.toolbox.call("echo", arguments, opened.tree)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bubblewrap", "docker", "none"])
def test_a_server_that_hangs_is_ended_with_its_children_and_started_again(opened, kind, monkeypatch):
    mark = f"600.{os.getpid()}"
    opened(kind, docs=unruly("echo", "hang", timeout=1))
    seen = []
    monkeypatch.setattr("bot.mcp.server.ServerProcess.close", _after_seeing(f"sleep {mark}", seen))

    assert opened.error("hang", mark=mark) == "The server `docs` did not answer within 1 s."

    assert seen
    wait_until(lambda: not running(f"sleep {mark}"))
    assert opened.call("echo", text="back") == "back"


@pytest.mark.slow
def test_a_server_in_docker_sees_the_latest_files_but_no_secret_or_network(opened, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    opened("docker", docs=unruly("look"))
    opened.tree = opened.workspace.compose(opened.tree, {"new.txt": b"new"})

    text, variables, interfaces = json.loads(opened.call("look"))

    assert (text, variables["HOME"], interfaces) == ("new", "/run/miracle/home", ["lo"])
    assert "OPENAI_API_KEY" not in variables


def _after_seeing(command, seen):
    """On a busy machine the child may start late, and its absence would then show nothing."""
    from bot.mcp.server import ServerProcess

    close = ServerProcess.close

    def wait_and_close(process):
        if not seen:
            wait_until(lambda: running(command))
            seen.append(command)
        close(process)

    return wait_and_close


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["flood", "chatter"])
def test_a_flood_costs_one_tool_error(opened, tool):
    opened(docs=unruly("echo", tool))

    assert opened.error(tool) == "The server `docs` sent too much output."
    assert opened.call("echo", text="back") == "back"


def test_a_server_that_keeps_dying_is_given_up_and_its_tools_stay_listed(opened):
    opened(docs=unruly("die"))

    errors = [opened.error("die") for _ in range(5)]

    assert errors[:4] == ["The server `docs` exited with 1.\nThe index is corrupt."] * 4
    assert "is not started again" in errors[4]
    assert [tool.name for tool in opened.toolbox.tools] == ["die"]


def test_a_server_that_does_not_start_costs_a_warning(opened, caplog):
    assert opened(gone=McpServer(command="no-such-server --stdio", tools="x"), docs=unruly("echo")) == ["echo"]

    assert re.search("`gone` did not start.*exited with 127.*no-such-server", caplog.text)


def test_a_server_that_never_answers_is_left_out_and_ended(opened, caplog, monkeypatch):
    monkeypatch.setattr("bot.mcp.server.START_SECONDS", 0.3)
    command = f"sleep 601.{os.getpid()}"

    assert opened(mute=McpServer(command=command, tools="x", timeout=0.3)) == []

    assert "did not answer within 0.3 s" in caplog.text
    assert not running(command)


@pytest.mark.parametrize("installed", [None, "1.9.4"])
def test_without_the_package_the_error_gives_the_install_command(opened, monkeypatch, installed):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: installed or real("no-such-package"))

    with pytest.raises(SetupError, match=r"-m pip install '/.*\[mcp\]'"):
        opened(docs=unruly("echo"))
