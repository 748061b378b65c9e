"""A saved cache, in a folder or on a server, seen from outside the application."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from semcache_core.cache import SemanticCache
from semcache_core.engine.backends import DEFAULT_PATH
from semcache_core.entry import Entry, Selector
from semcache_core.errors import OptionError, Unavailable
from semcache_core.keys import normalise, valid_unicode
from semcache_core.matching.layouts import find_question
from semcache_core.models import as_embedder
from semcache_core.observe.stats import Stats
from semcache_core.observe.summary import saved_stats
from semcache_core.options import parse_options
from semcache_core.scope import label
from semcache_core.store import EmbeddedStore, ServerStore, Store, WholeFolder
from semcache_core.store.shard import Place
from semcache_core.store.whole_folder import rank_by_hits
from semcache_core.tools.output import replacing
from semcache_core.tools.records import File
from semcache_core.tools.report import render
from semcache_core.tools.transfer import Export, write_export


class SavedCache:
    """Loads no models, and works while applications use the cache. Conditions are those of `invalidate`."""

    def __init__(
        self,
        path: File | None = None,
        *,
        url: str | None = None,
        api_key: str | None = None,
        collection: str | None = None,
    ) -> None:
        parse_options({"path": path, "url": url, "api_key": api_key, "collection": collection})
        self._backend: WholeFolder | ServerStore
        if url is None:
            self._backend = WholeFolder(path or DEFAULT_PATH)
            self._place = f"in {self._backend.path}"
        else:
            self._backend = ServerStore(url, api_key=api_key, collection=collection or "semcache")
            self._place = f"in the collection {collection or 'semcache'!r}"
        self._is_open = False
        self._notes: list[str] = []

    @property
    def unreached(self) -> list[str]:
        """What the last job could not reach, in words."""
        return [*getattr(self._backend, "unread", ()), *self._notes]

    def stats(self) -> Stats:
        """The totals of all processes, as of their last save."""
        # Each read of a folder copies its shards, where a server answers from its indexes.
        return saved_stats(self._store(), one_pass=isinstance(self._backend, WholeFolder))

    def report(self, path: File) -> None:
        """Write the statistics as one self-contained HTML page."""
        with replacing(Path(path)) as file:
            file.write(render(self.stats()))

    def entries(self, **conditions: object) -> Iterator[Entry]:
        """The unexpired answers that meet all the conditions, in no order."""
        seen: set[str] = set()  # several processes may each hold a copy
        for entry in self._unexpired(conditions):
            if entry.value and entry.id not in seen:
                seen.add(entry.id)
                yield entry

    def top(self, count: int = 20, **conditions: object) -> list[Entry]:
        """The answers with the most hits, counted over all processes."""
        return rank_by_hits(self._store(), (e for e in self._unexpired(conditions) if e.value), count)

    def invalidate(self, **conditions: Any) -> int:
        """As `SemanticCache.invalidate`. Returns how many stored answers it was seen to cover."""
        found = sum(1 for _ in self.entries(**conditions))
        with SemanticCache(store=self._store(), embedder=None, mode="off") as cache:
            self._is_open = False  # closing the cache closes its store
            cache.invalidate(**conditions)
        return found

    def export_to(self, path: File) -> int:
        """Write the unexpired entries to a private JSONL file, and return how many answers that was."""

        def whole() -> Iterator[Entry]:
            yield from self._unexpired({}, vectors=True)
            if self.unreached:  # a part must not replace an earlier backup
                raise Unavailable(f"nothing was exported, as {'; '.join(self.unreached)}")

        return write_export(Path(path), self._store().space, whole())

    def import_from(self, path: File, *, embedder: object = None, create: bool = False) -> Counter[str]:
        """Add an export's entries, embedded again if `embedder` differs. Counts what became of them."""
        if not (create or self._backend.exists()):
            raise Unavailable(f"there is no cache {self._place}; to make one there, give --create")
        backend = self._backend
        if isinstance(backend, WholeFolder) and backend.is_under_sudo():
            raise Unavailable(f"import as the owner of {backend.path}, who could not use root's files")
        export = Export(Path(path).expanduser(), None if embedder is None else as_embedder(embedder))
        self.close()
        with closing(EmbeddedStore(backend.path) if isinstance(backend, WholeFolder) else backend) as store:
            counts = export.load_into(store, time.time())
            if isinstance(store, EmbeddedStore):
                store.optimize()
                if (shards := len(Place.all(store.path))) > 1:
                    self._notes = [
                        f"The entries went to the first free one of this folder's {shards} shards. Only the "
                        "process that takes that shard will serve them; on a server, all would."
                    ]
        return counts

    def close(self) -> None:
        self._is_open = False
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _store(self) -> Store:
        self._notes = []
        if not self._is_open:
            if not self._backend.exists():
                raise Unavailable(f"there is no cache {self._place}")
            self._backend.open(None)
            self._is_open = True
        return self._backend

    def _unexpired(self, conditions: dict[str, object], *, vectors: bool = False) -> Iterator[Entry]:
        given = {name: label(name, value) for name, value in conditions.items() if value is not None}
        question = given.pop("question", None)
        if "keep_version" in given and "document" not in given:
            raise OptionError("keep_version is a version of a document: give the document too")
        store, now = self._store(), time.time()
        selectors = [Selector(**given, question=each) for each in _wordings(question)]
        return (e for each in selectors for e in store.scan(each, vectors=vectors) if e.expires_at > now)


def _wordings(message: str | None) -> set[str | None]:
    """Entries hold only the question, even where it came after a label or inside a template."""
    if message is None:
        return {None}
    start, end = find_question(message) or (0, len(message))
    return {valid_unicode(normalise(text)) for text in (message, message[start:end])}
