"""The store, embedder and verifier that the options name, each behind its breaker."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from semcache_core.engine.faults import Breaker, Faults, Outage
from semcache_core.entry import Vector, VectorSpace
from semcache_core.errors import Unavailable
from semcache_core.models import as_embedder, as_verifier
from semcache_core.options import Options
from semcache_core.store import EmbeddedStore, ServerStore
from semcache_core.store.protocol import Store

T = TypeVar("T")

DEFAULT_PATH = Path(".semcache")
PROBE = "How long does it take to get a refund?"
"""Stores remember their embedder by this sentence's vector, so it is part of the format."""

_NO_SUCH_ENTRY = "00000000-0000-0000-0000-000000000000"


class Backends:
    def __init__(self, options: Options, faults: Faults) -> None:
        semantic = options.mode in ("on", "shadow") and options.embedder is not None
        self.store = _store(options)
        self.embedder = as_embedder(options.embedder) if semantic else None
        self.verifier = as_verifier(options.verifier) if semantic and options.verifier is not None else None
        self.space: VectorSpace | None = None
        self._opened: list[VectorSpace | None] = []

        def breaker(part: str, local: bool, connect: Callable[[], None], without: str) -> Breaker:
            deadline = None if local else options.timeout
            return Breaker(
                part, connect, deadline=deadline, without=without, faults=faults, clock=options.clock
            )

        local_embedder, local_verifier = (getattr(m, "local", False) for m in (self.embedder, self.verifier))
        self.reads = breaker("store", self.store.local, self._connect_store, "calls go straight to the model")
        self.searches = breaker("search", self.store.local, self._try_search, "only exact repeats hit")
        self._embeds = breaker("embedder", local_embedder, self._load_embedder, "only exact repeats hit")
        self._verifies = breaker("verifier", local_verifier, self._load_verifier, "reworded questions miss")
        # Apart from reads, so that a full disk does not stop hits. It has no deadline, as no request
        # waits on a write, and no thread can be started at exit.
        self._writes = breaker("store writer", True, self.open_store, "new answers are not stored")

    def start(self) -> None:
        if self.embedder:
            self._embeds.start()
        self.reads.start()
        # Without an embedder the verifier waits for its first use, so that one outage is reported once.
        if self.verifier and self.space:
            self._verifies.start()

    def open_store(self) -> None:
        space = self.space
        self.store.open(space)
        self._opened = [space]

    def ready_store(self) -> Store:
        """The store for work that must raise rather than fail open."""
        if not self._opened:
            self.open_store()
        return self.store

    def write(self, step: Callable[..., T], *args: object) -> T:
        if not self.reads.is_closed():
            raise Outage("store")
        return self._writes.call(step, *args)

    def embed(self, text: str) -> Vector:
        assert self.embedder
        vector = self._embeds.call(self.embedder.embed, text)
        if self._opened != [self.space]:  # the embedder came up after the store, which has yet to check it
            self.reads.call(self.open_store)
        return vector

    def semantic_outage(self) -> str | None:
        return next(
            (f"{b.part} unavailable" for b in (self._embeds, self.searches) if not b.is_closed()), None
        )

    def verify(self, *arguments: Any) -> float:
        assert self.verifier
        return self._verifies.call(self.verifier.verify, *arguments)

    def _connect_store(self) -> None:
        self.open_store()
        self.store.get([_NO_SUCH_ENTRY])

    def _try_search(self) -> None:
        self.store.search("", self.embed(PROBE), limit=1, threshold=1.0, now=0.0)

    def _load_embedder(self) -> None:
        assert self.embedder
        self.embedder.load()
        space = VectorSpace(self.embedder.name, tuple(self.embedder.embed(PROBE).tolist()))
        if self.space and not self.space.same_as(space):
            raise Unavailable("it now gives other vectors than it did at start-up")
        self.space = self.space or space

    def _load_verifier(self) -> None:
        # A remote verifier is paid by the call, so real traffic is its only probe.
        if load := getattr(self.verifier, "load", None):
            load()


def _store(options: Options) -> Store:
    if options.store is not None:
        return options.store
    if options.url is None and options.client is None:
        return EmbeddedStore((options.path or DEFAULT_PATH).expanduser().absolute())
    given: dict[str, Any] = {
        "api_key": options.api_key and options.api_key.get_secret_value(),
        **{name: getattr(options, name) for name in ("client", "collection", "shards", "replicas")},
    }
    return ServerStore(options.url, **{name: value for name, value in given.items() if value is not None})
