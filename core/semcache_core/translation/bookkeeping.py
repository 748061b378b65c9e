"""Tells a model's settings from the counters and logs that it keeps, by reading its bytecode.

Names are matched whoever owns them: an attribute, a global, a closure's variable or a key of a dict.
"""

import dis
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import is_dataclass
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, TypeAlias

from pydantic import BaseModel

Span: TypeAlias = tuple[int, int]

_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF"}
_STORES = {"STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"}
_NAMING = _LOADS | _STORES
_OWNERS = ("self", "cls")
_CONTAINERS = (list, dict, set, deque)
_RECORDS = (BaseModel, SimpleNamespace)
_ADDING = {"append", "appendleft", "extend", "add", "update"}


class Usage:
    """What some code does with each name."""

    def __init__(self, codes: tuple[CodeType, ...]) -> None:
        self.codes = codes
        self.read, self.written = set[str](), set[str]()
        self.assigned, self.counted = set[str](), set[str]()
        self._parts_read: dict[str, set[str | None]] = {}
        """The key, attribute or method that follows each reading of a name. None if nothing does."""
        for code in codes:
            for line in _lines(code):
                self._note(line, _local_columns(line, code))

    def setting(self, name: str, value: Any, exposed: bool = False) -> Any:
        """The part of a value that is not bookkeeping, or None. A log that is read back is a memory.

        `exposed`: what holds the value is read as a whole.
        """
        if name not in self.written:
            return value
        if not (exposed or name in self.read) and (name in self.assigned or isinstance(value, _CONTAINERS)):
            return None
        if name in self.counted and _is_tally(value, self.counted):
            return None
        is_open = name in self.counted or is_dataclass(value) or isinstance(value, _RECORDS)
        if is_open and hasattr(value, "__dict__") and not (callable(value) or isinstance(value, dict)):
            private = getattr(value, "__pydantic_private__", None) or {}
            value = {"class": type(value).__qualname__, **vars(value), **private}
        if isinstance(value, dict):
            exposed = exposed or not self._parts_read.get(name, set()) <= {*value, *self.written, "get"}
            parts = ((key, self.setting(key, item, exposed)) for key, item in list(value.items()))
            return {key: item for key, item in parts if item is not None} or None
        return value

    def changes(self, value: object) -> bool:
        """Whether the code calls a method by which this object keeps books of its own."""
        return any(writes(vars(type(value)).get(name)) for name in self.read)

    def _note(self, line: list[dis.Instruction], local: set[int]) -> None:
        stores, targets = _targets([step for step in line if _span(step)[0] not in local])
        increments = [span for span in stores if _is_increment(line, span)]
        measured = {_span(step)[1] + 1 for step in line if step.argval == "len"}
        by_name = _set_by_name(line)
        for step, after in pairwise([*line, line[-1]]):
            if not _names_something(step):
                continue
            if step.opname == "LOAD_CONST" and step.argval == by_name:
                self._write(by_name, assigns=True, counts=any(by_name in term for term in _terms(line)))
            elif _is_part_of(targets, step):
                self._write(step.argval, step.opname in _STORES, _is_part_of(increments, step))
            elif _span(step)[0] not in measured:
                self.read.add(step.argval)
                part = after.argval if after is not step and _names_something(after) else None
                self._parts_read.setdefault(step.argval, set()).add(part)

    def _write(self, name: Any, assigns: bool, counts: bool) -> None:
        self.written.add(name)
        if assigns:
            self.assigned.add(name)
        if counts:
            self.counted.add(name)


usage = lru_cache(256)(Usage)


def writes(function: object) -> bool:
    return isinstance(function, FunctionType) and bool(usage(tuple(with_inner(function.__code__))).written)


def with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


def _lines(code: CodeType) -> Collection[list[dis.Instruction]]:
    """Empty if Python keeps no columns, so that every value counts as a setting."""
    lines = defaultdict(list)
    for step in dis.get_instructions(code):
        if step.positions and step.positions.col_offset is not None:
            lines[step.positions.lineno].append(step)
    return lines.values()


def _span(step: Any) -> Span:
    return step.positions.col_offset, step.positions.end_col_offset


def _local_columns(line: list[dis.Instruction], code: CodeType) -> set[int]:
    """Where the expressions start that are rooted in a local variable, which does not outlive a call."""
    roots: dict[int, bool] = {}
    hidden = False
    for step in line:
        name = step.argval
        if step.opname.count("_FAST") == 2:  # Python 3.13 fuses two steps, and keeps the first one's column
            name, hidden = name[0], hidden or name[1] not in _OWNERS
        if step.opname.endswith(("_GLOBAL", "_DEREF")) or "_FAST" in step.opname:
            roots[_span(step)[0]] = name in code.co_varnames + code.co_cellvars and name not in _OWNERS
    return {column for column, _ in map(_span, line) if roots.get(column, hidden)}


def _targets(lasting: list[dis.Instruction]) -> tuple[list[Span], list[Span]]:
    """What these steps assign to, and that with what they add items to."""
    stores = [_span(step) for step in lasting if step.opname in (*_STORES, "STORE_SUBSCR")]
    return stores, stores + [_span(s) for s in lasting if s.opname in _LOADS and s.argval in _ADDING]


def _is_increment(line: list[dis.Instruction], target: Span) -> bool:
    """Either `x += 1`, or `x = x + 1`."""
    if any(step.argrepr == "+=" and _span(step)[0] == target[0] for step in line):
        return True
    assigned = {step.argval for step in line if step.opname in _NAMING and _span(step)[0] == target[0]}
    return any(assigned <= term for term in _terms(line))


def _terms(line: list[dis.Instruction]) -> Collection[set[str]]:
    """The names in each term of the line's sums."""
    sums, terms = [_span(step) for step in line if step.argrepr == "+"], defaultdict(set)
    for step in line:
        if step.opname in _LOADS and any(start <= _span(step)[0] < end for start, end in sums):
            terms[_span(step)[0]].add(step.argval)
    return terms.values()


def _set_by_name(line: list[dis.Instruction]) -> str | None:
    """`object.__setattr__(self, "name", ...)` is how people get around pydantic."""
    if any(step.argval in ("setattr", "__setattr__") for step in line):
        named = (b.argval for a, b in pairwise(line) if a.argval == "self" and b.opname == "LOAD_CONST")
        return next(named, None)
    return None


def _names_something(step: dis.Instruction) -> bool:
    return isinstance(step.argval, str) and step.opname in (*_NAMING, "LOAD_CONST")


def _is_part_of(targets: list[Span], step: dis.Instruction) -> bool:
    """In `self.stats["calls"] += 1`, `stats` starts where the target does, and "calls" lies inside it."""
    at = _span(step)[0]
    return any(start < at < end if step.opname == "LOAD_CONST" else at == start for start, end in targets)


def _is_tally(value: object, counted: set[str]) -> bool:
    """A number, or numbers under keys that the code does not spell out."""
    if isinstance(value, dict) and counted.isdisjoint(value):
        value = list(value.values())
    return all(type(item) is int for item in (value if isinstance(value, list) else [value]))
