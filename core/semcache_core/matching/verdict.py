"""The outcome of asking whether a stored question is the same question."""

from dataclasses import dataclass
from typing import Literal

from semcache_core.entry import Neighbour


@dataclass(frozen=True, slots=True)
class Verdict:
    layer: Literal["semantic", "verified", "miss"]
    reason: str
    """A short label from a small fixed set, fit for a metric: "numbers", "below threshold"."""
    neighbour: Neighbour | None = None
    """The match or, on a miss, the nearest entry that was refused."""
    detail: str = ""
    """The reason as a sentence. It may quote the questions, so it is logged only on request."""
