"""The default store: Qdrant Edge in a folder, with a shard for each process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from semcache_core.entry import Entry, Neighbour, Selector, Vector, VectorSpace
from semcache_core.errors import Unavailable
from semcache_core.store import schema
from semcache_core.store.base import BaseStore, trim
from semcache_core.store.edge import Damaged, EdgePoints
from semcache_core.store.folder import Folder, folder_at, notice_fork
from semcache_core.store.journal import Journal
from semcache_core.store.protocol import Eviction, Upkeep
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.shard import Shard

T = TypeVar("T")


class EmbeddedStore(BaseStore):
    """Each process keeps its own entries. Invalidations and notes are shared by all on the folder."""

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
        with self._holding():
            pass

    def _attach(self, space: VectorSpace | None) -> None:
        self._folder = self._folder or folder_at(self.path)
        self._revocations = self._folder.revocations
        self._wanted, self._checked_journal = space, None
        self._connected()

    def _connected(self) -> tuple[Folder, Journal]:
        """Reconnects after a failure, checking the embedder again: it may be another store by now."""
        folder = self._folder
        if folder is None:
            raise Unavailable(f"The store in {self.path} is not open")
        if folder.pid != os.getpid():
            notice_fork()
        journal = folder.journal
        if journal is None or journal is not self._checked_journal:
            with folder.lock:
                journal = self._checked_journal = folder.connect(self._wanted)
                folder.users.add(self)
        return folder, journal

    def _checked_connection(self) -> tuple[Folder, Journal]:
        """Too slow for reads: also notices that the folder has been deleted."""
        folder, journal = self._connected()
        if not journal.is_sound():
            with folder.lock:
                journal = self._checked_journal = folder.connect(self._wanted)
        return folder, journal

    def _holding(self) -> AbstractContextManager[Shard]:
        folder, journal = self._checked_connection()
        return folder.holding(journal)

    @contextmanager
    def _writing(self) -> Iterator[EdgePoints]:
        with self._holding() as shard:
            self._connected()[0].serves = True
            yield shard.points

    def _catch_up(self) -> None:
        folder, journal = self._connected()
        if journal.has_news():
            folder.catch_up(journal)

    def _read(self, read: Callable[..., T], *arguments: Any) -> T:
        folder, journal = self._connected()
        if journal.has_news():
            folder.catch_up(journal)
        if shard := folder.shard:
            points = shard.points
            try:
                return read(points, *arguments)
            except (Unavailable, RuntimeError) as error:
                if isinstance(error, Damaged):
                    folder.set_aside(points, error)
                elif shard is folder.shard and points is shard.points:
                    raise
        # There is no shard yet, or it was replaced during the read.
        with self._holding() as shard:
            return read(shard.points, *arguments)

    def get(self, ids: Sequence[str]) -> list[Entry]:
        revoked = self._revocations.cover
        found = self._read(EdgePoints.payloads, ids)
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

    @contextmanager
    def _tidied(self) -> Iterator[EdgePoints]:
        with self._holding() as shard:
            while self._erase_revoked(shard.points):
                pass
            yield shard.points

    def _record(self, rule: Rule) -> None:
        folder, journal = self._checked_connection()
        with folder.errors():
            journal.record(rule)

    def _erase(self, where: schema.Where) -> None:
        with suppress(Unavailable):  # the entries are revoked already, and `maintain` will try again
            super()._erase(where)

    def maintain(self, now: float, max_entries: int, eviction: Eviction) -> Upkeep:
        with self._holding() as shard:
            folder = self._connected()[0]
            folder.serves = True
            # Revoked entries go first, or live ones would be evicted in their place.
            if any(not self._erase_revoked(shard.points) for _ in range(8)):
                upkeep = trim(shard.points, now, max_entries, eviction)
                if not upkeep.unfinished:
                    shard.tend(folder.identity)
                return upkeep
            return Upkeep(unfinished=True)

    def optimize(self) -> None:
        """Build the graph and reclaim disk now, as after a bulk load. Reads go on meanwhile; writes wait."""
        with self._holding() as shard:
            shard.optimize(self._connected()[0].identity)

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
        self._checked_connection()[1].write_note(name, note)

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        return self._checked_connection()[1].read_notes(prefix)

    def clear(self) -> list[str]:
        folder, journal = self._checked_connection()
        with folder.errors():
            journal.clear()
        self._catch_up()
        return folder.erase_shards()

    def flush(self) -> None:
        notice_fork()
        if self._folder and self._folder.shard:
            with self._holding() as shard:
                shard.points.flush()

    def close(self) -> None:
        notice_fork()
        folder = self._folder
        if folder is None:
            return
        with folder.lock:
            last = set(folder.users) <= {self}
            if last and folder.shard and folder.journal and folder.journal.is_in_place():
                # The engine flushes as it closes, so a failure here loses nothing.
                with suppress(Unavailable), folder.holding(folder.journal) as shard:
                    shard.points.flush()
                    if shard.is_mostly_waste():  # programs that never run long enough for a rebuild
                        shard.optimize(folder.identity)
            self._folder = self._checked_journal = None
            folder.users.discard(self)
            if last:
                folder.release()
