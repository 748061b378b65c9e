"""Finds the entry that answers a request: by its id, by an alias, or by meaning."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from semcache_core.engine.backends import Backends
from semcache_core.engine.keyer import instructions
from semcache_core.engine.vectors import KnownVectors
from semcache_core.engine.write_behind import WriteBehind
from semcache_core.entry import Entry, Neighbour, Vector
from semcache_core.keys import segment
from semcache_core.lookup import Key, Layer, Lookup
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.verdict import Verdict
from semcache_core.options import RouteOptions
from semcache_core.process import Recent
from semcache_core.scope import Scope

if TYPE_CHECKING:
    from semcache_core.matching.learning import Learner

TOP_K = 5
MAX_ALIASES = 50_000


class Alias(NamedTuple):
    """A match already made. It lives in memory, so it cannot outlast the settings that made it."""

    entry_id: str
    started_at: float
    scope: str
    layer: Layer
    similarity: float
    threshold: float | None

    def leads_to(self, entry: Entry) -> bool:
        """False once the entry has been replaced by a newer answer."""
        return abs(entry.started_at - self.started_at) < 1e-6  # Qdrant may round the last digit


class Reader:
    def __init__(
        self, backends: Backends, queue: WriteBehind, matcher: Matcher | None, learner: "Learner | None"
    ):
        self._backends, self._queue, self._matcher, self._learner = backends, queue, matcher, learner
        self.aliases: Recent[str, Alias] = Recent(MAX_ALIASES)
        self._vectors = KnownVectors()

    def by_id(self, lookup: Lookup, key: Key) -> None:
        alias = self._alias(key, lookup.request.scope)
        found = self._queue.get([key.id, alias.entry_id] if alias else [key.id])
        own, aliased = found.get(key.id), alias and found.get(alias.entry_id)
        if own and self._may_answer(own, lookup, key):
            lookup.barred = not own.value
            if own.value and own.question == key.question:
                lookup.layer, lookup.reason, lookup.match = "exact", "same question", Neighbour(own, 1.0)
        elif alias and aliased and alias.leads_to(aliased) and self._may_answer(aliased, lookup, key):
            lookup.layer, lookup.reason = alias.layer, "alias"
            lookup.match = Neighbour(aliased, alias.similarity)

    def by_meaning(self, lookup: Lookup, key: Key, route: RouteOptions) -> None:
        scope = lookup.request.scope
        with lookup.timing("decide"):
            reason = self._exact_only(lookup, key, route)
        if reason:
            lookup.reason = lookup.reason if scope.refresh else reason
            return
        with lookup.timing("embed"):
            lookup.vector = vector = self._backends.embed(key.question)
        if scope.refresh:
            return
        route = route.with_threshold(scope.threshold)
        with lookup.timing("search"):
            found = self._nearest(lookup, key, vector, route)
        with lookup.timing("decide"):
            found = [near for near in found if self._may_answer(near.entry, lookup, key)]
            verdict = self._decide(lookup, key, found, route)
        lookup.layer, lookup.reason, lookup.detail = verdict.layer, verdict.reason, verdict.detail
        if self._learner and not lookup.matched:
            self._vectors.put(key.id, vector)
        if verdict.neighbour:
            entry, similarity = verdict.neighbour.entry, min(verdict.neighbour.similarity, 1.0)
            lookup.match = Neighbour(entry, similarity)
            if lookup.matched:
                alias = Alias(
                    entry.id, entry.started_at, key.scope, lookup.layer, similarity, scope.threshold
                )
                self.aliases.put(key.id, alias)

    def forget(self) -> None:
        self.aliases.clear()
        self._vectors.clear()

    def _nearest(self, lookup: Lookup, key: Key, vector: Vector, route: RouteOptions) -> list[Neighbour]:
        search = partial(self._queue.search, key.scope, vector, now=lookup.now)
        if self._learner is None:
            return search(limit=TOP_K, threshold=route.lowest_similarity, vectors=False)
        return self._vectors.around(
            partial(search, limit=self._learner.NEIGHBOURS, threshold=self._learner.FLOOR)
        )

    def _alias(self, key: Key, scope: Scope) -> Alias | None:
        # The learner weighs every non-exact hit against its budget afresh.
        alias = None if self._learner or scope.exact_only else self.aliases.get(key.id)
        return alias if alias and alias.threshold == scope.threshold else None

    def _may_answer(self, entry: Entry, lookup: Lookup, key: Key) -> bool:
        if entry.scope != key.scope or entry.expires_at <= lookup.now:
            return False
        cited = lookup.request.scope.documents
        if entry.question == key.question and (not cited or cited == entry.documents):
            return True
        if cited and any(entry.documents.get(name, version) != version for name, version in cited.items()):
            return False
        # Invalidating a question or a document also stops older entries from answering for it.
        return not self._backends.store.revoked(entry, question=key.question, documents=cited)

    def _exact_only(self, lookup: Lookup, key: Key, route: RouteOptions) -> str | None:
        if self._matcher is None or route.exact_only or lookup.request.scope.exact_only:
            return "exact only"
        if lookup.barred:
            return "rejected match"
        if key.span is None or not key.question.strip():
            return "no question found"
        outage = self._backends.semantic_outage()
        return outage or self._matcher.exact_only(key.question, instructions(key, lookup.request))

    def _decide(self, lookup: Lookup, key: Key, neighbours: list[Neighbour], route: RouteOptions) -> Verdict:
        if self._learner is None:
            return self._by_rules(key.question, neighbours, route)
        default = partial(self._by_rules, key.question, neighbours, route.strict())
        fields = lookup.request.scope.fields
        pool = segment(fields.get("tenant"), fields.get("route"))
        verdict, lookup.trial = self._learner.decide(pool, key.question, neighbours, default, route.threshold)
        return verdict

    def _by_rules(self, question: str, found: list[Neighbour], route: RouteOptions) -> Verdict:
        assert self._matcher
        near = [neighbour for neighbour in found[:TOP_K] if neighbour.similarity >= route.lowest_similarity]
        # A tool call's arguments come from its question, so a near match would act on another's.
        usable = [neighbour for neighbour in near if route.match_structured or not neighbour.entry.structured]
        if near and not usable:
            return Verdict("miss", "structured reply", near[0])
        return self._matcher.decide(question, usable, route)
