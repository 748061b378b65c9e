"""The export format: a header, one entry a line, and a count that shows the file is whole."""

import base64
import json
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter, ValidationError

from semcache_core.engine.backends import PROBE
from semcache_core.entry import NEVER, Entry, VectorSpace
from semcache_core.errors import IncompatibleStore
from semcache_core.models import Embedder
from semcache_core.store.protocol import Store
from semcache_core.tools.output import replacing, with_progress
from semcache_core.tools.records import InputError, read_json

VERSION = 1
_MARK = "semcache_export"
_BATCH = 64
_FLOATS = "<f4"
_CHECKS: dict[str, TypeAdapter[Any]] = {
    field.name: TypeAdapter(cast(Any, field.type)) for field in fields(Entry) if field.name != "vector"
}


def as_dict(entry: Entry) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in _CHECKS}


def write_export(path: Path, space: VectorSpace | None, entries: Iterable[Entry]) -> int:
    """Returns the number of answers. Markers of rejected matches go along uncounted."""
    lines, answers = 0, set()
    with replacing(path) as file:
        embedder = {"embedder": space.name, "probe": list(space.probe)} if space else {}
        print(json.dumps({_MARK: VERSION, **embedder}), file=file)
        for entry in with_progress(entries, "Exporting"):
            vector = (
                None if entry.vector is None else base64.b64encode(entry.vector.astype(_FLOATS).tobytes())
            )
            print(json.dumps(as_dict(entry) | {"vector": vector and vector.decode()}), file=file)
            lines += 1
            if entry.value:
                answers.add(entry.id)
        print(json.dumps({"end": lines}), file=file)
    return len(answers)


class Export:
    """An export file, checked from end to end on opening, so that a bad one changes nothing."""

    def __init__(self, path: Path, embedder: Embedder | None) -> None:
        self._path = path
        self._space = self._wanted = _space(*next(read_json(path), (str(path), None)))
        self._count = sum(1 for _ in with_progress(self._entries(), "Checking"))
        if embedder:
            embedder.load()
            self._wanted = VectorSpace(embedder.name, tuple(embedder.embed(PROBE).tolist()))
        is_same = self._space and self._wanted and self._wanted.same_as(self._space)
        self._embedder = None if is_same else embedder

    def load_into(self, store: Store, now: float) -> Counter[str]:
        """Counts the answers by what became of them."""
        try:
            store.open(self._wanted)
        except IncompatibleStore as error:
            hint = " To embed the questions again, name the cache's own with --embedder."
            raise IncompatibleStore(str(error) + hint * ("embedder" in str(error))) from None
        fates: dict[str, str] = {}  # by id, as several shards may each have exported a copy
        entries = iter(with_progress(self._entries(), "Importing", self._count))
        while batch := list(islice(entries, _BATCH)):
            present = {entry.id: entry.started_at for entry in store.get([entry.id for entry in batch])}
            accepted = {}
            for entry in batch:
                fate = _fate(entry, store, present, now)
                if fate == "imported":
                    accepted[entry.id], present[entry.id] = _embedded(entry, self._embedder), entry.started_at
                if entry.value and fates.get(entry.id) != "imported":
                    fates[entry.id] = fate
            store.put(list(accepted.values()))
        store.flush()
        return Counter(fates.values())

    def _entries(self) -> Iterator[Entry]:
        lines = islice(read_json(self._path), 1, None)
        for count, (place, line) in enumerate(lines):
            if isinstance(line, dict) and "end" in line:
                if line["end"] != count or next(lines, None):
                    raise InputError(f"{place}: lines were added or removed since the export was written")
                return
            yield _entry(place, line, self._space)
        raise InputError(f"{self._path} is cut short: its closing line is missing. Export it again")


def _fate(entry: Entry, store: Store, present: dict[str, float], now: float) -> str:
    if entry.expires_at <= now:
        return "expired"
    if store.revoked(entry):
        return "invalidated here"
    return "already here" if present.get(entry.id, -1) >= entry.started_at else "imported"


def _embedded(entry: Entry, embedder: Embedder | None) -> Entry:
    """An entry without a vector was kept out of searches on purpose, and stays out."""
    if embedder and entry.vector is not None:
        entry.vector = None if embedder.cannot_read(entry.question) else embedder.embed(entry.question)
    return entry


def _space(place: str, header: Any) -> VectorSpace | None:
    if not isinstance(header, dict) or not isinstance(header.get(_MARK), int):
        raise InputError(f"{place}: this is not a file written by `semcache export`")
    if header[_MARK] > VERSION:
        raise InputError(
            f"{place}: this export has format {header[_MARK]}; upgrade semcache-qdrant to read it"
        )
    if "embedder" not in header:
        return None
    try:
        space = TypeAdapter(VectorSpace).validate_python(
            {"name": header["embedder"], "probe": header.get("probe")}
        )
        if space.same_as(space):
            return space
    except ValidationError:
        pass
    raise InputError(f"{place}: the description of the embedder is damaged")


def _entry(place: str, line: Any, space: VectorSpace | None) -> Entry:
    if not isinstance(line, dict) or line.keys() != {*_CHECKS, "vector"}:
        raise InputError(f"{place}: an entry has exactly the fields {', '.join(_CHECKS)} and vector")
    values = {}
    for name, given in line.items():
        try:
            values[name] = _vector(given, space) if name == "vector" else _value(name, given)
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{place}: {name} is damaged: {str(given)[:40]!r}") from None
    return Entry(**values)


def _value(name: str, given: object) -> Any:
    value = _CHECKS[name].validate_python(given, strict=True)
    json.dumps(value, ensure_ascii=False).encode()  # stores refuse lone surrogates
    if isinstance(value, int | float) and not 0 <= value <= NEVER:
        raise ValueError(name)
    if name == "id" and str(uuid.UUID(value)) != value:
        raise ValueError(name)
    if name in ("value", "chunks") and value:
        json.loads(value)
    return value


def _vector(given: Any, space: VectorSpace | None) -> Any:
    if given is None:
        return None
    vector = np.frombuffer(base64.b64decode(given, validate=True), _FLOATS)
    with np.errstate(all="ignore"):
        if space is None or len(vector) != len(space.probe) or not 0.98 < vector @ vector < 1.02:
            raise ValueError("not a unit vector of the embedder's size")
    return vector
