"""The store on a Qdrant server, cluster or Cloud, which any number of processes share."""

import inspect
import math
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from semcache_core.entry import Entry, Neighbour, Selector, Vector, VectorSpace
from semcache_core.errors import OptionError, Unavailable
from semcache_core.store import schema
from semcache_core.store.base import BaseStore, trim
from semcache_core.store.protocol import Eviction, Upkeep
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.server_journal import HEAD, ServerJournal

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

    from semcache_core.store.remote import Collection


def _is_sync_client(client: object) -> bool:
    upsert = getattr(client, "upsert", None)
    return hasattr(client, "init_options") and callable(upsert) and not inspect.iscoroutinefunction(upsert)


def _is_address(url: str) -> bool:
    try:
        return bool(re.fullmatch(r"https?://[^\s/]*[^\s/:](/\S*)?", url)) and urlsplit(url).port != 0
    except ValueError:
        return False


class ServerStore(BaseStore):
    """`shards` and `replicas` apply when the collection is created. A `client` stays yours to close."""

    local = False

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        client: "QdrantClient | None" = None,
        collection: str = "semcache",
        timeout: float = 15.0,
        shards: int | None = None,
        replicas: int | None = None,
    ) -> None:
        if (url is None) == (client is None):
            raise OptionError("Give either url= or client=, and not both")
        if client is not None and not _is_sync_client(client):
            raise OptionError(
                f"client= takes a QdrantClient, for async programs too, not {type(client).__name__}"
            )
        if client is not None and api_key is not None:
            raise OptionError("api_key= goes with url=. Give a client its key when you make it")
        if url is not None and not _is_address(url):
            raise OptionError("url= must be an address such as http://localhost:6333")
        # The HTTP client's own complaint would quote the key.
        if api_key and not re.fullmatch(r"[!-~]+( +[!-~]+)*", api_key):
            raise OptionError("The API key must be plain ASCII, with no line break or space around it")
        if not re.fullmatch(r"\w[\w. -]{0,254}", collection):
            raise OptionError(f"collection= takes letters, digits, '_', '-' and '.', not {collection!r}")
        for name, number in ("timeout", timeout), ("shards", shards), ("replicas", replicas):
            if number is not None and not 0 < number < math.inf:
                raise OptionError(f"{name}= must be above zero, not {number!r}")
        self._url, self._api_key, self._given = url, api_key, client
        self._name, self._timeout, self._layout = collection, math.ceil(timeout), (shards, replicas)
        self._wanted: VectorSpace | None = None
        self._is_open = self._forked = False
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._link: tuple[Collection, ServerJournal] | None = None
        self._revocations = Revocations()

    @property
    def space(self) -> VectorSpace | None:
        return self._link[0].identity.space if self._link else None

    def open(self, space: VectorSpace | None) -> None:
        self._wanted, self._is_open = space, True
        self._linked()[0].ready = False
        self._catch_up()

    def exists(self) -> bool:
        """Whether the collection is there. Creates nothing, and needs no `open`."""
        return self._linked()[0].exists()

    def _linked(self) -> "tuple[Collection, ServerJournal]":
        self._notice_fork()
        with self._lock:
            link = self._link = self._link or self._connect()
            return link

    def _connected(self) -> "tuple[Collection, ServerJournal]":
        """Connects, and recreates a lost collection, on whichever call first finds it needed."""
        if not self._is_open:
            raise Unavailable(f"The store on the collection {self._name!r} is not open")
        link = self._linked()
        if not link[0].ready:
            link[0].prepare(self._wanted, *self._layout)
        return link

    def _connect(self) -> "tuple[Collection, ServerJournal]":
        from semcache_core.store import remote

        if self._given is None:
            client = remote.connect(str(self._url), self._api_key, self._timeout)
        else:
            client = remote.reconnect(self._given) if self._forked else self._given
        collection = remote.Collection(client, self._name)
        return collection, ServerJournal(collection, self._revocations)

    def _writing(self) -> "AbstractContextManager[Collection]":
        return nullcontext(self._connected()[0])

    _tidied = _writing  # an invalidation has erased its entries by the time it returns

    def _catch_up(self) -> None:
        self.get([])

    def _record(self, rule: Rule) -> None:
        self._connected()[1].record(rule)

    def get(self, ids: Sequence[str]) -> list[Entry]:
        collection, journal = self._connected()
        found = journal.follow(collection.retrieve([*ids, HEAD]))
        return [entry for payload in found if not self.revoked(entry := schema.decode(payload))]

    def search(
        self, scope: str, vector: Vector, *, limit: int, threshold: float, now: float, vectors: bool = False
    ) -> list[Neighbour]:
        collection, journal = self._connected()
        found, head = collection.nearest(
            schema.searchable(scope, now), self._checked(vector), limit, threshold, vectors, HEAD
        )
        journal.follow(head)
        return self._neighbours(found)

    def scan(self, selector: Selector, *, vectors: bool = False) -> Iterator[Entry]:
        collection = self._connected()[0]
        return self._scan(
            lambda where, *rest: collection.page(schema.entries(where), *rest), selector, vectors
        )

    def maintain(self, now: float, max_entries: int, eviction: Eviction) -> Upkeep:
        """The server builds its own graph and reclaims its own disk."""
        return trim(self._connected()[0], now, max_entries, eviction)

    def write_note(self, name: str, note: Mapping[str, Any] | None) -> None:
        self._connected()[1].write_note(name, note)

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        return self._connected()[1].read_notes(prefix)

    def clear(self) -> list[str]:
        self.invalidate(Selector())
        self._connected()[1].erase_notes()
        return [f"the Qdrant server keeps deleted text in its files until it compacts {self._name!r}"]

    def flush(self) -> None:
        """Every write has already waited for the server's log."""

    def close(self) -> None:
        self._notice_fork()
        link, self._link, self._is_open = self._link, None, False
        if link and link[0].client is not self._given:
            link[0].client.close()

    def _notice_fork(self) -> None:
        """On a connection shared with its parent, a child could read the parent's reply."""
        if self._pid != os.getpid():
            self._inherited = self._link  # kept, because closing it takes locks that the fork may have frozen
            self._lock, self._revocations.lock = threading.Lock(), threading.RLock()
            self._link, self._forked, self._pid = None, True, os.getpid()
