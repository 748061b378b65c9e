"""Fits the local verifier's head, then the weights that turn all the signals into a confidence.

    python scripts/fit_matcher.py [../shared/data]

Both are logistic regressions, fitted on the project's own model-labelled tuning pairs and on near misses
from the second half of Banking77 (PolyAI, CC BY 4.0). Run this after
any change to the guards, the signals, the word tables or the verifier. It takes a few minutes.
"""

import json
import os
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semcache_core.matching import evidence, guards
from semcache_core.matching.alignment import Alignment
from semcache_core.models import LocalVerifier, OnnxEmbedder
from semcache_core.models.verifiers import HEAD_FILE

FAMILIES = Path(__file__).parent / "data" / "families.txt"
TUNING_PAIRS = Path(__file__).parents[1] / "benchmarks" / "data" / "pairs-tune.jsonl"
NEAR_MISSES = 1500
FOLDS = 5
HEAD_PENALTY = 400.0
SIGNAL_PENALTY = 2.0
VETOED_IMPORTANCE = 0.3
"""The verifier learns from vetoed pairs too, but it will never be asked about them."""
MAY_FAVOUR = ("baseline", "similarity", "verifier", "asks", "synonym", "derived", "near", "akin")
"""Every other signal is a difference, and may only count against a match."""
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


def near_misses(data: Path, embed) -> list[Pair]:
    """Neighbours of different intents. Written pairs alone never show how loosely real traffic is alike."""
    lines = (data / "traffic-banking77.jsonl").read_text(encoding="utf-8").splitlines()
    rows = list(map(json.loads, lines[len(lines) // 2 :]))[: 2 * NEAR_MISSES]
    vectors = np.array([embed(row["prompt"]) for row in rows])
    found = []
    for row, scores in zip(rows, vectors @ vectors.T, strict=True):
        # Above this similarity, two intents are more often a slip of the labels than two questions.
        others = (rows[i] for i in np.argsort(-scores)[:12] if scores[i] < 0.9)
        rivals = (
            Pair(row["prompt"], o["prompt"], False, row["group"])
            for o in others
            if o["group"] != row["group"]
        )
        found += islice(filter(undecided, rivals), 1)
    return found[:NEAR_MISSES]


def undecided(pair: Pair) -> Alignment | None:
    alignment = Alignment(pair.a, pair.b)
    return None if any(guards.vetoes(alignment)) or alignment.same_words() else alignment


def regress(values: np.ndarray, same: np.ndarray, penalty: float, importance=1.0) -> np.ndarray:
    """Logistic regression by Newton's method."""
    weights = np.zeros(values.shape[1], dtype=values.dtype)
    for _ in range(7):
        predicted = 0.5 + 0.5 * np.tanh(values @ weights / 2)
        gradient = values.T @ (importance * (predicted - same)) + penalty * weights
        scaled = values * np.sqrt(importance * predicted * (1 - predicted))[:, None]
        weights -= np.linalg.solve(scaled.T @ scaled + penalty * np.eye(len(weights)), gradient)
    return weights


def fit_head(rows: list[Pair], features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The head, and each pair's log odds under a head that has not seen the pair's family."""
    mean, spread = features.mean(axis=0), features.std(axis=0)
    values = np.c_[(features - mean) / spread, np.full(len(rows), 10)].astype(np.float32)
    same = np.array([pair.same for pair in rows])
    importance = np.array([1 if undecided(pair) else VETOED_IMPORTANCE for pair in rows], dtype=np.float32)
    folds = np.array([zlib.crc32(pair.family.encode()) % FOLDS for pair in rows])
    unseen, heads = np.zeros(len(rows)), []
    for fold in range(FOLDS):
        seen = folds != fold
        heads.append(regress(values[seen], same[seen], HEAD_PENALTY, importance[seen]))
        unseen[~seen] = values[~seen] @ heads[-1]
    head = np.mean(heads, axis=0)
    weights = head[:-1] / spread
    return np.r_[weights, 10 * head[-1] - weights @ mean], unseen


def examples(rows: list[Pair], scores: np.ndarray, embed) -> Iterator[tuple[Pair, evidence.Signals]]:
    for pair, score in zip(rows, scores, strict=True):
        if alignment := undecided(pair):
            signals = evidence.signals(alignment, float(embed(pair.a) @ embed(pair.b)))
            yield pair, {**signals, evidence.VERIFIER: evidence.log_odds(0.5 + 0.5 * np.tanh(score / 2))}


def fit_signals(rows: list[tuple[Pair, evidence.Signals]]) -> dict[str, float]:
    seen = {(name, pair.family) for pair, signals in rows for name, value in signals.items() if value}
    families = Counter(name for name, _ in seen)
    names = sorted(name for name, count in families.items() if count >= FEWEST_FAMILIES)
    values = np.array([[signals.get(name, 0) for name in names] for _, signals in rows], dtype=float)
    same = np.array([pair.same for pair, _ in rows])
    kept = np.arange(len(names))
    while True:
        weights = regress(values[:, kept], same, SIGNAL_PENALTY)
        sensible = [w <= 0 or names[i].startswith(MAY_FAVOUR) for i, w in zip(kept, weights, strict=True)]
        if all(sensible):
            return {names[i]: round(float(w), 3) for i, w in zip(kept, weights, strict=True)}
        kept = kept[sensible]


def main(data: str = "../shared/data") -> None:
    embed, verifier = cache(OnnxEmbedder().embed), LocalVerifier()
    rows = [*pairs(), *near_misses(Path(data), embed)]
    verifier.load()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        features = np.array(list(pool.map(lambda pair: verifier.features(pair.a, pair.b), rows)))
    head, scores = fit_head(rows, features)
    HEAD_FILE.write_text(json.dumps([round(float(weight), 5) for weight in head]) + "\n")
    weights = fit_signals(list(examples(rows, scores, embed)))
    evidence.WEIGHTS_FILE.write_text(json.dumps(weights, indent=0) + "\n")
    print(f"Fitted the head and {len(weights)} signal weights on {len(rows)} pairs")


if __name__ == "__main__":
    main(*sys.argv[1:])
