"""Asks a model through the API that serves it, does what each failure calls for, and counts what it all cost."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic, sleep

from bot.config.settings import ModelSettings
from bot.core.result import Usage
from bot.core.secrets import Secrets
from bot.llm.access import NO_ANTHROPIC, OPENAI_URL, ModelAccount, ModelRoute, route
from bot.llm.apis import ModelApi, with_plain_ids
from bot.llm.chat import ChatApi
from bot.llm.costs import cost_of, priced
from bot.llm.failures import Failure, Reaction
from bot.llm.messages import MessagesApi
from bot.llm.protocol import ContextOverflow, ImagesRefused, Item, Json, Message, ModelError, Reply, Tool
from bot.llm.responses import ResponsesApi
from bot.llm.transport import Exchange, connect, openai_client

__all__ = ["OPENAI_URL", "Endpoint", "openai_client"]
log = logging.getLogger(__name__)

MAX_TRIES = 5
FIRST_WAIT = 0.5  # Seconds. It doubles with each try, and is twice as long if the endpoint is busy.
LONGEST_WAIT = 120
SMALLEST_CONTEXT = 1024  # Tokens. A smaller count is no sign of a cut.
MOST_CHARACTERS_PER_TOKEN = 6  # Code and prose have about four.
APIS: dict[str, ModelApi] = {"chat": ChatApi(), "responses": ResponsesApi(), "anthropic": MessagesApi()}
_STALE_REASONING = (
    r"invalid .?signature.? in .?thinking|invalid_encrypted_content|thinking.{0,40}cannot be modified|"
    r"items are not persisted|provided without its required"
)


class Endpoint:
    def __init__(
        self,
        settings: ModelSettings,
        api_key: str,
        base_url: str,
        secrets: Secrets,
        anthropic: ModelAccount = NO_ANTHROPIC,
    ) -> None:
        self._settings, self._secrets = settings, secrets
        self._accounts = ModelAccount(api_key.strip(), base_url.strip()), anthropic
        self._lines: dict[str, _Line] = {}
        if settings.escalate:
            self.route(settings.escalate)  # A missing key is told before anything is paid for.
        self._line(settings.name)

    def route(self, name: str) -> ModelRoute:
        return route(name, self._settings, *self._accounts)

    def reply(self, name: str, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float) -> Reply:
        line, deadline = self._line(name), monotonic() + seconds
        spent, silence, tries = Usage(), self._settings.silence, 0
        while True:
            limit = max(min(self._settings.timeout, deadline - monotonic()), 0.001)
            answer, usage = line.ask(conversation, tools, limit, silence)
            spent += usage
            if isinstance(answer, Reply):
                return answer.model_copy(update={"model": name, "usage": spent + Usage(requests=1)})
            if line.adapt(answer, conversation):
                continue
            if answer.may_be_about_images and any(isinstance(item, Message) and item.images for item in conversation):
                raise ImagesRefused(answer.summary(120), spent)
            tries += 1
            wait = _wait_after(answer, tries)
            if wait is None or wait > min(LONGEST_WAIT, deadline - monotonic()):
                kind = ContextOverflow if answer.meaning.action is Reaction.SHRINK else ModelError
                account = line.route.account
                names = {"host": account.host, "key": account.key_name, "url": account.url_name}
                raise kind(answer.explain(model=name, **names), spent)
            silence *= 2 if answer.was_silent else 1  # The model may be one that thinks long before its first word.
            log.warning("The model endpoint failed (%s). Trying again in %g s.", answer.summary(200), wait)
            sleep(wait)

    def _line(self, name: str) -> "_Line":
        if name not in self._lines:
            self._lines[name] = _Line(name, self.route(name), self._settings, self._secrets)
        return self._lines[name]


def _wait_after(failure: Failure, tries: int) -> float | None:
    """Return None if another try is of no use."""
    meaning = failure.meaning
    if meaning.action not in (Reaction.WAIT, Reaction.ASK_AGAIN) or tries >= (meaning.most_tries or MAX_TRIES):
        return None
    backoff: float = FIRST_WAIT * 2 ** (tries if meaning.action is Reaction.WAIT else tries - 1)
    return backoff if failure.delay is None else failure.delay


class _Line:
    """The connection to one model, and what its endpoint has shown of itself."""

    def __init__(self, name: str, route: ModelRoute, settings: ModelSettings, secrets: Secrets) -> None:
        self.route = route
        self._name, self._settings, self._secrets = name, settings, secrets
        self._connection = connect(route)
        self._rejected: set[str] = set()
        self._stale: list[tuple[Json, ...]] = []  # Earlier replies whose reasoning the endpoint no longer takes.
        self._max_tokens = settings.max_tokens
        self._has_answered = self._answers_plainly = self._cuts_prompts = False

    def ask(
        self, conversation: Sequence[Item], tools: Sequence[Tool], seconds: float, silence: float
    ) -> tuple[Reply | Failure, Usage]:
        api, options = APIS[self.route.api], self._options()
        marks_cache = options.pop("cache_control", False)
        if self.route.api == "anthropic":
            options["max_tokens"] = self._max_tokens
        usable = with_plain_ids([self._usable(item) for item in conversation], self.route.api)
        request = api.request(list(usable), tools, marks_cache)
        # A plain answer is silent until it is complete.
        streams = "stream" in options and not self._answers_plainly
        exchange = Exchange(api, self._secrets, seconds, silence if streams else seconds)
        answer = exchange.run(self._connection, {"model": self._name, **options, **request})
        usage = api.usage(exchange.usage)
        # `model.price` is given for `model.name`, and may be far below that of the stronger model.
        has_own_price = self._name != self._settings.name and cost_of(usage, self._name, None) is not None
        usage = priced(usage, self._name, None if has_own_price else self._settings.price)
        if isinstance(answer, Failure):
            return answer, usage if usage.cost_usd or usage.input_tokens else Usage()
        self._has_answered, self._answers_plainly = True, exchange.was_plain
        self._warn_if_cut(conversation, tools, usage.input_tokens)
        return answer, usage

    def adapt(self, failure: Failure, conversation: Sequence[Item]) -> bool:
        """Change later requests in the way that the failure calls for. Return whether anything changed."""
        if api := self._other_api(failure):
            log.info("The endpoint wants another API, so `%s` is used.", api)
            self.route = replace(self.route, api=api)
            self._connection = connect(self.route)
            return True
        if not failure.is_about_the_request:
            return False
        if failure.says(_STALE_REASONING):
            fresh = [item.raw for item in map(self._usable, conversation) if isinstance(item, Reply) and item.raw]
            self._stale += fresh
            return bool(fresh)
        # Some servers refuse to be sent a field that they wrote themselves.
        own = (item for item in map(self._usable, conversation) if isinstance(item, Reply) and item.api == "chat")
        fields = {key for item in own for message in item.raw for key in message} - {"role", "content", "tool_calls"}
        option = failure.rejected([*self._options(), "max_tokens", *sorted(fields)])
        if option == "max_tokens":
            return self._lower_max_tokens(failure)
        if option:
            log.info("The endpoint does not accept `%s`, so it is left out.", option)
            self._rejected |= {option, "stream_options"} if option == "stream" else {option}
        return bool(option)

    def _options(self) -> Json:
        options = APIS[self.route.api].options(self._name, self._settings).items()
        return {key: value for key, value in options if value is not None and key not in self._rejected}

    def _usable(self, item: Item) -> Item:
        if not isinstance(item, Reply):
            return item
        raw = tuple({key: value for key, value in each.items() if key not in self._rejected} for each in item.raw)
        usable = item.model_copy(update={"raw": raw}) if item.api == "chat" else item
        return item.model_copy(update={"api": "", "raw": ()}) if usable.raw in self._stale else usable

    def _other_api(self, failure: Failure) -> str | None:
        if not self.route.is_guess:
            return None
        if self.route.api == "chat" and failure.meaning.action is Reaction.ADAPT:
            return "responses" if failure.says("v1/responses|Responses API") else None
        # A proxy for Anthropic's compatibility layer takes the same key, and may have only Chat Completions.
        is_unknown = failure.was_garbled or failure.status in (404, 405, 501)
        return "chat" if self.route.api == "anthropic" and is_unknown and not self._has_answered else None

    def _lower_max_tokens(self, failure: Failure) -> bool:
        """The error names the model's limit, as in `max_tokens: 32000 > 8192`."""
        numbers = map(int, re.findall(r"(?<![\w-])\d{4,6}\b", failure.message))
        lower = [number for number in numbers if number < self._max_tokens]
        self._max_tokens = max(lower, default=self._max_tokens)
        return bool(lower) and self.route.api == "anthropic"

    def _warn_if_cut(self, conversation: Sequence[Item], tools: Sequence[Tool], tokens: int) -> None:
        """Ollama drops what does not fit, and only its count shows that. A count is too weak a sign to stop on."""
        texts = [*(item.text for item in conversation), *(f"{tool.description}{tool.parameters}" for tool in tools)]
        sent = sum(len(" ".join(text.split())) for text in texts) if self.route.api == "chat" else 0
        if not self._cuts_prompts and SMALLEST_CONTEXT <= tokens < sent / MOST_CHARACTERS_PER_TOKEN:
            self._cuts_prompts = True
            log.warning(
                "The endpoint read %d tokens of about %d, so it seems to cut the prompt. "
                "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH).",
                tokens,
                sent // 4,
            )
