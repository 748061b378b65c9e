"""What adapters call: thin sync and async drivers around the pipeline's steps."""

import asyncio
import contextvars
import json
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec

from semcache_core.engine.coalescing import leading
from semcache_core.engine.pipeline import Decode, Pipeline
from semcache_core.engine.streaming import Recording, replay
from semcache_core.engine.warming import rehearsal
from semcache_core.entry import Entry
from semcache_core.lookup import Lookup
from semcache_core.process import now_and_after_fork
from semcache_core.reply import Chunk, Codec, Mark, Response, StreamCodec
from semcache_core.request import Request

P = ParamSpec("P")

STREAM_PATIENCE = 1.0
"""People stream to see the first word soon, so a stream waits no longer for an identical call."""


class Calls:
    """Use `call` or `stream` where the adapter can call the model.

    Where it cannot, use `lookup`; unless that is `served`, follow it with `save` or `abandon`.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.abandon = pipeline.abandon
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        # Not the loop's own executor, which the application may have filled with slow work.
        self._threads = ThreadPoolExecutor(32, "semcache-lookup")

    def describe(self, translate: Callable[P, Request], *args: P.args, **kwargs: P.kwargs) -> Request:
        """Run an adapter's translation. If it raises, the call goes to the model uncached."""
        try:
            return translate(*args, **kwargs)
        except Exception as error:
            return Request(uncacheable=self._pipeline.reason_for(error, "adapter"))

    def lookup(self, request: Request, codec: Codec[Any]) -> Lookup:
        return self._rehearsed(request, codec) or self._lookup(request, partial(_decode, codec))

    async def alookup(self, request: Request, codec: Codec[Any]) -> Lookup:
        return self._rehearsed(request, codec) or await self._alookup(request, partial(_decode, codec))

    def save(self, lookup: Lookup, response: Response, codec: Codec[Response]) -> None:
        self._pipeline.save(lookup, partial(codec.encode, response))
        try:
            codec.mark(response, lookup.mark())
        except Exception as error:
            self._pipeline.reason_for(error, "adapter")

    def call(
        self, request: Request, ask: Callable[[], Response], codec: Codec[Response]
    ) -> tuple[Response, Lookup]:
        lookup = self.lookup(request, codec)
        if lookup.served:
            return lookup.response, lookup
        with self._asking(lookup):
            response = ask()
            self.save(lookup, response, codec)
        return response, lookup

    async def acall(
        self, request: Request, ask: Callable[[], Awaitable[Response]], codec: Codec[Response]
    ) -> tuple[Response, Lookup]:
        lookup = await self.alookup(request, codec)
        if lookup.served:
            return lookup.response, lookup
        with self._asking(lookup):
            response = await ask()
            self.save(lookup, response, codec)
        return response, lookup

    def stream(
        self, request: Request, ask: Callable[[], Iterable[Chunk]], codec: StreamCodec[Chunk]
    ) -> Generator[Chunk, None, None]:
        lookup = self._lookup(request, self._replayer(request, codec), STREAM_PATIENCE)
        if lookup.served:
            for pause, chunk in lookup.response:
                if pause:
                    time.sleep(pause)
                yield chunk
            return
        with Recording(self._pipeline, lookup, codec) as recording:
            with _leading(lookup):
                chunks = iter(ask())
            try:
                for chunk in chunks:
                    yield recording.add(chunk)
            finally:
                if close := getattr(chunks, "close", None):
                    close()

    async def astream(
        self, request: Request, ask: Callable[[], Awaitable[AsyncIterable[Chunk]]], codec: StreamCodec[Chunk]
    ) -> AsyncGenerator[Chunk, None]:
        lookup = await self._alookup(request, self._replayer(request, codec), STREAM_PATIENCE)
        if lookup.served:
            for pause, chunk in lookup.response:
                if pause:
                    await asyncio.sleep(pause)
                yield chunk
            return
        with Recording(self._pipeline, lookup, codec) as recording:
            with _leading(lookup):
                chunks = await ask()
            try:
                async for chunk in chunks:
                    yield recording.add(chunk)
            finally:
                if close := getattr(chunks, "aclose", None):
                    await close()

    def _lookup(self, request: Request, decode: Decode, patience: float = math.inf) -> Lookup:
        steps = self._pipeline
        lookup = steps.begin(request)
        if lookup.layer == "miss":
            steps.try_exact(lookup)
        if lookup.layer == "miss":
            with self._unless_interrupted(lookup):
                if lease := steps.claim(lookup):
                    with lookup.timing("wait"):
                        for timeout in lease.waits(patience):
                            wait([lease.released], timeout)
                steps.try_meaning(lookup)
        return steps.conclude(lookup, decode)

    async def _alookup(self, request: Request, decode: Decode, patience: float = math.inf) -> Lookup:
        steps = self._pipeline
        lookup = steps.begin(request)
        if lookup.layer == "miss" and steps.exact_step_is_quick:
            steps.try_exact(lookup)
        elif lookup.layer == "miss":
            with self._unless_interrupted(lookup):
                await self._off_loop(steps.try_exact, lookup)
        if lookup.layer == "miss":
            with self._unless_interrupted(lookup):
                if lease := steps.claim(lookup, asyncio.current_task()):
                    with lookup.timing("wait"):
                        for timeout in lease.waits(patience):
                            await asyncio.wait([asyncio.wrap_future(lease.released)], timeout=timeout)
                await self._off_loop(steps.try_meaning, lookup)
        return steps.conclude(lookup, decode)

    async def _off_loop(self, step: Callable[[Lookup], None], lookup: Lookup) -> None:
        try:
            running = self._threads.submit(contextvars.copy_context().run, step, lookup)
        except RuntimeError:  # the main thread has ended, and pools take no more work
            step(lookup)
        else:
            await asyncio.wrap_future(running)

    def _replayer(self, request: Request, codec: StreamCodec[Any]) -> Decode:
        return partial(replay, codec, self._pipeline.route(request.scope).replay_pace == "recorded")

    def _rehearsed(self, request: Request, codec: Codec[Any]) -> Lookup | None:
        capture = rehearsal.get()
        return capture(request, codec) if capture else None

    @contextmanager
    def _unless_interrupted(self, lookup: Lookup) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abandon(lookup)
            raise

    @contextmanager
    def _asking(self, lookup: Lookup) -> Iterator[None]:
        with self._unless_interrupted(lookup), _leading(lookup):
            yield


@contextmanager
def _leading(lookup: Lookup) -> Iterator[None]:
    token = leading.set((*leading.get(), lookup))
    try:
        yield
    finally:
        leading.reset(token)


def _decode(codec: Codec[Any], entry: Entry, mark: Mark) -> Any:
    return codec.decode(json.loads(entry.value), mark)
