"""The steps of one request, in order. They block, never raise, and are shared by sync and async callers."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from semcache_core.engine.backends import Backends
from semcache_core.engine.coalescing import Lease, Leases
from semcache_core.engine.faults import Faults, Outage, log
from semcache_core.engine.housekeeping import Housekeeper
from semcache_core.engine.keyer import Keyer
from semcache_core.engine.reader import Reader
from semcache_core.engine.review import Reviewer
from semcache_core.engine.write_behind import WriteBehind
from semcache_core.engine.writer import Writer
from semcache_core.entry import Entry, Selector
from semcache_core.errors import Uncacheable
from semcache_core.lookup import Lookup
from semcache_core.matching.matcher import Matcher
from semcache_core.models import Judge, LocalVerifier
from semcache_core.observe.observer import Observer
from semcache_core.options import Options, RouteOptions
from semcache_core.reply import Mark, Reply
from semcache_core.request import Request
from semcache_core.scope import Scope, uncached

if TYPE_CHECKING:
    import asyncio

    from semcache_core.matching.learning import Learner

Decode: TypeAlias = Callable[[Entry, Mark], Any]


class Pipeline:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._routes = {name: options.for_route(name) for name in options.routes}
        self._default_route = options.for_route("")
        self._explained: set[str] = set()
        self.has_private_blocks = False
        """Whether a `scope` block has ever named a tenant or a user."""
        self.faults = Faults(options.fail_open, lambda part: self.observer.error(part))
        self.backends = backends = Backends(options, self.faults)
        self.observer: Observer = Observer(
            options, embedder=backends.embedder, verifier=backends.verifier, judge=options.judge
        )
        judge = self._judge if options.judge else None
        self.matcher = self._new_matcher()
        self.learner = self._new_learner(judge)
        self.entries = WriteBehind(backends, lambda count: self.observer.removed(dropped=count))
        self.keyer = Keyer(options, backends.store.revoked)
        self.reader = Reader(backends, self.entries, self.matcher, self.learner)
        self.writer = Writer(options, self.entries)
        self.leases = Leases(options.coalesce_timeout)
        self.reviewer = Reviewer(
            options, backends, self.entries, self.reader, self.learner, judge, self.observer, self.faults
        )
        self.housekeeper = Housekeeper(
            options, backends, self.entries, self.observer, self.faults, self._notes
        )

    def start(self) -> None:
        if self.options.mode == "off":
            return
        self.backends.start()
        if self.matcher:
            self.matcher.load()
        if self.learner:
            with self.faults.in_background("learner"):
                self.backends.reads.call(self._pool_learning, self.learner)

    def route(self, scope: Scope) -> RouteOptions:
        return self._routes.get(scope.fields.get("route", ""), self._default_route)

    @cached_property
    def exact_step_is_quick(self) -> bool:
        """Whether `try_exact` may run on an event loop."""
        hooks = (
            self.options.extract_question or self.options.rewrite_question or self.options.summarize_history
        )
        return self.backends.store.local and not hooks

    def begin(self, request: Request) -> Lookup:
        lookup = Lookup(request, time.time(), self.options.clock())
        if reason := self._reason_to_skip(request):
            lookup.layer, lookup.reason = "skipped", reason
        return lookup

    def try_exact(self, lookup: Lookup) -> None:
        start = time.perf_counter()
        try:
            request = lookup.request
            lookup.key = lookup.key or self.keyer.key(request, self.route(request.scope))
            if request.scope.refresh:
                lookup.reason = "refresh"
            else:
                self.reader.by_id(lookup, lookup.key)
        except Exception as error:
            lookup.layer, lookup.reason = "skipped", self.reason_for(error)
        lookup.seconds["exact"] = time.perf_counter() - start

    def claim(self, lookup: Lookup, task: "asyncio.Task[Any] | None" = None) -> Lease | None:
        """Lead the identical misses that follow this one, or return the leader's lease to wait for."""
        scope = lookup.request.scope
        shares = lookup.request.coalesce and not (scope.refresh or scope.no_store)
        if lookup.key is None or not shares or self.options.mode == "shadow":
            return None
        return self.leases.claim(lookup.key.id, lookup, task)

    def try_meaning(self, lookup: Lookup) -> None:
        key, scope = lookup.key, lookup.request.scope
        assert key
        lookup.now = self.options.clock()
        if key.id in self.leases.just_released:  # a leader may have answered it since `try_exact`
            self.try_exact(lookup)
            if lookup.layer != "miss":
                return
        try:
            if scope.refresh and not scope.no_store:
                # Or the old answer would live on in other workers, or if the new one is not stored.
                self.backends.reads.call(self.backends.store.invalidate, Selector(entry=key.id))
                lookup.started_at = time.time()
            with uncached():
                self.reader.by_meaning(lookup, key, self.route(scope))
        except Exception as error:
            lookup.layer, lookup.reason = "miss", self.reason_for(error)

    def conclude(self, lookup: Lookup, decode: Decode) -> Lookup:
        """Serve the match, if there is one. Otherwise the caller asks the model, then saves or abandons."""
        if lookup.matched:
            self.reviewer.withhold(lookup)
        if lookup.match and lookup.served:
            try:
                lookup.response = decode(lookup.match.entry, lookup.mark())
            except Exception as error:
                lookup.layer, lookup.reason = "miss", self.reason_for(error, "adapter")
            else:
                self.settle(lookup)
        lookup.returned_at = time.perf_counter()
        return lookup

    def save(self, lookup: Lookup, encode: Callable[[], Reply], chunks: list[Any] | None = None) -> None:
        start = time.perf_counter()
        lookup.seconds["model"] = start - lookup.returned_at
        try:
            if lookup.key and lookup.layer != "skipped":
                lookup.reply = encode()
                self.writer.write(lookup, lookup.key, self.route(lookup.request.scope), lookup.reply, chunks)
        except Exception as error:
            lookup.refusal = self.reason_for(error)
        finally:
            lookup.seconds["write"] = time.perf_counter() - start
            self.settle(lookup)

    def abandon(self, lookup: Lookup, reason: str = "no answer") -> None:
        """The model failed, or nobody is waiting for its answer. Harmless after `save`."""
        if not lookup.settled:
            lookup.refusal = None if lookup.layer == "skipped" else reason
            self.settle(lookup)

    def settle(self, lookup: Lookup) -> None:
        if lookup.settled:
            return
        lookup.settled = True
        try:
            if lookup.key:
                self.leases.release(lookup.key.id, lookup)
                self.housekeeper.notice(write=lookup.stored is not None)
            if lookup.key and lookup.match and lookup.matched:
                self.entries.touch(lookup.match.entry.id, lookup.now)
                if lookup.served and lookup.layer != "exact":
                    self.keyer.note_answered(lookup.request, lookup.key, lookup.match.entry)
            self.reviewer.settled(lookup)
            self.observer.lookup(lookup)
        except Exception as error:
            self.faults.swallow("observer", error)

    def reason_for(self, error: Exception, part: str = "cache") -> str:
        """The reason to report for a step that raised."""
        if isinstance(error, Uncacheable):
            return str(error)
        self.faults.swallow(part, error)
        return str(error) if isinstance(error, Outage) else "error"

    def forget(self) -> None:
        """Drop all that this process remembers of past requests."""
        self.reader.forget()
        self.keyer.forget()
        self.observer.forget()
        if self.learner:
            self.learner.forget()

    def _reason_to_skip(self, request: Request) -> str | None:
        options, fields = self.options, request.scope.fields
        if options.mode == "off" or self.housekeeper.closed:
            return "off" if options.mode == "off" else "closed"
        if request.scope.bypass:
            return "bypass"
        if options.only_routes is not None and fields.get("route") not in options.only_routes:
            return "route not cached"
        reason = request.uncacheable
        if options.require_tenant and not fields.get("tenant"):
            reason = "no tenant"
        elif request.scope.seems_lost:
            reason = "outside any scope while a tenant's is open"
        elif request.may_run_late and self.has_private_blocks and request.scope.is_unspoken:
            reason = "a chain's stream or an agent outside any scope, where others name a tenant"
        if reason and reason not in self._explained:
            self._explained.add(reason)
            log.warning("semcache: some calls are not cached (%s); stats() counts them", reason)
        return reason

    def _judge(self, question: str, cached: str, fresh: str) -> bool:
        assert self.options.judge
        self.observer.judged()
        return bool(self.options.judge(question, cached, fresh))

    def _new_matcher(self) -> Matcher | None:
        backends, options = self.backends, self.options
        if backends.embedder is None:
            return None
        verify = backends.verify if backends.verifier else None
        return Matcher(
            backends.embedder,
            verify,
            guards=options.guards,
            protected_terms=options.protected_terms,
            local_verifier=isinstance(backends.verifier, LocalVerifier),
        )

    def _new_learner(self, judge: Judge | None) -> "Learner | None":
        if self.matcher is None or self.options.max_false_hit_rate is None:
            return None
        from semcache_core.matching.learning import Learner

        return Learner(self.options.max_false_hit_rate, self.matcher, judge, seed=self.options.seed)

    def _pool_learning(self, learner: "Learner") -> None:
        """Take in what other processes have learned, or have cleared."""
        store, blank = self.backends.store, Entry(id="", scope="", question="", value="")
        store.get([])  # learns of their invalidations, of which only a clear covers a blank entry
        learner.restore(
            store.read_notes(learner.NOTES), lambda at: store.revoked(replace(blank, started_at=at))
        )

    def _notes(self) -> dict[str, Any]:
        learner, read_notes = self.learner, self.backends.store.read_notes
        if learner:
            self._pool_learning(learner)
        notes = self.observer.notes(
            read_notes, learner.report() if learner else (), final=self.housekeeper.closed
        )
        return {**notes, **(learner.state() if learner else {})}
