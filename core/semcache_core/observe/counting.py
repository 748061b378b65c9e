"""Which counters a lookup moves. This runs on every request, so it only adds: prices come later."""

import math

from semcache_core.lookup import Lookup
from semcache_core.observe.tally import Tally

BINS_PER_E = 20
"""Latency bins grow by a factor of e in this many steps, which makes each 5% wide."""
SHORTEST = 1e-6


def count_lookup(tally: Tally, lookup: Lookup) -> None:
    request, match, served = lookup.request, lookup.match, lookup.served
    fields, amounts = request.scope.fields, _amounts(lookup, served)
    tenant, route = fields.get("tenant", ""), fields.get("route", "")
    tally.add_all("tenant", tenant, request.model, amounts)
    tally.add_all("route", route, request.model, amounts)
    if lookup.trial is not None:
        tally.add("segment", tenant, route, "count")
    if match and lookup.layer != "exact":
        outcome = "matched" if lookup.matched else "refused"
        tally.cells["similarity", outcome, "", min(max(int(match.similarity * 100), 0), 99)] += 1
    if lookup.layer == "skipped":
        tally.add("skipped", lookup.reason, "", "count")
        return
    if not served:
        tally.add("miss", lookup.withheld or lookup.reason, "", "count")
        if lookup.refusal:
            tally.add("not stored", lookup.refusal, "", "count")
        if lookup.stored:
            tally.cells["entries", "written", "", "count"] += 1
    cells = tally.cells
    for stage, seconds in (*lookup.seconds.items(), ("hit" if served else "miss", own_time(lookup.seconds))):
        cells["latency", stage, "", bin_of(seconds)] += 1


def own_time(seconds: dict[str, float]) -> float:
    """What the cache added. Waiting for an identical call is the model's time too."""
    return max(sum(seconds.values()) - seconds.get("model", 0.0) - seconds.get("wait", 0.0), 0.0)


def bin_of(seconds: float) -> int:
    return int(math.log1p(seconds / SHORTEST) * BINS_PER_E)


def middle_of_bin(index: int) -> float:
    return math.expm1((index + 0.5) / BINS_PER_E) * SHORTEST


def _amounts(lookup: Lookup, served: bool) -> dict[str, float]:
    if served and lookup.match:
        entry = lookup.match.entry
        return {
            lookup.layer: 1,
            "saved in": entry.input_tokens,
            "saved out": entry.output_tokens,
            "saved seconds": max(entry.model_seconds - lookup.seconds.get("wait", 0.0), 0.0),
        }
    amounts: dict[str, float] = {"skipped" if lookup.layer == "skipped" else "miss": 1}
    tokens = (lookup.reply.input_tokens, lookup.reply.output_tokens) if lookup.reply else (0, 0)
    amounts["spent in"], amounts["spent out"] = tokens
    if lookup.withheld == "shadow":
        amounts["shadow"], (amounts["shadow in"], amounts["shadow out"]) = 1, tokens
    return amounts
