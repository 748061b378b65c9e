"""What a store remembers about itself: its format version and its embedder."""

from dataclasses import dataclass
from typing import Any

from semcache_core.entry import VectorSpace
from semcache_core.errors import IncompatibleStore
from semcache_core.store.schema import tag

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Identity:
    space: VectorSpace | None = None
    vector: str = ""
    """Qdrant's name for the vectors. Each embedder gets its own, so not even a race can mix two."""

    @classmethod
    def of(cls, space: VectorSpace | None) -> "Identity":
        return cls(space, tag("v", repr((space.name, space.probe)))) if space else cls()

    @property
    def size(self) -> int:
        return len(self.space.probe) if self.space else 0

    def dump(self) -> dict[str, Any]:
        if self.space is None:
            return {"format": FORMAT}
        probe = [float(number) for number in self.space.probe]
        return {"format": FORMAT, "embedder": self.space.name, "probe": probe, "vector": self.vector}

    @classmethod
    def load(cls, stored: Any, place: str) -> "Identity":
        if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
            raise IncompatibleStore(
                f"{place} holds something other than a semcache store. It was left untouched: "
                "give the cache a folder or collection of its own."
            )
        if stored["format"] > FORMAT:
            raise IncompatibleStore(
                f"{place} has format {stored['format']}, and this version reads up to {FORMAT}. "
                "Upgrade semcache-qdrant, or use another folder or collection."
            )
        if "embedder" not in stored:
            return cls()
        return cls(VectorSpace(stored["embedder"], tuple(stored["probe"])), stored["vector"])

    def serving(self, space: VectorSpace | None, place: str) -> "Identity":
        """This identity if it suits the embedder, or a new one if the store had no embedder yet."""
        if space is None or (self.space and self.space.same_as(space)):
            return self
        if self.space is None:
            return Identity.of(space)
        other = "a different embedder of that name" if space.name == self.space.name else repr(space.name)
        raise IncompatibleStore(
            f"{place} was made with the embedder {self.space.name!r}, whose vectors cannot be compared with "
            f"those of {other}. Use the first embedder, or another folder or collection."
        )
