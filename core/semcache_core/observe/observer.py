"""Receives everything the cache does."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from semcache_core.lookup import Lookup
from semcache_core.observe.options import ObserveOptions


class Observer:
    def __init__(self, options: ObserveOptions, *, embedder: object, verifier: object, judge: object) -> None:
        self.counts: Counter[str] = Counter()

    def lookup(self, lookup: Lookup) -> None:
        """Once for each lookup, when it is settled: at once for a hit, after the model call otherwise."""
        self.counts[lookup.layer] += 1

    def error(self, component: str) -> None:
        self.counts[f"error {component}"] += 1

    def removed(self, *, expired: int = 0, evicted: int = 0, dropped: int = 0) -> None:
        """`dropped` counts queued writes that the store would not take."""

    def audit(self, lookup: Lookup, right: bool) -> None:
        """A judge compared a withheld match with the fresh answer."""

    def feedback(self, layer: str | None, good: bool) -> None:
        """A user rated a reply from this layer; None if the layer is not known."""

    def notes(self) -> dict[str, dict[str, Any] | None]:
        """What to write to the store, by name, so that other processes can read this one's statistics."""
        return {}

    def stats(
        self, read_notes: Callable[[str], Mapping[str, Mapping[str, Any]]], store: Any, budgets: Any
    ) -> Any:
        return self.counts

    def forget(self) -> None:
        """The cache was cleared."""

    def close(self) -> None: ...
