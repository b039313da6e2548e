"""What a model call costs and how much a model can read. The first call here imports for 0.1 s."""

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from .engine.steps import Usage
from .settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def priced(usage: Usage, name: str, settings: Settings) -> Usage:
    """`usage` of the model `name` (`provider/model`) with its cost, or marked as unpriced."""
    cost = cost_of(usage, name, settings)
    known = {"unpriced_calls": usage.calls} if cost is None else {"cost_usd": cost}
    return usage.model_copy(update=known)


def cost_of(usage: Usage, name: str, settings: Settings) -> float | None:
    matching = (price for key, price in settings.prices.items() if fnmatchcase(name, key))
    if price := settings.prices.get(name) or next(matching, None):
        amounts = (
            (usage.input_tokens, price.input),
            (usage.output_tokens, price.output),
            (usage.cache_read_tokens, price.cache_read),
            (usage.cache_write_tokens, price.cache_write),
        )
        return sum(count * (price.input if rate is None else rate) for count, rate in amounts) / 1e6
    listed = _look_up(usage, name)
    return float(listed.total_price) if listed else None


def context_window(name: str) -> int | None:
    listed = _look_up(Usage(), name)
    return listed.model.context_window if listed else None


def _look_up(usage: Usage, name: str) -> "PriceCalculation | None":
    import genai_prices

    provider, _, model = name.partition("/")
    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    seller = "zhipuai" if model.startswith("glm-") else {"foundry": "azure"}.get(provider, provider)
    try:
        return genai_prices.calc_price(counted, model, provider_id=seller)
    except LookupError:
        return None
