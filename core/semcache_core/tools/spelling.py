"""Reads the values in a record as people spell them: labels, numbers and times."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from semcache_core.keys import valid_unicode
from semcache_core.tools.records import Record

T = TypeVar("T")

_YES = {"1", "1.0", "1,0", "true", "t", "yes", "y", "same", "duplicate", "wahr", "vrai", "verdadero"}
_NO = {"0", "0.0", "0,0", "false", "f", "no", "n", "different", "falsch", "faux", "falso"}
_MISSING = {"n/a", "na", "#n/a", "nan", "null", "none", "-", "–", "—", "?", "\\n", ""}
_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"(\d+|\d{1,3}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?")
_YEAR_LAST = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-])(\d\d?)\2\d\d")
_LONGEST_VALUE = 100
_LARGEST = 1e20


def text(record: Record, name: str) -> str:
    value = record.fields.get(name, "")
    if not isinstance(value, str | int | float):
        raise record.error(f"{name} must be text, not {str(value)[:40]}")
    return str(value)


def tag(record: Record, name: str) -> str:
    """A name or an id, which is empty where the file says there is none."""
    value = valid_unicode(text(record, name)).strip()
    if isinstance(record.fields.get(name), float):  # pandas writes 7 as 7.0 in a column with gaps
        value = value.removesuffix(".0")
    return "" if value.casefold() in ("n/a", "#n/a", "nan", "null") else value


def yes_or_no(record: Record, name: str) -> bool | None:
    word = unicodedata.normalize("NFKC", text(record, name)).strip().casefold().removesuffix(".")
    if word in _MISSING:
        return None
    if word not in _YES | _NO:
        raise record.error(f"{name} is {word[:40]!r}; write true or false, yes or no, 1 or 0")
    return word in _YES


class Spelling:
    """One file's numbers and times. Where a value reads two ways, the rest of the file decides."""

    def __init__(
        self, reread: Callable[[], Iterable[Record]], numbers: Iterable[str], day_first: bool | None
    ) -> None:
        self._reread, self._numbers, self._stated_day_first = reread, tuple(numbers), day_first

    def number(self, record: Record, name: str, *, whole: bool = False) -> float | None:
        given = record.fields.get(name, "")
        if (value := _bare(given)).casefold() in _MISSING:
            return None
        mark = _mark_of(value)
        if isinstance(given, str) and _EITHER_MARK.fullmatch(value):
            if not whole and "," in value and self._decimal_mark is None:
                raise record.error(f"{name} {given!r} reads two ways; use a decimal point and no separators")
            mark = "" if whole else self._decimal_mark or "."
        if mark is not None:
            with suppress(ValueError):
                number = float(re.sub("[.,]", lambda found: "." if found[0] == mark else "", value))
                if number < _LARGEST:
                    return number
        raise record.error(f"{name} must be a plain number, 0 or more, not {str(given)[:40]!r}")

    def time(self, record: Record) -> float | None:
        """Seconds since 1970. Times without a zone are taken as UTC, since only the gaps matter."""
        value = _moment(record)
        if value.casefold() in _MISSING:
            return None
        if not re.fullmatch(r"20\d{6}(\d{6})?", value) and _mark_of(_bare(value)):
            seconds = self.number(record._replace(fields={"time": value}), "time") or 0.0
            while seconds > 1e11:  # milli-, micro- or nanoseconds
                seconds /= 1000
            return seconds
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            moment = self._spelled_out(record, value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def _spelled_out(self, record: Record, value: str) -> datetime:
        from dateutil.parser import parse

        day_first = False
        if (date := _YEAR_LAST.search(value)) and date[1].zfill(2) != date[3].zfill(2):
            if self._day_first is None:
                raise record.error(
                    f"the date {value[:40]!r} reads two ways; give --day-first or --month-first"
                )
            if _shows_day_first(value) not in (None, self._day_first):
                raise record.error(f"the date {value[:40]!r} has day and month in the other order")
            day_first = self._day_first
        if len(value) <= _LONGEST_VALUE:
            with suppress(ValueError, ArithmeticError):
                # The parser fills in what is missing, so a whole date is one that no default changes.
                one, other = (
                    parse(value, default=default, dayfirst=day_first, tzinfos=_offset)
                    for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
                )
                if one == other:
                    return one
        raise record.error(f"cannot read the time {value[:40]!r}; write it like 2025-03-14T09:30:00+01:00")

    @cached_property
    def _day_first(self) -> bool | None:
        if self._stated_day_first is not None:
            return self._stated_day_first
        return _first(_shows_day_first(_moment(record)) for record in self._reread())

    @cached_property
    def _decimal_mark(self) -> str | None:
        given = (record.fields.get(name) for record in self._reread() for name in self._numbers)
        values = (_bare(value) for value in given if isinstance(value, str))
        return _first(_mark_of(v) for v in values if not v.isdigit() and not _EITHER_MARK.fullmatch(v))


def _moment(record: Record) -> str:
    """The time, joined with the date where that has a column of its own."""
    date, time = (text(record, name).strip() for name in ("date", "time"))
    return f"{date} {time}".strip() if not time or re.match(r"\d\d?:", time) else time


def _bare(given: object) -> str:
    """Without a dollar sign, or spaces and apostrophes between the thousands."""
    value = unicodedata.normalize("NFKC", str(given)[:_LONGEST_VALUE])
    return re.sub(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", value.replace("$", "").strip().removeprefix("+"))


def _mark_of(number: str) -> str | None:
    """The decimal mark, or None if this is no number."""
    if _DECIMAL_POINT.fullmatch(number):
        return "."
    return "," if _DECIMAL_COMMA.fullmatch(number) else None


def _shows_day_first(value: str) -> bool | None:
    date = _YEAR_LAST.search(value)
    if date and int(date[3]) > 12:
        return False
    return True if date and (int(date[1]) > 12 or date[2] == ".") else None


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if zone and seconds is None:
        raise ValueError("zones' abbreviations are not unique")
    return seconds


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
