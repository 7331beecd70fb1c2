"""What a request cost."""

from bot.config.settings import Price
from bot.core.result import Usage


def cost_of(usage: Usage, model: str, price: Price | None) -> float | None:
    """Dollars, or None when the model's price is unknown."""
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
