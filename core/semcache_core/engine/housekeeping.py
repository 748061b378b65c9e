"""The background thread: queued writes, hit counts, purging, eviction and saving notes."""

import atexit
import multiprocessing.util
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from semcache_core.engine.backends import Backends
from semcache_core.engine.faults import Faults
from semcache_core.engine.write_behind import WriteBehind
from semcache_core.observe.observer import Observer
from semcache_core.options import Options
from semcache_core.process import now_and_after_fork

BATCHING_DELAY = 0.02
TICK = 1.0
TIDY_SERVER_EVERY = 10.0
TIDY_AFTER_WRITES = 256
SAVE_EVERY = 10.0


class Housekeeper:
    def __init__(
        self,
        options: Options,
        backends: Backends,
        queue: WriteBehind,
        observer: Observer,
        faults: Faults,
        notes: Callable[[], Mapping[str, Mapping[str, Any] | None]],
    ) -> None:
        self._options, self._queue, self._observer, self._faults = options, queue, observer, faults
        self._store, self._write, self._notes = backends.store, backends.write, notes
        self.closed = False
        self.orphaned = False
        """Set when the cache is garbage collected, which is no moment to take locks."""
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self.working = threading.RLock()
        self._starting = threading.Lock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._active = False

    def notice(self, *, write: bool = False) -> None:
        """The cache is in use. The thread starts here, so a process that only forks workers never has one."""
        self._active = True
        if self._thread is None and not self.closed and self._starting.acquire(blocking=False):
            self._thread = threading.Thread(target=self._run, name="semcache-housekeeping", daemon=True)
            self._thread.start()
            atexit.register(self.close)
            # Workers of multiprocessing leave without running atexit.
            self._at_worker_exit = multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        if write and not self._wake.is_set():
            self._wake.set()

    def flush(self) -> None:
        with self.working, self._faults.in_background("store writer"):
            self._queue.write_entries()
            while self._tidy():
                time.sleep(0.001)
            self._save()

    def close(self) -> None:
        with self.working:
            if self.closed:
                return
            self.closed = True
            self._wake.set()
            if self._thread:
                atexit.unregister(self.close)
                self._at_worker_exit.cancel()
                with self._faults.in_background("store writer"):
                    self._queue.write_entries()
                    self._tidy()
                    self._save()
            with self._faults.in_background("store"):
                self._store.close()

    def _run(self) -> None:
        started = tidied = saved = time.monotonic()
        written, unfinished = 0, False
        tidy_every = TICK if self._store.local else TIDY_SERVER_EVERY
        while not self.orphaned:
            self._wake.wait(0 if unfinished else TICK)
            time.sleep(BATCHING_DELAY)
            self._wake.clear()
            with self.working, self._faults.in_background("store writer"):
                if self.closed:
                    return
                now = time.monotonic()
                due, unfinished = unfinished, False
                written += self._queue.write_entries()
                if due or written >= TIDY_AFTER_WRITES or now >= tidied + tidy_every:
                    tidied, written = now, 0
                    unfinished = self._tidy()
                if self._active and now >= saved + min(saved - started + TICK, SAVE_EVERY):  # sooner at first
                    saved, self._active = now, False
                    self._save()
        self.close()

    def _tidy(self) -> bool:
        self._queue.write_hit_counts()
        options = self._options
        upkeep = self._write(self._store.maintain, options.clock(), options.max_entries, options.eviction)
        self._observer.removed(expired=upkeep.expired, evicted=upkeep.evicted)
        return bool(upkeep.unfinished)

    def _save(self) -> None:
        for name, note in self._write(self._notes).items():
            self._write(self._store.write_note, name, note)
        self._write(self._store.flush)
