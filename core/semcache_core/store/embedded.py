"""The default store: Qdrant Edge in a folder, with a shard for each process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from semcache_core.entry import Entry, Neighbour, Selector, Vector, VectorSpace
from semcache_core.errors import Unavailable
from semcache_core.store import files, schema
from semcache_core.store.base import BaseStore, trim
from semcache_core.store.edge import Damaged, EdgePoints
from semcache_core.store.folder import Folder, folder_at
from semcache_core.store.journal import Journal
from semcache_core.store.protocol import Eviction, Upkeep
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.shard import Place

T = TypeVar("T")


class EmbeddedStore(BaseStore):
    local = True

    def __init__(self, path: str | os.PathLike[str] = ".semcache") -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder: Folder | None = None
        self._wanted: VectorSpace | None = None
        self._checked_journal: Journal | None = None
        self._revocations = Revocations()

    @property
    def space(self) -> VectorSpace | None:
        return self._folder.identity.space if self._folder else None

    def open(self, space: VectorSpace | None) -> None:
        self._attach(space)
        with self._writing():
            pass

    def _attach(self, space: VectorSpace | None) -> None:
        folder = self._folder = self._folder or folder_at(self.path)
        with folder.lock:
            folder.users.add(self)
        self._revocations = folder.revocations
        self._wanted = space or self._wanted
        self._checked_journal = None
        self._connected()

    def _connected(self) -> tuple[Folder, Journal]:
        """Reconnects after a failure, checking the embedder again: it may be another store by now."""
        folder = self._folder
        if folder is None:
            raise Unavailable(f"The store in {self.path} is not open")
        journal = folder.journal
        if journal is None or journal is not self._checked_journal:
            journal = self._checked_journal = folder.connect(self._wanted)
        return folder, journal

    def _in_place(self) -> tuple[Folder, Journal]:
        if self._checked_journal and not self._checked_journal.is_in_place():
            self._checked_journal = None
        return self._connected()

    def _writing(self) -> AbstractContextManager[EdgePoints]:
        folder, journal = self._in_place()
        return folder.writing(journal)

    def _catch_up(self) -> None:
        folder, journal = self._connected()
        if journal.has_news():
            folder.catch_up(journal)

    def _read(self, read: Callable[..., T], *arguments: Any) -> T:
        folder, journal = self._connected()
        if journal.has_news():
            folder.catch_up(journal)
        if points := folder.points:
            try:
                return read(points, *arguments)
            except Unavailable as error:
                if isinstance(error, Damaged):
                    folder.set_aside(points, error)
                elif points is folder.points:
                    raise
        # There is no shard yet, or it was replaced during the read.
        with self._writing() as points:
            return read(points, *arguments)

    def get(self, ids: Sequence[str]) -> list[Entry]:
        revoked = self._revocations.cover
        found = self._read(EdgePoints.retrieve, ids)
        return [entry for payload in found if not revoked(entry := schema.decode(payload))]

    def search(
        self, scope: str, vector: Vector, *, limit: int, threshold: float, now: float, vectors: bool = False
    ) -> list[Neighbour]:
        self._connected()
        question = self._checked(vector), limit, threshold, vectors
        # Filtering on expiry triples the cost, and matters only until the next purge. So try without.
        found = self._read(EdgePoints.nearest, schema.every(schema.equals("scope", scope)), *question)
        if any(point.payload["expires_at"] <= now for point, _ in found):
            found = self._read(EdgePoints.nearest, schema.searchable(scope, now), *question)
        return self._neighbours(found)

    def scan(self, selector: Selector, *, vectors: bool = False) -> Iterator[Entry]:
        return self._scan(lambda *page: self._read(EdgePoints.page, *page), selector, vectors)

    def count(self) -> int:
        with self._writing() as points:
            while self._erase_revoked(points):
                pass
            return points.count()

    def _record(self, rule: Rule) -> None:
        self._in_place()[1].record(rule)

    def maintain(self, now: float, max_entries: int, eviction: Eviction) -> Upkeep:
        with self._writing() as points:
            if self._erase_revoked(points):
                return Upkeep(unfinished=True)
            return trim(points, now, max_entries, eviction)

    def _erase_revoked(self, points: EdgePoints) -> bool:
        """Delete a batch of what other processes have invalidated. True if there is more to do."""
        unerased = self._connected()[0].unerased
        rules = [unerased[index] for index in range(min(len(unerased), 32))]
        if rules:
            ids = points.first({"should": [rule.where() for rule in rules]}, points.batch)
            points.delete(list(ids))
            if len(ids) < points.batch:
                for _ in rules:
                    unerased.popleft()
        return bool(unerased)

    def write_note(self, name: str, note: Mapping[str, Any] | None) -> None:
        self._in_place()[1].write_note(name, note)

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        return self._in_place()[1].read_notes(prefix)

    def clear(self) -> list[str]:
        folder, journal = self._in_place()
        journal.clear()
        self._catch_up()
        left = []
        with folder.lock:
            folder.release_shard()
            for place in Place.all(folder.path):
                try:
                    claim = place.claim()
                except BlockingIOError:
                    left.append(
                        f"{place.path} is held by a running process, which erases it at its next step"
                    )
                    continue
                try:
                    place.erase()
                finally:
                    claim.release()
            for pattern in "damaged-*", "erasing-*":
                for path in folder.path.glob(pattern):
                    files.remove(path)
        return left

    def flush(self) -> None:
        if self._folder and self._folder.points:
            with self._writing() as points:
                points.flush()

    def close(self) -> None:
        folder = self._folder
        if folder is None:
            return
        with folder.lock:
            self._folder = self._checked_journal = None
            folder.users.discard(self)
            if not folder.users:
                folder.release()
