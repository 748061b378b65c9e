"""A bounded queue of slow work, off the request path."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from semcache_core.engine.faults import Faults
from semcache_core.process import now_and_after_fork
from semcache_core.scope import uncached

MAX_WAITING = 1000
IDLE_SECONDS = 5.0


class Jobs:
    """Runs judges off the request path, one at a time. When they fall behind, new jobs are dropped."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._waiting: queue.Queue[Callable[[], None]] = queue.Queue(MAX_WAITING)
        self._running = threading.Lock()

    def add(self, job: Callable[[], None]) -> None:
        with suppress(queue.Full):
            self._waiting.put_nowait(job)
        self._start()

    def finish(self, patience: float) -> None:
        """Wait for all jobs, unless none finishes for `patience` seconds."""
        waiting = self._waiting
        with waiting.all_tasks_done:
            while left := waiting.unfinished_tasks:
                waiting.all_tasks_done.wait(patience)
                if waiting.unfinished_tasks >= left:
                    return

    def _start(self) -> None:
        if not self._waiting.empty() and self._running.acquire(blocking=False):
            threading.Thread(target=self._run, name="semcache-review", daemon=True).start()

    def _run(self) -> None:
        with uncached(), suppress(queue.Empty):
            while True:
                job = self._waiting.get(timeout=IDLE_SECONDS)
                with self._faults.in_background("judge"):
                    job()
                self._waiting.task_done()
        self._running.release()
        self._start()
