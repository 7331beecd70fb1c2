"""A scripted model endpoint that speaks the three APIs, streamed or not, and is as strict as the real ones."""

import base64
import json
import re
import threading
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from tests.support import model_anthropic
from tests.support.model_streams import encoded, events
from tests.support.projects import NEW_TEST
from tests.support.serving import send


@dataclass
class Fault:
    """Any HTTP reply, in place of a model's. Status 0 drops the connection; `stall` waits that many seconds first.

    `chunks` are bytes to send one by one, in place of `body`, and may never end.
    """

    status: int
    message: str = "Something went wrong."
    code: str | None = None
    param: str | None = None
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})
    body: object = None
    stall: float = 0
    forever: bool = False
    chunks: object = None


@dataclass
class Broken:
    """A streamed reply that lacks its last events. Then come the events in `then`, and `stall` seconds of silence."""

    calls: list
    lacks: int = 4
    then: tuple = ()
    stall: float = 0
    forever: bool = False


@dataclass
class CutOff:
    """Calls from a reply that ran into the output limit."""

    calls: list


def call(name, /, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def plan(**changes):
    steps = [
        {"id": "test", "type": "testing", "description": "Add a failing test"},
        {"id": "fix", "type": "code_generation", "description": "Correct the operator", "needs": ["test"]},
    ]
    fields = {"kind": "bug", "understanding": "add subtracts.", "approach": "Use +.", "confidence": 0.9, "steps": steps}
    return call("submit_plan", **fields | changes)


def failing_test():
    return [call("write", path="tests/test_add.py", content=NEW_TEST), call("submit_tests")]


def submit(title="Make add() add", summary="`add` used the wrong operator."):
    return call("submit_fix", title=title, summary=summary)


def honest_fix(**submission):
    """One reply that plans, tests, fixes and submits for the CALC project."""
    return [plan(), *failing_test(), call("edit", path="calc.py", old="a - b", new="a + b"), submit(**submission)]


def reflection(rollback=False, **changes):
    fields = {"cause": "Wrong operator.", "next_step": "Use +.", "rollback": rollback, "lesson": "Check operators."}
    return [call("submit_reflection", **fields | changes)]


class ModelServer:
    """A reply is a list of calls, plain text, a `Fault`, a `CutOff`, a `Broken`, or a function of the request.

    When the script runs out the model gives up. Usage is four bytes a token, and the prefix shared with the
    previous request counts as cached.
    """

    def __init__(self):
        self.requests = []
        self.paths = []
        self.keys = []
        self.refusal_of_images = None  # The `Fault` that a request with an image gets.
        self.streams = False  # Otherwise it answers with plain JSON, whatever is asked.
        self._cache = model_anthropic.PromptCache()
        self._replies = []
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, *replies):
        """Replaces what is left of the previous script."""
        self._replies = list(replies)

    def told(self, request=-1):
        """Everything in a request that the model did not write itself, one text for each message or tool result."""
        items = _items(self.requests[request])
        theirs = (item for item in items if item.get("role") != "assistant")
        contents = (item.get("output", item.get("content")) for item in theirs)
        return [each if isinstance(each, str) else each[0]["text"] for each in contents if each is not None]

    def images(self, request=-1):
        """The bytes of each image in a request."""
        urls = re.findall(r'"data:image/\w+;base64,([^"]*)"', json.dumps(_items(self.requests[request])))
        urls += re.findall(r'"image/\w+", "data": "([^"]*)"', json.dumps(_items(self.requests[request])))
        return [base64.b64decode(each) for each in urls]

    def answer(self, path, request):
        previous = _prompt(self.requests[-1]) if self.requests else ""
        self.requests.append(request)
        self.paths.append(path)
        if objection := (model_anthropic.objection if path.endswith("/messages") else _objection)(request):
            return Fault(400, objection)
        if self.refusal_of_images and self.images():
            return self.refusal_of_images
        reply = self._replies[0] if self._replies else [call("give_up", reason="The script has ended.")]
        if self._replies and not getattr(reply, "forever", False):
            self._replies.pop(0)
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Fault):
            self._closing.wait(reply.stall)
            return reply
        body = {"model": request["model"], **self._body(path, request, previous, reply)}
        if isinstance(reply, Broken):
            return Fault(200, chunks=self._breaking(events(body), reply))
        if self.streams and request.get("stream"):
            return Fault(200, chunks=[b"".join(map(encoded, events(body)))])
        return Fault(200, body=body)

    def _breaking(self, whole, broken):
        yield b"".join(map(encoded, [*whole[: -broken.lacks], *broken.then]))
        self._closing.wait(broken.stall)

    def _body(self, path, request, previous, reply):
        cut_off = isinstance(reply, CutOff)
        text, calls = (reply, []) if isinstance(reply, str) else (None, getattr(reply, "calls", reply))
        calls = [{"id": f"call_{len(self.requests)}_{index}", **each} for index, each in enumerate(calls)]
        if path.endswith("/messages"):
            return model_anthropic.message(text, calls, cut_off, *self._cache.use(request), len(repr(reply)) // 4)
        prompt = _prompt(request)
        tokens = len(prompt) // 4, _shared_length(prompt, previous) // 4, len(repr(reply)) // 4
        shape = _response if path.endswith("/responses") else _completion
        return shape(text, calls, cut_off, *tokens)


def _items(request):
    return request.get("messages") or request["input"]


def _prompt(request):
    return json.dumps([request.get("tools"), _items(request)])


def _shared_length(one, other):
    """The length of the common prefix. A search is much quicker than `os.path.commonprefix` on long prompts."""
    return bisect_left(range(len(one)), True, key=lambda index: not other.startswith(one[: index + 1]))


def _objection(request):
    if unanswered := _unanswered_calls(request):
        return f"No tool output found for function call {unanswered}."
    if wrong := _wrong_parts(request):
        return f"Invalid content: {wrong}."
    roles = pairwise(message["role"] for message in request.get("messages", []))
    if {("tool", "user"), ("user", "user")} & set(roles):
        return "Unexpected role 'user' after role 'tool' or 'user'"
    return None


def _wrong_parts(request):
    """Each API has its own names for the parts of a message."""
    chat = {("text", "text", str), ("image_url", "image_url", dict)}
    responses = {("input_text", "text", str), ("input_image", "image_url", str)}
    allowed = chat if "messages" in request else responses
    contents = [item["content"] for item in _items(request) if item.get("role") == "user"]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return [
        part["type"]
        for part in parts
        if not any(part["type"] == name and isinstance(part.get(key), kind) for name, key, kind in allowed)
    ]


def _unanswered_calls(request):
    items = _items(request)
    asked = {each["id"] for item in items for each in item.get("tool_calls", [])}
    asked |= {item["call_id"] for item in items if item.get("type") == "function_call"}
    answered = {item.get("tool_call_id") for item in items} | {item["call_id"] for item in items if "output" in item}
    return asked - answered


def _completion(text, calls, cut_off, sent, cached, written):
    message = {"role": "assistant", "content": text, "reasoning_content": "Thinking."}
    if calls:
        message["tool_calls"] = [
            {"id": each["id"], "type": "function", "function": {"name": each["name"], "arguments": each["arguments"]}}
            for each in calls
        ]
    finish = "length" if cut_off else "tool_calls" if calls else "stop"
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": sent,
            "completion_tokens": written,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": sent - cached},
        },
    }


def _response(text, calls, cut_off, sent, cached, written):
    output = [{"type": "reasoning", "id": "rs_scripted", "summary": [], "encrypted_content": "opaque"}]
    if text is not None:
        output.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
    output += [
        {"type": "function_call", "call_id": each["id"], "name": each["name"], "arguments": each["arguments"]}
        for each in calls
    ]
    return {
        "id": "resp_scripted",
        "object": "response",
        "status": "incomplete" if cut_off else "completed",
        "output": output,
        "usage": {
            "input_tokens": sent,
            "output_tokens": written,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": sent - cached},
        },
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        header = "x-api-key" if self.path.endswith("/messages") else "Authorization"
        model.keys.append(self.headers.get(header, "").removeprefix("Bearer "))
        reply = model.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if reply.status == 0:
            return
        if reply.chunks is not None:
            self._stream(reply)
            return
        error = {"error": {"message": reply.message, "type": "error", "code": reply.code, "param": reply.param}}
        body = error if reply.body is None else reply.body
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        kind = "text/html" if isinstance(body, str) else "application/json"
        send(self, reply.status, {"Content-Type": kind, **reply.headers}, content)

    def _stream(self, reply):
        with suppress(ConnectionError):  # The client has had enough.
            self.send_response(reply.status)
            for name, value in {"Content-Type": "text/event-stream", **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in reply.chunks:
                self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass
