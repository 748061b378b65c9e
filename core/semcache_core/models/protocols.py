"""What the cache asks of the models it runs."""

from typing import Protocol, runtime_checkable

from semcache_core.entry import Vector


@runtime_checkable
class Embedder(Protocol):
    name: str
    """Stable across processes and machines. The store remembers it."""
    local: bool
    """Runs in this process in bounded time, so it needs no deadline."""

    def load(self) -> None:
        """Download and open whatever is needed. Calling it again is cheap."""

    def embed(self, text: str) -> Vector: ...

    def cannot_read(self, text: str) -> str | None:
        """Why this text's vector would not stand for its meaning (its language, its length), or None."""


@runtime_checkable
class Verifier(Protocol):
    def verify(self, a: str, b: str) -> float:
        """Confidence, from 0 to 1, that one answer serves both questions."""


class Judge(Protocol):
    def __call__(self, question: str, cached: str, fresh: str, /) -> bool:
        """Whether the cached answer would have done as well as the fresh one."""
