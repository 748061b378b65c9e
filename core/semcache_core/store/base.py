"""What the embedded and the server store do alike: writes, scans, invalidation and eviction."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import numpy as np

from semcache_core.entry import Entry, Neighbour, Selector, Vector, VectorSpace
from semcache_core.store import schema
from semcache_core.store.protocol import Eviction, Upkeep, Usage
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.schema import Payload, Point, Where

TRIM_STEP = 2048
"""More than the cache writes between two steps, so that eviction keeps up."""

T = TypeVar("T")
Pager = Callable[[Where, bool, Any], tuple[list[Point], Any]]
"""Takes a filter, whether to read vectors, and an offset. Gives a page and the next offset, if any."""


class Points(Protocol):
    """The few things asked of Qdrant."""

    batch: int
    """The most points that one call should handle."""

    def retrieve(self, ids: Sequence[str], fields: list[str]) -> list[Payload]: ...

    def upsert(self, points: Sequence[Point]) -> None: ...

    def amend(self, payloads: Mapping[str, Payload]) -> None: ...

    def first(self, where: Where, limit: int, order: str = "", reverse: bool = False) -> dict[str, Any]:
        """Ids, each with its value of the field `order`."""

    def delete(self, ids: Sequence[str]) -> None: ...

    def erase(self, where: Where) -> None: ...

    def count(self, where: Where | None = None) -> int: ...


class BaseStore(ABC):
    _revocations: Revocations

    @property
    @abstractmethod
    def space(self) -> VectorSpace | None: ...

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Points]:
        """The points, opened if need be."""

    @abstractmethod
    def _catch_up(self) -> None:
        """Learn of every invalidation that has returned, in any process."""

    @abstractmethod
    def _record(self, rule: Rule) -> None:
        """Add to the journal durably, and drop from it what the rule makes redundant."""

    @abstractmethod
    def _tidied(self) -> AbstractContextManager[Points]:
        """The points, rid of revoked entries, to count or rank."""

    @abstractmethod
    def get(self, ids: Sequence[str]) -> list[Entry]: ...

    def count(self) -> int:
        with self._tidied() as points:
            return points.count()

    def count_hit(self) -> int:
        with self._tidied() as points:
            return points.count(schema.was_hit())

    def most_hit(self, limit: int) -> list[Entry]:
        with self._tidied() as points:
            ids = points.first(schema.was_hit(), limit, "rank", reverse=True) if limit > 0 else {}
        return sorted(self.get(list(ids)), key=lambda entry: -entry.hits)

    def revoked(self, entry: Entry, **changes: Any) -> bool:
        return self._revocations.cover(entry, changes)

    def put(self, entries: Sequence[Entry]) -> None:
        with self._writing() as points:
            live = [entry for entry in entries if not self.revoked(entry)]
            for batch in batches([self._point(entry) for entry in live], points.batch):
                points.upsert(batch)
            # An invalidation either shows up now, or erases after this write. No text slips between.
            self._catch_up()
            if late := [entry.id for entry in live if self.revoked(entry)]:
                points.delete(late)

    def touch(self, usage: Mapping[str, Usage]) -> None:
        with self._writing() as points:
            for ids in batches(list(usage), points.batch):
                changes = {}
                for old in points.retrieve(ids, ["id", "hits", "used_at"]):
                    hits, used_at = usage[old["id"]]
                    changes[old["id"]] = schema.usage(old["hits"] + hits, max(old["used_at"], used_at))
                points.amend(changes)

    def invalidate(self, selector: Selector) -> None:
        tags, spared = schema.selector_tags(selector)
        self._revoke(Rule(tags, spared, time.time()))
        self._erase(schema.tagged(tags, spared))

    def _revoke(self, rule: Rule) -> None:
        self._record(rule)
        self._catch_up()
        if compaction := self._revocations.compaction():
            self._record(compaction)
            self._catch_up()

    def _erase(self, where: Where) -> None:
        # Whatever is stored began earlier, even if its writer's clock says otherwise.
        with self._writing() as points:
            points.erase(where)

    def _scan(self, page: Pager, selector: Selector, vectors: bool) -> Iterator[Entry]:
        where, offset = schema.tagged(*schema.selector_tags(selector)), None
        while True:
            points, offset = page(where, vectors, offset)
            self._catch_up()
            yield from (entry for entry in map(_entry, points) if not self.revoked(entry))
            if offset is None:
                return

    def _neighbours(self, found: list[tuple[Point, float]]) -> list[Neighbour]:
        # Rounding can put a vector's similarity to itself just over 1.
        neighbours = [Neighbour(_entry(point), min(score, 1.0)) for point, score in found]
        return [neighbour for neighbour in neighbours if not self.revoked(neighbour.entry)]

    def _point(self, entry: Entry) -> Point:
        vector = None if entry.vector is None else self._checked(entry.vector)
        return Point(entry.id, vector, schema.encode(entry))

    def _checked(self, vector: Vector) -> list[float]:
        """Qdrant accepts NaN, and then ranks it anywhere."""
        space = self.space
        if space is None:
            raise ValueError("This store has no embedder yet, so it takes no vectors: open it with one")
        if vector.shape != (len(space.probe),) or not 0 < vector.dot(vector) < np.inf:
            raise ValueError(f"A vector must be {len(space.probe)} finite numbers, not all zero")
        numbers: list[float] = vector.tolist()
        return numbers


def _entry(point: Point) -> Entry:
    entry = schema.decode(point.payload)
    if point.vector:
        entry.vector = np.fromiter(point.vector, np.float32, len(point.vector))
    return entry


def trim(points: Points, now: float, max_entries: int, eviction: Eviction) -> Upkeep:
    """Delete a bounded number of entries: the expired ones, and once those are gone, the excess."""
    expired = evicted = 0
    while ids := points.first(schema.every(schema.within("expires_at", lte=now)), points.batch):
        points.delete(list(ids))
        expired += len(ids)
        if expired >= TRIM_STEP:
            return Upkeep(expired, unfinished=True)
    while (limit := min(points.count() - max_entries, points.batch)) > 0:
        if evicted >= TRIM_STEP:
            return Upkeep(expired, evicted, unfinished=True)
        ids = (
            _least_hit(points, limit, max_entries)
            if eviction == "lfu"
            else points.first({}, limit, "used_at")
        )
        if not ids:
            break
        points.delete(list(ids))
        evicted += len(ids)
    return Upkeep(expired, evicted)


def _least_hit(points: Points, limit: int, max_entries: int) -> dict[str, Any]:
    # The most recent entries are spared, or a cache full of old favourites would never admit a new one.
    recent = points.first({}, min(max_entries // 10 or 1, points.batch), "used_at", reverse=True)
    older = schema.every(schema.within("used_at", lt=min(recent.values(), default=0.0)))
    return points.first(older, limit, "rank") or points.first({}, limit, "rank")


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
