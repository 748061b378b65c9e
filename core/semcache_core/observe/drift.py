"""Finds the part of the context that keeps changing, from digests of a sample of misses."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from semcache_core.keys import digest
from semcache_core.process import Recent

SAMPLE_FIRST = 20
"""Misses of each route, so that a first trial shows the cause."""
SAMPLE_SHARE = 1 / 64
MOST_ROUTES = 200


class Drift:
    def __init__(self) -> None:
        self._misses: dict[str, int] = {}
        self._seen: Recent[int, None] = Recent(8192)
        self._random = random.Random(0)

    def new_parts(self, route: str, parts: Mapping[str, Any]) -> list[str] | None:
        """The parts whose values the route has not shown before. None if this miss is not sampled."""
        earlier = self._misses.get(route, 0)
        if earlier >= SAMPLE_FIRST:
            if self._random.random() >= SAMPLE_SHARE:
                return None
        elif earlier or len(self._misses) < MOST_ROUTES:
            self._misses[route] = earlier + 1
        else:
            return None
        new = []
        for name, value in _named(parts):
            mark = hash((route, name, digest(value)))
            if mark not in self._seen:
                new.append(name)
            self._seen.put(mark, None)
        return new if earlier else None  # in the first, everything is new


def _named(parts: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in parts.items():
        # Their keys are names in code. Those of `context` may be users' text, which is never kept.
        if name in ("scope fields", "parameters") and isinstance(value, Mapping):
            yield from ((f"{name.removesuffix('s')} {key!r}", inner) for key, inner in value.items())
        else:
            yield name, value
