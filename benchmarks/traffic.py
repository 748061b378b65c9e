"""Replays Banking77 through LangChain's `invoke` from a cold start, with the intent as the right answer."""

import statistics
import tempfile
import time
from collections import defaultdict

from langchain_core.globals import set_llm_cache
from langchain_openai import ChatOpenAI

from benchmarks.common import arguments, ms, percentile, print_table, traffic
from langchain_semcache import SemanticQdrantCache
from tests.support.provider import Provider


def replay(rows, folder, provider):
    """For each layer, every request's (right, seconds in the cache, seconds in `invoke`)."""
    intents = {row["prompt"]: row["group"] for row in rows}
    provider.respond = lambda body: intents[body["messages"][-1]["content"]]
    model = ChatOpenAI(model="gpt-4o-mini", base_url=provider.url, api_key="key")
    events, outcomes = [], defaultdict(list)
    with SemanticQdrantCache(path=folder, fail_open=False, on_event=events.append) as cache:
        set_llm_cache(cache)
        for row in rows:
            start = time.perf_counter()
            reply = model.invoke(row["prompt"])
            seconds, event = time.perf_counter() - start, events.pop()
            lookup = sum(spent for stage, spent in event.seconds.items() if stage not in ("model", "write"))
            outcomes[event.layer].append((reply.text == row["group"], lookup, seconds))
    return outcomes


def main():
    parser = arguments(__doc__)
    parser.add_argument("--requests", type=int)
    args = parser.parse_args()
    rows = traffic(args.data, "banking77")[: args.requests]
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        outcomes = replay(rows, folder, provider)
    table = []
    for layer, seen in sorted(outcomes.items()):
        right, lookups, invokes = zip(*seen, strict=True)
        times = (statistics.median(lookups), percentile(lookups, 99), statistics.median(invokes))
        table.append([layer, len(seen), f"{len(seen) / len(rows):.1%}", right.count(False), *map(ms, times)])
    print_table(["Layer", "Requests", "Share", "Wrong", "Lookup p50", "Lookup p99", "invoke p50"], table)


if __name__ == "__main__":
    main()
