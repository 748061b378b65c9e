"""Runs logged traffic through simulated caches, and scores what each did."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from semcache_core.errors import OptionError
from semcache_core.lookup import Lookup
from semcache_core.models import Judge
from semcache_core.tools.logs import Call, Traffic
from semcache_core.tools.outcome import Outcome, Replay
from semcache_core.tools.output import printable, with_progress
from semcache_core.tools.records import File
from semcache_core.tools.scratch import trial_options
from semcache_core.tools.simulation import Simulation, logged_answer, same_group

TOLERANCE = 0.02
_EXAMPLES = 10
_CURVE_POINTS = 200


def replay(
    log: File | Sequence[File],
    compare: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    judge: Judge | None = None,
    call_cost: float | None = None,
    call_seconds: float | None = None,
    tolerance: float = TOLERANCE,
    day_first: bool | None = None,
    **options: Any,
) -> Replay:
    """What a cache with `options` would have done with this traffic, from a cold start.

    `compare` names variations on those options. `judge` checks hits against the log's answers where
    it has no groups. `call_cost` (US dollars) and `call_seconds` stand in where the log does not say.
    """
    for name, value in ("call_cost", call_cost), ("call_seconds", call_seconds), ("tolerance", tolerance):
        if value is not None and not 0 <= value < (1 if name == "tolerance" else math.inf):
            raise OptionError(f"{name} cannot be {value}" + ": give a share" * (name == "tolerance"))
    chosen = {name: trial_options({**options, **each}) for name, each in (compare or {"cache": {}}).items()}
    with Traffic(log, day_first=day_first) as traffic, ExitStack() as stack:
        models: dict[object, object] = {}
        scores = [
            (
                stack.enter_context(Simulation(each, traffic, judge, models)),
                Outcome(name=name, tolerance=each.max_false_hit_rate or tolerance),
            )
            for name, each in chosen.items()
        ]
        for call in with_progress(traffic, "Replaying", len(traffic)):
            for run, outcome in scores:
                lookup, seconds = run.send(call)
                _count(outcome, lookup, len(traffic))
                _check(outcome, lookup, call, judge)
                _account(outcome, lookup, _or(run.cost(call), call_cost))
                _time(outcome, lookup, seconds, _or(call.latency, call_seconds))
        outcomes = {outcome.name: outcome for _, outcome in scores}
        notes = list(_notes(traffic.known, scores[0][1], call_cost, call_seconds))
        if any(each.max_false_hit_rate for each in chosen.values()):
            notes += _learning_notes(traffic, outcomes)
        if any(run.calls_out for run, _ in scores):
            notes.append("Money saved is before any charge for your own embedder, verifier or judge.")
        return Replay(outcomes, notes)


def _or(known: float | None, assumed: float | None) -> float | None:
    return assumed if known is None else known


def _count(outcome: Outcome, lookup: Lookup, total: int) -> None:
    outcome.layers[lookup.layer if lookup.served or lookup.layer == "skipped" else "miss"] += 1
    if not lookup.served:
        outcome.miss_reasons[lookup.reason] += 1
    if outcome.requests % math.ceil(total / _CURVE_POINTS) == 0:
        outcome.curve.append((outcome.requests, outcome.hits))


def _check(outcome: Outcome, lookup: Lookup, call: Call, judge: Judge | None) -> None:
    if not (lookup.served and lookup.match and lookup.key) or lookup.layer == "exact":
        return
    right = same_group(lookup, call)
    if right is None and judge and call.answer and (cached := logged_answer(lookup)):
        right = bool(judge(lookup.key.question, cached, call.answer))
    if right is not None:
        outcome.checked += 1
        outcome.repeats += lookup.reason == "alias"
    if right is False:
        outcome.wrong += 1
        if len(outcome.wrong_examples) < _EXAMPLES and lookup.reason != "alias":
            outcome.wrong_examples.append((lookup.key.question, lookup.match.entry.question))


def _account(outcome: Outcome, lookup: Lookup, cost: float | None) -> None:
    if cost is not None:
        outcome.priced += 1
        outcome.cost = (outcome.cost or 0.0) + cost
        outcome.money_saved = (outcome.money_saved or 0.0) + cost * lookup.served


def _time(outcome: Outcome, lookup: Lookup, seconds: float, model_seconds: float | None) -> None:
    outcome.lookups.add(seconds)
    if model_seconds is not None:
        outcome.without_cache.add(model_seconds)
        outcome.with_cache.add(seconds + (0 if lookup.served else model_seconds))


def _notes(known: set[str], outcome: Outcome, cost: float | None, seconds: float | None) -> Iterator[str]:
    if "time" not in known:
        yield "The log has no times, so nothing expired: with a TTL the hit rate may be lower."
    if split := [name for name in ("tenant", "user", "route") if name in known]:
        yield f"Answers were shared only within the same {' and '.join(split)}."
    if "group" not in known and not outcome.checked and outcome.reworded_hits:
        need = "a judge (--judge)" if "answer" in known else "a group column, or answers and a judge"
        yield f"Counting false hits needs {need}."
    if cost is not None:
        yield f"Calls of unknown cost were assumed to cost ${cost:g}."
    elif unknown := outcome.requests - outcome.priced:
        yield f"{unknown:,} requests have no known cost: log a model and tokens, or assume one (--call-cost)."
    if seconds is not None:
        yield f"Calls of unknown latency were assumed to take {seconds:g} s."
    elif unknown := outcome.requests - outcome.with_cache.count:
        yield f"{unknown:,} requests have no known latency: log it, or assume one (--call-seconds)."


def _learning_notes(traffic: Traffic, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    if blind := sum(call.answer is None and call.group is None and not call.uncacheable for call in traffic):
        yield (
            f"{blind:,} requests have neither a group nor an answer of their own. Learning took each to need "
            "a new answer, so it may do better in use: log in shadow mode to find out."
        )
    for name, outcome in outcomes.items():
        if waiting := outcome.miss_reasons["learning"]:
            yield f"{printable(name)}: {waiting:,} requests missed before any hit was known to be safe."
