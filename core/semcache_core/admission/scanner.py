"""Looks for many patterns in one pass. RE2 never backtracks, so no text can make a scan slow."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import re2

from semcache_core.process import now_and_after_fork

IS = r"""(?:[ \t*`"'|:=#]|\bis\b|\bwas\b)+"""
"""What stands between a label and its value in prose, Markdown, JSON or code."""
NUMBER = r"[ _-]?(?:number|num|no\.?|id|code|ref|reference|#)"
"""The end of a label such as "order no." or "customerId"."""

# Typography, and the escapes in tool-call arguments, would hide a match.
_PLAIN = {
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys(("\u201c", "\u201d", '\\"'), '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013", "-"),
    **dict.fromkeys("\u00a0\u2009\u202f", " "),
    **dict.fromkeys(("\\n", "\\r", "\\t"), "\n"),
}


def plain(text: str) -> str:
    if "\\" in text or not text.isascii():
        for fancy, simple in _PLAIN.items():
            text = text.replace(fancy, simple)
    return text


class Shape(NamedTuple):
    pattern: str
    """In RE2's syntax. The value is its one group, or else the whole match."""
    confirm: Callable[[str], object] = bool
    """A closer look at the value, such as its checksum."""


class Scanner:
    def __init__(self, *shapes: Shape) -> None:
        self._shapes = shapes
        self._all: Any = None
        now_and_after_fork(self._forget)

    def finds(self, text: str) -> bool:
        return any(self.values(text))

    def values(self, text: str) -> Iterator[str]:
        data = plain(text).encode(errors="replace")
        self._all = self._all or self._compile()
        for index in self._all.Match(data) or ():
            pattern, confirm = self._shapes[index]
            for match in re2.finditer(pattern, data):
                value = match[match.re.groups].decode()
                if confirm(value):
                    yield value

    def _compile(self) -> Any:
        patterns = re2.Set.SearchSet()
        for shape in self._shapes:
            patterns.Add(shape.pattern)
        patterns.Compile()
        return patterns

    def _forget(self) -> None:
        """A compiled pattern holds a lock, which a fork may have caught in another thread's hands."""
        self._all = None
        re2.purge()
