"""The record of one request's way through the cache."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from semcache_core.entry import Entry, Neighbour, Vector
from semcache_core.reply import Mark, Reply
from semcache_core.request import Request

Layer = Literal["exact", "semantic", "verified", "miss", "skipped"]


@dataclass(slots=True)
class Key:
    """Where a request belongs."""

    id: str
    scope: str
    question: str
    parts: Mapping[str, Any]
    """What the scope is a digest of, by name. It holds prompts and credentials: never store or log it."""
    canonical: str
    """The same as JSON, as it was when digested. The caller may change its own objects during the call."""
    span: tuple[int, int] | None
    """Where the question is in the message. None if it was not found, and the whole message stands for it."""

    def shared_text(self) -> str:
        """The text that whoever hits this entry has sent too."""
        return "\n".join(_strings(json.loads(self.canonical)))


@dataclass(slots=True, eq=False)
class Lookup:
    request: Request
    started_at: float
    """System time, to compare with invalidations."""
    now: float
    """The cache's clock."""
    key: Key | None = None
    layer: Layer = "miss"
    """What the cache decided. See `served` for what the caller got."""
    reason: str = ""
    """A short fixed label, free of prompt text."""
    detail: str = ""
    """The reason in full. It may quote the questions."""
    match: Neighbour | None = None
    """The entry that matched or, on a miss, the nearest one refused."""
    withheld: Literal["shadow", "audit"] | None = None
    """Why a match was not served."""
    response: Any = None
    """On a hit, the fresh response for the caller."""
    vector: "Vector | None" = None
    barred: bool = False
    """A match for this question once proved wrong, so it is matched exactly from now on."""
    trial: Any = None
    """The learner's record of its decision."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Time by stage: exact, wait, embed, search, decide, model, write."""
    returned_at: float = 0.0
    """The performance counter when the lookup was handed back, to time the model."""
    last_chunk_at: float | None = None
    """The performance counter when a stream from the model last moved."""
    reply: Reply | None = None
    """The model's answer, unless it failed or could not be read."""
    stored: Entry | None = None
    refusal: str | None = None
    """Why the answer was not stored."""
    settled: bool = False

    @property
    def matched(self) -> bool:
        return self.layer not in ("miss", "skipped")

    @property
    def served(self) -> bool:
        return self.withheld is None and self.matched

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start

    def mark(self) -> Mark:
        if self.match and self.served:
            entry, similarity = self.match
            return _mark(self.layer, self.reason, entry.id, similarity, entry.question)
        if self.key is None or self.layer == "skipped":
            return _mark("skipped", self.reason)
        if self.refusal:
            return _mark("miss", f"not stored: {self.refusal}")
        return _mark("miss", self.withheld or self.reason, self.key.id)


@dataclass(frozen=True, slots=True)
class Result:
    """What `get_or_create` returns. `entry_id` is None if the answer was neither found nor stored."""

    value: Any
    layer: Layer
    reason: str
    entry_id: str | None
    similarity: float | None
    matched_question: str | None


def _mark(
    layer: Layer,
    reason: str,
    id_: str | None = None,
    similarity: float | None = None,
    question: str | None = None,
) -> Mark:
    return {
        "layer": layer,
        "reason": reason,
        "entry_id": id_,
        "similarity": similarity,
        "matched_question": question,
    }


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, Mapping):
        yield from _strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
