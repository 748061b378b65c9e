"""Queues writes and hit counts, and shows queued entries to reads as if they were stored."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence

from semcache_core.engine.backends import Backends
from semcache_core.entry import Entry, Neighbour, Vector
from semcache_core.process import now_and_after_fork
from semcache_core.store.protocol import Usage

MAX_QUEUED = 1024
MAX_HITS, MAX_TOUCHED = 100_000, 20_000
BATCH = 64


class WriteBehind:
    def __init__(self, backends: Backends, on_drop: Callable[[int], None]) -> None:
        self._store, self._reads, self._write = backends.store, backends.reads, backends.write
        self._searches, self._on_drop = backends.searches, on_drop
        self.for_forks: dict[str, Entry] = {}
        """Preloaded entries. A forked worker has a shard of its own, so it writes them again."""
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._queued = dict(self.for_forks)
        self._hits: deque[tuple[str, float]] = deque(maxlen=MAX_HITS)
        # Re-entrant: the collector may end an abandoned stream, and so run a listener, at any line.
        self._changing = threading.RLock()
        self._draining = threading.Lock()

    def get(self, ids: Sequence[str]) -> dict[str, Entry]:
        # The queue is read first because an entry leaves it only after reaching the store.
        queued = [entry for id_ in ids if (entry := self._queued.get(id_))]
        found = {entry.id: entry for entry in self._reads.call(self._store.get, ids)}
        for entry in queued:
            if not self._store.revoked(entry):
                found[entry.id] = entry
        return found

    def search(
        self, scope: str, vector: Vector, *, limit: int, threshold: float, now: float, vectors: bool
    ) -> list[Neighbour]:
        queued = self._queued.copy()
        stored = self._searches.call(
            self._store.search, scope, vector, limit=limit, threshold=threshold, now=now, vectors=vectors
        )
        found = [neighbour for neighbour in stored if neighbour.entry.id not in queued]
        for entry in queued.values():
            if entry.scope == scope and entry.vector is not None and entry.expires_at > now:
                similarity = float(entry.vector @ vector)
                if similarity >= threshold and not self._store.revoked(entry):
                    found.append(Neighbour(entry, similarity))
        return sorted(found, key=lambda neighbour: -neighbour.similarity)[:limit]

    def put(self, entry: Entry) -> bool:
        """False if the queue is full. A local store is quick enough to make room on the spot."""
        if len(self._queued) >= MAX_QUEUED and self._store.local:
            self.write_entries(BATCH)
        with self._changing:
            if len(self._queued) >= MAX_QUEUED and not self._store.local:
                return False
            self._queued[entry.id] = entry
            return True

    def touch(self, entry_id: str, now: float) -> None:
        self._hits.append((entry_id, now))  # no lock, so that threads serving hits never wait for each other

    def write_entries(self, limit: int | None = None) -> int:
        """Write what is queued now, and return how much that was."""
        with self._draining:
            entries = list(self._queued.copy().values())[:limit]
            for start in range(0, len(entries), BATCH):
                try:
                    self._write(self._store.put, entries[start : start + BATCH])
                except Exception:
                    # Retrying could wedge the queue on one bad entry, and a lost one costs only a miss.
                    self._unqueue(entries[start:])
                    self._on_drop(len(entries) - start)
                    raise
                self._unqueue(entries[start : start + BATCH])
            return len(entries)

    def write_hit_counts(self) -> None:
        with self._changing:
            hits = [self._hits.popleft() for _ in range(len(self._hits))]
        used_at, counts = dict(hits), Counter(entry_id for entry_id, _ in hits)
        touched = [(id_, Usage(count, used_at[id_])) for id_, count in counts.most_common(MAX_TOUCHED)]
        for start in range(0, len(touched), BATCH):
            self._write(self._store.touch, dict(touched[start : start + BATCH]))

    def discard(self) -> None:
        with self._draining, self._changing:
            self._queued.clear()
            self.for_forks.clear()
            self._hits.clear()

    def _unqueue(self, entries: Sequence[Entry]) -> None:
        with self._changing:
            for entry in entries:
                if self._queued.get(entry.id) is entry:
                    del self._queued[entry.id]
