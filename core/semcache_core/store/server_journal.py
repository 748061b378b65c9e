"""Invalidations and notes on a server, kept as points without vectors beside the entries.

A writer stores its rule, then gives the rule's bucket a fresh token, then does the same to the head.
Every read fetches the head along with its entries, and reloads the changed buckets if the head changed.
No step reads before it writes or compares clocks, so any number of writers is safe.
"""

import json
import os
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_URL, UUID, uuid5

from xxhash import xxh3_64_digest

from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.schema import INTERNAL, Payload, Point, equals, every, tag, within

if TYPE_CHECKING:
    from semcache_core.store.remote import Collection

_BUCKETS = 128
_FLOOR = "bucket-floor"


def _id(name: str) -> str:
    return str(uuid5(NAMESPACE_URL, f"semcache:{name}"))


HEAD = _id("head")


class ServerJournal:
    def __init__(self, collection: "Collection", revocations: Revocations) -> None:
        self._collection = collection
        self._revocations = revocations
        self._head: str | None = None
        self._tokens: dict[str, str] = {}

    def follow(self, payloads: list[Payload]) -> list[Payload]:
        """Catch up if the head is among these and has changed. Returns the others."""
        for payload in payloads:
            if "token" in payload and payload["token"] != self._head:
                self._reload(payload["token"])
        return [payload for payload in payloads if "rank" in payload]

    def _reload(self, head: str) -> None:
        with self._revocations.lock:
            if head == self._head:
                return
            buckets = self._collection.select(every(equals("tags", "buckets")))
            tokens = {bucket["name"]: bucket["token"] for bucket in buckets}
            changed = [name for name, token in tokens.items() if self._tokens.get(name) != token]
            rules = self._collection.select(every({"key": "tags", "match": {"any": [*changed, _FLOOR]}}))
            self._revocations.add(Rule.parse(rule["key"], float(rule["before"])) for rule in rules)
            self._tokens, self._head = tokens, head

    def record(self, rule: Rule) -> None:
        # A rule's id sorts after those of all the rules it replaces. So a reader that is paging through
        # while they are deleted still meets either them or it.
        digest = xxh3_64_digest(rule.key.encode()) if rule.tags else b"\xff" * 8
        id = str(UUID(bytes=digest + struct.pack(">d", rule.before)))
        bucket = f"bucket-{digest[0] % _BUCKETS}" if rule.tags else _FLOOR
        same = tag("k", rule.key)
        self._write(
            id, ["rules", bucket, same], key=rule.key, before=repr(rule.before), started_at=rule.before
        )
        self._write(_id(bucket), ["buckets"], name=bucket, token=os.urandom(8).hex())
        self._write(HEAD, [], token=os.urandom(8).hex())
        # The margin keeps the new rule itself clear of rounding in the server's JSON parser.
        older = within("started_at", lt=rule.before - 1e-5)
        self._collection.erase_any(every(equals("tags", same if rule.tags else "rules"), older))

    def write_note(self, name: str, note: Mapping[str, Any] | None) -> None:
        if note is None:
            self._collection.delete([_id(f"note:{name}")])
        else:
            self._write(_id(f"note:{name}"), ["notes"], name=name, note=json.dumps(dict(note)))

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        notes = self._collection.select(every(equals("tags", "notes")))
        return {note["name"]: json.loads(note["note"]) for note in notes if note["name"].startswith(prefix)}

    def erase_notes(self) -> None:
        self._collection.erase_any(every(equals("tags", "notes")))

    def _write(self, id: str, tags: list[str], **payload: Any) -> None:
        self._collection.upsert([Point(id, None, {"tags": [INTERNAL, *tags], **payload})])
