"""A numbered shard of the folder, held by one process at a time."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from semcache_core.store import files
from semcache_core.store.edge import Busy, Damaged, EdgePoints
from semcache_core.store.identity import Identity

log = logging.getLogger("semcache")


class Place:
    """Where a shard lives. Its `current` file names the live data, so one rename switches to a rebuilt copy."""

    def __init__(self, root: Path, number: int) -> None:
        self.root = root
        self.number = number
        self.path = root / f"shard-{number}"

    @classmethod
    def all(cls, root: Path) -> "list[Place]":
        numbers = (path.name.removeprefix("shard-") for path in root.glob("shard-*"))
        return [cls(root, number) for number in sorted(int(each) for each in numbers if each.isdecimal())]

    def claim(self) -> files.Lock:
        """Raises BlockingIOError if a live process holds the shard."""
        return files.Lock(self.root / "locks" / f"{self.number}.owner")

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


def _places(root: Path) -> Iterator[Place]:
    number = 0
    while True:
        yield Place(root, number)
        number += 1


def claim_shard(root: Path, identity: Identity, epoch: str) -> tuple[Place, files.Lock, EdgePoints]:
    """The lowest free number, so that a restarted service finds its entries again."""
    for place in _places(root):
        try:
            lock = place.claim()
        except BlockingIOError:
            continue
        try:
            with place.gate():
                return place, lock, place.load(identity, epoch)
        except Busy:
            lock.release()
        except BaseException:
            lock.release()
            raise
    raise AssertionError("unreachable")
