"""Asks a model behind an OpenAI-compatible endpoint, with retries, and works out what each reply cost."""

import json
import logging
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from bot.config.settings import ModelSettings, Price
from bot.core.errors import SetupError
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.core.text import one_line
from bot.llm.apis import ChatApi, ModelApi, ResponsesApi
from bot.llm.failures import RequestFailure, failure_from
from bot.llm.protocol import Item, Json, Reply, Tool

if TYPE_CHECKING:
    from openai import OpenAI

OPENAI_URL = "https://api.openai.com/v1"
MAX_TRIES = 5
FIRST_WAIT = 0.5  # Seconds. It doubles with each try, and is twice as long after a rate limit.
LONGEST_WAIT = 120
_RESPONSES_HOSTS = re.compile(r"(^|\.)(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us))$")
_APIS: dict[str, ModelApi] = {"chat": ChatApi(), "responses": ResponsesApi()}
_SURROGATES = re.compile("[\ud800-\udfff]")

log = logging.getLogger(__name__)


def default_api(host: str) -> str:
    return "responses" if _RESPONSES_HOSTS.search(host) else "chat"


def openai_client(api_key: str, base_url: str) -> "OpenAI":
    """The SDK's own retries are off: they ignore the run's deadline, and repeat in vain when credit has run out."""
    from openai import OpenAI  # Slow to import, and not every command needs it.

    return OpenAI(api_key=api_key or "unused", base_url=base_url, max_retries=0)  # Local servers ignore the key.


class Endpoint:
    def __init__(self, settings: ModelSettings, api_key: str, base_url: str, secrets: Secrets) -> None:
        self._settings = settings
        self._secrets = secrets
        self._url = base_url.strip() or OPENAI_URL
        self._host = _host_of(self._url)
        self._key = _checked_key(api_key.strip(), self._host)
        self._api = default_api(self._host) if settings.api == "auto" else settings.api
        self._rejected: set[tuple[str, str]] = set()
        self._client = ThreadPoolExecutor(1).submit(self._make_client)  # Imports while the workspace is prepared.

    def reply(self, name: str, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        tries = 0
        while True:
            options = self._options(name)
            body = {"model": name, **options, **_APIS[self._api].request(conversation, tools)}
            answer = self._ask(body, min(self._settings.timeout, deadline - time.monotonic()))
            if isinstance(answer, Reply):
                cost = cost_of(answer.usage, name, self._settings.price)
                usage = answer.usage.model_copy(update={"cost_usd": cost})
                return answer.model_copy(update={"model": name, "usage": usage})
            if self._adapt(answer, name, options):
                continue
            tries += 1
            wait = FIRST_WAIT * 2 ** (tries if answer.status == 429 else tries - 1)
            wait = wait if answer.retry_after is None else answer.retry_after
            if not answer.is_retryable or tries == MAX_TRIES or wait > min(LONGEST_WAIT, deadline - time.monotonic()):
                raise answer.error(name, self._host)
            problem = one_line(f"{answer.status or ''} {answer.message}")
            log.warning("The model endpoint failed (%s). Trying again in %g s.", problem, wait)
            time.sleep(wait)

    def _make_client(self) -> "OpenAI":
        client = openai_client(self._key, self._url)
        _APIS[self._api].method(client)  # The SDK imports each API when it is first used.
        return client

    def _options(self, model: str) -> Json:
        """Return the optional parameters that the endpoint has not rejected."""
        options: Json = _APIS[self._api].options(self._settings)
        return {
            key: value for key, value in options.items() if value is not None and (model, key) not in self._rejected
        }

    def _adapt(self, failure: RequestFailure, model: str, options: Json) -> bool:
        """Change later requests in the way that the endpoint asks for. Return whether anything changed."""
        if failure.asks_for_responses and self._settings.api == "auto" and self._api == "chat":
            log.info("The endpoint asks for the Responses API.")
            self._api = "responses"
            return True
        rejected = [option for option in options if failure.rejects(option)]
        for option in rejected:
            log.info("The endpoint does not accept `%s`, so it is left out.", option)
            self._rejected.add((model, option))
        return bool(rejected)

    def _ask(self, body: Json, timeout: float) -> Reply | RequestFailure:
        """Send from a thread. The SDK's time-out starts again with every byte, so a slow reply would outlast it."""
        answer: Future[Reply | RequestFailure] = Future()

        def send() -> None:
            try:
                answer.set_result(self._send(body, timeout))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            return answer.result(timeout)
        except TimeoutError:
            return RequestFailure(0, f"no answer within {timeout:.0f} s")

    def _send(self, body: Json, timeout: float) -> Reply | RequestFailure:
        client = self._client.result()
        import openai

        api = _APIS[self._api]
        try:
            answer = api.method(client)(**_encodable(self._secrets.redact_json(body)), timeout=timeout)
        except openai.APIStatusError as error:
            return failure_from(error.status_code, self._secrets.redact_json(error.body), error.response.headers)
        except openai.APIError as error:
            return RequestFailure(0, f"{error.message} {error.__cause__ or ''}")
        except (json.JSONDecodeError, UnicodeDecodeError):
            return RequestFailure(0, "it sent invalid JSON")
        # The SDK validates nothing: an HTML page arrives as a string, and an error as an object without a reply.
        fields: Any = answer.to_dict(warnings=False) if isinstance(answer, openai.BaseModel) else answer
        try:
            return api.reply(_encodable(fields))
        except (ValueError, LookupError, TypeError, AttributeError):
            return RequestFailure(0, f"it sent {str(self._secrets.redact_json(fields))[:200]!r}")


def _encodable(value: Json) -> Json:
    """Replace lone surrogates, which stand for bytes that are not UTF-8, and cannot be sent."""
    clean: Json = json.loads(_SURROGATES.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return clean


def _host_of(url: str) -> str:
    if not re.fullmatch(r"https?://([^\s/@\[\]]+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\S*)?", url, re.IGNORECASE):
        raise SetupError(f"OPENAI_BASE_URL (the action's `base-url`) must be an address such as {OPENAI_URL}.")
    return urlsplit(url).hostname or ""


def _checked_key(key: str, host: str) -> str:
    if not key and _RESPONSES_HOSTS.search(host):
        raise SetupError(
            "There is no API key for the model. Set OPENAI_API_KEY (in a workflow, pass a repository secret as "
            "`api-key`), or set OPENAI_BASE_URL to an endpoint that needs none."
        )
    if not re.fullmatch("[!-~]*", key):
        raise SetupError("OPENAI_API_KEY holds a space or a character that no key has. Copy the key again.")
    return key


def cost_of(usage: Usage, model: str, price: Price | None) -> float | None:
    """Return the cost in dollars, or None when the model's price is unknown."""
    cached = min(usage.cached_tokens, usage.input_tokens)
    if price:
        cached_price = price.input if price.cached is None else price.cached
        fresh = usage.input_tokens - cached
        return (fresh * price.input + cached * cached_price + usage.output_tokens * price.output) / 1e6

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
        output_tokens=usage.output_tokens,
    )
    try:
        # Gateways put the maker's name in front, as in `openai/gpt-6.2-sol`.
        return float(genai_prices.calc_price(tokens, model.rpartition("/")[2]).total_price)
    except LookupError:
        return None
