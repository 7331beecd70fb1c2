"""A model behind an OpenAI-compatible endpoint."""

import json
import logging
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bot.config.settings import ModelSettings
from bot.core.errors import SetupError
from bot.core.secrets import Secrets
from bot.core.text import one_line
from bot.llm import chat, responses
from bot.llm.failures import Failure, failure_from
from bot.llm.prices import cost_of
from bot.llm.protocol import Item, Json, Reply, Tool
from bot.llm.sdk import load_sdk

if TYPE_CHECKING:
    from openai import OpenAI

OPENAI_URL = "https://api.openai.com/v1"
MAX_TRIES = 5
LONGEST_WAIT = 120
_RESPONSES_HOSTS = re.compile(r"(^|\.)(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us))$")
_APIS = {"chat": chat, "responses": responses}
_SURROGATES = re.compile("[\ud800-\udfff]")

log = logging.getLogger(__name__)


def default_api(host: str) -> str:
    return "responses" if _RESPONSES_HOSTS.search(host) else "chat"


class Endpoint:
    def __init__(self, settings: ModelSettings, api_key: str, base_url: str, secrets: Secrets) -> None:
        self._settings = settings
        self._secrets = secrets
        self._url = base_url.strip() or OPENAI_URL
        self._host = _host_of(self._url)
        self._key = _checked_key(api_key.strip(), self._host)
        self._api = default_api(self._host) if settings.api == "auto" else settings.api
        self._rejected: set[tuple[str, str]] = set()
        self._client = ThreadPoolExecutor(1).submit(self._make_client)  # While the workspace is prepared.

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
            wait = 2.0 ** (tries - (1 if answer.status == 429 else 2))
            wait = wait if answer.retry_after is None else answer.retry_after
            if not answer.passing or tries == MAX_TRIES or wait > min(LONGEST_WAIT, deadline - time.monotonic()):
                raise answer.error(name, self._host)
            problem = one_line(f"{answer.status or ''} {answer.message}")
            log.warning("The model endpoint failed (%s). Trying again in %g s.", problem, wait)
            time.sleep(wait)

    def _make_client(self) -> "OpenAI":
        load_sdk()
        from openai import OpenAI

        return OpenAI(api_key=self._key, base_url=self._url, max_retries=0)

    def _options(self, model: str) -> Json:
        """The parameters that a request can do without."""
        options: Json = _APIS[self._api].options(self._settings)
        return {
            key: value for key, value in options.items() if value is not None and (model, key) not in self._rejected
        }

    def _adapt(self, failure: Failure, model: str, options: Json) -> bool:
        """Change the request in the way that the endpoint asks for, for the rest of the run."""
        if failure.asks_for_responses and self._settings.api == "auto" and self._api == "chat":
            log.info("The endpoint asks for the Responses API.")
            self._api = "responses"
            return True
        rejected = [option for option in options if failure.rejects(option)]
        for option in rejected:
            log.info("The endpoint does not accept `%s`, so it is left out.", option)
            self._rejected.add((model, option))
        return bool(rejected)

    def _ask(self, body: Json, timeout: float) -> Reply | Failure:
        # The client's time-out starts again with every byte, so a trickling reply would outlast it.
        answer: Future[Reply | Failure] = Future()

        def post() -> None:
            try:
                answer.set_result(self._post(body, timeout))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=post, daemon=True).start()
        try:
            return answer.result(timeout)
        except TimeoutError:
            return Failure(0, f"no answer within {timeout:.0f} s")

    def _post(self, body: Json, timeout: float) -> Reply | Failure:
        client = self._client.result()
        import openai

        api = _APIS[self._api]
        clean = _encodable(self._secrets.redact_json(body))
        try:
            # As plain JSON, so that a provider's own fields go back to it unchanged.
            text = client.post(api.PATH, body=clean, cast_to=str, options={"timeout": timeout})
        except openai.APIStatusError as error:
            return failure_from(error.status_code, self._secrets.redact_json(error.body), error.response.headers)
        except openai.APIError as error:
            return Failure(0, f"{error.message} {error.__cause__ or ''}")
        try:
            reply: Reply = api.reply(_encodable(json.loads(text)))
        except (ValueError, LookupError, TypeError, AttributeError):
            return Failure(0, f"it sent {self._secrets.redact(text)[:200]!r}")
        return reply


def _encodable(value: Json) -> Json:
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
    return key or "unused"  # The SDK insists on one, and local servers ignore it.
