"""Counters as notes in the store, so that any process can add up every process's.

A process rewrites a note of its own. Finished notes are folded into one archive, without a lock: whoever
folds picks the same batch, so two processes that do it at once write the same thing.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from semcache_core.observe.prices import Rates
from semcache_core.observe.tally import Cell, Tally

Note = Mapping[str, Any]
ReadNotes = Callable[[str], Mapping[str, Note]]

PREFIX = "stats/1/"
"""The number is the format's version."""
ARCHIVE = PREFIX + "archive"
BATCH = 8
ABANDONED_AFTER = 3600.0
RECENT = 3600.0
MOST_BUDGETS = 200


@dataclass
class Counts:
    """All that a note holds."""

    since: float | None = None
    tally: Tally = field(default_factory=Tally)
    prices: dict[str, Rates] = field(default_factory=dict)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The learner's rows, by segment."""
    recent: Tally | None = None
    """In a total, the part from processes that were still at work lately."""

    @classmethod
    def total(cls, notes: Iterable[Note]) -> "Counts":
        """Counters add up. For prices and budgets, the latest note has the last word."""
        ordered, recent = sorted(notes, key=lambda note: note["saved_at"]), Tally()
        total = cls(recent=recent)
        for note in ordered:
            if "folded" not in note and note["saved_at"] > ordered[-1]["saved_at"] - RECENT:
                recent.merge(note["rows"])
            total.since = min(total.since or note["since"], note["since"])
            total.tally.merge(note["rows"])
            total.prices |= note["prices"]
            total.budgets |= note["budgets"]
        return total

    def note(self, saved_at: float) -> dict[str, Any]:
        busiest = sorted(self.budgets.items(), key=lambda item: -item[1]["hits"])[:MOST_BUDGETS]
        return {
            "saved_at": saved_at,
            "since": self.since,
            "rows": self.tally.rows(),
            "prices": self.prices,
            "budgets": dict(busiest),
        }


class Ledger:
    """One process's place among the notes."""

    def __init__(self) -> None:
        self._name = ""
        self._saved_at = 0.0
        self._saved: dict[Cell, float] = {}
        self._in_earlier_notes: dict[Cell, float] = {}

    def save(self, counts: Counts, read: ReadNotes, now: float, final: bool) -> dict[str, Note | None]:
        """The notes to write, in order. None drops one."""
        changes: dict[str, Note | None] = {}
        # After a long silence the note may be folded at any moment, so it must not change again.
        if not self._name or now - self._saved_at > ABANDONED_AFTER / 2:
            changes = fold(read(PREFIX), now)
            self._name, self._in_earlier_notes = PREFIX + uuid.uuid4().hex, self._saved
        self._saved_at, self._saved = now, dict(counts.tally.cells)
        return {self._name: {**self._own_note(counts, now), "final": final}, **changes}

    def total(self, counts: Counts, notes: Mapping[str, Note], now: float) -> Counts:
        """Every process's counts, with what this one has yet to save."""
        current = live(notes)
        if self._name in current or now - self._saved_at <= ABANDONED_AFTER / 2:
            current[self._name] = self._own_note(counts, now)
        else:
            current[""] = _without(counts, self._saved).note(now)
        return Counts.total(current.values())

    def _own_note(self, counts: Counts, now: float) -> Note:
        return _without(counts, self._in_earlier_notes).note(now)


def live(notes: Mapping[str, Note]) -> dict[str, Note]:
    """The notes that count: not those that are in the archive already."""
    folded = set(notes.get(ARCHIVE, {}).get("folded", ()))
    return {name: note for name, note in notes.items() if name not in folded}


def fold(notes: Mapping[str, Note], now: float) -> dict[str, Note | None]:
    """Move the oldest finished notes into the archive, in whole batches, leaving at least one batch."""
    current = live(notes)
    leftovers = [name for name in notes if name not in current]
    archive = [current.pop(ARCHIVE)] if ARCHIVE in current else []
    finished = sorted(
        (note["saved_at"], name)
        for name, note in current.items()
        if note["final"] or now - note["saved_at"] > ABANDONED_AFTER
    )
    batch = finished[: max(len(finished) // BATCH - 1, 0) * BATCH]
    if not batch:
        return dict.fromkeys(leftovers)
    names = [name for _, name in batch]
    total = Counts.total([*archive, *(current[name] for name in names)])
    folded = leftovers + names
    return {ARCHIVE: {**total.note(batch[-1][0]), "folded": folded}, **dict.fromkeys(folded)}


def _without(counts: Counts, cells: Mapping[Cell, float]) -> Counts:
    rest = Tally((*cell, amount - cells.get(cell, 0)) for cell, amount in counts.tally.cells.items())
    return Counts(counts.since, rest, counts.prices, counts.budgets)
