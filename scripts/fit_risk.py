"""Prints the starting weights for `matching/learning/risk.py`.

A running cache learns only from its misses. Here every request's answer is known, so hits teach too.
"""

import json
import random

import numpy as np

from benchmarks.common import arguments, traffic
from benchmarks.learning import FITTED_ON, remembering_embedder
from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.learning import Learner, risk
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.settings import MatchSettings
from semcache_core.models import LocalVerifier

STRICT = MatchSettings(preset="strict")


def examples(rows, embedder, seed):
    """The features of each request that the learner weighed, and whether its answer was wrong."""
    matcher = Matcher(embedder, LocalVerifier().verify)
    learner = Learner(0.01, matcher, None, seed=seed)
    entries, vectors = [], np.zeros((len(rows), len(embedder.embed(""))), np.float32)
    for question, answer in {row["prompt"]: row["group"] for row in rows}.items():
        vector = embedder.embed(question)
        similarity = vectors[: len(entries)] @ vector
        nearest = np.argsort(-similarity)[: Learner.NEIGHBOURS]
        near = [
            Neighbour(entries[i], float(similarity[i])) for i in nearest if similarity[i] >= Learner.FLOOR
        ]
        verdict, trial = learner.decide(
            "", question, near, lambda asked=question, near=near: matcher.decide(asked, near[:5], STRICT)
        )
        if trial.features is not None:
            yield trial.features, trial.options[0].text != answer
        if verdict.layer == "miss":
            vectors[len(entries)] = vector
            entries.append(
                Entry(id=question, scope="", question=question, value="", text=answer, vector=vector)
            )
            learner.observe(trial, question, answer)
        else:
            learner.served(trial)


def main():
    data, embedder, found = arguments(__doc__).parse_args().data, remembering_embedder(), []
    for seed, name in enumerate(["banking77"] * 4 + ["bitext"]):
        rows = random.Random(seed).sample(traffic(data, name)[: FITTED_ON[name]], FITTED_ON[name])
        found += examples(rows, embedder, seed)
    features, wrong = (np.array(column, float) for column in zip(*found, strict=True))
    weights = risk.fit(features, wrong, stiffness=1)
    print(json.dumps(dict(zip(risk.STARTING_WEIGHTS, weights.round(2).tolist(), strict=True)), indent=4))


if __name__ == "__main__":
    main()
