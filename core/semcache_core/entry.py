"""What a store holds, and how entries are picked out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"
"""Finite and of unit length, so a dot product is a cosine similarity."""

NEVER = 1e11
"""The expiry of an entry without a TTL. Payloads cannot hold infinity."""


@dataclass(slots=True, kw_only=True)
class Entry:
    """One question and its answer. Every string is valid Unicode."""

    id: str
    scope: str
    question: str
    value: str
    """The reply as JSON, in the adapter's own encoding."""
    text: str = ""
    """The reply as a judge or a person reads it."""
    chunks: str = ""
    """The recorded stream as JSON, if the reply was streamed."""
    structured: bool = False
    """The reply holds tool calls or structured output."""
    model: str = ""
    tenant: str = ""
    user: str = ""
    route: str = ""
    documents: Mapping[str, str] = field(default_factory=dict)
    """Source document ids and their versions ("" when unknown)."""
    input_tokens: int = 0
    output_tokens: int = 0
    model_seconds: float = 0.0
    started_at: float = 0.0
    """System time before generation began. An invalidation covers every entry started before it."""
    created_at: float = 0.0
    """This and the times below are read from the cache's own clock."""
    expires_at: float = NEVER
    used_at: float = 0.0
    hits: int = 0
    vector: "Vector | None" = field(default=None, repr=False, compare=False)
    """None keeps the entry out of searches. Only `Store.scan(vectors=True)` reads it back."""


class Neighbour(NamedTuple):
    entry: Entry
    similarity: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Selector:
    """The entries that meet every given condition. With none given, all entries."""

    entry: str | None = None
    question: str | None = None
    tenant: str | None = None
    user: str | None = None
    model: str | None = None
    route: str | None = None
    document: str | None = None
    keep_version: str | None = None
    """Spares the entries made from this version of `document`."""


@dataclass(frozen=True, slots=True)
class VectorSpace:
    """Tells embedders apart, even two functions of one name, by what they make of a fixed sentence."""

    name: str
    probe: tuple[float, ...]

    def same_as(self, other: "VectorSpace") -> bool:
        if self.name != other.name or len(self.probe) != len(other.probe):
            return False
        # Quantised models give slightly different vectors on different processors.
        return sum(a * b for a, b in zip(self.probe, other.probe, strict=True)) > 0.97
