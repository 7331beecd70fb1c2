"""Reads what an endpoint's error means. Vendors agree on neither status nor wording, so one table has both."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from bot.core.text import one_line


class Reaction(Enum):
    WAIT = auto()
    ASK_AGAIN = auto()
    SHRINK = auto()
    ADAPT = auto()  # Leave out or change what the error names. If it names nothing, stop.
    STOP = auto()


@dataclass(frozen=True)
class Meaning:
    action: Reaction
    statuses: Iterable[int]
    words: str
    cause: str
    remedy: str
    most_tries: int | None = None


_TRY_LATER = "Check {url} and the provider's status, then try again."
_TOO_LONG = "The task does not fit the context of `{model}`", "Choose a model with a larger context."
# The first row whose words occur applies, and failing that the first with the status. Status 0 is no usable answer.
MEANINGS = (
    Meaning(
        Reaction.STOP,
        [402],
        r"insufficient[_ ](quota|balance|credit|funds)|credit.balance|billing_(not_active|error|hard_limit)|"
        r"spend_limit_exceeded|specified (\w+ )?API usage limits|more credits|key limit exceeded",
        "The model account has no credit or quota left",
        "Add credit or raise its limit, then try again.",
    ),
    Meaning(
        Reaction.STOP,
        [401, 403],
        r"authentication_error|invalid.(x-)?api.key|API.key.(invalid|not valid|expired)|incorrect API key",
        "{host} refused the API key",
        "Set {key} (the action's `api-key`) to a valid key that may use `{model}`.",
    ),
    Meaning(
        Reaction.ASK_AGAIN,
        [],
        r"^the reply is larger than",
        "`{model}` wrote without end",
        "Choose another model, or cap its output in the server.",
        most_tries=2,
    ),
    Meaning(
        Reaction.ASK_AGAIN,
        [],
        r"tool_use_failed|output_parse_failed|malformed.function.call|model produced invalid|^the reply ended with|"
        r"(error parsing|failed to parse) tool.call|failed to call a function",
        "`{model}` kept writing replies that its server could not finish or read",
        "Try again, or choose a model that is better at tool calls.",
    ),
    Meaning(
        Reaction.SHRINK,
        [413],
        r"context[_ ](length|window|size|limit)|maximum (context|(prompt|model) length)|(prompt|input) is too long|"
        r"request.too.large|model token limit",
        *_TOO_LONG,
    ),
    Meaning(
        Reaction.STOP,
        [],
        r"quotaId\W+\w*PerDay|models-per-day",
        "This key has used up its daily quota at {host}",
        "Try again tomorrow, or raise the limit.",
    ),
    Meaning(
        Reaction.WAIT,
        [],
        r"status 429$|rate.?limit|resource.exhausted|too many requests|tokens(, please wait| per min)",
        "{host} is holding this key to its rate limit{wait}",
        "Try again later, or raise the limit.",
    ),
    # Rate limits use these words too.
    Meaning(
        Reaction.SHRINK,
        [],
        r"too many (input )?tokens|(input|prompt) token count|range of input length|reduce the length|max_new_tokens",
        *_TOO_LONG,
    ),
    Meaning(Reaction.WAIT, [503, 529], r"overloaded", "{host} is overloaded or down{wait}", _TRY_LATER),
    Meaning(
        Reaction.ADAPT,
        [],
        r"enable-auto-tool-choice|--jinja|not support tools|support tool use",
        "{host} refused the request",
        "Miracle needs tool calls: choose a model that has them, or turn them on in the server.",
    ),
    Meaning(
        Reaction.ADAPT,
        [404, 405, *range(300, 400)],
        r"model_not_found|not_found_error|DeploymentNotFound",
        "{host} has no model `{model}` at this address",
        "Check `model.name` (on Azure, the deployment's name) and {url}, which usually ends in /v1.",
    ),
    Meaning(Reaction.ASK_AGAIN, [0, 408, 409, *range(500, 600)], "", "{host} gave no usable reply", _TRY_LATER),
    Meaning(Reaction.ADAPT, [], "", "{host} refused the request", "Check `model.name` and `model.api`."),
)
# How errors speak of a parameter, besides by its name.
_OTHER_NAMES = {
    "stream": "streaming|streamed",
    "stream_options": "include_usage|stream options",
    "output_config": "effort",
    "reasoning_effort": "reasoning.?effort|thinking",
    "cache_control": r"content\b.{0,40}\bstring",
}
_UNSUPPORTED = (
    r"(not|n't) (\w+ )?(support|allow|permit|implement|available|enabled)|unsupported|unrecognized|disabled|"
    r"unknown (param|field)|cannot use|status 501$"
)
_DELAY = re.compile(
    r"(?:retry_?delay\W+|(?:try again|retry) (?:in|after) )((?:\d+(?:\.\d+)? ?(?:ms|[hms])[a-z]*)+)", re.IGNORECASE
)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class BadSample(ValueError):
    """The endpoint says that this one reply went wrong."""


@dataclass
class Failure(Exception):
    status: int
    message: str
    codes: str = ""  # The error's type, code and details.
    param: str = ""
    delay: float | None = None  # Seconds that the endpoint asks to be left alone.
    was_silent: bool = False
    was_garbled: bool = False  # An answer came, but not in this API's shape.

    @cached_property
    def meaning(self) -> Meaning:
        by_words = (row for row in MEANINGS if row.words and self.says(row.words))
        by_status = (row for row in MEANINGS if self.status in row.statuses)
        return next(by_words, None) or next(by_status, MEANINGS[-1])

    @property
    def is_about_the_request(self) -> bool:
        action = self.meaning.action
        is_unclear = (action is Reaction.ASK_AGAIN and not self.was_garbled) or self.status == 403
        return action is Reaction.ADAPT or (is_unclear and self.says(_UNSUPPORTED))

    @property
    def may_be_about_images(self) -> bool:
        """Servers share no wording for this. Too many tokens is another matter: compaction comes first."""
        if self.status == 403 or self.status >= 500:
            return self.says("image|vision|multi.?modal")
        return self.status == 413 or self.meaning.action is Reaction.ADAPT

    def says(self, words: str) -> bool:
        return bool(re.search(words, f"{self.message} {self.codes} status {self.status}", re.IGNORECASE))

    def rejected(self, options: Iterable[str]) -> str | None:
        """Return the option that the error names first. It may go on to name others that are not at fault."""
        said = f"{self.param} {self.message}"
        patterns = {option: rf"\b({re.escape(option)}|{_OTHER_NAMES.get(option, '(?!)')})\b" for option in options}
        places = {key: found.start() for key, words in patterns.items() if (found := re.search(words, said, re.I))}
        return min(places, key=places.__getitem__, default=None)

    def explain(self, **names: str) -> str:
        wait = f" and asks for a wait of {self.delay:,.0f} s" if self.delay else ""
        cause, remedy = (text.format(wait=wait, **names) for text in (self.meaning.cause, self.meaning.remedy))
        return f"{cause} ({self.summary(300)}). {remedy}"

    def summary(self, length: int) -> str:
        return (f"{self.status}: " if self.status else "") + one_line(self.message, length).rstrip(".")


def error_in(body: Any) -> Any:
    """Return the error in a body or an event that came under status 200, if there is one."""
    if isinstance(body, list):  # Gemini wraps it.
        return error_in(body[0]) if body else None
    if not isinstance(body, dict):
        return None
    is_error = "error" in (body.get("type"), body.get("object"))
    return body.get("error") or (body if is_error else error_in(body.get("response") or body.get("choices")))


def read_failure(status: int, headers: Mapping[str, str], body: Any) -> Failure:
    error = error_in(body) or body
    # If `error` is only a title, the rest lies beside it.
    fields = error if isinstance(error, dict) else body if isinstance(body, dict) else {}
    title = error if isinstance(error, str) else None
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    # OpenRouter's own message is only "Provider returned error".
    reason = fields.get("message") or fields.get("detail") or error or "no reason given"
    said = (title != reason and title, reason, metadata.get("raw"))
    message = ": ".join(each if isinstance(each, str) else json.dumps(each) for each in said if each)
    message = message[:2000]  # The rest may quote the request, whose words say nothing of the error.
    codes = " ".join(str(fields[key]) for key in ("type", "code", "status", "details") if fields.get(key))[:10_000]
    if status < 300:
        inner = re.search(r"\b[45]\d\d\b", f"{fields.get('code')} {fields.get('status')}")
        status = int(inner[0]) if inner else 400 if re.search("invalid_(request|prompt|arg)", codes, re.I) else 0
    delays = [*_header_delays(headers), *map(_seconds, _DELAY.findall(f"{message} {codes}"))]
    return Failure(status, message, codes, str(fields.get("param") or ""), max(delays, default=None))


def _header_delays(headers: Mapping[str, str]) -> list[float]:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, ""), re.ASCII):
            return [float(value) * unit]
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        return [max(0, parsedate_to_datetime(value).timestamp() - time.time())]
    return []


def _seconds(duration: str) -> float:
    """As in `37s`, `1m2.5s` or `20 seconds`."""
    parts = re.findall(r"([\d.]+) ?(ms|[hms])", duration.lower().replace("millis", "ms"))
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)
