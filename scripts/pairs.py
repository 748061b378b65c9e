"""The labelled pairs that the verifier and the matcher's weights are fitted on."""

import json
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semcache_core.matching import guards
from semcache_core.matching.alignment import Alignment
from semcache_core.models import OnnxEmbedder

FAMILIES = Path(__file__).parent / "data" / "families"
TUNING_PAIRS = Path(__file__).parents[1] / "benchmarks" / "data" / "pairs-tune.jsonl"
CLOSE = 0.88
"""Below this similarity one intent may be two questions. Above it, two are often a slip of the labels."""
embed = cache(OnnxEmbedder().embed)


class Pair(NamedTuple):
    a: str
    b: str
    same: bool
    source: str
    family: str

    @property
    def is_set_aside(self) -> bool:
        """The verifier never trains on these, so they show how far to trust it."""
        return self.source == "tune" or zlib.crc32(self.family.encode()) % 7 == 0


def all_pairs(data: Path) -> list[Pair]:
    return [*written(), *neighbours(data), *readings(data)]


def undecided(pair: Pair) -> Alignment | None:
    """The pair's alignment, unless a guard or its sameness settles it."""
    alignment = Alignment(pair.a, pair.b)
    return None if any(guards.vetoes(alignment)) or alignment.same_words() else alignment


def written() -> Iterator[Pair]:
    for file in sorted(FAMILIES.glob("*.txt")):
        for line in file.read_text(encoding="utf-8").splitlines():
            first, *traps = line.split(" # ")
            alike = first.split(" ~ ")
            yield from (Pair(a, b, True, file.stem, line) for a, b in combinations(alike, 2))
            yield from (Pair(a, b, False, file.stem, line) for a, b in product(alike, traps))
    for row in rows(TUNING_PAIRS):
        yield Pair(row["a"], row["b"], row["same"], "tune", row["a"])


def neighbours(data: Path) -> Iterator[Pair]:
    """From Banking77's second half. Written pairs alone never show how loosely real traffic is alike."""
    traffic = rows(data / "traffic-banking77.jsonl")
    traffic = traffic[len(traffic) // 2 :]
    vectors = np.array([embed(row["prompt"]) for row in traffic])
    for row, vector in zip(traffic, vectors, strict=True):
        scores = vectors @ vector
        nearest = (
            Pair(row["prompt"], traffic[i]["prompt"], same, "banking77", row["group"])
            for i in np.argsort(-scores)[1:12]
            if (same := traffic[i]["group"] == row["group"]) == (scores[i] >= CLOSE)
        )
        yield from islice(filter(undecided, nearest), 1)


def readings(data: Path) -> Iterator[Pair]:
    """From AmbigQA's even families: readings of one question that have different answers."""
    even = (row for row in rows(data / "pairs-ambigqa.jsonl") if int(row["family"]) % 2 == 0)
    return filter(undecided, (Pair(row["a"], row["b"], False, "ambigqa", row["family"]) for row in even))


def rows(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
