"""A numbered shard of the folder, and its life in the one process that holds it."""

import itertools
import json
import logging
import os
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from semcache_core.errors import Unavailable
from semcache_core.store import files
from semcache_core.store.edge import Busy, Damaged, EdgePoints
from semcache_core.store.identity import Identity
from semcache_core.store.rebuild import Rebuild

log = logging.getLogger("semcache")

MIN_CHURN = 1000
CHURN_SHARE = 0.02  # points outside the graph are scanned one by one
FIRST_REST = 5.0  # a short script would only start rebuilds and abandon them
REST_AFTER_FAILURE = 60.0


class Place:
    """Where a shard lives. Its `current` file names the live data, so one rename switches to a copy."""

    def __init__(self, root: Path, number: int) -> None:
        self.root = root
        self.number = number
        self.path = root / f"shard-{number}"

    @classmethod
    def all(cls, root: Path) -> "list[Place]":
        numbers = (path.name.removeprefix("shard-") for path in root.glob("shard-*"))
        return [cls(root, number) for number in sorted(int(each) for each in numbers if each.isdecimal())]

    def claim(self) -> files.Lock:
        try:
            return files.Lock(self.root / "locks" / f"{self.number}.owner")
        except BlockingIOError:
            raise Busy(f"{self.path} is held by a running process") from None

    def gate(self) -> AbstractContextManager[None]:
        """Held for every change, so that a copy taken under it is sound."""
        return files.locked(self.root / "locks" / f"{self.number}.gate")

    def current(self) -> tuple[Path, str] | None:
        """The live data and the epoch it was made in."""
        try:
            current = json.loads((self.path / "current").read_bytes())
            return self.path / Path(current["data"]).name, current["epoch"]
        except FileNotFoundError:
            if any(self.path.glob("data-*")):
                raise Damaged(f"{self.path} has lost its 'current' file") from None
            return None
        except (ValueError, LookupError, TypeError) as error:
            raise Damaged(f"{self.path} has an unreadable 'current' file") from error

    def new_data(self) -> Path:
        return self.path / f"data-{os.urandom(6).hex()}"

    def point_at(self, data: Path, epoch: str | None) -> None:
        files.write_durably(self.path / "current", json.dumps({"data": data.name, "epoch": epoch}))

    def erase(self) -> None:
        """Renamed first, so that a crash half-way leaves rubbish and not a shard."""
        rubbish = self.root / f"erasing-{self.number}"
        files.remove(rubbish)
        if self.path.exists():
            files.remove(self.path.rename(rubbish))

    def set_aside(self, error: Exception) -> None:
        if self.path.exists():
            aside = self.path.rename(self.root / f"damaged-{self.number}-{time.time_ns()}")
            log.warning("A damaged shard was moved to %s, and an empty one takes its place: %s", aside, error)

    def load(self, identity: Identity, epoch: str) -> EdgePoints:
        """For the owner, under the gate."""
        try:
            current = self.current()
            if current and current[1] == epoch:
                data = current[0]
                for leftover in {*self.path.glob("data-*"), *data.glob("temp_segments/*")} - {data}:
                    with suppress(OSError):  # a dead owner's helper may still be writing there
                        files.remove(leftover)
                return EdgePoints(data, identity)
        except Damaged as error:
            self.set_aside(error)
        return self.create(identity, epoch)

    def create(self, identity: Identity, epoch: str) -> EdgePoints:
        self.erase()
        self.path.mkdir()
        data = self.new_data()
        self.point_at(data, None)  # of no epoch until it is complete
        points = EdgePoints(data, identity, create=True)
        points.flush()
        self.point_at(data, epoch)
        return points


class Shard:
    """The caller holds the place's gate for every method but the last two."""

    def __init__(self, place: Place, identity: Identity, epoch: str) -> None:
        """Raises Busy if a live process holds the place."""
        self.place, self.epoch = place, epoch
        self._claim = place.claim()
        try:
            with place.gate():
                self.points = place.load(identity, epoch)
        except BaseException:
            self._claim.close()
            raise
        self._rebuild: Rebuild | None = None
        self._rested_since, self._rest = time.monotonic(), 0.0
        self._not_before = self._rested_since + FIRST_REST

    @classmethod
    def first_free(cls, root: Path, identity: Identity, epoch: str) -> "Shard":
        """The lowest free number, so that a restarted service finds its entries again."""
        numbers = itertools.count()
        while True:
            with suppress(Busy):
                return cls(Place(root, next(numbers)), identity, epoch)

    def tend(self, identity: Identity) -> None:
        """Start a rebuild that is due, or finish one that is ready. The shard serves on if that fails."""
        try:
            if self._rebuild is None and self._is_due():
                self._rebuild = Rebuild(self.points, self.place.new_data(), identity)
            elif self._rebuild and self._rebuild.is_ready():
                self._switch(self._rebuild, identity)
        except (Unavailable, OSError) as error:
            log.warning("Could not rebuild %s, so it stays slower and larger: %s", self.place.path, error)
            self._not_before = time.monotonic() + REST_AFTER_FAILURE

    def _is_due(self) -> bool:
        """The helper rests ten times as long as it last worked, and less the further it is behind."""
        now = time.monotonic()
        backlog = self.points.churn / max(MIN_CHURN, self.points.count() * CHURN_SHARE)
        return backlog >= 1 and now >= max(self._not_before, self._rested_since + self._rest / backlog)

    def is_mostly_waste(self) -> bool:
        return self.points.churn > 3 * self.points.count() + 5 * MIN_CHURN

    def optimize(self, identity: Identity) -> None:
        if self._rebuild:
            self._switch(self._rebuild, identity)
        if self.points.churn:
            self._switch(Rebuild(self.points, self.place.new_data(), identity), identity)

    def _switch(self, rebuild: Rebuild, identity: Identity) -> None:
        self._rebuild = None
        try:
            fresh = rebuild.finish(identity)
        except BaseException as error:
            rebuild.abandon()
            if isinstance(error, Damaged):  # perhaps only the copy is
                raise Unavailable(str(error)) from error
            raise
        stale = self.points
        try:
            self.place.point_at(fresh.path, self.epoch)
        finally:
            # Follow the file, which may have been renamed before an error. Then drop the other data.
            if self.place.current() == (fresh.path, self.epoch):
                self.points = fresh
            else:
                stale, self.points.changed = fresh, None
            stale.close()
            files.remove(stale.path)
        self._rested_since = time.monotonic()
        self._rest = 10 * (self._rested_since - rebuild.started)

    def stop_rebuilding(self) -> None:
        rebuild, self._rebuild = self._rebuild, None
        if rebuild:
            rebuild.abandon()

    def close(self, damage: Damaged | None = None) -> None:
        try:
            self.points.close()
            self.stop_rebuilding()
            if damage:
                self.place.set_aside(damage)
        finally:
            self._claim.close()
