"""Resident memory while `replay` works through a long log, with the default models.

    python benchmarks/replay_memory.py --requests 100000 --max-entries 2000

The log is synthetic: new questions that fill the cache and force eviction, repeats of recent ones, and
rewordings. Memory is sampled during the run, because the peak would only show the models loading.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import psutil

from semcache_core.tools import replay

CHECKPOINTS = 10
TOPICS = ["order", "invoice", "ticket", "parcel", "booking", "claim", "contract", "refund"]
NEW, REWORDED = 0.3, 0.05


def write_log(path: Path, requests: int) -> None:
    chance, latest = random.Random(0), 0
    with path.open("w") as file:
        for number in range(requests):
            draw = chance.random()
            latest += draw < NEW
            item = latest if draw < NEW else max(0, latest - int(chance.expovariate(1 / 300)))
            opening = "What's" if draw > 1 - REWORDED else "What is"
            call = {
                "time": 1_750_000_000 + number * 0.1,
                "question": f"{opening} the meaning of {TOPICS[item % len(TOPICS)]} code {item}?",
                "group": item,
                "answer": f"Reply {number}. " + "It is being looked into. " * 20,
                "latency": chance.lognormvariate(0, 0.5),
            }
            print(json.dumps(call), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--max-entries", type=int, default=2000)
    arguments = parser.parse_args()
    process, step = psutil.Process(), max(arguments.requests // CHECKPOINTS, 1)
    highest = {}

    def sample(question: str, answer: str) -> bool:
        """Runs as an admission rule, on every miss. The answer says how far the replay has come."""
        checkpoint = (int(answer.split()[1].rstrip(".")) // step + 1) * step
        memory = process.memory_info()
        # Resident memory includes the store's mapped files, which the system may drop at any time.
        now = memory.rss, memory.rss - getattr(memory, "shared", 0)
        highest[checkpoint] = tuple(map(max, now, highest.get(checkpoint, now)))
        return True

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        write_log(log, arguments.requests)
        print(f"Log: {log.stat().st_size / 2**20:.0f} MiB; cap: {arguments.max_entries:,} entries\n")
        try:
            print(replay(log, max_entries=arguments.max_entries, admit=sample))
        finally:
            print("\nHighest MiB since the line above\nrequests  resident  less mapped files")
            for checkpoint, (resident, private) in highest.items():
                print(f"{checkpoint:8,}  {resident / 2**20:8.0f}  {private / 2**20:17.0f}")


if __name__ == "__main__":
    main()
