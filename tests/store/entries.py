"""Small entries and vectors, and a way to use a store from another process."""

import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import numpy as np

from semcache_core.entry import Entry, Selector, VectorSpace

SIZE = 16


def vector(seed):
    numbers = np.random.default_rng(seed).normal(size=SIZE).astype(np.float32)
    return numbers / np.linalg.norm(numbers)


SPACE = VectorSpace("test-embedder", tuple(vector(0).tolist()))
OTHER_SPACE = VectorSpace("other-embedder", tuple(vector(1).tolist()))


def id_of(number):
    return str(uuid.UUID(int=number + 1))


def entry(number, **fields):
    usual = {"scope": "s", "question": f"question {number}", "value": '"answer"', "vector": vector(number)}
    return Entry(id=id_of(number), **{"started_at": time.time(), **usual, **fields})


def numbers(entries):
    return sorted(uuid.UUID(each.id).int - 1 for each in entries)


def stored(store):
    return numbers(store.scan(Selector()))


def nearest(store, number, scope="s", **options):
    found = store.search(scope, vector(number), **{"limit": 5, "threshold": 0.999, "now": 0.0, **options})
    return numbers(neighbour.entry for neighbour in found)


def settle(store, now=0.0, max_entries=10**6, eviction="lru"):
    steps = [store.maintain(now, max_entries, eviction)]
    while steps[-1].unfinished:
        steps.append(store.maintain(now, max_entries, eviction))
    return sum(step.expired for step in steps), sum(step.evicted for step in steps)


def files_holding(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


class Process:
    """Runs a script that has this module's names, and `place`. `pause()` there waits for `resume()` here."""

    def __init__(self, place, script):
        prelude = (
            "import os, sys\nfrom tests.store.entries import *\nfrom semcache_core.store import *\n"
            f"place = {str(place)!r}\n"
            "def pause(*say): print(*say, flush=True); sys.stdin.readline()\n"
        )
        self.popen = subprocess.Popen(
            [sys.executable, "-c", prelude + textwrap.dedent(script)],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def line(self):
        line = self.popen.stdout.readline()
        assert line, "the process ended early"
        return line.strip()

    def resume(self):
        print(file=self.popen.stdin, flush=True)
        return self.line()

    def finish(self):
        output = self.popen.communicate(timeout=120)[0]
        assert self.popen.returncode == 0
        return output.strip()

    def kill(self):
        with self.popen:
            self.popen.kill()
