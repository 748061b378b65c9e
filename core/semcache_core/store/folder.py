"""The store's folder as one process sees it. Every EmbeddedStore on that path shares this."""

import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from semcache_core.entry import VectorSpace
from semcache_core.errors import IncompatibleStore, Unavailable
from semcache_core.store import files, journal
from semcache_core.store.edge import Damaged, EdgePoints
from semcache_core.store.identity import Identity
from semcache_core.store.journal import Journal
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.shard import Place, claim_shard

MARKER = "semcache.json"
# What a file manager, a fresh volume or a half-finished start may leave in a folder that is still empty.
_HARMLESS = {
    ".gitignore",
    ".gitkeep",
    ".DS_Store",
    "Thumbs.db",
    "lost+found",
    "semcache.lock",
    "semcache.draft",
}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.users: WeakSet[object] = WeakSet()
        self.lock = threading.RLock()
        """Taken to change anything. Reads go without."""
        self.revocations = Revocations()
        self.unerased: deque[Rule] = deque()
        """Rules in force whose entries may still be in this process's shard."""
        self.identity = Identity()
        self.journal: Journal | None = None
        self.points: EdgePoints | None = None
        self.place: Place | None = None
        self._claim: files.Lock | None = None
        self._epoch = ""

    def connect(self, space: VectorSpace | None) -> Journal:
        """Create or check the folder, without taking a shard."""
        with self.lock:
            if self.journal and not self.journal.is_in_place():
                self.release()
            self._read_identity().serving(space, str(self.path))  # refuse before touching anything
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            with files.locked(self.path / "semcache.lock"):
                stored = self._read_identity()
                identity = stored.serving(space, str(self.path))
                if identity != stored or not (self.path / MARKER).exists():
                    self._mark(identity)
                (self.path / "locks").mkdir(exist_ok=True)
                self.identity = identity
                self.journal = self.journal or Journal(self.path, has_entries=bool(Place.all(self.path)))
                return self.journal

    def _read_identity(self) -> Identity:
        try:
            names = {path.name for path in self.path.iterdir()}
        except FileNotFoundError:
            return Identity()
        except NotADirectoryError:
            raise IncompatibleStore(
                f"{self.path} is not a folder. Give the cache a folder of its own."
            ) from None
        if MARKER not in names:
            return Identity.load(None, str(self.path)) if names - _HARMLESS else Identity()
        try:
            return Identity.load(json.loads((self.path / MARKER).read_bytes()), str(self.path))
        except (ValueError, LookupError, TypeError) as error:
            raise IncompatibleStore(
                f"{self.path / MARKER} is unreadable, so the store's embedder is unknown. "
                "Restore that file, or move the folder away to start an empty cache."
            ) from error

    def _mark(self, identity: Identity) -> None:
        if not hasattr(os, "getuid") or os.getuid() in (0, self.path.stat().st_uid):
            self.path.chmod(0o700)  # a volume mounted for a group belongs to someone else
        if not (self.path / ".gitignore").exists():
            (self.path / ".gitignore").write_text("*\n")
        files.write_durably(self.path / MARKER, json.dumps(identity.dump()))

    def catch_up(self, journal: Journal) -> None:
        try:
            with journal.news() as rules:
                self.revocations.add(rules)
                if self.points:
                    self.unerased.extend(rules)
        except Unavailable:
            self.journal = None  # connecting again checks it, and replaces it if it is damaged
            raise

    @contextmanager
    def writing(self, journal: Journal) -> Iterator[EdgePoints]:
        """This process's shard: claimed if need be, and emptied if someone has cleared the store."""
        with self.lock:
            if journal.has_news():
                self.catch_up(journal)
            if self.points and self._epoch != journal.epoch:
                self.release_shard()
            if not (self.points and self.place):
                self._epoch = journal.epoch
                self.place, self._claim, self.points = claim_shard(self.path, self.identity, self._epoch)
                self.unerased = deque(self.revocations.rules())
            points = self.points
            try:
                with self.place.gate():
                    points.bind(self.identity)
                    yield points
            except Damaged as error:
                self.set_aside(points, error)
                raise

    def set_aside(self, points: EdgePoints, error: Damaged) -> None:
        with self.lock:
            if points is self.points and self.place:
                self.points = None
                points.close()
                try:
                    if self.journal and self.journal.is_in_place():
                        self.place.set_aside(error)
                finally:
                    self.release_shard()

    def release_shard(self) -> None:
        with self.lock:
            points, claim = self.points, self._claim
            self.points = self._claim = None
            if points:
                points.close()
            if claim:
                claim.release()

    def release(self) -> None:
        with self.lock:
            self.release_shard()
            self.journal = None

    def disown(self) -> None:
        """In a forked child, which takes a shard of its own when it first needs one."""
        if self.points:
            self.points.disown()
        self.points = self._claim = None
        self.lock = threading.RLock()
        self.revocations.lock = threading.RLock()


_folders: dict[Path, Folder] = {}


def folder_at(path: Path) -> Folder:
    path = path.resolve()
    return _folders.setdefault(path, Folder(path))


def _after_fork_in_child() -> None:
    journal.connection_lock.release()
    files.Lock.disown_all()
    for folder in _folders.values():
        folder.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=journal.connection_lock.acquire,
        after_in_parent=journal.connection_lock.release,
        after_in_child=_after_fork_in_child,
    )
