"""From risk scores and labels to an error rate, its uncertainty, and the riskiest score worth serving.

The chance of a wrong hit is taken to be `floor + (1 - floor) * sigmoid(slope * score + shift)`. The floor
stands for errors that no score sees coming. The posterior is computed exactly, on a grid of such curves.
Labels are compared within bands of score, so sampling some bands more than others does not bias it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from semcache_core.matching.learning.risk import Floats, sigmoid

_LOWEST, _WIDTH = -9.0, 0.2
BANDS = 45
"""Bands cover the scores below 0. Anything riskier is in band `BANDS`, which is never served."""
_SCORES = _LOWEST + _WIDTH * (np.arange(BANDS) + 0.5)
NOMINAL_RISK: list[float] = sigmoid(_SCORES).tolist()
_PIVOT = -2.5
_DOUBT_MARGIN, _LUCK_MARGIN = 0.5, 1.2
"""Standard deviations kept between the expected rate and the budget: of the estimate, and of chance."""
_LEAST_EVIDENCE = 2
"""The served bands need enough labels that this many would be wrong, were the rate at the budget."""
_WORST_HIT = 3.6
"""No hit is served whose own risk is over this many budgets.

Misses just past the limit measure that risk well, while the mean over all hits rests on few labels.
"""


class Estimate(NamedTuple):
    rate: float
    low: float
    high: float


def band_of(score: float) -> int:
    return min(max(int((score - _LOWEST) / _WIDTH), 0), BANDS)


class Calibration:
    def __init__(self, labels: Floats, wrong: Floats) -> None:
        """Takes, for each band, how many labels there are and how many of them say "wrong"."""
        grid = _grid()
        belief = grid.log_prior + grid.log_wrong @ wrong + grid.log_right @ (labels - wrong)
        plausible = belief > belief.max() - 12
        weights = np.exp(belief[plausible] - belief.max())
        self._weights, self._curves = weights / weights.sum(), grid.curves[plausible]
        self._labels = labels
        self.risk: Floats = self._weights @ self._curves

    def bands_within(self, budget: float, demand: Floats, hits: float) -> int:
        """How many of the safest bands can be served, if requests keep falling into bands as in `demand`."""
        volume = np.cumsum(demand)
        rates = np.cumsum(self._curves * demand, axis=1) / np.maximum(volume, 1e-9)
        rate = self._weights @ rates
        doubt = self._weights @ (rates - rate) ** 2
        # Even a known rate is overshot by chance in a short run, so the first hits keep a wider margin.
        luck = rate / (hits + np.cumsum(self._labels) + 1)
        margin = np.sqrt(_DOUBT_MARGIN**2 * doubt + _LUCK_MARGIN**2 * luck)
        safe = (rate + margin <= budget) & (self.risk <= _WORST_HIT * budget)
        # A lucky run of a few labels must not open the gate: once hits are served, labels come slowly.
        tested = np.cumsum(self._labels) * budget >= _LEAST_EVIDENCE
        return int(np.flatnonzero(safe & tested & (volume > 0)).max(initial=-1)) + 1

    def estimate(self, served: Floats) -> Estimate:
        """The share of these hits that were wrong, with a 95% interval."""
        hits = served.sum()
        rates = self._curves @ served / hits
        draw = np.random.default_rng(0)
        outcomes = draw.binomial(int(hits), draw.choice(rates, 2000, p=self._weights)) / hits
        rate = float(self._weights @ rates)
        low, high = np.quantile(outcomes, [0.025, 0.975]).tolist()
        return Estimate(rate, min(low, rate), max(high, rate))


class _Grid(NamedTuple):
    curves: Floats
    log_prior: Floats
    log_wrong: Floats
    log_right: Floats


@cache
def _grid() -> _Grid:
    axes = np.geomspace(1e-4, 0.5, 36), np.linspace(0.4, 1.6, 7), np.sinh(np.linspace(-2.2, 2.2, 37))
    floor, slope, shift = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))
    curves = floor + (1 - floor) * sigmoid(slope * (_SCORES - _PIVOT) + _PIVOT + shift)
    log_prior = -0.5 * ((slope - 1) / 0.25) ** 2 - 0.5 * (shift / 2) ** 2 + 0.5 * np.log1p(shift**2)
    log_prior -= 0.25 * np.log(floor)  # most traffic has few errors that no score foresees
    return _Grid(curves, log_prior.ravel(), np.log(curves), np.log1p(-curves))
