"""Sends one request and reads its answer, streamed or plain, within limits on time, silence and size."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

from bot.core.secrets import Secrets
from bot.llm.access import ModelAccount, ModelRoute
from bot.llm.apis import ModelApi
from bot.llm.failures import BadSample, Failure, error_in, read_failure
from bot.llm.protocol import Json, Reply

if TYPE_CHECKING:
    from httpx2 import Client, Response
    from openai import OpenAI

MAX_REPLY_BYTES = 8_000_000
MAX_STREAM_BYTES = 32_000_000  # Each token comes wrapped in an event of its own.
MAX_ERROR_BYTES = 100_000
ANTHROPIC_VERSION = "2023-06-01"
_KEEP_ALIVE = re.compile("ping|keep.?alive|heartbeat")

Post = Callable[[str, Json, float], "Response"]


def openai_client(api_key: str, base_url: str, http_client: "Client | None" = None) -> "OpenAI":
    """The SDK's own retries are off: they ignore the run's deadline, and repeat in vain when credit has run out."""
    from openai import OpenAI, OpenAIError  # Not every command needs it.

    account = ModelAccount(api_key, base_url)
    if account.has_anthropic_key and account.is_at_openai:
        raise OpenAIError("the key is Anthropic's, and is not sent to OpenAI")
    # Local servers ignore the key.
    return OpenAI(api_key=api_key or "unused", base_url=base_url, max_retries=0, http_client=http_client)


@dataclass
class _ErrorStatus(Exception):
    response: "Response"
    content: bytes


def connect(route: ModelRoute) -> Future[Post]:
    """The libraries are slow to import, so that happens while the workspace is prepared."""
    return ThreadPoolExecutor(1).submit(_to_anthropic if route.api == "anthropic" else _to_openai, route)


def _to_openai(route: ModelRoute) -> Post:
    """The SDK's typed resources are left out: they are slow to import, and cannot bound what they read."""
    import httpx2
    import openai

    http = openai.DefaultHttpxClient(event_hooks={"response": [_raise_for_status]})
    client = openai_client(route.account.key, route.account.url, http)

    def post(path: str, body: Json, silence: float) -> "Response":
        try:
            options: Any = {"timeout": silence, "security": {"bearer_auth": True}}
            response: Response = client.post(path, cast_to=httpx2.Response, body=body, options=options, stream=True)
        except openai.APIError as error:
            raise error.__cause__ or Failure(0, error.message) from None
        return response

    return post


def _to_anthropic(route: ModelRoute) -> Post:
    """It follows no redirect, since `x-api-key` would go along to the other host."""
    import httpx2

    account = route.account
    headers = {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": account.key} if account.key else {})
    if route.is_guess:  # A proxy for Chat Completions looks here, and would refuse the key before the path.
        headers["authorization"] = f"Bearer {account.key}"
    base = account.url.rstrip("/").removesuffix("/v1")
    client = httpx2.Client(base_url=base, headers=headers, event_hooks={"response": [_raise_for_status]})
    return lambda path, body, silence: client.send(
        client.build_request("POST", path, json=body, timeout=silence), stream=True
    )


def _raise_for_status(response: "Response") -> None:
    """Left to themselves, the libraries read all of an error's or a redirect's body, however long."""
    import httpx2

    if response.has_redirect_location and "x-api-key" not in response.request.headers:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        response.stream.close()
        response.stream = httpx2.ByteStream(b"")
    elif not response.is_success:
        content = b""
        with closing(response), suppress(httpx2.HTTPError):
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_ERROR_BYTES:
                    break
        raise _ErrorStatus(response, content)


class Exchange:
    """One try. Its `usage` is what the endpoint reported, even if the try failed."""

    def __init__(self, api: ModelApi, secrets: Secrets, seconds: float, silence: float) -> None:
        self.was_plain = False
        self._api, self._secrets = api, secrets
        self._seconds, self._silence = seconds, min(silence, seconds)
        self._deadline = time.monotonic() + seconds
        self._assembly = api.assembly()

    @property
    def usage(self) -> Json:
        return self._assembly.usage if isinstance(self._assembly.usage, dict) else {}

    def run(self, connection: Future[Post], body: Json) -> Reply | Failure:
        """Send from a thread. The library's time-out starts again with every byte, so it limits only silence."""
        answer: Future[Reply | Failure] = Future()

        def send() -> None:
            try:
                answer.set_result(self._send(connection.result(), body))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            return answer.result(self._seconds)
        except TimeoutError:
            return self._late()

    def _late(self) -> Failure:
        return Failure(0, f"no complete answer within {self._seconds:.4g} s")

    def _send(self, post: Post, body: Json) -> Reply | Failure:
        import httpx2

        try:
            request = json.loads(_encodable(self._secrets.redact_json(body)), parse_constant=str)  # NaN is no JSON.
            with closing(post(self._api.path, request, self._silence)) as response:
                return self._reply(self._read(response))
        except Failure as failure:
            return failure
        except _ErrorStatus as error:
            return self._failure(error.response, _json_or_text(error.content))
        except RecursionError:
            return Failure(0, "it sent JSON that is nested too deeply")
        except httpx2.SSEError:
            return _too_large(MAX_REPLY_BYTES)
        except httpx2.TimeoutException:
            return Failure(0, f"it was silent for {self._silence:.4g} s", was_silent=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            return Failure(0, self._secrets.redact(f"the connection failed: {error}"))

    def _failure(self, response: "Response", body: Any) -> Failure:
        return read_failure(response.status_code, response.headers, self._secrets.redact_json(body))

    def _garbled(self, content: Any) -> Failure:
        return Failure(0, f"it sent {str(self._secrets.redact_json(content))[:200]!r}", was_garbled=True)

    def _reply(self, body: Json) -> Reply:
        if len(text := _encodable(body)) > MAX_REPLY_BYTES:
            raise _too_large(MAX_REPLY_BYTES)
        try:
            return self._api.reply(json.loads(text))
        except BadSample as error:
            raise Failure(0, self._secrets.redact(str(error))) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._garbled(body) from None

    def _read(self, response: "Response") -> Json:
        """The first bytes tell a stream from plain JSON. Servers do not always label them rightly."""
        chunks = self._limited(response.iter_bytes(), MAX_STREAM_BYTES)
        start = b""
        while len(start) < len(b"event:") and (chunk := next(chunks, b"")):
            start = (start + chunk).lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith((b":", b"data:", b"event:", b"id:", b"retry:")):
            return self._read_stream(response, chain([start], chunks, [b"\n\n"]))
        self.was_plain = True
        body = _json_or_text(b"".join(self._limited(chain([start], chunks), MAX_REPLY_BYTES)))
        self._assembly.usage = (body.get("usage") or {}) if isinstance(body, dict) else {}
        if error_in(body):
            raise self._failure(response, body)
        if not isinstance(body, dict):
            raise self._garbled(body)
        return body

    def _read_stream(self, response: "Response", chunks: Iterator[bytes]) -> Json:
        import httpx2

        headers = {"content-type": "text/event-stream"}
        limited = httpx2.Response(200, headers=headers, content=chunks, request=response.request)
        said_done, event = False, None
        try:
            for sent in httpx2.EventSource(limited, MAX_REPLY_BYTES):
                if said_done := sent.data.strip() == "[DONE]":
                    break
                event = _json_or_text(sent.data)
                if isinstance(event, dict):
                    self._assembly.add(event)
                if sent.event == "error" or error_in(event):
                    raise self._failure(response, event)
                if self._assembly.has_ended:
                    break
                if sent.data.strip() and not _KEEP_ALIVE.search(sent.event) and not isinstance(event, dict):
                    raise Failure(0, "the stream broke off, or held an event that is no JSON")
            body = self._assembly.body(said_done)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._garbled(event) from None
        if body is None:
            raise Failure(0, "the stream ended before the reply did")
        return body

    def _limited(self, chunks: Iterator[bytes], most: int) -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if size > most:
                raise _too_large(most)
            if time.monotonic() > self._deadline:  # Nobody is waiting any more, so stop the model's work too.
                raise self._late()
            yield chunk


def _too_large(most: int) -> Failure:
    return Failure(0, f"the reply is larger than {most / 1e6:g} MB")


def _json_or_text(content: bytes | str) -> Any:
    text = content if isinstance(content, str) else content.decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _encodable(value: Json) -> str:
    """Return JSON without lone surrogates, which cannot be sent. A pair that a stream split is joined."""
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
