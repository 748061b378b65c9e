"""The one place that reads users' files: JSON lines, a JSON array, a table or a plain list."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from semcache_core.engine.faults import log
from semcache_core.errors import SemcacheError

File: TypeAlias = str | os.PathLike[str]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
LONGEST_LINE = 32 * 2**20
"""Characters. Also the most that a JSON array may hold, since it cannot be streamed."""
_HEADER_WITHIN = 30
_SEPARATORS = ",;\t|"
_TABLES = (".csv", ".tsv")
_OWN_LOG = '{"semcache":'
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class InputError(SemcacheError, ValueError):
    """A file cannot be read as it is. The message names the place and the fix."""


class Record(NamedTuple):
    place: str
    """The file and line, for messages."""
    fields: dict[str, Any]
    """By the column's main name. Empty values are left out."""
    json: Mapping[str, Any] = {}
    """The whole object, if the file is JSON."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


class Columns:
    """The columns that a kind of file has, each with its other names, the likeliest first."""

    def __init__(self, required: Sequence[str], **names: str) -> None:
        self.required = required
        self._known = {
            _plain(alias): (name, rank)
            for name, others in names.items()
            for rank, alias in enumerate([name, *others.split()])
        }

    def find(self, headings: Iterable[str], place: str = "") -> dict[str, int]:
        """The position of each known column. With a `place`, one that appears twice is an error."""
        known = [(self._known.get(_plain(heading)), index) for index, heading in enumerate(headings)]
        ranked = sorted((match, index) for match, index in known if match)
        found: dict[str, tuple[int, int]] = {}
        for (name, rank), index in ranked:
            best, first = found.setdefault(name, (rank, index))
            if place and best == rank and first != index:
                raise InputError(f"{place}: there are two columns for {name!r}; remove or rename one")
        return {name: index for name, (_, index) in found.items()}

    def pick(self, given: Mapping[str, Any]) -> dict[str, Any]:
        given = filled(given)
        values = list(given.values())
        return {name: values[index] for name, index in self.find(given).items()}


def read_records(path: Path, columns: Columns) -> Iterator[Record]:
    """Streams a file of any kind. If one column is enough, it may be a plain list."""
    head = list(islice((line for line in _lines(path) if line.strip()), _HEADER_WITHIN))
    if not head:
        raise InputError(f"{path} is empty")
    suffix, is_list = path.suffix.lower(), len(columns.required) == 1
    if suffix in JSON_SUFFIXES or re.match(r'\s*(\{\s*"|\[\s*[{"])', "".join(head[:3])):
        return _json_records(path, columns)
    separator = max(_SEPARATORS, key=lambda each: len(_header(head, each, columns)))
    names = _header(head, separator, columns)
    # In a list, "Question, how do I pay?" is no header.
    if len(names) > 1 or (names and (suffix in _TABLES or "\t" in head[0])):
        return _table_records(path, separator, columns)
    if is_list and suffix not in _TABLES:
        return _list_records(path, columns)
    raise InputError(
        f"{path} has no header row that names the columns {', '.join(columns.required)}; "
        f"it starts with {head[0].strip()[:80]!r}"
    )


def read_json(path: Path) -> Iterator[tuple[str, Any]]:
    """Each value of a file of JSON lines, or each item of a JSON array, with its place."""
    lines = ((number, line) for number, line in enumerate(_lines(path), 1) if line.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and line.lstrip().startswith("["):
            yield from _json_array(path)
            return
        place = f"{path}, line {number}"
        try:
            yield place, _parse_json(line, place)
        except InputError:
            if not line.startswith(_OWN_LOG):
                raise
            log.warning("%s was cut short, as by a crash, and is left out", place)


def filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def as_cell(text: str) -> str:
    """Keeps a spreadsheet from running the text as a formula. Reading undoes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def _from_cell(cell: str) -> str:
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()


def _plain(heading: str) -> str:
    return "".join(filter(str.isalnum, heading[:100].casefold()))


def _lines(path: Path) -> Iterator[str]:
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"there is no file {path}")
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(LONGEST_LINE):
                if "\0" in line:
                    raise InputError(f"{path} holds NUL bytes: save it as plain UTF-8 text")
                if len(line) == LONGEST_LINE:
                    raise InputError(f"{path} has a line of over {LONGEST_LINE >> 20} million characters")
                yield line
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def _parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"))  # files joined with `cat` keep their marks
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deeply nested, or a huge number")
        raise InputError(
            f"{place}: not valid JSON ({cause}); write one object a line, or one array"
        ) from None


def _json_array(path: Path) -> Iterator[tuple[str, Any]]:
    if path.stat().st_size > LONGEST_LINE:
        raise InputError(f"{path} is a JSON array of over {LONGEST_LINE >> 20} MiB: write one object a line")
    for number, item in enumerate(_parse_json("".join(_lines(path)), str(path)), 1):
        yield f"{path}, item {number}", item


def _json_records(path: Path, columns: Columns) -> Iterator[Record]:
    for place, value in read_json(path):
        if isinstance(value, str):
            value = {columns.required[0]: value}
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected a JSON object, not {str(value)[:40]!r}")
        yield Record(place, columns.pick(value), value)


def _header(head: list[str], separator: str, columns: Columns) -> dict[str, int]:
    """The known columns of the first line that has all the required ones."""
    for line in head:
        with suppress(csv.Error):
            names = columns.find(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if names.keys() >= set(columns.required):
                return names
    return {}


def _table_records(path: Path, separator: str, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines, above = _lines(path), 0
    while not _header([line := next(lines)], separator, columns):
        above += 1
    # With one column, a separator and the space after it are part of the text.
    rows = csv.reader(
        chain([line], lines), delimiter=separator, skipinitialspace=separator in line, strict=True
    )
    place = f"{path}, line {above + 1}"
    try:
        header = [_from_cell(cell) for cell in next(rows)]
        positions = columns.find(header, place)
        place = f"{path}, line {above + rows.line_num + 1}"
        for row in rows:
            cells = [_from_cell(cell) for cell in (row if len(header) > 1 else [separator.join(row)])]
            if any(cells[len(header) :]):
                raise InputError(f"{place}: more cells than columns; quote text that holds {separator!r}")
            if any(cells) and cells != header:
                fields = {name: cells[index] for name, index in positions.items() if index < len(cells)}
                yield Record(place, filled(fields))
            place = f"{path}, line {above + rows.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: a quotation mark is unclosed or misplaced ({error})") from None


def _list_records(path: Path, columns: Columns) -> Iterator[Record]:
    (name,) = columns.required
    lines = ((number, text) for number, line in enumerate(_lines(path), 1) if (text := line.strip()))
    for index, (number, text) in enumerate(lines):
        if index or name not in columns.find([text]):
            yield Record(f"{path}, line {number}", {name: text})
