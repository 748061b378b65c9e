"""What the processes on one folder share: invalidations and notes, in SQLite."""

import json
import logging
import mmap
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from semcache_core.errors import Unavailable
from semcache_core.store.revocations import Rule

log = logging.getLogger("semcache")

# Held across a fork: a child that inherits a connection in use finds the database locked for ever.
connection_lock = threading.RLock()

_TABLES = """
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS rules (
        position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE NOT NULL, before REAL NOT NULL);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, note TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS epoch (token TEXT NOT NULL);
"""
_BELL_SIZE = 8


class Journal:
    """Every change to the rules also changes the bell, a mapped file, so checking costs no system call."""

    def __init__(self, folder: Path, *, has_entries: bool) -> None:
        """The caller holds the folder's lock."""
        self._path = folder / "journal.sqlite"
        self._bell_path = folder / "journal.bell"
        self._position = 0
        self._heard = b""
        self.epoch = ""
        """Changes with each `clear`. A shard of another epoch is due to be erased."""
        self._bell_path.touch()
        with self._bell_path.open("r+b", buffering=0) as bell:
            if len(bell.read(_BELL_SIZE)) < _BELL_SIZE:
                bell.write(bytes(_BELL_SIZE))
            self._bell = mmap.mmap(bell.fileno(), _BELL_SIZE, access=mmap.ACCESS_READ)
            self._bell_status = os.fstat(bell.fileno())
        try:
            self._prepare(has_entries)
        except Unavailable as error:
            if type(error.__cause__) is not sqlite3.DatabaseError:  # its subclasses do not mean damage
                raise
            aside = self._path.replace(folder / f"journal.damaged-{time.time_ns()}")
            log.warning("The journal was damaged and is now %s", aside)
            self._prepare(has_entries)
        self.failed = False

    def _prepare(self, has_entries: bool) -> None:
        with self._connect("rwc") as db:
            db.executescript(_TABLES)
            if db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            if db.execute("SELECT token FROM epoch").fetchone():
                return
            db.execute("INSERT INTO epoch VALUES ('')")
            # Positions start from the clock, so that readers of a lost journal follow into its successor.
            db.execute("INSERT INTO sqlite_sequence VALUES ('rules', ?)", (time.time_ns() // 1000,))
            if has_entries:  # and there is no telling which of them had been invalidated
                log.warning("The journal %s had to be made anew, so stored entries are revoked", self._path)
                _insert(db, Rule((), "", time.time()))
        self._ring()

    @contextmanager
    def _connect(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = f"{self._path.as_uri()}?mode={mode}"
        try:
            with connection_lock, closing(sqlite3.connect(address, uri=True, timeout=30)) as db, db:
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA secure_delete = ON")
                yield db
        except sqlite3.Error as error:
            self.failed = True
            raise Unavailable(f"The journal {self._path} failed: {error}") from error

    def _ring(self) -> None:
        with self._bell_path.open("r+b", buffering=0) as bell:
            bell.write(os.urandom(_BELL_SIZE))

    def has_news(self) -> bool:
        return self._bell[:] != self._heard

    def is_sound(self) -> bool:
        return not self.failed and self._path.exists() and self.is_in_place()

    def is_in_place(self) -> bool:
        """False once the folder has been deleted or swapped under this process."""
        try:
            return os.path.samestat(self._bell_path.stat(), self._bell_status)
        except OSError:
            return False

    @contextmanager
    def news(self) -> Iterator[list[Rule]]:
        """The rules not yet read. They count as read once the block ends, so no thread runs ahead of them."""
        with connection_lock:
            bell = self._bell[:]
            with self._connect() as db:
                db.execute("BEGIN")
                rows = db.execute("SELECT * FROM rules WHERE position > ?", (self._position,)).fetchall()
                (epoch,) = db.execute("SELECT token FROM epoch").fetchone()
            yield [Rule.parse(key, before) for _, key, before in rows]
            self._position = max((row[0] for row in rows), default=self._position)
            self._heard, self.epoch = bell, epoch

    def record(self, rule: Rule) -> None:
        with self._connect() as db:
            _insert(db, rule)
        self._ring()

    def clear(self) -> None:
        with self._connect() as db:
            db.execute("DELETE FROM notes")
            db.execute("UPDATE epoch SET token = ?", (os.urandom(8).hex(),))
            _insert(db, Rule((), "", time.time()))
        self._ring()

    def write_note(self, name: str, note: Mapping[str, Any] | None) -> None:
        with self._connect() as db:
            if note is None:
                db.execute("DELETE FROM notes WHERE name = ?", (name,))
            else:
                db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(dict(note))))

    def read_notes(self, prefix: str) -> dict[str, dict[str, Any]]:
        with self._connect() as db:
            rows = db.execute("SELECT * FROM notes WHERE substr(name, 1, ?) = ?", (len(prefix), prefix))
            return {name: json.loads(note) for name, note in rows}


def _insert(db: sqlite3.Connection, rule: Rule) -> None:
    if not rule.tags:
        db.execute("DELETE FROM rules WHERE before <= ?", (rule.before,))
    db.execute(
        "REPLACE INTO rules (key, before) SELECT :key, max(:before, coalesce(max(before), :before)) "
        "FROM rules WHERE key = :key",
        {"key": rule.key, "before": rule.before},
    )
