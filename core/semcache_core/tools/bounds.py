"""The settings that tuning tries, and a bound on the false-hit rate that holds for all of them at once."""

import math
from bisect import bisect_left
from typing import NamedTuple


class Setting(NamedTuple):
    threshold: float
    confidence: float


# Fixed before any pair is seen, which is what lets the risk be split among them.
GRID = [
    Setting(threshold, confidence)
    for threshold in (0.4, 0.7, 0.85, 0.92)
    for confidence in (0.2, 0.4, 0.55, 0.65, 0.75, 0.82, 0.9, 0.94, 0.97, 0.99)
]
RISK = 0.05 / len(GRID)
"""The chance that one setting's bound is wrong. All hold together with 95% confidence (Bonferroni)."""
_MOST_HITS = 1_000_000
_STEPS = 1_000_000


def upper_bound(wrong: int, hits: int) -> float:
    """The highest false-hit rate that these counts leave plausible (Clopper-Pearson)."""
    return (
        bisect_left(range(_STEPS), True, 1, key=lambda step: _rules_out(step / _STEPS, wrong, hits)) / _STEPS
    )


def hits_needed(rate: float, target: float) -> int | None:
    """How many hits, wrong at this rate, it takes to show that the target is met. None if it is hopeless."""
    hits = math.ceil(math.log(RISK) / math.log1p(-target))
    while rate < target and hits <= _MOST_HITS:
        if _rules_out(target, math.ceil(rate * hits), hits):
            return hits
        hits = math.ceil(hits * 1.05)
    return None


def _rules_out(rate: float, wrong: int, hits: int) -> bool:
    """Whether so few errors would be too unlikely at this true rate."""
    if wrong >= rate * hits:
        return False
    ways = math.lgamma(hits + 1) - math.lgamma(wrong + 1) - math.lgamma(hits - wrong + 1)
    term = chance = math.exp(ways + wrong * math.log(rate) + (hits - wrong) * math.log1p(-rate))
    for errors in range(wrong, 0, -1):
        term *= errors / (hits - errors + 1) * (1 - rate) / rate
        chance += term
        if term <= chance * 1e-12:
            break
    return chance <= RISK
