"""Locks, durable writes and copies, as the embedded store needs them."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from semcache_core.errors import Unavailable
from semcache_core.store.optimizer import sync

RESERVE = 128 * 2**20
_PATIENCE = 30.0

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, take: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, take: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN)


class Lock:
    """A file lock that dies with its process. A forked child neither holds it nor can release it."""

    _held: ClassVar[set["Lock"]] = set()

    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError if it is taken."""
        self._file = path.open("ab", buffering=0)
        self._held.add(self)
        try:
            _lock(self._file.fileno(), True)
        except OSError as error:
            self._forget()
            if error.errno == errno.EACCES:
                raise BlockingIOError(errno.EAGAIN, "Locked", str(path)) from error
            raise

    def close(self) -> None:
        if not self._file.closed:
            _lock(self._file.fileno(), False)
            self._forget()

    def _forget(self) -> None:
        self._file.close()
        self._held.discard(self)

    @classmethod
    def disown_all(cls) -> None:
        for lock in list(cls._held):
            lock._forget()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            lock = Lock(path)
            break
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise Unavailable(f"Another process is holding {path}") from None
            time.sleep(0.005)
    try:
        yield
    finally:
        lock.close()


def write_durably(path: Path, text: str) -> None:
    """Whole or not at all. The caller holds a lock that covers the file."""
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync(path.parent)


def require_room(folder: Path, size: int = 0) -> None:
    """The engine writes through memory maps, where a full disk kills the process instead of raising."""
    if shutil.disk_usage(folder).free < RESERVE + size:
        raise Unavailable(f"The disk of {folder} is nearly full: {(RESERVE + size) >> 20} MiB must be free")


def remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
