"""What the timing benchmarks share: traffic, a stopwatch around the model, and tables."""

import argparse
import json
import statistics
import time
from pathlib import Path


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public data sets")
    return parser


def traffic(data, name):
    path = data / f"traffic-{name}.jsonl"
    if not path.exists():
        raise SystemExit(
            f"{path} is missing: docs/benchmarks.md says what it holds; name its folder with --data"
        )
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def is_right(asked, answered):
    """Whether the answer written for one row of traffic is right for another."""
    return asked["group"] == answered["group"] or bool(
        set(asked.get("answers", ())) & set(answered.get("answers", ()))
    )


def stopwatch(ask, question, answer):
    """Ask through a cache, with a model that takes no time. Returns the value, lookup time and write time."""
    called = []

    def model(*_, **__):
        called.append(time.perf_counter())
        return answer

    start = time.perf_counter()
    value = ask(question, model)
    end = time.perf_counter()
    return (value, called[0] - start, end - called[0]) if called else (value, end - start, None)


def seconds_each(action, items):
    times = []
    for item in items:
        start = time.perf_counter()
        action(item)
        times.append(time.perf_counter() - start)
    return times


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1] if len(values) > 1 else values[0]


def ms(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.2f} s"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
