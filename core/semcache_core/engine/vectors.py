"""Gives neighbours their vectors, for the learner."""

from collections.abc import Callable

from semcache_core.entry import Neighbour, Vector
from semcache_core.process import Recent

MAX_VECTORS = 20_000


class KnownVectors(Recent[str, Vector]):
    """Reading vectors doubles a search's time. An id's vector never changes, so each is read once."""

    def __init__(self) -> None:
        super().__init__(MAX_VECTORS)
        self._met_strangers = False

    def around(self, search: Callable[..., list[Neighbour]]) -> list[Neighbour]:
        found = search(vectors=self._met_strangers)  # if the last search did, so will this one
        for entry, _ in found:
            if entry.vector is None:
                entry.vector = self.get(entry.id)
        if any(entry.vector is None for entry, _ in found):
            found = search(vectors=True)
        strangers = [entry for entry, _ in found if entry.id not in self]
        for entry in strangers:
            if entry.vector is not None:
                self.put(entry.id, entry.vector)
        self._met_strangers = bool(strangers)
        return found
