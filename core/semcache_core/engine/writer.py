"""Turns a model's answer into an entry, if admission allows."""

import json
from typing import Any

from semcache_core.admission import Draft, is_time_sensitive
from semcache_core.engine.write_behind import WriteBehind
from semcache_core.entry import NEVER, Entry
from semcache_core.errors import Uncacheable
from semcache_core.keys import valid_unicode
from semcache_core.lookup import Key, Lookup
from semcache_core.options import Options, RouteOptions
from semcache_core.reply import Reply
from semcache_core.scope import uncached

_COMPACT = json.JSONEncoder(separators=(",", ":"))


class Writer:
    def __init__(self, options: Options, queue: WriteBehind) -> None:
        self._options, self._queue = options, queue

    def write(
        self, lookup: Lookup, key: Key, route: RouteOptions, reply: Reply, chunks: list[Any] | None = None
    ) -> None:
        """Raises Uncacheable with the reason, if the answer is not stored."""
        if lookup.request.scope.no_store:
            raise Uncacheable("no_store")
        entry = self.entry(lookup, key, route, reply, chunks)
        size = len(entry.question) + len(entry.value)
        self._admit(Draft(key.id, key.question, reply, lookup.request.scope, size, key.shared_text))
        if lookup.withheld == "shadow":  # had the match been served, nothing would be stored
            return
        if not self._queue.put(entry):
            raise Uncacheable("queue full")
        lookup.stored = entry

    def entry(
        self, lookup: Lookup, key: Key, route: RouteOptions, reply: Reply, chunks: list[Any] | None = None
    ) -> Entry:
        request, now = lookup.request, self._options.clock()
        ttl = request.scope.ttl
        if ttl is None:
            ttl = min(route.ttl, route.time_sensitive_ttl) if is_time_sensitive(key.question) else route.ttl
        if not ttl:
            raise Uncacheable("ttl is 0")
        fields = request.scope.fields
        return Entry(
            id=key.id,
            scope=key.scope,
            question=key.question,
            value=_json(reply.value),
            text=valid_unicode(reply.text),
            chunks=_json(chunks) if chunks else "",
            structured=reply.structured or _is_json(reply.text),
            model=valid_unicode(request.model),
            tenant=fields.get("tenant", ""),
            user=fields.get("user", ""),
            route=fields.get("route", ""),
            documents=request.scope.documents,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            model_seconds=lookup.seconds.get("model", 0.0),
            started_at=lookup.started_at,
            created_at=now,
            used_at=now,
            expires_at=min(now + ttl, NEVER),
            vector=lookup.vector,
        )

    def _admit(self, draft: Draft) -> None:
        for rule in self._options.admission:
            if reason := rule(draft):
                raise Uncacheable(reason)
        if self._options.admit:
            with uncached():
                if not self._options.admit(draft.question, draft.reply.text):
                    raise Uncacheable("not admitted")


def _json(value: object) -> str:
    try:
        return _COMPACT.encode(value)
    except (TypeError, ValueError):
        raise Uncacheable("not JSON") from None


def _is_json(text: str) -> bool:
    """Structured output is often asked for in the prompt alone, and then arrives as text."""
    body = text.strip().removeprefix("```json").removeprefix("```").removesuffix("```").strip()
    if not body.startswith(("{", "[")):
        return False
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return False
    return True
