"""Events as lines of JSON, in a file that rotates and that several processes may share."""

import json
import os
from contextlib import suppress
from pathlib import Path

from semcache_core.errors import OptionError
from semcache_core.observe.event import Event

FORMAT = 1
"""Every line starts {"semcache":1, so readers can tell this log from others."""

_ENCODER = json.JSONEncoder(separators=(",", ":"))


class EventLog:
    """A listener for `on_event`. The option `log=path` makes one with these defaults."""

    def __init__(
        self, path: str | os.PathLike[str], *, max_bytes: int = 64 * 2**20, backups: int = 4
    ) -> None:
        if max_bytes < 1 or backups < 1:
            raise OptionError("log: max_bytes and backups must be at least 1")
        self.path = Path(path).expanduser().absolute()
        self._max_bytes, self._backups = max_bytes, backups
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._append(b"")
        except OSError as error:
            raise OptionError(f"log: cannot write to {self.path}: {error.strerror}") from None

    def __call__(self, event: Event) -> None:
        line = _ENCODER.encode({"semcache": FORMAT, **event.to_dict()}) + "\n"
        if self._append(line.encode()) >= self._max_bytes:
            self._rotate()

    def _append(self, line: bytes) -> int:
        """Returns the file's size. One write to a file opened afresh needs no lock, and follows rotations."""
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, line)
            return os.fstat(descriptor).st_size
        finally:
            os.close(descriptor)

    def _rotate(self) -> None:
        from filelock import FileLock, Timeout

        # Either error means that another writer is rotating the file, or just has.
        with suppress(Timeout, FileNotFoundError), FileLock(f"{self.path}.lock", timeout=0):
            if self.path.stat().st_size >= self._max_bytes:
                for number in reversed(range(self._backups)):
                    with suppress(FileNotFoundError):
                        _backup(self.path, number).replace(_backup(self.path, number + 1))
                self._append(b"")


def _backup(path: Path, number: int) -> Path:
    return Path(f"{path}.{number}") if number else path
