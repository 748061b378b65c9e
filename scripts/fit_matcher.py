"""Fits the weights that turn the wording's signals and the verifier's score into a confidence.

    python -m scripts.fit_matcher [../shared/data]

Two logistic regressions: the wording's, then its blend with the verifier on pairs that neither has seen.
Run this after any change to the guards, the signals, the word tables or the verifier.
"""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from scripts.pairs import Pair, all_pairs, embed, undecided
from semcache_core.matching import evidence
from semcache_core.models.verifiers import LocalVerifier, log_odds

PENALTY = 3.0
MAY_FAVOUR = ("baseline", "similarity", "asks", "synonym", "derived", "near", "akin")
"""Every other signal is a difference, and may only count against a match."""
FEWEST_FAMILIES = 25
"""A signal seen in fewer families gets no weight of its own."""

Examples = dict[Pair, evidence.Signals]


def regress(values: np.ndarray, pairs: Examples) -> np.ndarray:
    """Logistic regression by Newton's method."""
    same, weights = np.array([pair.same for pair in pairs]), np.zeros(values.shape[1])
    for _ in range(8):
        predicted = 0.5 + 0.5 * np.tanh(values @ weights / 2)
        gradient = values.T @ (predicted - same) + PENALTY * weights
        scaled = values * np.sqrt(predicted * (1 - predicted))[:, None]
        weights -= np.linalg.solve(scaled.T @ scaled + PENALTY * np.eye(len(weights)), gradient)
    return weights


def fit_wording(examples: Examples) -> dict[str, float]:
    seen = {(name, pair.family) for pair, signals in examples.items() for name in signals if signals[name]}
    families = Counter(name for name, _ in seen)
    names = sorted(name for name, count in families.items() if count >= FEWEST_FAMILIES)
    values = np.array([[signals.get(name, 0) for name in names] for signals in examples.values()], float)
    kept = np.arange(len(names))
    while True:
        weights = regress(values[:, kept], examples)
        sensible = [w <= 0 or names[i].startswith(MAY_FAVOUR) for i, w in zip(kept, weights, strict=True)]
        if all(sensible):
            return {names[i]: float(w) for i, w in zip(kept, weights, strict=True)}
        kept = kept[sensible]


def blend(wording: dict[str, float], unseen: Examples) -> dict[str, float]:
    verifier = LocalVerifier()
    verifier.load()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        scores = list(pool.map(lambda pair: log_odds(verifier.verify(pair.a, pair.b)), unseen))
    sums = [sum(wording.get(name, 0) * value for name, value in each.items()) for each in unseen.values()]
    scale, trust, bias = regress(np.c_[sums, scores, np.ones(len(unseen))], unseen)
    weights = {name: scale * weight for name, weight in wording.items()}
    return weights | {"baseline": weights["baseline"] + bias, evidence.VERIFIER: trust}


def main(data: str = "../shared/data") -> None:
    seen, unseen = {}, {}
    for pair in all_pairs(Path(data)):
        if alignment := undecided(pair):
            signals = evidence.signals(alignment, float(embed(pair.a) @ embed(pair.b)))
            (unseen if pair.is_set_aside else seen)[pair] = signals
    weights = {name: round(weight, 3) for name, weight in blend(fit_wording(seen), unseen).items()}
    evidence.WEIGHTS_FILE.write_text(json.dumps(weights, indent=0) + "\n")
    print(f"Fitted {len(weights)} weights on {len(seen)} pairs, and blended them on {len(unseen)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
