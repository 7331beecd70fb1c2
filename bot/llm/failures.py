"""Decides whether a failed request is worth trying again, and words the remedy if it is not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.core.errors import MiracleError
from bot.core.text import one_line
from bot.llm.protocol import ContextOverflow

_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance|billing_not_active|spend_limit_exceeded")
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size)|maximum context|prompt is too long|too many (input )?tokens|"
    r"input token count|request too large",
    re.IGNORECASE,
)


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
            return (
                f"{host} refused the API key",
                f"Set OPENAI_API_KEY (the action's `api-key`) to a valid key that may use `{model}`.",
            )
        if self.status == 404:
            return (
                f"{host} has no model `{model}` at this address",
                "Check `model.name` (on Azure, the deployment's name) and OPENAI_BASE_URL, which usually ends in /v1.",
            )
        if self.status == 429:
            wait = f" and asks for a wait of {self.retry_after:,.0f} s" if self.retry_after else ""
            return f"{host} is holding this key to its rate limit{wait}", "Try again later, or raise the limit."
        if self.is_retryable:
            return f"{host} gave no usable reply", "Check OPENAI_BASE_URL and the provider's status, then try again."
        if "tool" in self.message.lower():
            return (
                f"{host} refused the request",
                "Miracle needs tool calls: choose a model that has them, or turn them on in the server.",
            )
        return f"{host} refused the request", "Check `model.name` and `model.api`."


def failure_from(status: int, body: object, headers: Mapping[str, str]) -> RequestFailure:
    error = body if isinstance(body, dict) else {}
    wait = headers.get("retry-after", "")
    return RequestFailure(
        status=status,
        message=str(error.get("message") or body),
        codes=f"{error.get('type')} {error.get('code')} ",
        param=str(error.get("param") or ""),
        retry_after=float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None,
    )
