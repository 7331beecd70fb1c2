"""The real command, as an editor starts it."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.command import EXECUTABLE, KEY
from tests.support.github_project import BUGGY, FIX_FILES, NEW_TEST, SHELL_CALC
from tests.support.processes import running, wait_until
from tests.support.programs import require
from tests.support.projects import git, make_repository

pytestmark = pytest.mark.slow


@pytest.fixture
def calc(tmp_path):
    require("bwrap")
    return make_repository(tmp_path / "calc", SHELL_CALC | {"notes.txt": f"The token is {KEY}.\n"})


def test_the_official_client_edits_proves_and_takes_the_patch(calc, tmp_path):
    from mcp import Client, StdioServerParameters, stdio_client

    arguments = ["mcp", "--repo", str(calc), "--out", str(tmp_path / "out")]
    server = StdioServerParameters(command=EXECUTABLE, args=arguments, env={**os.environ, "SOME_TOKEN": KEY})
    told = []

    async def progress(done, total, message):
        told.append(message)

    async def drive():
        # The default for `errlog` is whatever `sys.stderr` was when `mcp` was first imported, perhaps by another test.
        async with Client(stdio_client(server, errlog=sys.__stderr__)) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            notes = await client.call_tool("read", {"path": "notes.txt"})
            await client.call_tool("write", {"path": "tests/test_add.sh", "content": NEW_TEST})
            await client.call_tool("edit", {"path": "calc.sh", "old": "$1 - $2", "new": "$1 + $2"})
            proof = await client.call_tool("verify", progress_callback=progress)
            return names, notes, proof, await client.call_tool("diff"), await client.call_tool("apply")

    names, notes, proof, patch, applied = asyncio.run(drive())

    assert " ".join(names) == "read search edit write delete run run_tests locate verify run_plan diff reset"
    assert notes.content[0].text.endswith("The token is ***.")
    assert proof.structured_content["verdict"] == "proven"
    assert proof.structured_content["proof"]["fixed"] == ["test_add"]
    assert proof.content[0].text.startswith("outcome: verified\nverdict: proven\n")
    assert "Running the tests with and without the patch" in told
    assert applied.is_error
    assert git(calc, "status", "--porcelain") == ""
    (tmp_path / "taken.diff").write_text(patch.content[0].text)
    git(calc, "apply", tmp_path / "taken.diff")
    assert {path: (calc / path).read_text() for path in FIX_FILES} == FIX_FILES


class Editor:
    def __init__(self, calc, tmp_path):
        self.temporary, self.out = tmp_path / "temporary", tmp_path / "out"
        self.temporary.mkdir()
        self.process = subprocess.Popen(
            [EXECUTABLE, "mcp", "--repo", calc, "--out", self.out],
            env=os.environ | {"TMPDIR": str(self.temporary)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def send(self, method, params, **more):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}), file=self.process.stdin)
        self.process.stdin.flush()

    def call(self, number, name, **arguments):
        self.send("tools/call", {"name": name, "arguments": arguments}, id=number)

    def result(self, number):
        """Every line on the way must be a message."""
        return next(each for each in map(json.loads, self.process.stdout) if each.get("id") == number)["result"]


@pytest.fixture
def editor(calc, tmp_path):
    editor = Editor(calc, tmp_path)
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "editor", "version": "1"}}
    with editor.process:
        editor.send("initialize", about, id=0)
        editor.result(0)
        editor.send("notifications/initialized", {})
        yield editor
        editor.process.kill()


@pytest.mark.parametrize("leave", ["closes its end", "sends SIGTERM"])
def test_cancelling_ends_one_call_and_leaving_ends_everything_but_the_edits(editor, calc, leave):
    first, second = (f"sleep {seconds}.{os.getpid()}" for seconds in (280, 281))
    editor.call(1, "edit", path="calc.sh", old="$1 - $2", new="$1 + $2")
    editor.call(2, "run", command=first, timeout=300)
    wait_until(lambda: running(first), 120)

    editor.send("notifications/cancelled", {"requestId": 2})
    editor.call(3, "read", path="calc.sh")

    assert "$1 + $2" in editor.result(3)["content"][0]["text"]
    assert not running(first)

    editor.call(4, "write", path="tests/test_slow.sh", content=second)
    editor.call(5, "verify")
    wait_until(lambda: running(second), 120)
    if leave == "sends SIGTERM":
        editor.process.send_signal(signal.SIGTERM)
    else:
        editor.process.stdin.close()

    assert editor.process.wait(60) == 0
    assert all(json.loads(line)["jsonrpc"] for line in editor.process.stdout)
    assert "Traceback" not in editor.process.stderr.read()
    assert not running(second)
    assert not list(editor.temporary.iterdir())
    assert "+add() { echo $(($1 + $2)); }" in (editor.out / "workspace.diff").read_text()
    assert (calc / "calc.sh").read_text() == BUGGY


@pytest.mark.parametrize("leave", ["stops reading", "sends SIGHUP"])
def test_a_client_that_vanishes_leaves_its_edits_and_no_folders(editor, leave):
    editor.process.stderr.close()
    editor.call(1, "edit", path="calc.sh", old="$1 - $2", new="$1 + $2")
    editor.result(1)

    if leave == "sends SIGHUP":
        editor.process.send_signal(signal.SIGHUP)
    else:
        editor.process.stdout.close()

    assert editor.process.wait(60) == 0
    assert "$1 + $2" in (editor.out / "workspace.diff").read_text()
    assert not list(editor.temporary.iterdir())
