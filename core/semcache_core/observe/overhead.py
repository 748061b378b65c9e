"""The tokens that the cache itself pays for: remote embedding, verifying and judging."""

from collections.abc import Iterator
from typing import Any

from semcache_core.lookup import Lookup

CHARACTERS_PER_TOKEN = 4
"""Embedders do not report usage, so theirs is estimated."""


class Overhead:
    """Not thread-safe: its owner locks."""

    def __init__(self, embedder: Any, *models: Any) -> None:
        self._embedder = None if getattr(embedder, "local", True) else str(embedder.name)
        self._embedded = 0
        # By identity, since one object may be both verifier and judge.
        self._models = {id(model): model for model in models if hasattr(model, "input_tokens")}
        self._taken = {key: _used(model) for key, model in self._models.items()}

    def note(self, lookup: Lookup) -> None:
        if self._embedder and lookup.key and lookup.vector is not None:
            self._embedded += len(lookup.key.question) // CHARACTERS_PER_TOKEN + 1

    def take(self) -> Iterator[tuple[str, int, int]]:
        """Each model's name, and its input and output tokens since the last call."""
        if self._embedder and self._embedded:
            yield self._embedder, self._embedded, 0
            self._embedded = 0
        for key, model in self._models.items():
            before, now = self._taken[key], _used(model)
            self._taken[key] = now
            if now != before:
                yield getattr(model, "model", type(model).__name__), now[0] - before[0], now[1] - before[1]


def _used(model: Any) -> tuple[int, int]:
    return model.input_tokens, getattr(model, "output_tokens", 0)
