"""Which answer the stored questions around a new one point to, and how firmly."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np

from semcache_core.entry import Neighbour
from semcache_core.matching.learning.risk import Floats

_WORD = re.compile(r"\w+")
_MOST_WORDS = 40
_STEM = 4
_SHARPNESS = 1.5
_NOISE = 0.15


@dataclass(frozen=True, slots=True)
class Neighbourhood:
    """Neighbours split by whether they give the leading answer. Both lists are nearest first."""

    allies: list[Neighbour]
    rivals: list[Neighbour]
    support: float
    opposition: float
    """The vote for the runner-up."""
    novelty: float
    """How much of the question no neighbour accounts for."""
    confusion: float
    """How badly the neighbours predict each other's answers."""

    @classmethod
    def of(cls, neighbours: Sequence[Neighbour], answers: Sequence[int]) -> "Neighbourhood":
        """`answers` holds one number for each neighbour, equal where their answers agree."""
        # Kernel ridge regression: unlike a plain vote, ten copies of one question count about as one.
        near = np.array([n.similarity for n in neighbours])
        inverse = np.linalg.inv(_kernel(_gram(neighbours)) + _NOISE * np.eye(len(near)))
        reach = _kernel(near)
        weights = inverse @ reach
        votes = dict.fromkeys(answers, 0.0)
        for answer, weight in zip(answers, weights.tolist(), strict=True):
            votes[answer] += weight
        leader = max(votes, key=votes.__getitem__)
        allied = [answer == leader for answer in answers]
        left_out_error = inverse @ np.array(allied, float) / inverse.diagonal()
        closeness = np.exp(near / 0.07)
        return cls(
            allies=[n for n, ally in zip(neighbours, allied, strict=True) if ally],
            rivals=[n for n, ally in zip(neighbours, allied, strict=True) if not ally],
            support=votes.pop(leader),
            opposition=max([0.0, *votes.values()]),
            novelty=max(0.0, 1 - float(weights @ reach)),
            confusion=sqrt(closeness @ left_out_error**2 / closeness.sum()),
        )

    def signals(self, question: str) -> dict[str, float]:
        return self._geometry() | self._wording(question)

    def _geometry(self) -> dict[str, float]:
        best = self.allies[0].similarity
        # Whatever was not fetched lies just beyond the farthest neighbour, and may be a rival.
        edge = min(n.similarity for n in (self.allies[-1], *self.rivals[-1:])) - 0.03
        rivals = [n.similarity for n in self.rivals] + [edge]
        odds = _mass([n.similarity for n in self.allies]) / _mass(rivals)
        return {
            "support": 4 * self.support,
            "opposition": 3 * sqrt(self.opposition),
            "novelty": log(self.novelty + 0.02),
            "confusion": 5 * self.confusion,
            "distance": log(1.02 - best),
            "margin": log((1.02 - rivals[0]) / (1.02 - best)),
            "odds": log(odds) / 2,
            "allies": log(len(self.allies)),
        }

    def _wording(self, question: str) -> dict[str, float]:
        """Which side uses the question's words: this catches what the embedder blurs."""
        stems = {f" {word[:_STEM]}" for word in _WORD.findall(question.lower())[:_MOST_WORDS]}
        allies, rivals = _joined(self.allies), _joined(self.rivals)
        ours = unseen = lean = 0.0
        for stem in sorted(stems):
            here, there = allies.count(stem), rivals.count(stem)
            ours += here and not there
            unseen += not here
            if here or there:
                lean += log(
                    (here + 0.3) / (len(self.allies) + 0.6) * (len(self.rivals) + 0.6) / (there + 0.3)
                )
        return {
            "allied words": sqrt(ours),
            "unseen words": 3 * unseen / max(len(stems), 1),
            "word odds": max(-4.0, min(lean / 5, 4.0)),
        }


def _gram(neighbours: Sequence[Neighbour]) -> Floats:
    vectors = np.array([n.entry.vector for n in neighbours])
    return np.asarray(vectors @ vectors.T, float)


def _kernel(similarity: Floats) -> Floats:
    return np.exp(_SHARPNESS * (similarity - 1))


def _mass(similarities: list[float]) -> float:
    return sum([exp((similarity - 1) / 0.04) for similarity in similarities])


def _joined(neighbours: list[Neighbour]) -> str:
    return " ".join(["", *[n.entry.question for n in neighbours]]).lower()
