"""A folder's shards seen together, for tools that run beside a service."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace

from semcache_core.entry import Entry, Selector, VectorSpace
from semcache_core.errors import SemcacheError, Unavailable
from semcache_core.store import files, optimizer, schema
from semcache_core.store.edge import EdgePoints
from semcache_core.store.embedded import EmbeddedStore
from semcache_core.store.folder import MARKER
from semcache_core.store.protocol import Store
from semcache_core.store.shard import Place, Shard


class WholeFolder(EmbeddedStore):
    """Reads, invalidates and clears across all shards, and takes none. It cannot `put` or `search`.

    Each read works on a brief copy of each shard, so running processes are included. An entry that several
    of them hold is returned once for each.
    """

    unread: Sequence[str] = ()
    """The shards that the last read had to leave out, and why."""

    def exists(self) -> bool:
        return (self.path / MARKER).exists()

    def is_under_sudo(self) -> bool:
        """Root, in another's cache. The engine would make files that the owner cannot write."""
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        return is_root and self.exists() and (self.path / MARKER).stat().st_uid != 0

    def open(self, space: VectorSpace | None = None) -> None:
        if not self.exists():
            raise Unavailable(f"There is no cache in {self.path}")
        self._attach(space)

    def get(self, ids: Sequence[str]) -> list[Entry]:
        found = [schema.decode(payload) for points in self._copies() for payload in points.retrieve(ids)]
        self._catch_up()
        return [entry for entry in found if not self.revoked(entry)]

    def scan(self, selector: Selector, *, vectors: bool = False) -> Iterator[Entry]:
        for points in self._copies():
            yield from self._scan(points.page, selector, vectors)

    def count(self) -> int:
        return sum(1 for _ in self.scan(Selector()))

    def count_hit(self) -> int:
        return sum(entry.hits > 0 for entry in self.scan(Selector()))

    def most_hit(self, limit: int) -> list[Entry]:
        return rank_by_hits(self, (entry for entry in self.scan(Selector()) if entry.hits), limit)

    def _copies(self) -> Iterator[EdgePoints]:
        self._catch_up()
        self.unread = unread = []
        for place in Place.all(self._connected()[0].path):
            with ExitStack() as cleanup:
                try:
                    points = self._copy(place, cleanup)
                except (Unavailable, OSError) as error:
                    unread.append(f"{place.path} could not be read: {error}")
                    continue
                if points:
                    yield points

    def _copy(self, place: Place, cleanup: ExitStack) -> EdgePoints | None:
        folder, journal = self._connected()
        copy = place.new_data()  # inside the shard, where `clear` and the next owner find what a crash leaves
        cleanup.callback(files.remove, copy)
        with place.gate():
            current = place.current()
            if current is None or current[1] != journal.epoch:
                return None
            optimizer.copy_shard(current[0], copy, files.RESERVE)
        return cleanup.enter_context(closing(EdgePoints(copy, folder.identity)))

    def _erase(self, where: schema.Where) -> None:
        """In the idle shards. Running processes erase their own."""
        if self.is_under_sudo():
            return
        folder, journal = self._connected()
        for place in Place.all(folder.path):
            with (
                suppress(Unavailable, OSError),
                closing(Shard(place, folder.identity, journal.epoch)) as shard,
                place.gate(),
            ):
                shard.points.erase(where)

    def _holding(self) -> AbstractContextManager[Shard]:
        raise SemcacheError("WholeFolder holds no shard. Use EmbeddedStore to write or search")

    def flush(self) -> None:
        """Invalidations and notes are durable as they are made."""


def rank_by_hits(store: Store, entries: Iterable[Entry], limit: int) -> list[Entry]:
    """The most hit of these entries, each once, with the hits of all its copies."""
    hits = Counter[str]()
    for entry in entries:
        hits[entry.id] += entry.hits
    most = dict(hits.most_common(limit))
    copies = store.get(list(most)) if most else []
    latest = {entry.id: entry for entry in sorted(copies, key=lambda entry: entry.expires_at)}
    return [replace(latest[id_], hits=total) for id_, total in most.items() if id_ in latest]
