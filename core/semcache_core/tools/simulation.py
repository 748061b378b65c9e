"""A real cache fed logged calls, with the log standing in for the model and the clock."""

import hashlib
import json
import math
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from semcache_core.admission import Draft, Rule
from semcache_core.errors import OptionError
from semcache_core.lookup import Lookup
from semcache_core.models import Judge, as_embedder, as_verifier, equal_answers
from semcache_core.observe.prices import Prices
from semcache_core.options import Options
from semcache_core.reply import PlainCodec, Reply
from semcache_core.tools.logs import Call, Traffic
from semcache_core.tools.scratch import scratch_cache

# A replay outruns real traffic, so it waits for the background work.
_LEARN_EVERY = 20
_OVER_CAP = 0.01


class Simulation(ExitStack):
    """One cache, fed logged calls in order. Those given the same `models` load each built-in model once."""

    def __init__(
        self, options: Options, traffic: Traffic, judge: Judge | None, models: dict[object, object]
    ) -> None:
        super().__init__()
        self._now, self._sent, self._call = 0.0, 0, Call()
        self._options, self._prices = options, Prices(options.prices)
        self._learning = options.max_false_hit_rate is not None
        changes = self._for_learning(traffic, judge) if self._learning else {}
        self.calls_out = changes.get("judge") not in (None, equal_answers)
        """Whether the cache uses a model that may charge for it."""
        for name, make in ("embedder", as_embedder), ("verifier", as_verifier):
            if isinstance(given := getattr(options, name), str | Path):
                changes[name] = models.setdefault((name, given), make(given))
            elif given is not None and not getattr(given, "local", False):
                self.calls_out = True
        self._cache = self.enter_context(scratch_cache(options, clock=lambda: self._now, **changes))

    def send(self, call: Call) -> tuple[Lookup, float]:
        """The cache's decision, and how long it took."""
        self._sent, self._call = self._sent + 1, call
        # Without times nothing expires, but eviction still needs an order.
        self._now = call.time if call.time is not None else self._now + 1e-6
        request, reply = call.request(), self._reply(call)
        start = time.perf_counter()
        _, lookup = self._cache.calls.call(request, lambda: reply, _CODEC)
        seconds = time.perf_counter() - start
        self._catch_up()
        return lookup, seconds

    def cost(self, call: Call) -> float | None:
        if call.cost is not None or call.input_tokens is None or call.output_tokens is None:
            return call.cost
        return self._prices.cost(call.model, call.input_tokens, call.output_tokens)

    def _reply(self, call: Call) -> Reply:
        by_group = call.group is not None and (self._learning or call.answer is None)
        text = _stand_in(call.group) if by_group else call.answer or _stand_in(call.question)
        truth = {"group": call.group, "answer": call.answer}
        return Reply(truth, text=text, ending=call.ending, structured=call.structured)

    def _catch_up(self) -> None:
        if self._learning and self._sent % _LEARN_EVERY == 0:
            self._cache.flush()
        cap, eviction = self._options.max_entries, self._options.eviction
        if self._sent % math.ceil(cap * _OVER_CAP) == 0:
            while self._cache.store.maintain(self._now, cap, eviction).unfinished:
                pass

    def _for_learning(self, traffic: Traffic, judge: Judge | None) -> dict[str, Any]:
        """The learner sees a group in place of each answer, but admission must still see the answer."""
        if not traffic.known & {"group", "answer"}:
            raise OptionError("max_false_hit_rate learns from answers, and this log has no answer or group")
        admit = self._options.admit
        return {
            "seed": self._options.seed or 0,
            "judge": None if "group" in traffic.known else judge,
            "admission": [partial(self._on_logged_answer, rule) for rule in self._options.admission],
            "admit": admit and (lambda question, text: admit(question, self._call.answer or text)),
        }

    def _on_logged_answer(self, rule: Rule, draft: Draft) -> str | None:
        return rule(replace(draft, reply=replace(draft.reply, text=self._call.answer or draft.reply.text)))


def same_group(lookup: Lookup, call: Call) -> bool | None:
    """Whether the log puts the call and its match in one group. None if it does not say."""
    theirs = _truth(lookup)["group"]
    return None if theirs is None or call.group is None else bool(theirs == call.group)


def logged_answer(lookup: Lookup) -> str | None:
    """The answer that the log gave to the match's own question."""
    answer: str | None = _truth(lookup)["answer"]
    return answer


class _Codec(PlainCodec):
    def encode(self, response: Reply) -> Reply:
        return response


_CODEC = _Codec()


def _stand_in(seed: str | None) -> str:
    """An answer that is equal for equal seeds, and that no admission rule objects to."""
    code = hashlib.sha256(ascii(seed).encode()).digest()[:12]
    return "Answer " + "".join(ascii_lowercase[byte % 26] for byte in code)


def _truth(lookup: Lookup) -> Any:
    assert lookup.match
    return json.loads(lookup.match.entry.value)
