"""Asks a model behind an OpenAI-compatible endpoint, with retries, and works out what each reply cost."""

import json
import logging
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from bot.config.settings import ModelSettings, Price
from bot.core.errors import MiracleError, SetupError
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.core.text import one_line
from bot.llm.apis import ChatApi, ResponsesApi
from bot.llm.protocol import ContextOverflow, ImagesRefused, Item, Json, Message, Reply, Tool

if TYPE_CHECKING:
    from openai import OpenAI

log = logging.getLogger(__name__)

OPENAI_URL = "https://api.openai.com/v1"
MAX_TRIES = 5
FIRST_WAIT = 0.5  # Seconds. It doubles with each try, and is twice as long after a rate limit.
LONGEST_WAIT = 120
_RESPONSES_HOSTS = re.compile(r"(^|\.)(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us))$")
_APIS: dict[str, ChatApi | ResponsesApi] = {"chat": ChatApi(), "responses": ResponsesApi()}
_SURROGATES = re.compile("[\ud800-\udfff]")

_NEEDS_TOOLS = "Miracle needs tool calls: choose a model that has them, or turn them on in the server."
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance|billing_not_active|spend_limit_exceeded")
_IMAGES = re.compile(r"image|vision|multi.?modal", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size)|maximum context|prompt is too long|too many (input )?tokens|"
    r"input token count|request too large",
    re.IGNORECASE,
)


def default_api(host: str) -> str:
    return "responses" if _RESPONSES_HOSTS.search(host) else "chat"


def openai_client(api_key: str, base_url: str) -> "OpenAI":
    """The SDK's own retries are off: they ignore the run's deadline, and repeat in vain when credit has run out."""
    from openai import OpenAI  # Not every command needs it.

    return OpenAI(api_key=api_key or "unused", base_url=base_url, max_retries=0)  # Local servers ignore the key.


@dataclass(frozen=True)
class RequestFailure:
    status: int  # 0 when no usable reply arrived.
    message: str
    codes: str = ""  # The error's type and code.
    param: str = ""
    retry_after: float | None = None

    @property
    def is_retryable(self) -> bool:
        transient = self.status in (0, 408, 409, 429) or self.status >= 500
        return transient and not self._no_credit and not self._overflow

    @property
    def asks_for_responses(self) -> bool:
        return self.status in (400, 404) and bool(re.search(r"v1/responses|Responses API", self.message))

    @property
    def may_be_about_images(self) -> bool:
        """Servers share no wording for this. Too many tokens is another matter: compaction comes first."""
        if self.status == 403 or self.status >= 500:
            return bool(_IMAGES.search(self.message))
        return self.status == 413 or (self.status in (400, 404, 415, 422) and not (self._overflow or self._no_credit))

    def rejects(self, option: str) -> bool:
        named = re.search(rf"\b{option}\b", self.param or self.message)
        return self.status in (400, 422) and bool(named) and not self._overflow

    def error(self, model: str, host: str) -> MiracleError:
        kind = ContextOverflow if self._overflow else MiracleError
        cause, remedy = self._advice(model, host)
        status = f"{self.status}: " if self.status else ""
        return kind(f"{cause} ({status}{one_line(self.message, 300).rstrip('.')}). {remedy}")

    @property
    def _no_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self.codes))

    @property
    def _overflow(self) -> bool:
        return self.status == 413 or (self.status in (400, 422) and bool(_OVERFLOW.search(self.codes + self.message)))

    def _advice(self, model: str, host: str) -> tuple[str, str]:
        if self._no_credit:
            return "The model account has no credit or quota left", "Add credit or raise its limit, then try again."
        if self._overflow:
            return f"The task does not fit the context of `{model}`", "Choose a model with a larger context."
        if self.status in (401, 403):
            remedy = f"Set OPENAI_API_KEY (the action's `api-key`) to a valid key that may use `{model}`."
            return f"{host} refused the API key", remedy
        if self.status == 404:
            check = "`model.name` (on Azure, the deployment's name) and OPENAI_BASE_URL, which usually ends in /v1"
            return f"{host} has no model `{model}` at this address", f"Check {check}."
        if self.status == 429:
            wait = f" and asks for a wait of {self.retry_after:,.0f} s" if self.retry_after else ""
            return f"{host} is holding this key to its rate limit{wait}", "Try again later, or raise the limit."
        if self.is_retryable:
            return f"{host} gave no usable reply", "Check OPENAI_BASE_URL and the provider's status, then try again."
        remedy = _NEEDS_TOOLS if "tool" in self.message.lower() else "Check `model.name` and `model.api`."
        return f"{host} refused the request", remedy


class Endpoint:
    def __init__(self, settings: ModelSettings, api_key: str, base_url: str, secrets: Secrets) -> None:
        self._settings = settings
        self._secrets = secrets
        url = base_url.strip() or OPENAI_URL
        self._host = _host_of(url)
        key = _checked_key(api_key.strip(), self._host)
        self._api = default_api(self._host) if settings.api == "auto" else settings.api
        self._rejected: set[tuple[str, str]] = set()  # A model, and an option that it does not accept.
        # The SDK is slow to import, so that happens while the workspace is prepared.
        self._client = ThreadPoolExecutor(1).submit(self._make_client, key, url)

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
            if answer.may_be_about_images and any(isinstance(item, Message) and item.images for item in conversation):
                raise ImagesRefused(f"{answer.status}: {one_line(answer.message, 120).rstrip('.')}")
            tries += 1
            wait = FIRST_WAIT * 2 ** (tries if answer.status == 429 else tries - 1)
            wait = wait if answer.retry_after is None else answer.retry_after
            if not answer.is_retryable or tries == MAX_TRIES or wait > min(LONGEST_WAIT, deadline - time.monotonic()):
                raise answer.error(name, self._host)
            problem = one_line(f"{answer.status or ''} {answer.message}")
            log.warning("The model endpoint failed (%s). Trying again in %g s.", problem, wait)
            time.sleep(wait)

    def _make_client(self, key: str, url: str) -> "OpenAI":
        client = openai_client(key, url)
        self._resource(client)  # The SDK imports each API when it is first used.
        return client

    def _resource(self, client: "OpenAI") -> Any:
        return client.responses if self._api == "responses" else client.chat.completions

    def _options(self, model: str) -> Json:
        """Return the optional parameters that the endpoint has not rejected."""
        options = _APIS[self._api].options(self._settings).items()
        return {key: value for key, value in options if value is not None and (model, key) not in self._rejected}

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

        try:
            answer = self._resource(client).create(**_encodable(self._secrets.redact_json(body)), timeout=timeout)
        except openai.APIStatusError as error:
            said = self._secrets.redact_json(error.body)
            message = str((isinstance(said, dict) and said.get("message")) or said)
            wait = error.response.headers.get("retry-after", "")
            retry_after = float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None
            codes = f"{error.type} {error.code} "
            return RequestFailure(error.status_code, message, codes, str(error.param or ""), retry_after)
        except openai.APIError as error:
            return RequestFailure(0, f"{error.message} {error.__cause__ or ''}")
        except (json.JSONDecodeError, UnicodeDecodeError):
            return RequestFailure(0, "it sent invalid JSON")
        # The SDK validates nothing: an HTML page arrives as a string, and an error as an object without a reply.
        fields: Any = answer.to_dict(warnings=False) if isinstance(answer, openai.BaseModel) else answer
        try:
            return _APIS[self._api].reply(_encodable(fields))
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
