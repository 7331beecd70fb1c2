"""Reads the usage that an endpoint reports, and works out what it cost."""

import math
from typing import Any

from bot.config.settings import Price
from bot.core.result import Usage
from bot.llm.protocol import Json


def openai_usage(counts: Json) -> Usage:
    """Responses, Chat Completions and their imitators have different names for the same counts."""
    details = counts.get("input_tokens_details") or counts.get("prompt_tokens_details")
    counts = counts | {key: count for key, count in details.items() if count} if isinstance(details, dict) else counts
    sent = _count(counts, "input_tokens", "prompt_tokens")
    # Gemini's thinking shows only in the total.
    unlisted = _count(counts, "total_tokens") - sent if sent else 0
    return Usage(
        input_tokens=sent,
        cached_tokens=_count(counts, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
        cache_write_tokens=_count(counts, "cache_write_tokens", "cache_creation_input_tokens"),
        output_tokens=max(_count(counts, "output_tokens", "completion_tokens"), unlisted),
        cost_usd=_reported_cost(counts),
    )


def anthropic_usage(counts: Json) -> Usage:
    """Its `input_tokens` leaves out what was read from the cache or written to it."""
    read, written = _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens")
    return Usage(
        input_tokens=_count(counts, "input_tokens") + read + written,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=_count(counts, "output_tokens"),
        cost_usd=_reported_cost(counts),
    )


def with_counts(counts: Json, later: Json) -> Json:
    """A stream's counts are running totals, and an event may leave some out or give them as 0."""
    return later | counts | {key: count for key, count in later.items() if count}


def priced(usage: Usage, model: str, price: Price | None) -> Usage:
    """The endpoint's own figure comes first. With no figure and no counts, the cost is unknown, and not 0."""
    if usage.cost_usd is not None or not (usage.input_tokens or usage.output_tokens):
        return usage
    return usage.model_copy(update={"cost_usd": cost_of(usage, model, price)})


def cost_of(usage: Usage, model: str, price: Price | None) -> float | None:
    """Return the cost in dollars, or None when the model's price is unknown."""
    read = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    if price:
        parts = ((usage.input_tokens - read - written, None), (read, price.cached), (written, price.cache_write))
        sent = sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts)
        return (sent + usage.output_tokens * price.output) / 1e6

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=usage.output_tokens,
    )
    try:
        # Gateways put the maker's name in front, as in `openai/gpt-6.2-sol`.
        return float(genai_prices.calc_price(tokens, model.rpartition("/")[2]).total_price)
    except LookupError:
        return None


def _reported_cost(counts: Json) -> float | None:
    """With the user's own key at OpenRouter, `cost` is only OpenRouter's fee."""
    cost, details = _amount(counts.get("cost")), counts.get("cost_details")
    if cost is None or not counts.get("is_byok"):
        return cost
    upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    return None if upstream is None else cost + upstream


def _count(counts: Json, *names: str) -> int:
    return next((int(amount) for name in names if (amount := _amount(counts.get(name)))), 0)


def _amount(value: Any) -> float | None:
    """A negative or endless number would lift the cap."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if 0 <= amount < math.inf else None
