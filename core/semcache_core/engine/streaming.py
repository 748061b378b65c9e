"""Records a stream on its way from the model, and plays it back."""

import json
import time
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any, Generic, Self

from semcache_core.engine.pipeline import Pipeline
from semcache_core.entry import Entry
from semcache_core.lookup import Lookup
from semcache_core.reply import Chunk, Mark, StreamCodec

MAX_CHUNKS = 50_000
LONGEST_PAUSE = 1.0


class Recording(Generic[Chunk]):
    """Stores the stream only if the block around it runs to its end."""

    def __init__(self, pipeline: Pipeline, lookup: Lookup, codec: StreamCodec[Chunk]) -> None:
        self._pipeline, self._lookup, self._codec = pipeline, lookup, codec
        self._mark = lookup.mark()
        self._chunks: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None and not self._lookup.settled:
            self._pipeline.save(self._lookup, self._codec.reply, self._chunks)
        self._pipeline.abandon(self._lookup)

    def add(self, chunk: Chunk) -> Chunk:
        if self._lookup.settled:
            return chunk
        now = time.perf_counter()
        # The wait for the first chunk is what a cache is there to save.
        pause = min(now - (self._lookup.last_chunk_at or now), LONGEST_PAUSE)
        self._lookup.last_chunk_at = now
        try:
            self._chunks.append((round(pause, 3), self._codec.record(chunk, self._mark)))
        except Exception as error:
            self._give_up(self._pipeline.reason_for(error, "adapter"))
        if len(self._chunks) > MAX_CHUNKS:
            self._give_up("oversized")
        return chunk

    def _give_up(self, reason: str) -> None:
        self._chunks.clear()
        self._pipeline.abandon(self._lookup, reason)


def replay(codec: StreamCodec[Chunk], paced: bool, entry: Entry, mark: Mark) -> Iterator[tuple[float, Chunk]]:
    """Each chunk, with the pause to leave before it."""
    recorded = json.loads(entry.chunks) if entry.chunks else []
    chunks = codec.replay(json.loads(entry.value), [delta for _, delta in recorded] or None, mark)
    pauses = [pause for pause, _ in recorded] if paced else []
    return zip(chain(pauses, repeat(0.0)), chunks, strict=False)
