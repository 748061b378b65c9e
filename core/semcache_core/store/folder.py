"""The store's folder as one process sees it. Every EmbeddedStore on that path shares this."""

import atexit
import json
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from semcache_core.entry import VectorSpace
from semcache_core.errors import IncompatibleStore, Unavailable
from semcache_core.store import files, journal
from semcache_core.store.edge import Busy, Damaged, EdgePoints
from semcache_core.store.identity import Identity
from semcache_core.store.journal import Journal
from semcache_core.store.revocations import MAX_RULES, Revocations, Rule
from semcache_core.store.shard import Place, Shard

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
        self.unerased: deque[Rule] = deque(maxlen=2 * MAX_RULES)
        """Rules in force whose entries may still be in this process's shard."""
        self.identity = Identity()
        self.journal: Journal | None = None
        self.shard: Shard | None = None
        self.serves = False
        """This process has written or maintained, so it is more than a parent of workers."""
        self.pid = os.getpid()

    def connect(self, space: VectorSpace | None) -> Journal:
        """Create or check the folder, without taking a shard."""
        with self.lock, self.errors():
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
                if not (self.journal and self.journal.is_sound()):
                    self.journal = Journal(self.path, has_entries=bool(Place.all(self.path)))
                return self.journal

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"The cache folder {self.path} cannot be used: {error}") from error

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
                self.unerased.extend(rules)
        except Unavailable:
            self.journal = None  # connecting again checks it, and replaces it if it is damaged
            raise

    @contextmanager
    def holding(self, journal: Journal) -> Iterator[Shard]:
        """This process's shard, to change: claimed if need be, and emptied if the store has been cleared."""
        with self.lock, self.errors():
            if journal.has_news():
                self.catch_up(journal)
            if self.shard and self.shard.epoch != journal.epoch:
                place = self.shard.place
                self.release_shard()
                with suppress(Busy):  # then its new owner erases it
                    self.shard = Shard(place, self.identity, journal.epoch)
            if self.shard is None:
                self.unerased.clear()
                self.unerased.extend(self.revocations.rules())
                self.shard = Shard.first_free(self.path, self.identity, journal.epoch)
            shard = self.shard
            try:
                with shard.place.gate():
                    shard.points.bind(self.identity)
                    yield shard
            except Damaged as error:
                self.set_aside(shard.points, error)
                raise

    def set_aside(self, points: EdgePoints, damage: Damaged) -> None:
        with self.lock:
            if self.shard and self.shard.points is points:
                self.release_shard(damage if self.journal and self.journal.is_in_place() else None)

    def release_shard(self, damage: Damaged | None = None) -> None:
        with self.lock:
            shard, self.shard = self.shard, None
            if shard:
                shard.close(damage)

    def release(self) -> None:
        with self.lock:
            self.journal, self.serves = None, False
            self.release_shard()

    def erase_shards(self) -> list[str]:
        """Erase every shard that no other process holds, and name the rest."""
        left = []
        with self.lock, self.errors():
            self.release_shard()
            for place in Place.all(self.path):
                try:
                    with closing(place.claim()), place.gate():  # a tool may be copying it
                        place.erase()
                except Busy as held:
                    left.append(f"{held}, which will erase it at its next step; its entries are revoked")
            for path in list(self.path.iterdir()):
                if re.fullmatch(r"damaged-\d+-\d+|erasing-\d+", path.name):
                    files.remove(path)
                elif re.fullmatch(r"journal\.damaged-\d+", path.name):
                    path.unlink(missing_ok=True)
        return left

    def before_fork(self) -> None:
        """A parent that has only opened the store (gunicorn's preload) leaves its shard to a worker."""
        if not self.serves and self.lock.acquire(blocking=False):
            try:
                self.release_shard()
            finally:
                self.lock.release()

    def after_fork(self) -> None:
        """The child takes a shard of its own when it first needs one."""
        self.shard, self.serves, self.pid = None, False, os.getpid()
        self.lock, self.revocations.lock = threading.RLock(), threading.RLock()


_folders: dict[Path, Folder] = {}


def folder_at(path: Path) -> Folder:
    notice_fork()
    path = path.resolve()
    return _folders.setdefault(path, Folder(path))


def notice_fork() -> None:
    """Also called outside the fork hook, because servers written in C, such as uWSGI, may not run it."""
    if any(folder.pid != os.getpid() for folder in list(_folders.values())):
        EdgePoints.disown_all()
        files.Lock.disown_all()
        for folder in _folders.values():
            folder.after_fork()


def _before_fork() -> None:
    journal.connection_lock.acquire()
    notice_fork()
    for folder in list(_folders.values()):
        folder.before_fork()


def _at_exit() -> None:
    notice_fork()
    for folder in list(_folders.values()):
        if folder.shard:
            folder.shard.stop_rebuilding()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=journal.connection_lock.release,
        after_in_child=journal.connection_lock.release,
    )
    os.register_at_fork(after_in_child=notice_fork)
