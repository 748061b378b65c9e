"""One collection on a Qdrant server, and the only module that speaks to qdrant-client."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import httpx
from qdrant_client import QdrantClient, models

from semcache_core.entry import VectorSpace
from semcache_core.errors import IncompatibleStore, Unavailable
from semcache_core.store import schema
from semcache_core.store.identity import Identity
from semcache_core.store.schema import Payload, Point, Where, entries

_MAX_BODY = 16 * 2**20  # half of what a server accepts by default
_SEARCH = models.SearchParams(hnsw_ef=schema.SEARCH_BREADTH, acorn=models.AcornSearchParams(enable=True))


class Refused(Unavailable):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


def connect(url: str, api_key: str | None, timeout: int) -> QdrantClient:
    return QdrantClient(
        url=url.rstrip("/"),
        port=None if url.startswith("https://") else 6333,  # for an address that names none
        api_key=api_key,
        timeout=timeout,
        check_compatibility=False,
        # Without this, the client opens a connection for each request to localhost.
        limits=httpx.Limits(max_connections=100, max_keepalive_connections=32),
    )


def in_process(client: QdrantClient) -> bool:
    """Whether this is qdrant-client's local mode, which is not thread-safe and has no connections."""
    return client.init_options.get("location") == ":memory:" or client.init_options.get("path") is not None


def reconnect(client: QdrantClient) -> QdrantClient:
    return client if in_process(client) else QdrantClient(**client.init_options)


class Collection:
    def __init__(self, client: QdrantClient, name: str) -> None:
        self.client = client
        self.name = name
        self.identity = Identity()
        self.ready = False
        """False until prepared, and again once the server says that the collection is gone or changed."""
        self.batch = 512
        self._exact_counts = True
        self._turn = threading.Lock() if in_process(client) else nullcontext()

    def _call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            with self._turn:
                result = method(self.name, *arguments, **options)
        except Exception as error:  # REST, gRPC and local mode share no base class
            status = getattr(error, "status_code", None)
            if status in (400, 404) or "not found" in str(error).lower():
                self.ready = False
            raise Refused(f"Qdrant failed on the collection {self.name!r}: {error}", status) from error
        if getattr(result, "status", None) == "wait_timeout":
            raise Unavailable(f"Qdrant did not apply a write to the collection {self.name!r} in time")
        return result

    def exists(self) -> bool:
        return bool(self._call(self.client.collection_exists))

    def prepare(self, space: VectorSpace | None, shards: int | None, replicas: int | None) -> None:
        created = not self.exists() and self._create(space, shards, replicas)
        info = self._call(self.client.get_collection)
        if created and not info.config.metadata:
            raise IncompatibleStore(
                f"This Qdrant server is too old. Upgrade it to 1.18 or newer, and delete {self.name!r}."
            )
        place = f"The collection {self.name!r}"
        stored = Identity.load((info.config.metadata or {}).get("semcache"), place)
        identity = stored.serving(space, place)
        if identity != stored:
            dense = models.DenseVectorConfig(size=identity.size, distance=models.Distance.COSINE)
            if identity.vector not in (info.config.params.vectors or {}):
                self._call(
                    self.client.create_vector_name, identity.vector, models.DenseVectorNameConfig(dense=dense)
                )
            self._call(self.client.update_collection, metadata={"semcache": identity.dump()})
        # Whoever created the collection may have died before getting this far.
        for field, kind in schema.INDEXES.items():
            if field not in info.payload_schema and not in_process(self.client):
                self._call(self.client.create_payload_index, field, _index(field, kind))
        if (strict := info.config.strict_mode_config) and strict.enabled:
            self.batch = min(filter(None, (self.batch, strict.max_query_limit, strict.upsert_max_batchsize)))
            self._exact_counts = strict.search_allow_exact is not False
        self.identity, self.ready = identity, True

    def _create(self, space: VectorSpace | None, shards: int | None, replicas: int | None) -> bool:
        identity = Identity.of(space)
        vectors = (
            {identity.vector: models.VectorParams(size=identity.size, distance=models.Distance.COSINE)}
            if space
            else {}
        )
        try:
            self._call(
                self.client.create_collection,
                vectors_config=vectors,
                hnsw_config=models.HnswConfigDiff.model_validate(schema.HNSW),
                shard_number=shards,
                replication_factor=replicas,
                metadata={"semcache": identity.dump()},
            )
        except Refused:
            if self.exists():  # another process won the race
                return False
            raise
        return True

    def retrieve(self, ids: Sequence[str], fields: list[str] | bool = True) -> list[Payload]:
        return [record.payload for record in self._call(self.client.retrieve, list(ids), with_payload=fields)]

    def nearest(
        self, where: Where, vector: list[float], limit: int, threshold: float, vectors: bool, also: str
    ) -> tuple[list[tuple[Point, float]], list[Payload]]:
        """Reads the point `also` in the same request."""
        search = models.QueryRequest(
            query=models.NearestQuery(nearest=vector),
            using=self.identity.vector,
            filter=_filter(where),
            limit=min(limit, self.batch),
            score_threshold=threshold,
            params=None if in_process(self.client) else _SEARCH,
            with_vector=vectors,
            with_payload=True,
        )
        by_id = models.QueryRequest(
            filter=_filter({"must": [{"has_id": [also]}]}), limit=1, with_payload=True
        )
        found, extra = self._call(self.client.query_batch_points, [search, by_id])
        scored = [(self._point(point), point.score) for point in found.points]
        return scored, [point.payload for point in extra.points]

    def page(self, where: Where, vectors: bool, offset: Any) -> tuple[list[Point], Any]:
        """In order of id."""
        records, offset = self._call(
            self.client.scroll, _filter(where), self.batch, offset=offset, with_vectors=vectors
        )
        return [self._point(record) for record in records], offset

    def _point(self, record: Any) -> Point:
        return Point(str(record.id), (record.vector or {}).get(self.identity.vector), record.payload)

    def select(self, where: Where) -> list[Payload]:
        points, offset = self.page(where, False, None)
        while offset is not None:
            more, offset = self.page(where, False, offset)
            points += more
        return [point.payload for point in points]

    def first(self, where: Where, limit: int, order: str = "", reverse: bool = False) -> dict[str, Any]:
        direction = models.Direction.DESC if reverse else models.Direction.ASC
        records, _ = self._call(
            self.client.scroll,
            _filter(entries(where)),
            min(limit, self.batch),
            order_by=models.OrderBy(key=order, direction=direction) if order else None,
            with_payload=[order] if order else False,
        )
        return {str(record.id): (record.payload or {}).get(order) for record in records}

    def count(self, where: Where | None = None) -> int:
        return int(
            self._call(self.client.count, _filter(entries(where or {})), exact=self._exact_counts).count
        )

    def upsert(self, points: Sequence[Point]) -> None:
        size = 6 * schema.text_length(point.payload for point in points)  # JSON's worst case, in bytes
        if len(points) > 1 and size > _MAX_BODY:
            self.upsert(points[: len(points) // 2])
            self.upsert(points[len(points) // 2 :])
            return
        name = self.identity.vector
        made = [
            models.PointStruct(id=id, vector={name: vector} if vector else {}, payload=payload)
            for id, vector, payload in points
        ]
        self._call(self.client.upsert, made, wait=True)

    def amend(self, payloads: Mapping[str, Payload]) -> None:
        changes = [
            models.SetPayloadOperation(set_payload=models.SetPayload(payload=payload, points=[id]))
            for id, payload in payloads.items()
        ]
        try:
            if changes:
                self._call(self.client.batch_update_points, changes, wait=True)
        except Refused as error:
            if error.status != 404:  # an entry was deleted meanwhile, and a few hit counts are no loss
                raise

    def delete(self, ids: Sequence[str]) -> None:
        if ids:
            self._call(self.client.delete, models.PointIdsList(points=list(ids)), wait=True)

    def erase(self, where: Where) -> None:
        self.erase_any(entries(where))

    def erase_any(self, where: Where) -> None:
        self._call(self.client.delete, models.FilterSelector(filter=_filter(where)), wait=True)


def _filter(where: Where) -> models.Filter:
    return models.Filter.model_validate(
        {name: conditions for name, conditions in where.items() if conditions}
    )


def _index(field: str, kind: str) -> Any:
    if field == "scope":
        return models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True)
    params: Any = {
        "keyword": models.KeywordIndexParams,
        "float": models.FloatIndexParams,
        "integer": models.IntegerIndexParams,
    }
    return params[kind](type=kind, enable_hnsw=False)
