"""Failing open: swallowed errors, deadlines and circuit breakers."""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

from semcache_core.errors import IncompatibleStore, OptionError, Unavailable
from semcache_core.process import now_and_after_fork

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("semcache")

FAILURES_TO_OPEN = 3
FIRST_RETRY, LONGEST_RETRY = 1.0, 15.0
START_DEADLINE = 10.0


class Outage(Unavailable):
    """A part is down. The cause has been counted and logged already."""

    def __init__(self, part: str) -> None:
        super().__init__(f"{part} unavailable")


class Faults:
    """The one place where errors are swallowed."""

    def __init__(self, fail_open: bool, count: Callable[[str], None]) -> None:
        self.fail_open = fail_open
        self._count = count
        self._logged: set[tuple[str, type]] = set()
        self._unseen: Exception | None = None

    def swallow(self, part: str, error: Exception, consequence: str = "carrying on without it") -> None:
        if not self.fail_open:
            raise error
        if isinstance(error, Outage):
            return
        self._count(part)
        kind = (part, type(error))
        level = logging.DEBUG if kind in self._logged else logging.WARNING
        self._logged.add(kind)
        log.log(level, "semcache: the %s failed (%s: %.300s); %s", part, kind[1].__name__, error, consequence)

    def recovered(self, part: str) -> None:
        self._logged = {kind for kind in self._logged.copy() if kind[0] != part}
        log.info("semcache: the %s is back", part)

    @contextmanager
    def in_background(self, part: str) -> Iterator[None]:
        """With swallowing off, an error that has no caller to reach waits for `raise_unseen`."""
        try:
            yield
        except Exception as error:
            if self.fail_open:
                self.swallow(part, error)
            else:
                self._unseen = self._unseen or error

    def raise_unseen(self) -> None:
        error, self._unseen = self._unseen, None
        if error:
            raise error


class Breaker:
    """Stops calling a part that keeps failing. Retries run in the background, so no caller pays for them."""

    def __init__(
        self,
        part: str,
        connect: Callable[[], object],
        *,
        deadline: float | None,
        without: str,
        faults: Faults,
        clock: Callable[[], float],
    ) -> None:
        self.part, self._connect, self._deadline, self._without = part, connect, deadline, without
        self._faults, self._clock = faults, clock
        self._failures = 0
        self._pause = FIRST_RETRY
        self._retry_at = 0.0
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._retrying = threading.Lock()

    def start(self) -> None:
        """Connect for the first time. Only a mistake in the set-up is raised."""
        try:
            self._connect_in_time()
        except (OptionError, IncompatibleStore, ImportError):
            raise
        except Exception as error:
            self._failed(error, FAILURES_TO_OPEN)

    def is_closed(self) -> bool:
        if self._failures < FAILURES_TO_OPEN:
            return True
        if self._clock() >= self._retry_at and self._retrying.acquire(blocking=False):
            threading.Thread(target=self._retry, name="semcache-retry", daemon=True).start()
        return False

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if not self.is_closed():
            raise Outage(self.part)
        try:
            if self._deadline is None:
                result = function(*args, **kwargs)
            else:
                result = _within(self._deadline, partial(function, *args, **kwargs))
        except Exception as error:
            self._failed(error, self._failures + 1)
            raise Outage(self.part) from error
        self._failures = 0
        if self._pause > FIRST_RETRY:
            self._pause = FIRST_RETRY
            self._faults.recovered(self.part)
        return result

    def _connect_in_time(self) -> None:
        if self._deadline is None:
            self._connect()
        else:
            _within(max(self._deadline, START_DEADLINE), self._connect)

    def _failed(self, error: Exception, failures: int) -> None:
        self._retry_at = self._clock() + self._pause
        self._failures = failures
        self._faults.swallow(self.part, error, self._without)

    def _retry(self) -> None:
        self._pause = min(2 * self._pause, LONGEST_RETRY)
        with self._faults.in_background(self.part):
            try:
                self._connect_in_time()
            except Exception as error:
                self._failed(error, FAILURES_TO_OPEN)
            else:
                self._failures = FAILURES_TO_OPEN - 1  # only a real call proves that it is back
        self._retrying.release()


def _within(deadline: float, function: Callable[[], T]) -> T:
    """A pool would join a hung call at exit, so each call gets a daemon thread. The breaker bounds them."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[run], name="semcache-call", daemon=True
    ).start()
    if not wait([outcome], deadline).done:
        raise Unavailable(f"no answer within {deadline:g} s")
    return outcome.result()
