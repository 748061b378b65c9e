"""Counters that stay small whatever is counted, and that add up across processes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from semcache_core.keys import valid_unicode

OTHER = "(other)"
MOST_NAMES, MOST_DETAILS = 200, 50
LONGEST_NAME = 200

Cell = tuple[str, str, str, str | int]
"""A table, a name in it (a tenant), a detail (a model), and a measure or a histogram's bin."""


class Names(dict[str, str]):
    """Gives the first few names back as they are, and OTHER for all the rest."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __missing__(self, name: str) -> str:
        if len(self) >= self._most:
            return OTHER
        return self.setdefault(name, valid_unicode(name[:LONGEST_NAME]))


class Tally:
    """Its owner locks, except to `lend` and `take_back`."""

    def __init__(self, rows: Iterable[Sequence[Any]] = ()) -> None:
        self.cells: defaultdict[Cell, float] = defaultdict(int)
        self._names: defaultdict[str, Names] = defaultdict(lambda: Names(MOST_NAMES))
        self._details: defaultdict[str, Names] = defaultdict(lambda: Names(MOST_DETAILS))
        self._sheets: list[Tally] = []
        self.merge(rows)

    def lend(self) -> "Tally":
        """A sheet for one thread to count on. Sharing a lock would cost busy threads half their speed."""
        try:
            return self._sheets.pop()
        except IndexError:
            sheet = Tally()
            sheet._names, sheet._details = self._names, self._details
            return sheet

    def take_back(self, sheet: "Tally") -> None:
        self._sheets.append(sheet)

    def collect(self) -> None:
        """Adds in the sheets that are not out on loan."""
        for sheet in [self.lend() for _ in range(len(self._sheets))]:
            for cell, amount in sheet.cells.items():
                self.cells[cell] += amount

    def add(self, table: str, name: str, detail: str, measure: str | int, amount: float = 1) -> None:
        self.cells[table, self._names[table][name], self._details[table][detail], measure] += amount

    def add_all(self, table: str, name: str, detail: str, amounts: dict[str, float]) -> None:
        name, detail = self._names[table][name], self._details[table][detail]
        for measure, amount in amounts.items():
            self.cells[table, name, detail, measure] += amount

    def merge(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.add(*row)

    def rows(self) -> list[list[Any]]:
        return [[*cell, amount] for cell, amount in self.cells.items() if amount]
