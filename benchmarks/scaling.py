"""At 10,000 entries: time by stage, throughput, start-up, and an outage."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import arguments, ms, percentile, print_table, seconds_each
from benchmarks.contenders import answer_to, workload
from semcache_core import SemanticCache
from tests.support.qdrant_standin import QdrantStandIn

START = """
import sys, time
start = time.perf_counter()
from {} import {} as Cache
cache = Cache(path=sys.argv[1])
print(time.perf_counter() - start)
"""


def ask(cache, question, **scope):
    return cache.get_or_create(question, lambda: answer_to(0), model="m", **scope)


def fill(folder, rows):
    with SemanticCache(path=folder, fail_open=False) as cache:
        for row in rows:
            ask(cache, row["prompt"], threshold=1, ttl=86400)
        time.sleep(len(rows) / 1000)  # the graph is built in the background


def start_up(folder):
    for names in (("semcache_core", "SemanticCache"), ("langchain_semcache", "SemanticQdrantCache")):
        command = [sys.executable, "-c", START.format(*names), folder]
        yield (
            f"Import and construct {names[1]}",
            ms(statistics.median(float(subprocess.check_output(command)) for _ in range(5))),
        )


def stages(folder, questions):
    events = []
    with SemanticCache(path=folder, fail_open=False, on_event=events.append) as cache:
        for question in questions:
            ask(cache, question, no_store=True)
    searched = [event.seconds for event in events if "search" in event.seconds]
    for names in (["embed"], ["search"], ["embed", "search"], ["decide"]):
        times = [sum(seconds[name] for name in names) for seconds in searched]
        yield (
            f"{' + '.join(names).capitalize()}: mean, p99",
            f"{ms(statistics.mean(times))}, {ms(percentile(times, 99))}",
        )


def one_thread(cache, questions):
    for question in questions:
        ask(cache, question, no_store=True)


def eight_threads(cache, questions):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(one_thread, [cache] * 8, [questions[n::8] for n in range(8)]))


def eight_tasks(cache, questions):
    async def task(share):
        for question in share:
            await cache.aget_or_create(question, lambda: answer_to(0), model="m", no_store=True)

    async def run():
        await asyncio.gather(*(task(questions[n::8]) for n in range(8)))

    asyncio.run(run())


def throughput(folder, kind, questions, rounds=10):
    """The drivers take turns, so that a noisy moment costs them all alike. Each turn gets fresh questions."""
    rates = {drive: [] for drive in (one_thread, eight_threads, eight_tasks)}
    turns = list(rates) * rounds
    size = len(questions) // len(turns)
    with SemanticCache(path=folder, fail_open=False) as cache:
        for number, drive in enumerate(turns):
            start = time.perf_counter()
            drive(cache, questions[number * size : (number + 1) * size])
            rates[drive].append(size / (time.perf_counter() - start))
    medians = (f"{statistics.median(seen):,.0f}" for seen in rates.values())
    yield f"{kind} a second: 1 thread, 8 threads, 8 tasks", " / ".join(medians)


def outage(questions):
    with QdrantStandIn() as qdrant, SemanticCache(url=qdrant.url, timeout=0.5) as cache:
        qdrant.fault = "hang"
        times = seconds_each(lambda question: ask(cache, question), questions)[3:]
        qdrant.fault = None
    yield (
        "Added delay with the breaker open: mean, p99",
        f"{ms(statistics.mean(times))}, {ms(percentile(times, 99))}",
    )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--entries", type=int, default=10_000)
    args = parser.parse_args()
    stored, replays = workload(args.data, args.entries, 3000)
    new = [row["prompt"] for pair in zip(*replays.values(), strict=True) for row in pair]
    with tempfile.TemporaryDirectory() as folder:
        fill(folder, stored)
        rows = [
            *start_up(folder),
            *stages(folder, new[:1500]),
            *throughput(folder, "New questions", new[1500:]),
            *throughput(folder, "Exact hits", [row["prompt"] for row in stored] * 12),
            *outage(new),
        ]
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
