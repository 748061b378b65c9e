"""What tokens cost, from the user's own prices or the list that ships inside genai-prices."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

Rates = tuple[float, float]
"""US dollars for a million input tokens, and for a million output tokens."""

_SAMPLE = 1000  # tokens: few enough to fall in a tiered price's first tier


class Prices:
    def __init__(self, overrides: Mapping[str, Rates] | None = None) -> None:
        self.overrides = dict(overrides or {})

    def cost(self, model: str, input_tokens: float, output_tokens: float) -> float | None:
        """In US dollars. None if the model's price is unknown."""
        rates = self.overrides.get(model) or listed_rates(model)
        return None if rates is None else (input_tokens * rates[0] + output_tokens * rates[1]) / 1e6


@lru_cache(maxsize=1024)
def listed_rates(model: str) -> Rates | None:
    from genai_prices import Usage, calc_price

    for provider, name in _readings(model):
        try:
            price = calc_price(Usage(input_tokens=_SAMPLE, output_tokens=_SAMPLE), name, provider_id=provider)
        except (LookupError, ValueError):
            continue
        return float(price.input_price * 1_000_000 / _SAMPLE), float(price.output_price * 1_000_000 / _SAMPLE)
    return None


def _readings(model: str) -> Iterator[tuple[str | None, str]]:
    """The providers and names that a model's name may stand for."""
    if re.search(r"-v\d+:\d+$", model):
        yield "aws", model
    elif model.startswith("ft:"):
        yield "openai", model
    else:
        # "openai/gpt-4o" and "models/gemini-2.5-pro" end in the name. Ollama's "deepseek-r1:8b" does not,
        # and so is not billed as its hosted namesake.
        *prefix, name = re.split("[:/]", model, maxsplit=1)
        yield from ((provider, name) for provider in [*prefix, None, "openai"])
