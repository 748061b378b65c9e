"""Measures the processor time that statistics, events, the log and metrics add to a lookup."""

import argparse
import tempfile
import time

from prometheus_client import CollectorRegistry

from semcache_core import Reply, SemanticCache
from semcache_core.observe.observer import Observer
from semcache_core.observe.options import ObserveOptions
from semcache_core.observe.prometheus import PrometheusMetrics
from semcache_core.reply import PlainCodec
from semcache_core.request import Request
from semcache_core.scope import Scope


def real_lookups(folder):
    """A miss, an exact hit and a non-exact hit, under a system prompt of 2,000 characters."""
    scope = Scope(fields={"tenant": "acme", "route": "faq"})
    reply = Reply("Use the link. " * 30, input_tokens=600, output_tokens=120)
    with SemanticCache(path=folder) as cache:
        for question in ["How do I reset my password?"] * 2 + ["How can I reset my password?"]:
            request = Request(message=question, model="gpt-4o-mini", system="Be brief. " * 200, scope=scope)
            yield cache.calls.call(request, lambda: reply, PlainCodec())[1]


def microseconds(observer, lookup, repeats):
    start = time.thread_time()
    for _ in range(repeats):
        observer.lookup(lookup)
    return (time.thread_time() - start) / repeats * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lookups", type=int, default=20_000)
    repeats = parser.parse_args().lookups
    with tempfile.TemporaryDirectory() as folder:
        lookups = list(real_lookups(f"{folder}/cache"))
        setups = {
            "statistics": {},
            "and an event": {"on_event": lambda event: None},
            "and the log": {"log": f"{folder}/log"},
            "and Prometheus": {"on_event": PrometheusMetrics(CollectorRegistry())},
        }
        for name, options in setups.items():
            observer = Observer(ObserveOptions(**options), embedder=None, verifier=None, judge=None)
            times = (f"{each.layer} {microseconds(observer, each, repeats):.1f} µs" for each in lookups)
            print(f"{name}: {', '.join(times)}")


if __name__ == "__main__":
    main()
