"""Fits the weights that turn the matcher's signals into a confidence: one logistic regression.

    python scripts/fit_matcher.py

It reads only the project's own model-labelled tuning pairs. Run it after any change to the guards, the
signals, the word tables or the verifier.
"""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semcache_core.matching import evidence, guards
from semcache_core.matching.alignment import Alignment
from semcache_core.models import LocalVerifier

FAMILIES = Path(__file__).parent / "data" / "families.txt"
TUNING_PAIRS = Path(__file__).parents[1] / "benchmarks" / "data" / "pairs-tune.jsonl"
PENALTY = 2.0
FEWEST_FAMILIES = 3
"""A signal seen in fewer families gets no weight of its own."""


class Pair(NamedTuple):
    a: str
    b: str
    same: bool
    family: str


def pairs() -> Iterator[Pair]:
    for line in FAMILIES.read_text(encoding="utf-8").splitlines():
        if not line.startswith("//"):
            first, *traps = line.split(" # ")
            alike = first.split(" ~ ")
            yield from (Pair(a, b, True, line) for a, b in combinations(alike, 2))
            yield from (Pair(a, b, False, line) for a, b in product(alike, traps))
    for row in map(json.loads, TUNING_PAIRS.read_text(encoding="utf-8").splitlines()):
        yield Pair(row["a"], row["b"], row["same"], row["a"])


def examples(verify) -> Iterator[tuple[Pair, evidence.Signals]]:
    """The pairs that the guards leave undecided."""
    for pair in pairs():
        alignment = Alignment(pair.a, pair.b)
        if not any(guards.vetoes(alignment)) and not alignment.same_words():
            entailment = evidence.log_odds(verify(pair.a, pair.b))
            yield pair, {**evidence.signals(alignment), evidence.ENTAILMENT: entailment}


def fit(rows: list[tuple[Pair, evidence.Signals]]) -> dict[str, float]:
    seen = {(name, pair.family) for pair, signals in rows for name, value in signals.items() if value}
    names = sorted(
        name for name, count in Counter(name for name, _ in seen).items() if count >= FEWEST_FAMILIES
    )
    values = np.array([[signals.get(name, 0) for name in names] for _, signals in rows], dtype=float)
    same = np.array([pair.same for pair, _ in rows])
    weights = np.zeros(len(names))
    for _ in range(12):  # Newton's method
        predicted = 1 / (1 + np.exp(-values @ weights))
        gradient = values.T @ (predicted - same) + PENALTY * weights
        curvature = (values.T * predicted * (1 - predicted)) @ values + PENALTY * np.eye(len(names))
        weights -= np.linalg.solve(curvature, gradient)
    return {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}


if __name__ == "__main__":
    rows = list(examples(LocalVerifier().verify))
    fitted = fit(rows)
    evidence.WEIGHTS_FILE.write_text(json.dumps(fitted, indent=0) + "\n")
    print(f"{len(fitted)} weights from {len(rows)} pairs")
