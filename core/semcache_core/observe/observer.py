"""Receives everything the cache does: counts it, and tells the listeners."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from semcache_core.lookup import Lookup
from semcache_core.observe.counting import count_lookup
from semcache_core.observe.drift import Drift
from semcache_core.observe.event import describe
from semcache_core.observe.log import EventLog
from semcache_core.observe.notes import PREFIX, Counts, Ledger, Note, ReadNotes
from semcache_core.observe.options import ObserveOptions
from semcache_core.observe.overhead import Overhead
from semcache_core.observe.prices import Prices, listed_rates
from semcache_core.observe.prometheus import PrometheusMetrics
from semcache_core.observe.stats import Stats
from semcache_core.observe.summary import Contents, summarise
from semcache_core.observe.tally import Tally
from semcache_core.process import now_and_after_fork
from semcache_core.store.protocol import Store


class Observer:
    def __init__(self, options: ObserveOptions, *, embedder: object, verifier: object, judge: object) -> None:
        self._paid_models = embedder, verifier, judge
        self._prices, self._with_text = Prices(options.prices), options.log_text
        self._listeners = list(options.on_event)
        if options.log:
            self._listeners.insert(0, EventLog(options.log))
        self._metrics = [each for each in options.on_event if isinstance(each, PrometheusMetrics)]
        if self._listeners:
            listed_rates("")  # loads the price list now, so that no request waits for it
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        # Re-entrant: the garbage collector may close a dropped stream, and so settle it, at any line.
        self._lock = threading.RLock()
        self._saving = threading.Lock()
        self.forget()

    def forget(self) -> None:
        """The cache was cleared, and its notes with it."""
        with self._saving, self._lock:
            self._since, self._tally, self._ledger = time.time(), Tally(), Ledger()
            self._drift, self._overhead = Drift(), Overhead(*self._paid_models)

    def lookup(self, lookup: Lookup) -> None:
        """Once for each lookup, when it is settled: at once for a hit, after the model call otherwise."""
        tally = self._tally
        sheet = tally.lend()
        count_lookup(sheet, lookup)
        tally.take_back(sheet)
        if lookup.vector is not None:
            with self._lock:
                self._overhead.note(lookup)
        if self._listeners:
            self._tell_listeners(lookup)
        if lookup.layer == "miss" and lookup.key:
            route = lookup.request.scope.fields.get("route", "")
            if (new := self._drift.new_parts(route, lookup.key.parts)) is not None:
                with self._lock:
                    for part in ("", *new):
                        self._tally.add("drift", route, part, "count")

    def error(self, component: str) -> None:
        self._count("errors", component, "count")

    def removed(self, *, expired: int = 0, evicted: int = 0, dropped: int = 0) -> None:
        """`dropped` counts queued writes that the store would not take."""
        for cause, count in ("expired", expired), ("evicted", evicted), ("dropped", dropped):
            if count:
                self._count("entries", cause, "count", count)

    def judged(self) -> None:
        with self._lock:
            self._tally.add("judge", "calls", "", "count")

    def audit(self, lookup: Lookup, right: bool) -> None:
        """A judge compared a withheld match with the fresh answer."""
        self._count("audit", lookup.request.scope.fields.get("route", ""), "good" if right else "bad")

    def feedback(self, layer: str | None, good: bool) -> None:
        """A user rated a reply from this layer; None if the layer is not known."""
        source = "unknown" if layer is None else "miss" if layer in ("miss", "skipped") else "hit"
        self._count("feedback", source, "good" if good else "bad")

    def notes(self, read_notes: ReadNotes, budgets: Iterable[Any], *, final: bool) -> dict[str, Note | None]:
        """What to write to the store, in order, so that other processes can read this one's statistics."""
        with self._saving:
            counts = self._counts(budgets)
            return self._ledger.save(counts, read_notes, time.time(), final) if counts.tally.cells else {}

    def stats(
        self, reach: Callable[[], Store] | None, now: float, budgets: Iterable[Any], all_processes: bool
    ) -> Stats:
        """`reach` opens the store, or is None if the cache has no use for one."""
        counts, contents = self._counts(budgets), Contents()
        if reach:
            try:
                store = reach()
                if all_processes:
                    with self._saving:
                        counts = self._counts(budgets)
                        counts = self._ledger.total(counts, store.read_notes(PREFIX), time.time())
                contents = Contents.of(store, now)
            except Exception as error:
                contents = Contents(problem=type(error).__name__)
        return summarise(counts, contents)

    def _counts(self, budgets: Iterable[Any]) -> Counts:
        """A copy, to work on outside the lock."""
        with self._lock:
            paid = list(self._overhead.take())
            for model, tokens_in, tokens_out in paid:
                self._tally.add_all("overhead", "", model, {"spent in": tokens_in, "spent out": tokens_out})
            self._tally.collect()
            copy = Tally()
            copy.cells = self._tally.cells.copy()
        for metrics in self._metrics:
            metrics.count("overhead", "", "", sum(self._prices.cost(*usage) or 0.0 for usage in paid))
        rows = {row.segment: asdict(row) for row in budgets}
        return Counts(self._since, copy, self._prices.overrides, rows)

    def _count(self, table: str, name: str, measure: str, amount: int = 1) -> None:
        with self._lock:
            self._tally.add(table, name, "", measure, amount)
        for metrics in self._metrics:
            metrics.count(table, name, measure, amount)

    def _tell_listeners(self, lookup: Lookup) -> None:
        """Every listener is told. Then the first error, if any, goes where all errors go."""
        event, failure = describe(lookup, self._prices, self._with_text), None
        for listener in self._listeners:
            try:
                listener(event)
            except Exception as error:
                failure = failure or error
        if failure:
            raise failure
