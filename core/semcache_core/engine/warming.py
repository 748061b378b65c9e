"""Preloads answers by rehearsing the application's own call, so that their scope is the real one."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from semcache_core.engine.pipeline import Pipeline
from semcache_core.entry import Entry, Neighbour
from semcache_core.errors import OptionError, SemcacheError, Uncacheable
from semcache_core.lookup import Lookup
from semcache_core.reply import Codec, Reply
from semcache_core.request import Request

rehearsal: ContextVar[Callable[[Request, Codec[Any]], Lookup] | None] = ContextVar(
    "semcache_warm", default=None
)
"""While set, it answers every lookup in place of the cache and the model."""


def warm(pipeline: Pipeline, ask: Callable[[str], object], question: str, answer: str) -> None:
    if not isinstance(question, str) or not isinstance(answer, str):
        raise OptionError(f"warm takes pairs of text, not {question!r} with a {type(answer).__name__}")
    calls = _rehearse(ask, question, answer)
    if len(calls) != 1:
        raise SemcacheError(
            f"warm needs one call through this cache for each question; {question!r} made {len(calls)}"
        )
    request, reply = calls[0]
    request.scope = request.scope.nested(refresh=True)
    lookup = pipeline.begin(request)
    if lookup.layer == "miss":
        pipeline.try_exact(lookup)
    if lookup.key is None or lookup.layer != "miss":
        if lookup.reason == "off":
            return
        raise SemcacheError(f"cannot warm {question!r}: {lookup.reason}")
    route = pipeline.route(request.scope)
    # Not `try_meaning`: each worker warms as it starts, and must not revoke what the others have stored.
    pipeline.reader.by_meaning(lookup, lookup.key, route)
    try:
        # The user wrote this answer for everyone to read, so admission has no say.
        entry = pipeline.writer.entry(lookup, lookup.key, route, reply)
    except Uncacheable as error:
        raise SemcacheError(f"cannot warm {question!r}: {error}") from None
    pipeline.entries.write_entries()
    pipeline.backends.ready_store().put([entry])
    if pipeline.backends.store.local:
        pipeline.entries.for_forks[entry.id] = entry
    pipeline.housekeeper.notice()


def _rehearse(ask: Callable[[str], object], question: str, answer: str) -> list[tuple[Request, Reply]]:
    calls: list[tuple[Request, Reply]] = []

    def capture(request: Request, codec: Codec[Any]) -> Lookup:
        calls.append((request, Reply(codec.value_of(answer), text=answer)))
        entry = Entry(id="", scope="", question=question, value="")
        lookup = Lookup(request, 0.0, 0.0, layer="exact", match=Neighbour(entry, 1.0), settled=True)
        lookup.response = codec.decode(codec.value_of(answer), lookup.mark())
        return lookup

    token = rehearsal.set(capture)
    try:
        ask(question)
    finally:
        rehearsal.reset(token)
    return calls
