"""The options that say what is reported, and to whom."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator

from semcache_core.observe.event import Event

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ObserveOptions(BaseModel):
    on_event: tuple[Callable[[Event], object], ...] = ()
    log: Path | None = None
    log_text: bool = False
    prices: Mapping[str, tuple[Dollars, Dollars]] = {}
    """By model: US dollars for a million input tokens, and for a million output tokens."""

    @field_validator("on_event", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        listeners = given if isinstance(given, list | tuple) else [] if given is None else [given]
        if any(map(inspect.iscoroutinefunction, listeners)):
            raise ValueError("give a plain function: an async one would never be awaited")
        if any(map(inspect.isclass, listeners)):
            raise ValueError("give an instance, not its class")
        return listeners

    @field_validator("prices", mode="before")
    @classmethod
    def _as_pairs(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {model: _pair(model, price) for model, price in given.items()}


def _pair(model: str, price: object) -> object:
    if isinstance(price, Mapping) and price.keys() == {"input", "output"}:
        return price["input"], price["output"]
    if isinstance(price, list | tuple) and len(price) == 2:
        return price
    raise ValueError(f"give {model!r} a pair: US dollars for a million (input, output) tokens")
