"""What listeners and the log are told about one lookup."""

from dataclasses import dataclass, field
from typing import Any

from semcache_core.lookup import Layer, Lookup
from semcache_core.observe.prices import Prices


@dataclass(slots=True, kw_only=True)
class Event:
    time: float
    """When the request began, in Unix seconds on the cache's clock."""
    layer: Layer
    """What the caller got. A withheld match is a miss."""
    reason: str = ""
    withheld: Layer | None = None
    """The layer that matched, if shadow mode or an audit (see `reason`) called the model anyway."""
    scope: str | None = None
    """A digest of the context. Only requests with equal scopes share answers."""
    tenant: str = ""
    route: str = ""
    model: str = ""
    similarity: float | None = None
    """To the entry that matched or, on a miss, to the nearest one refused."""
    entry_id: str | None = None
    """The entry that matched or, on a miss, the one written."""
    entry_age: float | None = None
    """Seconds since the matching entry was written."""
    not_stored: str | None = None
    """Why the model's answer was not kept."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Time by stage: exact, wait, embed, search, decide, model, write."""
    input_tokens: int = 0
    """This and the next three describe the model call behind the answer: on a hit, the original one."""
    output_tokens: int = 0
    model_seconds: float = 0.0
    cost: float | None = None
    """In US dollars. None if the price or the token counts are unknown."""
    tokens_saved: int = 0
    money_saved: float | None = 0.0
    structured: bool = False
    question: str | None = None
    """This and the fields below hold prompt text, so they are None without `log_text`."""
    matched_question: str | None = None
    answer: str | None = None
    detail: str | None = None

    @property
    def hit(self) -> bool:
        return self.layer not in ("miss", "skipped")

    def to_dict(self) -> dict[str, Any]:
        """The fields that are not None."""
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) is not None}


def describe(lookup: Lookup, prices: Prices, with_text: bool) -> Event:
    request, match, served = lookup.request, lookup.match, lookup.served
    withheld = lookup.withheld
    event = Event(
        time=lookup.now,
        layer="miss" if withheld else lookup.layer,
        reason=withheld or lookup.reason,
        withheld=lookup.layer if withheld else None,
        scope=lookup.key.scope if lookup.key else None,
        tenant=request.scope.fields.get("tenant", ""),
        route=request.scope.fields.get("route", ""),
        model=request.model,
        similarity=match.similarity if match else None,
        entry_id=lookup.stored.id if lookup.stored else None,
        not_stored=lookup.refusal,
        seconds=dict(lookup.seconds),
        model_seconds=match.entry.model_seconds if match and served else lookup.seconds.get("model", 0.0),
    )
    if match and lookup.matched:
        event.entry_id, event.entry_age = match.entry.id, max(lookup.now - match.entry.created_at, 0.0)
    answer = match.entry if match and served else lookup.reply
    if answer:
        event.input_tokens, event.output_tokens = answer.input_tokens, answer.output_tokens
        event.structured = answer.structured
    if tokens := event.input_tokens + event.output_tokens:
        event.cost = prices.cost(request.model, event.input_tokens, event.output_tokens)
    if served:
        event.tokens_saved, event.money_saved = tokens, event.cost
    if with_text and lookup.key and not request.scope.no_store:
        event.question, event.detail = lookup.key.question, lookup.detail or None
        event.matched_question = match.entry.question if match else None
        event.answer = answer.text if answer else None
    return event
