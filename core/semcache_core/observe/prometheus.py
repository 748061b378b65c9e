"""Prometheus metrics. They are plain counters and histograms, so multi-process mode adds up workers."""

import itertools
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, get_args

from semcache_core.errors import require
from semcache_core.lookup import Layer
from semcache_core.observe.counting import own_time
from semcache_core.observe.event import Event
from semcache_core.observe.tally import Names

MOST_ROUTES, MOST_REASONS = 50, 60
SECONDS = (1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
SIMILARITIES = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 1.0)

_COUNTERS = {
    "requests": ("Lookups, by what the caller got.", "route", "layer"),
    "reasons": ("Why lookups missed or were skipped, and why answers were not stored.", "kind", "reason"),
    "withheld": ("Matches that went to the model anyway, in shadow mode or for an audit.", "route", "reason"),
    "saved_tokens": ("Tokens that hits saved.", "route"),
    "saved_dollars": ("Money that hits saved, for models with a known price.", "route"),
    "spent_dollars": ("Money that misses cost, for models with a known price.", "route"),
    "overhead_dollars": ("Money spent on remote embedding, verifying and judging.",),
    "entries": ("Entries written, evicted, expired or dropped.", "change"),
    "errors": ("Errors that the cache swallowed.", "part"),
    "audits": ("Non-exact matches that a judge checked.", "route", "verdict"),
    "feedback": ("Users' ratings, by where the reply came from.", "source", "verdict"),
}
_VERDICTS = ("good", "bad")
_PARTS = ("store", "store writer", "embedder", "verifier", "judge", "learner", "adapter", "observer", "cache")


class PrometheusMetrics:
    """A listener for `on_event`. All that use one registry share its metrics."""

    def __init__(self, registry: Any = None) -> None:
        client = require("prometheus_client", "prometheus")
        registry = client.REGISTRY if registry is None else registry
        with _registering:
            if registry not in _registered:
                _registered[registry] = _Series(client, registry)
            self._series = _registered[registry]

    def __call__(self, event: Event) -> None:
        series = self._series
        route = series.route(event.route)
        series.add("requests", 1, route, event.layer)
        if event.layer == "skipped":
            series.add("reasons", 1, "skipped", series.reasons[event.reason])
            return
        if event.hit:
            series.add("saved_tokens", event.tokens_saved, route)
            series.add("saved_dollars", event.money_saved or 0.0, route)
        else:
            self._count_miss(event, route)
        series.own_seconds("hit" if event.hit else "miss").observe(own_time(event.seconds))
        for stage, seconds in event.seconds.items():
            series.stage_seconds(stage).observe(seconds)
        layer = event.withheld or event.layer
        if event.similarity is not None and layer != "exact":
            series.similarity("refused" if layer == "miss" else "matched").observe(event.similarity)

    def _count_miss(self, event: Event, route: str) -> None:
        series = self._series
        series.add("reasons", 1, "miss", series.reasons[event.reason])
        series.add("spent_dollars", event.cost or 0.0, route)
        if event.withheld:
            series.add("withheld", 1, route, event.reason)
        if event.not_stored:
            series.add("reasons", 1, "not stored", series.reasons[event.not_stored])
        elif event.reason != "shadow":
            series.add("entries", 1, "written")

    def count(self, table: str, name: str, measure: str, amount: float) -> None:
        """The cache reports here what happens outside a lookup."""
        series = self._series
        if table == "audit":
            series.add("audits", amount, series.route(name), measure)
        elif table == "feedback":
            series.add("feedback", amount, name, measure)
        elif table == "overhead":
            series.add("overhead_dollars", amount)
        else:
            series.add(table, amount, name)


class _Series:
    """One registry's metrics. Series start at zero, since rate() cannot see one that is born at 1."""

    def __init__(self, client: Any, registry: Any) -> None:
        common = {"namespace": "semcache", "registry": registry}
        self._counters = {
            name: _by_labels(client.Counter(name, text, labels, **common))
            for name, (text, *labels) in _COUNTERS.items()
        }
        self.own_seconds, self.stage_seconds, self.similarity = (
            _by_labels(client.Histogram(name, text, [label], buckets=buckets, **common))
            for name, text, label, buckets in (
                ("lookup_seconds", "The time the cache added to a call.", "outcome", SECONDS),
                ("stage_seconds", "Time by stage, the model's too.", "stage", SECONDS),
                ("similarity", "Cosine similarity of non-exact candidates.", "outcome", SIMILARITIES),
            )
        )
        self.reasons, self._routes = Names(MOST_REASONS), Names(MOST_ROUTES)
        self._started: set[str] = set()
        self._start("feedback", ("hit", "miss", "unknown"), _VERDICTS)
        self._start("entries", ("written", "evicted", "expired", "dropped"))
        self._start("errors", _PARTS)

    def add(self, name: str, amount: float, *labels: str) -> None:
        if amount:
            self._counters[name](*labels).inc(amount)

    def route(self, name: str) -> str:
        route = self._routes[name]
        if route not in self._started:
            self._started.add(route)
            self._start("requests", [route], get_args(Layer))
            self._start("audits", [route], _VERDICTS)
            self._start("withheld", [route], ("shadow", "audit"))
            for name in "saved_tokens", "saved_dollars", "spent_dollars":
                self._start(name, [route])
        return route

    def _start(self, name: str, *values: Any) -> None:
        for labels in itertools.product(*values):
            self._counters[name](*labels)


def _by_labels(metric: Any) -> Callable[..., Any]:
    """Finds a series, or starts it. The client's own `labels` validates and locks on every call."""
    return cache(lambda *labels: metric.labels(*labels) if labels else metric)


_registering = threading.Lock()
_registered: "weakref.WeakKeyDictionary[Any, _Series]" = weakref.WeakKeyDictionary()
