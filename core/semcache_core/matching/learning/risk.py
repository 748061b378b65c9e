"""A logistic model of "this hit would be wrong". It only ranks requests; calibration sets the level."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Where every segment starts. `scripts/fit_risk.py` prints these.
STARTING_WEIGHTS = {
    "bias": -0.68,
    "support": -1.44,
    "opposition": 1.22,
    "novelty": 0.53,
    "confusion": 0.23,
    "distance": -0.58,
    "margin": 0.05,
    "odds": -0.69,
    "allies": 0.0,
    "allied words": -0.37,
    "unseen words": 0.32,
    "word odds": -0.41,
    "surprise": 0.39,
    "soft vetoes": 0.01,
    "overruled veto": 0.07,
    "verifier accepts": -0.29,
    "verifier refuses": 0.89,
}
START: Floats = np.array(list(STARTING_WEIGHTS.values()))
_STIFFNESS = 15.0


def as_features(signals: Mapping[str, float]) -> Floats:
    return np.array([1.0 if name == "bias" else signals[name] for name in STARTING_WEIGHTS])


def sigmoid(score: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(score / 2)


def fit(features: Floats, wrong: Floats, stiffness: float = _STIFFNESS) -> Floats:
    """The most probable weights, given the labels and a Gaussian prior around the starting weights."""

    def loss(weights: Floats) -> float:
        score = features @ weights
        penalty = stiffness / 2 * np.sum((weights - START) ** 2)
        return float(np.logaddexp(0, score).sum() - wrong @ score + penalty)

    weights, lowest = START, loss(START)
    for _ in range(20):
        risk = sigmoid(features @ weights)
        slope = features.T @ (risk - wrong) + stiffness * (weights - START)
        curvature = (features.T * (risk * (1 - risk))) @ features + stiffness * np.eye(len(START))
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 0.01:
            break
        # Newton's full step overshoots when the traffic is nothing like the starting weights expect.
        while (reached := loss(weights - step)) > lowest:
            step /= 2
        weights, lowest = weights - step, reached
    return weights
