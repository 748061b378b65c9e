"""What the cache asks of a store."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from semcache_core.entry import Entry, Neighbour, Selector, Vector, VectorSpace

Eviction = Literal["lru", "lfu"]


class Usage(NamedTuple):
    hits: int
    used_at: float


class Upkeep(NamedTuple):
    expired: int = 0
    evicted: int = 0
    unfinished: bool = False


@runtime_checkable
class Store(Protocol):
    """Safe to call from many threads and after a fork. Reads never return an invalidated entry."""

    local: bool
    """Calls never wait on a network, so they need no deadline and may run on an event loop."""

    @property
    def space(self) -> VectorSpace | None:
        """The embedder that the store remembers. None before `open`, and while it has none."""

    def open(self, space: VectorSpace | None) -> None:
        """Create or check the store; raises IncompatibleStore. May be called again, once `space` is known."""

    def get(self, ids: Sequence[str]) -> list[Entry]:
        """The entries that exist, expired ones too. Also learns of other processes' invalidations."""

    def search(
        self, scope: str, vector: Vector, *, limit: int, threshold: float, now: float, vectors: bool = False
    ) -> list[Neighbour]:
        """The scope's nearest unexpired entries at or above the threshold, best first."""

    def put(self, entries: Sequence[Entry]) -> None:
        """Insert or replace by id. Entries are readable on return."""

    def touch(self, usage: Mapping[str, Usage]) -> None:
        """Add to entries' hit counts. Unknown ids are ignored."""

    def scan(self, selector: Selector, *, vectors: bool = False) -> Iterator[Entry]:
        """The selected entries, in no order and in bounded memory."""

    def count(self) -> int:
        """How many entries are stored."""

    def count_hit(self) -> int:
        """How many of them have been hit."""

    def most_hit(self, limit: int) -> list[Entry]:
        """The entries with the most hits, most first. Those never hit are left out."""

    def invalidate(self, selector: Selector) -> None:
        """Revoke, for every process, the selected entries started before now, even if not yet written."""

    def revoked(self, entry: Entry, **changes: Any) -> bool:
        """Whether an invalidation known at the last read covers this entry, so changed. No network."""

    def maintain(self, now: float, max_entries: int, eviction: Eviction) -> Upkeep:
        """One short step of purging, eviction, indexing and reclaiming disk."""

    def write_note(self, name: str, note: Mapping[str, Any] | None) -> None:
        """Keep (None: drop) a JSON document that every process can read. Notes hold no prompt text."""

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        """The notes whose names start with `prefix`."""

    def clear(self) -> list[str]:
        """Revoke and erase all entries and notes. Returns what could not be erased yet, in words."""

    def flush(self) -> None:
        """Make every write so far durable."""

    def close(self) -> None:
        """Flush and release. Closing twice is harmless."""
