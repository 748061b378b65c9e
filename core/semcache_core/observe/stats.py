"""What `stats()` returns. Money is in US dollars and time in seconds; None means unknown."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

Z_95 = 1.959964


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """Some requests: all of them, or those of one tenant, route or model."""

    requests: int = 0
    """Hits, misses and skipped calls together."""
    hits: int = 0
    misses: int = 0
    skipped: int = 0
    hit_rate: float = 0.0
    by_layer: dict[str, int] = field(default_factory=dict)
    tokens_saved: int = 0
    seconds_saved: float = 0.0
    """The time that the model took to write the answers that were served again."""
    money_saved: float | None = 0.0
    money_spent: float | None = 0.0
    """On misses."""
    cost_hit_rate: float | None = None
    """The hit rate with each request weighted by its price."""
    shadow_hits: int = 0
    """Misses that would have been hits but for shadow mode."""
    shadow_hit_rate: float = 0.0
    shadow_money_saved: float | None = 0.0


@dataclass(frozen=True)
class Rate:
    """How many of a sample were bad, with the 95% Wilson interval for their share."""

    bad: int = 0
    total: int = 0
    rate: float | None = None
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, bad: int, total: int) -> "Rate":
        if not total:
            return cls()
        centre = (bad + Z_95**2 / 2) / (total + Z_95**2)
        reach = Z_95 * math.sqrt(bad * (total - bad) / total + Z_95**2 / 4) / (total + Z_95**2)
        low, high = centre - reach if bad else 0.0, centre + reach if bad < total else 1.0
        return cls(bad, total, bad / total, low, high)

    def exceeds(self, other: "Rate") -> bool:
        """Whether Newcombe's 95% interval for the difference lies above zero."""
        if self.rate is None or other.rate is None:
            return False
        return self.rate - other.rate > math.hypot(self.rate - self.low, other.high - other.rate)


@dataclass(frozen=True)
class Latency:
    count: int
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True)
class SimilarityBin:
    """Non-exact candidates whose similarity is from `low` up to `low` + 0.01."""

    low: float
    matched: int
    refused: int


@dataclass(frozen=True)
class Question:
    question: str
    hits: int
    entry_id: str
    tenant: str
    route: str


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How one tenant's route stands against `max_false_hit_rate`."""

    segment: str
    tenant: str | None = None
    route: str | None = None
    budget: float
    status: str
    """One of "learning", "measured" and "unmeasured"."""
    hits: int = 0
    unmeasured_hits: int = 0
    labels: int = 0
    estimate: float | None = None
    """The share of `hits` thought to be wrong, from `low` to `high`."""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Stats(Traffic):
    since: float | None = None
    """When counting began, in Unix seconds."""
    by_tenant: dict[str, Traffic] = field(default_factory=dict)
    by_route: dict[str, Traffic] = field(default_factory=dict)
    by_model: dict[str, Traffic] = field(default_factory=dict)

    overhead: float | None = 0.0
    """Paid for remote embedding, verifying and judging."""
    judge_calls: int = 0
    """For audits and learning. They are in `overhead` if the judge reports its tokens, as LLMJudge does."""
    net_saved: float | None = 0.0
    net_cost_hit_rate: float | None = None
    unpriced_models: list[str] = field(default_factory=list)
    """Their tokens are left out of every sum of money."""

    miss_reasons: dict[str, int] = field(default_factory=dict)
    skip_reasons: dict[str, int] = field(default_factory=dict)
    not_stored_reasons: dict[str, int] = field(default_factory=dict)
    errors: int = 0
    errors_by_part: dict[str, int] = field(default_factory=dict)
    latency: dict[str, Latency] = field(default_factory=dict)
    """The cache's own time on a "hit" and on a "miss", then each stage's."""
    similarity: list[SimilarityBin] = field(default_factory=list)

    written: int = 0
    evicted: int = 0
    expired: int = 0
    dropped: int = 0
    """Written, but the store would not take them."""
    entries: int | None = None
    """This and the next two are read from the store, and are empty if it cannot be read."""
    entries_hit: int | None = None
    top_questions: list[Question] = field(default_factory=list)

    audit: Rate = Rate()
    """The false-hit rate among the non-exact matches that a judge checked."""
    audit_by_route: dict[str, Rate] = field(default_factory=dict)
    feedback_on_hits: Rate = Rate()
    feedback_on_misses: Rate = Rate()
    feedback_unattributed: Rate = Rate()
    hits_rated_worse: bool = False
    budgets: list[Budget] = field(default_factory=list)

    diagnosis: str = ""
    """Why nothing hits, if that is so."""
    warnings: list[str] = field(default_factory=list)
    """What needs attention, in sentences. The diagnosis is among them."""

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON."""
        return asdict(self)

    def __repr__(self) -> str:
        from semcache_core.observe.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from semcache_core.observe.display import as_html

        return as_html(self)
