"""A stand-in for a paid model, for tests of the core."""

import itertools
import time

from semcache_core.models import OnnxEmbedder

QUESTION = "How do I reset my password?"
REWORDED = "how can I reset my password"
OTHER = "What is the capital of Peru?"


class Model:
    """Gives a new answer each time, so an answer seen twice came from the cache."""

    def __init__(self):
        self.questions = []
        self._numbers = itertools.count(1)

    def __call__(self, question):
        self.questions.append(question)
        return f"Answer {next(self._numbers)}."

    @property
    def calls(self):
        return len(self.questions)

    def ask(self, cache, question=QUESTION, **options):
        return cache.get_or_create(question, self, **{"model": "m", **options})


class CountingEmbedder(OnnxEmbedder):
    """The default embedder, which keeps what it was given."""

    def __init__(self):
        super().__init__()
        self.texts = []

    def embed(self, text):
        self.texts.append(text)
        return super().embed(text)


def eventually(condition, patience=20.0):
    """Wait for work on a background thread."""
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
