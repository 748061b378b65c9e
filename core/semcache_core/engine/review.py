"""Checks matches after the fact: audits, users' feedback and the learner's labels."""

import random
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from semcache_core.engine.backends import Backends
from semcache_core.engine.faults import Faults
from semcache_core.engine.jobs import Jobs
from semcache_core.engine.reader import Reader
from semcache_core.engine.write_behind import WriteBehind
from semcache_core.entry import NEVER, Entry, Selector
from semcache_core.lookup import Lookup
from semcache_core.models import Judge
from semcache_core.observe.observer import Observer
from semcache_core.options import Options
from semcache_core.process import Recent

if TYPE_CHECKING:
    from semcache_core.matching.learning import Learner

_FAILURES = ("empty", "error")


class Reviewer:
    def __init__(
        self,
        options: Options,
        backends: Backends,
        entries: WriteBehind,
        reader: Reader,
        learner: "Learner | None",
        judge: Judge | None,
        observer: Observer,
        faults: Faults,
    ) -> None:
        self._options, self._backends, self._entries = options, backends, entries
        self._aliases = reader.aliases
        self._learner, self._judge, self._observer = learner, judge, observer
        self._last_use: Recent[str, tuple[str, Any]] = Recent(20_000)
        self._random = random.Random(options.seed) if options.seed is not None else random.SystemRandom()
        self.jobs = Jobs(faults)

    def withhold(self, lookup: Lookup) -> None:
        """Turn a match into a model call, in shadow mode or when it is drawn for audit."""
        rate = self._options.audit_rate
        if self._options.mode == "shadow":
            lookup.withheld = "shadow"
        elif rate and lookup.layer != "exact" and self._random.random() < rate:
            lookup.withheld = "audit"

    def settled(self, lookup: Lookup) -> None:
        if lookup.served and lookup.match:
            self._last_use.put(lookup.match.entry.id, (lookup.layer, lookup.trial))
            if self._learner and lookup.trial is not None:
                self._learner.served(lookup.trial)
        elif lookup.key and lookup.reply and lookup.layer != "skipped":
            # An answer that is not stored still shows whether the stored one would have done.
            is_answer = lookup.reply.ending in ("complete", "refused") and lookup.refusal not in _FAILURES
            if self._learner and lookup.trial is not None and is_answer:
                self.jobs.add(partial(self._learner.observe, lookup.trial, lookup.key.id, lookup.reply.text))
            if not lookup.refusal:
                self._last_use.put(lookup.key.id, ("miss", None))
                if lookup.withheld and lookup.layer != "exact" and self._judge:
                    self.jobs.add(partial(self._audit, lookup))

    def feedback(self, entry_id: str, good: bool, layer: str | None) -> None:
        last_layer, trial = self._last_use.get(entry_id, (None, None))
        self._observer.feedback(layer or last_layer, good)
        if self._learner and trial is not None and layer in (None, last_layer):
            self._learner.feedback(trial, good)
        if not good:
            self._reject(entry_id)

    def _audit(self, lookup: Lookup) -> None:
        assert lookup.key and lookup.match and lookup.reply and self._judge
        right = self._judge(lookup.key.question, lookup.match.entry.text, lookup.reply.text)
        self._observer.audit(lookup, right)
        if not right and lookup.withheld == "audit":
            self._reject(lookup.match.entry.id)

    def _reject(self, entry_id: str) -> None:
        """Drop the entry. The questions it was served to become exact-only, or they would pair up again."""
        self._backends.ready_store().invalidate(Selector(entry=entry_id))
        served = {id_: alias for id_, alias in list(self._aliases.items()) if alias.entry_id == entry_id}
        own = self._entries.get(list(served)) if served else {}
        now = self._options.clock()
        expiry = min(now + self._options.ttl, NEVER)
        for id_, alias in served.items():
            self._aliases.pop(id_, None)
            bar = Entry(id=id_, scope=alias.scope, question="", value="", used_at=now, expires_at=expiry)
            live = id_ in own and own[id_].expires_at > now
            self._entries.put(
                replace(own[id_], vector=None) if live else replace(bar, started_at=time.time())
            )
