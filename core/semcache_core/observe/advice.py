"""Says in words what needs attention: above all, why nothing hits."""

from collections.abc import Iterator, Mapping

from semcache_core.observe.stats import Stats, Traffic

FEWEST_REQUESTS = 3
ENOUGH_TO_REPEAT = 20
HARDLY_ANY = 0.05
FEWEST_SAMPLES = 2
MOSTLY = 0.6

Drift = Mapping[str, Mapping[str, Mapping[str, int]]]
"""By route and part, how many sampled misses had a new value. The part "" counts all samples."""

_REMEDIES = {
    "system prompt": "look for a timestamp or an id in it",
    "template": "the text around the question; look for a timestamp, or name the question in scope()",
    "retrieved text": "match_corpus_version can stand in for it",
    "history": "history_limit or rewrite_question can shorten it",
    "context": "look for a timestamp or an id in it",
    "model": "its name, endpoint, credentials or headers",
}
_ORDINARY_MISSES = ("below threshold", "shadow", "audit")


def diagnose(stats: Stats, drift: Drift) -> str:
    causes = [
        _changing_context(route, {part: sums["count"] for part, sums in drift.get(route, {}).items()})
        for route, traffic in stats.by_route.items()
        if _cold(traffic)
    ]
    causes = [cause for cause in causes if cause][:3]
    if _cold(stats):
        causes += _other_causes(stats, explained=bool(causes))
    return " ".join(causes)


def _cold(traffic: Traffic) -> bool:
    matches = traffic.hits + traffic.shadow_hits
    return traffic.requests >= FEWEST_REQUESTS and matches < HARDLY_ANY * traffic.requests


def _changing_context(route: str, new: Mapping[str, int]) -> str:
    samples = new.get("", 0)
    parts = [
        f"the {part} was new in {count} of {samples} sampled misses"
        + (f" ({_REMEDIES[part]})" if part in _REMEDIES else "")
        for part, count in new.items()
        if part and count >= max(FEWEST_SAMPLES, MOSTLY * samples)
    ]
    where = f" on route {route!r}" if route else ""
    return (
        f"Almost nothing hits{where} because the context keeps changing: {'; '.join(parts)}." if parts else ""
    )


def _other_causes(stats: Stats, explained: bool) -> list[str]:
    unusual = {reason: n for reason, n in stats.miss_reasons.items() if reason not in _ORDINARY_MISSES}
    for what, reasons in (
        ("calls skip the cache", stats.skip_reasons),
        ("answers are not stored", stats.not_stored_reasons),
        ("calls miss for one reason", {} if explained else unusual),
    ):
        reason, count = next(iter(reasons.items()), ("", 0))
        if count >= MOSTLY * stats.requests:
            return [f"Almost nothing hits because {count:,} of {stats.requests:,} {what}: {reason}."]
    if explained or stats.requests < ENOUGH_TO_REPEAT:
        return []
    return ["Almost nothing hits, and no part of the context keeps changing: few questions have come twice."]


def warnings(stats: Stats, store_problem: str) -> Iterator[str]:
    if stats.hits_rated_worse:
        hits, misses = stats.feedback_on_hits, stats.feedback_on_misses
        yield f"Users rate hits worse than fresh answers: {hits.rate:.0%} bad against {misses.rate:.0%}."
    if over := [row for row in stats.budgets if row.low is not None and row.low > row.budget]:
        yield f"False hits are over budget on {len(over)} of {len(stats.budgets)} routes."
    if stats.overhead and stats.net_saved is not None and stats.net_saved < 0 and not stats.shadow_hits:
        yield "Embedding and judging have cost more than hits have saved."
    if stats.unpriced_models:
        names = ", ".join(stats.unpriced_models[:5]) + (" and more" if len(stats.unpriced_models) > 5 else "")
        yield f"The price is unknown for {names}, which sums of money leave out. Give it in prices=."
    if store_problem:
        yield f"The store could not be read ({store_problem}), so entries and other processes are left out."
