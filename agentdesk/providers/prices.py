"""What a reply has cost: by the model's prices in the settings, or else by a published list."""

import re
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module

from agentdesk.config import Model
from traces.messages import Usage

_ANTHROPIC_CACHE_WRITE = 1.25  # Anthropic bills this multiple of the input price.
_MAKERS = ("openai", "anthropic", "google")
_OPEN_WEIGHTS = re.compile("gpt-oss|gemma|llama|qwen|deepseek|mistral", re.I)


def cost(model: Model, usage: Usage, answered_as: str = "") -> float | None:
    """None means that the cost is not known. `answered_as` is the model's name in its reply."""
    if usage.input_tokens is None:
        return None
    if model.input_price is None or model.output_price is None:
        return _listed(model, usage, answered_as)
    cached = model.input_price if model.cached_input_price is None else model.cached_input_price
    storing = model.input_price * (_ANTHROPIC_CACHE_WRITE if model.provider == "anthropic" else 1)
    return (
        (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * model.input_price
        + usage.cached_tokens * cached
        + usage.cache_write_tokens * storing
        + (usage.output_tokens or 0) * model.output_price
    ) / 1e6


def total(costs: Collection[float | None]) -> float | None:
    """The sum is known only if each of the costs is."""
    return None if None in costs else sum(filter(None, costs))


def are_known(model: Model) -> bool:
    return cost(model, Usage(1, 1)) is not None


def _listed(model: Model, usage: Usage, answered_as: str) -> float | None:
    """Price a reply by the published list.

    An address that the list lacks is taken for a gateway to the model's maker. That does not hold
    for a model with open weights, which anyone may serve, at any price or none.
    """
    if model.provider == "scripted":
        return None
    library = import_module("genai_prices")  # Its list takes a second to load.
    used = library.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens or 0,
    )
    for name in filter(None, [answered_as, model.model.removeprefix("models/")]):
        sellers = [{"provider_api_url": model.base_url}] if model.base_url else []
        sellers += [{"provider_id": each} for each in _MAKERS if not _OPEN_WEIGHTS.search(name)]
        for seller in sellers:
            with suppress(LookupError):  # The list also has models without any price.
                return float(library.calc_price(used, name, **seller).total_price) or None
    return None
