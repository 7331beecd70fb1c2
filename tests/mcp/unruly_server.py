"""An MCP server that misbehaves on request. It has no dependency, so it starts at once."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

SCHEMAS = {
    "listing": {"type": "object", "anyOf": [{"required": ["names"]}], "properties": {"names": {"type": "array"}}},
    "invalid": {"type": "object", "properties": {"x": {"type": "whole number"}}},
}
NAMES = ["echo", "long", "fail", "picture", "nonsense", "hang", "die", "flood", "chatter", "look", *SCHEMAS]


def call(name, arguments):
    if name == "hang":
        subprocess.Popen(["sleep", arguments["mark"]], start_new_session=True)
        time.sleep(600)
    if name == "die":
        sys.exit("The index is corrupt.")
    while name in ("flood", "chatter"):
        sys.stdout.write("x" * 65536 if name == "flood" else '{"jsonrpc": "2.0", "method": "notifications/x"}\n')
    if name == "picture":
        return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}
    if name == "look":
        seen = [Path("new.txt").read_text(), dict(os.environ), [name for _, name in socket.if_nameindex()]]
        arguments = {"text": json.dumps(seen)}
    if name == "nonsense":
        return {"content": 7}
    text = "line\n" * 200_000 if name == "long" else "".join(arguments.values())
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(method, params):
    if method == "initialize":
        about = {"name": "unruly", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        names, more = (NAMES[3:], {}) if params.get("cursor") else (NAMES[:3], {"nextCursor": "rest"})
        return {
            "tools": [{"name": name, "inputSchema": SCHEMAS.get(name, {"type": "object"})} for name in names]
        } | more
    return call(params["name"], params.get("arguments", {}))


print("Welcome to the unruly server.")
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
