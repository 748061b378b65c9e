"""Stress the embedded store: python -m benchmarks.stress [mixed] [kills] [churn] [scale]

Exits with an error if an answer crosses a tenant, outlives its invalidation or is lost.
"""

import asyncio
import functools
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import arguments, ms, print_table, seconds_each
from semcache_core import SemanticCache
from semcache_core.entry import Entry, Selector, VectorSpace
from semcache_core.models import as_embedder
from semcache_core.store import EmbeddedStore, Usage, WholeFolder, optimizer, shard

ANSWER = "Open the app, choose the card, and follow the steps shown there. " * 8
QUERIES = 1000


def questions(data, count):
    """Distinct questions from the public sets, then splices of two. The first QUERIES are in no splice."""
    paths = [path for path in sorted(data.glob("*.jsonl")) if "pawsx" not in path.name]
    if not paths:
        raise SystemExit(f"{data} holds no data sets; name their folder with --data")
    rows = [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines()]
    real = sorted({row[key] for row in rows for key in ("prompt", "a", "b") if key in row})
    rng = random.Random(0)
    rng.shuffle(real)
    found, pool = dict.fromkeys(real), real[QUERIES:]
    while len(found) < count:
        a, b = (text.split() for text in rng.sample(pool, 2))
        found[" ".join(a[: len(a) // 2] + b[len(b) // 2 :])] = None
    return list(found)[:count]


def embeddings(data, count):
    """By the default embedder. They take minutes to make, so they are kept in the temporary folder."""
    texts, embedder = questions(data, count), as_embedder("default")
    path = Path(
        tempfile.gettempdir(), f"semcache-stress-{zlib.crc32(f'{embedder.name}{texts[0]}'.encode())}.npy"
    )
    vectors = list(np.load(path)) if path.exists() else []
    if len(vectors) < count:
        embedder.load()
        vectors += map(embedder.embed, texts[len(vectors) :])
        np.save(path, vectors)
    return np.array(vectors[:count])


def entry(number, vector, scopes=1):
    now = time.time()
    return Entry(
        id=str(uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)),
        scope=f"scope-{number % scopes}",
        question=f"question {number}",
        value=json.dumps(ANSWER),
        text=ANSWER,
        model="model",
        started_at=now,
        created_at=now,
        used_at=now,
        expires_at=now + 86_400,
        vector=vector,
    )


class Pauses:
    """The longest that another thread of the program had to wait for the GIL."""

    def __enter__(self):
        self.longest, self._done = 0.0, threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()

    def _tick(self):
        last = time.perf_counter()
        while not self._done.wait(0.002):
            before, last = last, time.perf_counter()
            self.longest = max(self.longest, last - before - 0.002)


class Traffic:
    """Fifty tenants ask the same questions. Each answer says whose it is and when it was begun."""

    def __init__(self, cache, texts):
        self.cache, self.texts, self.invalidated, self.outcomes = cache, texts, {}, []

    def step(self, seed):
        """Do one random operation. For a lookup, return what it needs instead."""
        rng = random.Random(seed)
        tenant, kind = f"tenant-{rng.randrange(50)}", rng.random()
        if kind < 0.002:
            began = time.time()
            self.cache.invalidate(tenant=tenant)
            self.invalidated[tenant] = began
            return self.outcomes.append("invalidate")
        if kind < 0.0025:
            self.cache.flush()
            return self.outcomes.append("flush")
        question = self.texts[int(len(self.texts) * rng.random() ** 3)] + rng.choice(["", "", " Thanks."])
        return question, tenant, self.invalidated.get(tenant, 0.0)

    def check(self, result, tenant, invalidated):
        owner, begun = result.value.split()
        wrong = "CROSS-TENANT" if owner != tenant else "STALE" if float(begun) < invalidated else None
        self.outcomes.append(wrong or result.layer)

    def ask(self, seed):
        if step := self.step(seed):
            question, tenant, invalidated = step
            result = self.cache.get_or_create(
                question, lambda: f"{tenant} {time.time()}", model="m", tenant=tenant
            )
            self.check(result, tenant, invalidated)

    async def ask_all(self, seeds):
        for step in filter(None, map(self.step, seeds)):
            question, tenant, invalidated = step

            async def model(*, tenant=tenant):
                begun = time.time()
                await asyncio.sleep(0)
                return f"{tenant} {begun}"

            result = await self.cache.aget_or_create(question, model, model="m", tenant=tenant)
            self.check(result, tenant, invalidated)


def mixed(folder, options):
    operations, embedder = int(100_000 * options.size), as_embedder("default")
    embedder.load()
    remembered = functools.cache(lambda text: embedder.embed(text))

    def threads(traffic):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(traffic.ask, range(operations)))

    async def tasks(traffic):
        await asyncio.gather(*(traffic.ask_all(range(task, operations, 16)) for task in range(16)))

    for name, drive in (
        ("16 threads", threads),
        ("16 asyncio tasks", lambda traffic: asyncio.run(tasks(traffic))),
    ):
        # A verifier that accepts everything leaves only the scope between two tenants.
        settings = {
            "embedder": remembered,
            "verifier": lambda a, b: 1.0,
            "admission": (),
            "max_entries": 5000,
        }
        with SemanticCache(path=folder / name, fail_open=False, **settings) as cache:  # so any error raises
            traffic = Traffic(cache, questions(options.data, 200))
            drive(traffic)
        outcomes = Counter(map(str, traffic.outcomes))
        print(f"{name}: {operations:,} operations, no error: {dict(outcomes.most_common())}")
        if outcomes["CROSS-TENANT"] or outcomes["STALE"]:
            raise SystemExit("a wrong answer was served")


def victim(folder, name):
    """Writes, flushes, invalidates and rebuilds until killed, printing each step before and after."""

    def embed(text):
        return np.random.default_rng(zlib.crc32(text.encode())).normal(size=384)

    shard.FIRST_REST = 0.0
    cache = SemanticCache(path=folder, embedder=embed, verifier=None, admission=(), max_entries=10**7)
    for batch in itertools.count():
        tenant = f"{name}-{batch}"
        print("writing", tenant, flush=True)
        for number in range(50):
            cache.get_or_create(
                f"Question {number}?", f"{tenant} Question {number}?".strip, model="m", tenant=tenant
            )
        print("flushing", tenant, flush=True)
        cache.flush()
        print("flushed", tenant, flush=True)
        if batch % 2:
            print("invalidating", tenant, flush=True)
            cache.invalidate(tenant=tenant)
            print("invalidated", tenant, flush=True)
        if random.random() < 0.05:
            print("rebuilding -", flush=True)
            cache.store.optimize()


def kills(folder, options):
    rng, states, moments, faults = random.Random(0), {}, Counter(), Counter()
    for round_ in range(max(1, int(50 * options.size))):
        code = f"from benchmarks.stress import victim; victim({str(folder)!r}, {round_})"
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
            process.stdout.readline()
            time.sleep(rng.uniform(0, 1.5))
            if process.poll() is not None:
                raise SystemExit("the writer died by itself")
            process.kill()
            steps = [line.split() for line in process.stdout if line.endswith("\n")]
        moments[steps[-1][0] if steps else "writing"] += 1
        states |= {tenant: step for step, tenant in steps}
        # A copy is read, so that it is the next writer that recovers the shard.
        with closing(WholeFolder(folder)) as store:
            store.open()
            found = Counter(e.tenant for e in store.scan(Selector(), vectors=True) if is_intact(e))
        faults["lost"] += sum(50 - found[tenant] for tenant, step in states.items() if step == "flushed")
        faults["revived"] += sum(found[tenant] for tenant, step in states.items() if step == "invalidated")
    steps, faults["damaged shards"] = Counter(states.values()), len(list(folder.glob("damaged-*")))
    print(f"{moments.total()} kills, while {dict(moments)}")
    print(f"{50 * steps['flushed']:,} flushed entries, {steps['invalidated']} invalidations: {dict(faults)}")
    if faults.total():
        raise SystemExit("a kill lost something")


def is_intact(found):
    return f"{found.tenant} {found.question}" in found.value and found.vector is not None


def write(store, entries, cap):
    """As the cache's background thread does it."""
    store.put(entries)
    while store.maintain(time.time(), cap, "lru").unfinished:
        pass


def opened(folder, vectors):
    store = EmbeddedStore(folder)
    store.open(VectorSpace("default", tuple(vectors[0].tolist())))
    return closing(store)


def churn(folder, options):
    writes, cap = int(500_000 * options.size), int(20_000 * options.size)
    vectors, process, rows = embeddings(options.data, cap * 3 // 2), psutil.Process(), []
    with opened(folder, vectors) as store:
        for fifth in np.array_split(range(writes), 5):
            disk, memory = [], []
            with Pauses() as pauses:
                for step, numbers in enumerate(np.array_split(fifth, len(fifth) // 250 + 1)):
                    write(store, [entry(n, vectors[n % len(vectors)]) for n in numbers.tolist()], cap)
                    if step % 5 == 0:
                        disk.append(optimizer.allocated(folder) >> 20)
                        memory.append(process.memory_info().rss >> 20)
            levels = [f"{statistics.median(sizes):.0f} / {max(sizes)}" for sizes in (disk, memory)]
            rows.append([f"{fifth[-1] + 1:,}", f"{store.count():,}", *levels, ms(pauses.longest)])
    print_table(
        ["writes", "entries", "disk MiB, median / peak", "resident MiB, median / peak", "longest pause"], rows
    )


def scale(folder, options):
    large = int(100_000 * options.size)
    queries, vectors = np.split(embeddings(options.data, QUERIES + large), [QUERIES])
    rows = []
    for scopes in 1, 1000:
        with opened(folder / str(scopes), vectors) as store:
            for start, size in (0, large // 10), (large // 10, large):
                with Pauses() as pauses:
                    for numbers in np.array_split(range(start, size), (size - start) // 250 + 1):
                        write(store, [entry(n, vectors[n], scopes) for n in numbers.tolist()], large)
                    store.optimize()
                figures = lookups(store, queries, vectors[:size], scopes)
                rows.append([f"{size:,}", scopes, "just rebuilt", *figures, ms(pauses.longest)])
                # Hits move entries out of the graph. This many make a rebuild due.
                with Pauses() as pauses:
                    hit = random.Random(0).sample(
                        range(size), min(size, max(shard.MIN_CHURN, int(size * shard.CHURN_SHARE)))
                    )
                    store.touch({entry(n, None).id: Usage(1, time.time()) for n in hit})
                    figures = lookups(store, queries, vectors[:size], scopes)
                    store.optimize()
                rows.append([f"{size:,}", scopes, "rebuild due", *figures, ms(pauses.longest)])
    print_table(["entries", "scopes", "state", "get", "search", "recall@1", "longest pause"], rows)


def lookups(store, queries, vectors, scopes):
    """Median times of `get` and `search`, and how often an unseen question finds its true nearest entry."""

    def search(number, threshold=0.75):
        return store.search(
            f"scope-{number % scopes}", queries[number], limit=5, threshold=threshold, now=time.time()
        )

    best = [(vectors[number % scopes :: scopes] @ queries[number]).max() for number in range(QUERIES)]
    recall = statistics.fmean(search(n, -1.0)[0].similarity > best[n] - 1e-5 for n in range(QUERIES))
    ids = [[entry(n, None).id] for n in random.Random(1).choices(range(len(vectors)), k=QUERIES)]
    times = seconds_each(store.get, ids), seconds_each(search, list(range(QUERIES)) * 3)
    return *(ms(statistics.median(each)) for each in times), f"{recall:.3f}"


def main():
    parts = {part.__name__: part for part in (mixed, kills, churn, scale)}
    parser = arguments(__doc__)
    parser.add_argument("parts", nargs="*", help="all of them by default")
    parser.add_argument("--size", type=float, default=1.0, help="a share of the full size, from 0.1")
    options = parser.parse_args()
    if set(options.parts) - parts.keys() or options.size < 0.1:
        parser.error(f"the parts are {', '.join(parts)}, and --size starts at 0.1")
    for name in options.parts or parts:
        print(f"## {name}", flush=True)
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)
        print(f"({time.monotonic() - started:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
