"""What a replay found, and the verdict on it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from semcache_core.observe.stats import Rate
from semcache_core.observe.tables import money
from semcache_core.tools.output import printable, table

FEWEST_REQUESTS = 100
LOWEST_USEFUL_HIT_RATE = 0.05
LOWEST_USEFUL_GAIN = 0.01
"""Reworded hits, as a share of requests, that justify running the models."""
_BUCKET = math.log(1.001)


class Latencies:
    """Exact in the mean, within 0.1% in the percentiles, and of bounded size."""

    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()
        self._total = 0.0
        self.count = 0

    def add(self, seconds: float) -> None:
        self._buckets[round(math.log(max(seconds, 1e-6)) / _BUCKET)] += 1
        self._total += seconds
        self.count += 1

    def summary(self) -> dict[str, float] | None:
        if not self.count:
            return None
        return {"mean": self._total / self.count, "p50": self._percentile(0.5), "p95": self._percentile(0.95)}

    def _percentile(self, share: float) -> float:
        left = math.ceil(share * self.count)
        for bucket in sorted(self._buckets):
            if (left := left - self._buckets[bucket]) <= 0:
                break
        return math.exp(bucket * _BUCKET)


@dataclass(kw_only=True)
class Outcome:
    """One configuration's run over the log. None means that the log cannot support the figure."""

    name: str
    tolerance: float
    """The false-hit rate above which the verdict is against."""
    layers: Counter[str] = field(default_factory=Counter)
    miss_reasons: Counter[str] = field(default_factory=Counter)
    checked: int = 0
    """Reworded hits that could be told right or wrong."""
    repeats: int = 0
    """Those of `checked` that served a match made earlier."""
    wrong: int = 0
    wrong_examples: list[tuple[str, str]] = field(default_factory=list)
    """The first few: the question asked, and the one whose answer it got."""
    priced: int = 0
    cost: float | None = None
    """US dollars without a cache, over the `priced` requests."""
    money_saved: float | None = None
    lookups: Latencies = field(default_factory=Latencies)
    """The cache's own time, on this machine."""
    without_cache: Latencies = field(default_factory=Latencies)
    with_cache: Latencies = field(default_factory=Latencies)
    curve: list[tuple[int, int]] = field(default_factory=list)
    """Requests so far and hits so far, at up to 200 points."""

    @property
    def requests(self) -> int:
        return self.layers.total()

    @property
    def reworded_hits(self) -> int:
        return self.layers["semantic"] + self.layers["verified"]

    @property
    def hits(self) -> int:
        return self.layers["exact"] + self.reworded_hits

    @property
    def hit_rate(self) -> float:
        return self.hits / self.requests

    @property
    def false_hits(self) -> Rate | None:
        """The share of reworded hits that were wrong, with its 95% interval."""
        if not self.checked:
            return None
        # A repeated match counts towards the rate, but is no new evidence, so it cannot narrow the interval.
        distinct = max(self.checked - self.repeats, 1)
        wrong = self.wrong * distinct / self.checked
        low, high = (Rate.of(whole(wrong), distinct) for whole in (math.floor, math.ceil))
        return Rate(self.wrong, self.checked, self.wrong / self.checked, low.low, high.high)

    @property
    def verdict(self) -> str:
        served, false = f"{self.hit_rate:.1%} of requests hit", self.false_hits
        before, after = self.without_cache.summary(), self.with_cache.summary()
        if self.requests < FEWEST_REQUESTS:
            return f"Too little traffic to tell: replay at least {FEWEST_REQUESTS} requests."
        if self.hit_rate < LOWEST_USEFUL_HIT_RATE:
            return f"Not worth it: only {served}."
        if false and self.wrong > self.tolerance * self.checked:
            return (
                f"Not worth it as set: {self.wrong / self.checked:.1%} of reworded hits were wrong, over the "
                f"{self.tolerance:.1%} tolerated. Tune it, or match exactly."
            )
        if before and after and after["mean"] > before["mean"]:
            return f"Not worth it for speed: {served}, but the model is so quick that the mean wait grows."
        if self.reworded_hits < LOWEST_USEFUL_GAIN * self.requests:
            return f"Worth it for exact repeats alone: {served}, and exact matching is all that takes."
        if false is None:
            return f"Worth it if the hits are right: {served}, but nothing in the log can check them."
        if false.high > self.tolerance:
            return f"Probably worth it: {served}, but the false-hit rate may be as high as {false.high:.1%}."
        most = math.ceil(false.high * 1000) / 1000
        return f"Worth it: {served}, and at most {most:.1%} of reworded hits are wrong."

    def to_dict(self) -> dict[str, Any]:
        names = "name requests hit_rate layers miss_reasons checked wrong priced cost money_saved verdict"
        false = self.false_hits
        return {name: getattr(self, name) for name in names.split()} | {
            "false_hits": false and {"rate": false.rate, "low": false.low, "high": false.high},
            "seconds": {n: getattr(self, n).summary() for n in ("lookups", "without_cache", "with_cache")},
        }

    def figures(self) -> dict[str, str]:
        false, before, after = self.false_hits, self.without_cache.summary(), self.with_cache.summary()
        lookups = self.lookups.summary()
        figures = {
            "requests": f"{self.requests:,}",
            "hit rate": f"{self.hit_rate:.1%}",
            "exact hits": f"{self.layers['exact']:,}",
            "reworded hits": f"{self.reworded_hits:,}",
            "false hits": "unknown" if self.reworded_hits else "none",
            "money saved": "unknown",
            "mean lookup": f"{lookups['mean'] * 1000:.1f} ms" if lookups else "unknown",
        }
        if false:
            figures["false hits"] = (
                f"{self.wrong:,} of {self.checked:,} ({false.low:.1%} to {false.high:.1%})"
            )
        if self.cost is not None:
            figures["money saved"] = f"{money(self.money_saved)} of {money(self.cost)}"
        for name in ("mean", "p50", "p95"):
            change = before and after and f"{before[name] * 1000:,.0f} -> {after[name] * 1000:,.0f} ms"
            figures[f"{name} latency"] = change or "unknown"
        return figures


@dataclass(frozen=True, repr=False)
class Replay:
    outcomes: dict[str, Outcome]
    notes: list[str]
    """What the figures rest on, and what the log lacks."""

    def to_dict(self) -> dict[str, Any]:
        return {"outcomes": [outcome.to_dict() for outcome in self.outcomes.values()], "notes": self.notes}

    def __repr__(self) -> str:
        columns = [outcome.figures() for outcome in self.outcomes.values()]
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        verdicts = [printable(f"{name}: {outcome.verdict}") for name, outcome in self.outcomes.items()]
        parts = table(["Replay", *self.outcomes], rows), "\n".join(verdicts), "\n".join(self.notes)
        return "\n\n".join(filter(None, parts))
