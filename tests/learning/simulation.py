"""Traffic with made-up vectors, so that thousands of requests reach the real learner in a second."""

import numpy as np

from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.learning import Learner
from semcache_core.matching.verdict import Verdict


class NoVetoes:
    def vetoes(self, a, b):
        return []


def refuse():
    return Verdict("miss", "verifier")


def unit(vector):
    return (vector / np.linalg.norm(vector)).astype(np.float32)


class Simulation:
    """Twelve topics in overlapping pairs. Unless `answer` says otherwise, the topic is the answer."""

    def __init__(self, budget=0.05, judge=None, seed=0):
        self.learner = Learner(budget, NoVetoes(), judge, seed=seed)
        self.draw = np.random.default_rng(seed)
        pairs = np.repeat(self.draw.normal(size=(6, 24)), 2, axis=0)
        self.topics = pairs + 0.3 * self.draw.normal(size=pairs.shape)
        self.entries, self.vectors, self.asked = [], np.zeros((10_000, 24), np.float32), 0

    def request(self):
        self.asked += 1
        topic = int(self.draw.integers(len(self.topics)))
        vector = unit(self.topics[topic] + 0.45 * self.draw.normal(size=24))
        similarity = self.vectors[: len(self.entries)] @ vector
        nearest = [i for i in np.argsort(-similarity)[: Learner.NEIGHBOURS] if similarity[i] >= Learner.FLOOR]
        return topic, vector, [Neighbour(self.entries[i], float(similarity[i])) for i in nearest]

    def run(self, count, answer=str, segment="s", default=refuse):
        """Returns how many hits were served and how many were wrong. An answer's meaning is its last word."""
        hits = wrong = 0
        for _ in range(count):
            topic, vector, neighbours = self.request()
            question, fresh = f"secret question {self.asked}", answer(topic)
            verdict, trial = self.learner.decide(segment, question, neighbours, default)
            if verdict.layer == "miss":
                entry = Entry(
                    id=str(self.asked), scope="", question=question, value="", text=fresh, vector=vector
                )
                self.vectors[len(self.entries)] = vector
                self.entries.append(entry)
                self.learner.observe(trial, entry.id, fresh)
            else:
                self.learner.served(trial)
                self.last_hit = trial
                hits, wrong = (
                    hits + 1,
                    wrong + (verdict.neighbour.entry.text.split()[-1] != fresh.split()[-1]),
                )
        return hits, wrong

    def would_serve(self, learner=None, segment="s"):
        """The share of a fixed set of requests that `explain` calls hits."""
        draw, self.draw = self.draw, np.random.default_rng(99)
        said = [
            (learner or self.learner).explain(segment, "secret question", self.request()[2])
            for _ in range(100)
        ]
        self.draw = draw
        return sum(verdict is not None and verdict.layer != "miss" for verdict in said) / len(said)
