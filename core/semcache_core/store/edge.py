"""One Qdrant Edge shard, and the only module that speaks to the engine.

No engine call releases the GIL, so each is kept to a small batch.
"""

import ctypes
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

import qdrant_edge as edge
from qdrant_edge import UpdateOperation as Update

from semcache_core.errors import Unavailable
from semcache_core.store import files, optimizer, schema
from semcache_core.store.base import batches
from semcache_core.store.identity import Identity
from semcache_core.store.schema import Payload, Point, Where

# ACORN keeps recall up when most of a scope has expired.
# Rescoring keeps similarities exact, although the graph is walked on int8 vectors.
_SEARCH = edge.SearchParams(
    hnsw_ef=schema.SEARCH_BREADTH,
    acorn=edge.AcornSearchParams(True),
    quantization=edge.QuantizationSearchParams(rescore=True),
)
# Mapped instead of read into memory: that loads a large shard ten times faster, and searches as fast.
_MAPPED = edge.Memory.Cold
_BULK = "wal/*", "segments/*/payload_storage/page*", "segments/*/vector_storage-v*/vectors/*"
_WRITE_BATCH = 64
_MOST_KNOWN, _LONGEST_KNOWN = 256, 20_000
_FLUSH_AFTER = 2000  # a flush pauses for longer the more it has to write
_NOT_THE_FILES = re.compile(
    "No space|quota|Read-only|Permission denied|not permitted|open files|allocate memory|out of memory"
    "|temporarily unavailable|Wrong input|Bad input|not initialized"
    "|dimension error|No point with id|vector name",
    re.IGNORECASE,
)


class Busy(Unavailable):
    """Another process has the shard."""


class Damaged(Unavailable):
    """The shard's files cannot be read."""


def _call(function: Any, *arguments: Any) -> Any:
    """The engine raises plain Exception, or a panic that is no Exception at all. Only the text tells why."""
    try:
        return function(*arguments)
    except BaseException as error:
        if type(error) is not Exception and type(error).__name__ != "PanicException":
            raise
        text = str(error)
        kind = Busy if "WouldBlock" in text else Unavailable if _NOT_THE_FILES.search(text) else Damaged
        raise kind(f"Embedded Qdrant failed: {text}") from error


class EdgePoints:
    batch = 512
    _open: ClassVar["WeakSet[EdgePoints]"] = WeakSet()

    def __init__(self, path: Path, identity: Identity, *, create: bool = False) -> None:
        self.path = path
        self.changed: set[str] | None = None
        """While a copy is being rebuilt, the ids written since it was taken."""
        self.churn = 0
        """Points written or deleted since the last rebuild. Each is outside the graph, or wastes space."""
        self._moved: set[str] = set()
        self._unflushed = 0
        self._vector = ""
        self._known: dict[str, Payload] = {}
        files.require_room(path.parent)
        if create:
            self._shard = _call(edge.EdgeShard.create, str(path), _config())
        elif not any(path.glob("wal/*-*")):  # the engine would open it, and silently ignore some writes
            raise Damaged(f"{path} has lost its write-ahead log")
        else:
            self._shard = _call(edge.EdgeShard.load, str(path))
        self._open.add(self)
        with suppress(OSError, ValueError):
            self.churn = int((path / "churn").read_text())
        for field, kind in schema.INDEXES.items() if create else ():
            self._update(Update.create_field_index(field, _index(field, kind)), ())
        self.bind(identity)

    def bind(self, identity: Identity) -> None:
        if identity.vector != self._vector:
            self._update(Update.create_dense_vector(identity.vector, identity.size, edge.Distance.Cosine), ())
            self._vector = identity.vector

    def retrieve(self, ids: Sequence[str], fields: list[str] | bool = True) -> list[Payload]:
        return [record.payload for record in _call(self._shard.retrieve, ids, fields, False)]

    def payloads(self, ids: Sequence[str]) -> list[Payload]:
        """Asking the engine is a third of an exact hit's time, so the latest few are remembered."""
        known = self._known
        found = [payload for id in ids if (payload := known.get(id))]
        if len(found) < len(ids):
            found = self.retrieve(ids)
            if len(known) >= _MOST_KNOWN:
                known.clear()
            if schema.text_length(found) <= _LONGEST_KNOWN:
                known.update({payload["id"]: payload for payload in found})
        return [payload.copy() for payload in found]

    def nearest(
        self, where: Where, vector: list[float], limit: int, threshold: float, vectors: bool
    ) -> list[tuple[Point, float]]:
        request = edge.QueryRequest(
            limit=limit,
            query=edge.Query.Nearest(vector, using=self._vector),
            filter=_filter(where),
            score_threshold=threshold,
            with_payload=True,
            with_vector=vectors,
            params=_SEARCH,
        )
        return [(self._point(found), found.score) for found in _call(self._shard.query, request)]

    def points(self, ids: Sequence[str]) -> list[Point]:
        return [self._point(record) for record in _call(self._shard.retrieve, ids, True, True)]

    def page(self, where: Where, vectors: bool, offset: Any) -> tuple[list[Point], Any]:
        request = edge.ScrollRequest(offset, self.batch, _filter(where), True, vectors)
        records, offset = _call(self._shard.scroll, request)
        return [self._point(record) for record in records], offset

    def _point(self, record: Any) -> Point:
        payload = record.payload
        return Point(payload["id"], (record.vector or {}).get(self._vector), payload)

    def first(self, where: Where, limit: int, order: str = "", reverse: bool = False) -> dict[str, Any]:
        order_by = (
            edge.OrderBy(order, edge.Direction.Desc if reverse else edge.Direction.Asc) if order else None
        )
        request = edge.ScrollRequest(None, limit, _filter(where), False, False, order_by)
        return {str(record.id): record.order_value for record in _call(self._shard.scroll, request)[0]}

    def count(self, where: Where | None = None) -> int:
        if where:
            return int(_call(self._shard.count, edge.CountRequest(True, _filter(where))))
        return int(_call(self._shard.info).points_count)

    def upsert(self, points: Sequence[Point]) -> None:
        files.require_room(self.path, 8 * schema.text_length(point.payload for point in points))
        for some in batches(points, _WRITE_BATCH):
            made = [
                edge.Point(id, {self._vector: vector} if vector else {}, payload)
                for id, vector, payload in some
            ]
            self._update(Update.upsert_points(made), [point.id for point in some])
            self.churn += len(some)

    def amend(self, payloads: Mapping[str, Payload]) -> None:
        files.require_room(self.path)
        for id, payload in payloads.items():
            self._update(Update.set_payload([id], payload), [id])
        # The first change moves a point out of the graph. Later ones happen in place.
        self.churn += len(payloads.keys() - self._moved)
        self._moved.update(payloads)

    def delete(self, ids: Sequence[str]) -> None:
        for some in batches(ids, _WRITE_BATCH):
            files.require_room(self.path, -files.RESERVE // 2)
            self._update(Update.delete_points(list(some)), some)
            self._moved.difference_update(some)
            self.churn += len(some)

    def erase(self, where: Where) -> None:
        while ids := self.first(where, self.batch):
            self.delete(list(ids))

    def _update(self, operation: Any, ids: Sequence[str]) -> None:
        if self.changed is not None:
            self.changed.update(ids)
        self._unflushed += len(ids) or 1
        try:
            _call(self._shard.update, operation)
        finally:
            known = self._known.copy()  # so that a read from before this change lands in the old one
            for id in ids:
                known.pop(id, None)
            self._known = known
        if self._unflushed >= _FLUSH_AFTER:
            self.flush()

    def flush(self) -> None:
        if self._unflushed:
            files.require_room(self.path, -files.RESERVE // 2)
            # The bulk goes first, with the GIL released, which the engine's own flush does not do.
            for path in [path for pattern in _BULK for path in self.path.glob(pattern)]:
                optimizer.sync(path)
            _call(self._shard.flush)
            (self.path / "churn").write_text(str(self.churn))
            self._unflushed = 0

    def close(self) -> None:
        self._open.discard(self)
        self._known = {}
        while True:
            try:
                with suppress(Unavailable):
                    _call(self._shard.close)
                return
            except RuntimeError as error:
                if "borrowed" not in str(error):
                    raise
                time.sleep(0.001)  # a reader lost the GIL inside its call, and has yet to leave it

    @classmethod
    def disown_all(cls) -> None:
        while cls._open:
            cls._open.pop()._disown()

    def _disown(self) -> None:
        """In a forked child. The handle's destructor would flush stale state over the parent's files."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._shard))
        # The child's copy of the engine's lock would keep the shard closed after the parent has gone.
        with suppress(OSError), open(os.devnull) as nothing:  # noqa: PTH123
            log = (self.path / "wal").stat()
            for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
                with suppress(OSError):
                    if os.path.samestat(os.fstat(descriptor), log):
                        os.dup2(nothing.fileno(), descriptor, inheritable=False)


def _config() -> edge.EdgeConfig:
    return edge.EdgeConfig(
        # The engine wants a vector of some kind at creation, when the embedder may not be known.
        sparse_vectors={"unused": edge.EdgeSparseVectorParams()},
        hnsw_config=edge.HnswIndexConfig(**schema.HNSW, max_indexing_threads=1),
        optimizers=edge.EdgeOptimizersConfig(
            deleted_threshold=0.1,
            vacuum_min_vector_number=100,
            default_segment_number=1,
            indexing_threshold=100,
        ),
        quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8, 0.999),
        id_tracker_memory=_MAPPED,
        max_search_threads=1,
    )


def _index(field: str, kind: str) -> Any:
    if field == "scope":
        return edge.KeywordIndexParams(is_tenant=True, memory=_MAPPED)
    if kind == "integer":
        return edge.IntegerIndexParams(lookup=False, range=True, enable_hnsw=False, memory=_MAPPED)
    params = edge.KeywordIndexParams if kind == "keyword" else edge.FloatIndexParams
    return params(enable_hnsw=False, memory=_MAPPED)


def _filter(where: Where) -> edge.Filter | None:
    clauses: dict[str, Any] = {
        name: [_condition(each) for each in some] for name, some in where.items() if some
    }
    return edge.Filter(**clauses) if clauses else None


def _condition(condition: Where) -> Any:
    if "match" in condition:
        return edge.FieldCondition(condition["key"], match=edge.MatchValue(condition["match"]["value"]))
    if "range" in condition:
        return edge.FieldCondition(condition["key"], range=edge.RangeFloat(**condition["range"]))
    return _filter(condition)
