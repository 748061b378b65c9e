"""Times one cache in a process of its own, and prints the figures as JSON. `speed` runs it for each."""

import json
import resource
import statistics
import tempfile
import time

from benchmarks.common import arguments, is_right, percentile, stopwatch, traffic

# Each returns `ask(question, model)`, as its users would call it, and `fill(question, answer)`, which writes.


def semcache(folder, **options):
    from semcache_core import SemanticCache

    cache = SemanticCache(path=f"{folder}/cache", fail_open=False, **options)

    def ask(question, model):
        return cache.get_or_create(question, model, model="m").value

    def fill(question, answer):
        cache.get_or_create(question, lambda: answer, model="m", threshold=1, ttl=86400)

    return ask, fill


def gptcache(folder, embed=None):
    from gptcache import Cache
    from gptcache.adapter import api
    from gptcache.adapter.adapter import adapt
    from gptcache.manager import manager_factory
    from gptcache.processor.pre import get_prompt
    from gptcache.similarity_evaluation import SearchDistanceEvaluation

    if embed is None:
        from gptcache.embedding import SBERT

        embed = SBERT("sentence-transformers/all-MiniLM-L6-v2").to_embeddings
    cache = Cache()
    store = manager_factory(
        "sqlite,faiss", data_dir=folder, vector_params={"dimension": 384}, eviction_params={"max_size": 10**6}
    )
    cache.init(
        pre_embedding_func=get_prompt,
        embedding_func=embed,
        data_manager=store,
        similarity_evaluation=SearchDistanceEvaluation(),
    )

    def save(answer, update, *_, **__):
        update(answer)
        return answer

    def ask(question, model):
        return adapt(model, str, save, prompt=question, cache_obj=cache)

    return ask, lambda question, answer: api.put(question, answer, cache_obj=cache)


def gptcache_with_our_embedder(folder):
    from semcache_core.models import OnnxEmbedder

    embedder = OnnxEmbedder()
    embedder.load()
    return gptcache(folder, lambda text, **_: embedder.embed(text))


def sulci(folder):
    from sulci import Cache

    cache = Cache(backend="qdrant", db_path=folder, embedding_model="minilm", telemetry=False)
    return (lambda question, model: cache.cached_call(question, model)["response"]), cache.set


def in_memory(folder):
    from langchain_core.caches import InMemoryCache
    from langchain_core.outputs import Generation

    cache = InMemoryCache()

    def fill(question, answer):
        cache.update(question, "m", [Generation(text=answer)])
        return answer

    def ask(question, model):
        found = cache.lookup(question, "m")
        return found[0].text if found else fill(question, model())

    return ask, fill


CONTENDERS = {f.__name__: f for f in (semcache, gptcache, gptcache_with_our_embedder, sulci, in_memory)}


def workload(data, entries, requests):
    """Rows to store first, and the rows of each data set that are replayed afterwards."""
    banking, comqa = traffic(data, "banking77"), traffic(data, "comqa")
    stored = banking[: entries * 6 // 10] + comqa[: entries * 4 // 10]
    return stored, {"banking77": banking[-requests:], "comqa": comqa[-requests:]}


def answer_to(number):
    return f"Answer {number}. " + "Open the app, choose the card, and follow the steps shown there. " * 6


def measure(make, stored, replays, folder):
    start = time.perf_counter()
    ask, fill = make(folder)
    figures = {"start": time.perf_counter() - start}
    rows = list(stored)
    for number, row in enumerate(stored):
        fill(row["prompt"], answer_to(number))
    time.sleep(len(stored) / 1000)  # let background indexing finish, for whoever does any
    repeats = [
        stopwatch(ask, row["prompt"], answer_to(n))
        for n, row in list(enumerate(stored))[:: max(1, len(stored) // 300)]
    ]
    figures["repeat"] = statistics.median(lookup for _, lookup, _ in repeats)
    lookups, writes = [], []
    for name, replay in replays.items():
        verdicts = []
        for row in replay:
            rows.append(row)
            value, lookup, write = stopwatch(ask, row["prompt"], answer_to(len(rows) - 1))
            lookups.append(lookup)
            if write is None:
                verdicts.append(is_right(row, rows[int(value.split()[1].rstrip("."))]))
            else:
                writes.append(write)
        figures[name] = [verdicts.count(verdict) / len(replay) for verdict in (True, False)]
    figures |= {
        "mean": statistics.mean(lookups),
        "p99": percentile(lookups, 99),
        "write": statistics.mean(writes),
    }
    return figures | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def main():
    parser = arguments(__doc__)
    parser.add_argument("name", choices=CONTENDERS)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=1000)
    args = parser.parse_args()
    stored, replays = workload(args.data, args.entries, args.requests)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        print(json.dumps(measure(CONTENDERS[args.name], stored, replays, folder)), flush=True)


if __name__ == "__main__":
    main()
