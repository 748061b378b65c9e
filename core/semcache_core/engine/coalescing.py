"""Lets identical concurrent misses wait for one model call."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field

from semcache_core.lookup import Lookup
from semcache_core.process import Recent, now_and_after_fork

MAX_LEASES = 10_000
STALL = 2.0

leading: ContextVar[tuple[Lookup, ...]] = ContextVar("semcache_leading", default=())
"""The misses whose model call this code is part of, on whatever thread or task."""


@dataclass(slots=True)
class Lease:
    holder: Lookup
    task: object
    deadline: float
    thread: int = field(default_factory=threading.get_ident)
    released: Future[None] = field(default_factory=Future)

    def remaining(self) -> float:
        # A stream's reader may have walked away without closing it.
        stalls_at = (self.holder.last_chunk_at or math.inf) + STALL
        return max(0.0, min(self.deadline, stalls_at) - time.perf_counter())

    def waits(self, patience: float) -> Iterator[float]:
        """Time-outs to wait for `released`, until it is or there is no point."""
        give_up_at = time.perf_counter() + patience
        while (
            not self.released.done()
            and (remaining := min(self.remaining(), give_up_at - time.perf_counter())) > 0
        ):
            yield min(remaining, STALL)


class Leases:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._held: Recent[str, Lease] = Recent(MAX_LEASES)
        self._lock = threading.Lock()
        self.just_released: Recent[str, None] = Recent(1000)

    def claim(self, id_: str, lookup: Lookup, task: "asyncio.Task[object] | None") -> Lease | None:
        """Take the lease, or return the one to wait for. `task` is None for a caller that would block."""
        with self._lock:
            lease = self._held.get(id_)
            if lease is None or not lease.remaining():
                self._held.put(id_, Lease(lookup, task, time.perf_counter() + self._timeout))
                return None
        same_thread = lease.thread == threading.get_ident()
        is_own = same_thread and (task is None or lease.task in (task, None))
        return None if is_own or lease.holder in leading.get() else lease

    def release(self, id_: str, lookup: Lookup) -> None:
        # No lock: the collector may end an abandoned stream while this thread is inside `claim`.
        lease = self._held.get(id_)
        if lease and lease.holder is lookup:
            self.just_released.put(id_, None)
            self._held.pop(id_, None)
            lease.released.set_result(None)
