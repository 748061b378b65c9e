"""What the tools show and write: safe text, tables, progress bars and private files."""

import os
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from semcache_core.errors import OptionError
from semcache_core.observe.display import text_table
from semcache_core.observe.tables import Table

T = TypeVar("T")

_JOINERS = "\u200c\u200d"  # part of the spelling in Persian, Indic scripts and emoji


def printable(text: object, *, keep: str = "") -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in keep + _JOINERS
        else character
        for character in str(text)
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return text_table(Table(tuple(header), [tuple(map(str, row)) for row in rows], numeric=False))


def with_progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """Shows a bar on a terminal, once the job has taken a second."""
    from tqdm import tqdm

    shown: Iterable[T] = tqdm(items, doing, total, leave=False, disable=None, delay=1, unit="")
    return shown


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file that only its owner can read, and that appears whole or not at all."""
    path = check_writable(path)
    descriptor, draft = tempfile.mkstemp(".draft", f".{path.name[:100]}.", path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding=encoding, errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def check_writable(path: Path) -> Path:
    """Call it before a long job too, so that the work is not lost to a mistyped path."""
    real = path.expanduser().resolve()
    if not real.parent.is_dir() or (real.exists() and not real.is_file()):
        raise OptionError(f"cannot write {path}: give the name of a file in a folder that exists")
    return real
