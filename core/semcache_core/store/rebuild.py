"""Builds the HNSW graph and reclaims disk while the shard goes on serving.

A helper process optimises a copy. The writes made meanwhile are carried over, and the shard's owner then
switches to the copy with one rename. A crash before that rename leaves the old data complete.
"""

import subprocess
import sys
import time
from pathlib import Path

import qdrant_edge

from semcache_core.errors import Unavailable
from semcache_core.store import files, optimizer
from semcache_core.store.base import batches
from semcache_core.store.edge import EdgePoints
from semcache_core.store.identity import Identity


class Rebuild:
    def __init__(self, live: EdgePoints, path: Path, identity: Identity) -> None:
        """Nothing may write to `live` during this call, or during `finish`."""
        if getattr(sys, "frozen", False) or not sys.executable:
            raise Unavailable("This program has no Python interpreter to run a helper process with")
        self.started = time.monotonic()
        self._live, self._path = live, path
        packages = Path(qdrant_edge.__file__).parent.parent
        arguments = packages, live.path, path, files.RESERVE, identity.vector, identity.size
        live.flush()
        self._helper = subprocess.Popen(
            [sys.executable, "-I", "-S", optimizer.__file__, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        try:
            self._await("copied")
        except BaseException:
            self.abandon()
            raise
        live.changed = set()

    def _await(self, word: str) -> None:
        # The exit status is no guide in a host that reaps its own children, as gunicorn does.
        line = "it was killed"
        for line in self._helper.stdout or ():
            if line.strip() == word:
                return
        raise Unavailable(f"The helper process failed: {line.strip()}")

    def is_ready(self) -> bool:
        return self._helper.poll() is not None

    def finish(self, identity: Identity) -> EdgePoints:
        """The copy, up to date and on disk."""
        self._await("done")
        self._helper.communicate()
        fresh = EdgePoints(self._path, identity)
        try:
            fresh.churn = 0
            for ids in batches(list(self._live.changed or ()), 128):
                points = self._live.points(ids)
                fresh.delete(list(set(ids) - {point.id for point in points}))
                fresh.upsert(points)
            fresh.flush()
        except BaseException:
            fresh.close()
            raise
        return fresh

    def abandon(self) -> None:
        self._live.changed = None
        with self._helper:
            self._helper.kill()
        files.remove(self._path)
