"""How entries look in Qdrant, embedded or served: payloads, indexes and filters.

Filters are written in the JSON form of Qdrant's REST API. Each engine translates that.
"""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, NamedTuple, TypeAlias

from xxhash import xxh3_64_hexdigest

from semcache_core.entry import Entry, Selector

Payload: TypeAlias = dict[str, Any]
Where: TypeAlias = dict[str, Any]

# Strict mode refuses to filter or order by any other field. Only `scope` gets graph links.
INDEXES = {
    "scope": "keyword",
    "tags": "keyword",
    "started_at": "float",
    "expires_at": "float",
    "used_at": "float",
    "rank": "integer",
}
# No graph across scopes (m=0), since no search crosses one.
HNSW: dict[str, Any] = {"m": 0, "payload_m": 16, "ef_construct": 100, "full_scan_threshold": 1500}
SEARCH_BREADTH = 40

# A tag's first letter says what it is a digest of.
TAGGED = {"e": "id", "q": "question", "t": "tenant", "u": "user", "m": "model", "r": "route"}
DOCUMENT = "d"

INTERNAL = "internal"
"""The tag of the points on a server that are not entries: the journal and the notes."""

_STORED = [
    (field.name, field.default) for field in fields(Entry) if field.name not in ("vector", "documents")
]


class Point(NamedTuple):
    id: str
    vector: list[float] | None
    payload: Payload


def tag(kind: str, value: str) -> str:
    """Stands for a value in filters and in the journal. A collision can only revoke too much."""
    return kind + xxh3_64_hexdigest(value.encode("utf-8", "surrogatepass"))


def version_tag(document: str, version: str) -> str:
    return tag("v", tag(DOCUMENT, document) + version)


def selector_tags(selector: Selector) -> tuple[tuple[str, ...], str]:
    """The tags a selected entry has, and the one it lacks ("" for none)."""
    values = {kind: getattr(selector, "entry" if name == "id" else name) for kind, name in TAGGED.items()}
    values[DOCUMENT] = selector.document
    tags = tuple(tag(kind, value) for kind, value in values.items() if value is not None)
    if selector.keep_version is None:
        return tags, ""
    if selector.document is None:
        raise ValueError("keep_version needs the document that it is a version of")
    return tags, version_tag(selector.document, selector.keep_version)


def encode(entry: Entry) -> Payload:
    """Fields at their default are left out, which makes every read cheaper."""
    payload = {name: value for name, default in _STORED if (value := getattr(entry, name)) != default}
    tags = [tag(kind, getattr(entry, name)) for kind, name in TAGGED.items()]
    if entry.documents:
        payload["documents"] = dict(entry.documents)
        for document, version in entry.documents.items():
            tags += tag(DOCUMENT, document), version_tag(document, version)
    times = {"started_at": float(entry.started_at), "expires_at": float(entry.expires_at)}
    return payload | times | usage(entry.hits, entry.used_at) | {"tags": tags}


def decode(payload: Payload) -> Entry:
    """Consumes the payload."""
    del payload["tags"], payload["rank"]
    return Entry(**payload)


def usage(hits: int, used_at: float) -> Payload:
    """`rank` orders by hits, then by recency, in one integer: Qdrant orders by a single field."""
    milliseconds = min(max(int(used_at * 1000), 0), 2**43 - 1)
    return {"hits": hits, "used_at": float(used_at), "rank": min(hits, 2**19) << 43 | milliseconds}


def equals(key: str, value: str) -> Where:
    return {"key": key, "match": {"value": value}}


def within(key: str, **bounds: float) -> Where:
    return {"key": key, "range": bounds}


def every(*conditions: Where) -> Where:
    return {"must": list(conditions)}


def tagged(tags: Iterable[str], spared: str) -> Where:
    return {
        "must": [equals("tags", each) for each in tags],
        "must_not": [equals("tags", spared)] if spared else [],
    }


def entries(where: Where) -> Where:
    return where | {"must_not": [*where.get("must_not", ()), equals("tags", INTERNAL)]}


def was_hit() -> Where:
    return every(within("rank", gte=float(1 << 43)))


def searchable(scope: str, now: float) -> Where:
    return every(equals("scope", scope), within("expires_at", gt=now))


def text_length(payloads: Iterable[Payload]) -> int:
    return sum([len(text) for payload in payloads for text in payload.values() if isinstance(text, str)])
