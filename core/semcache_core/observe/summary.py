"""Turns counters into `Stats`."""

import bisect
import heapq
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from semcache_core.entry import Selector
from semcache_core.keys import segment
from semcache_core.lookup import Layer
from semcache_core.observe.advice import diagnose, warnings
from semcache_core.observe.counting import middle_of_bin
from semcache_core.observe.notes import PREFIX, Counts, live
from semcache_core.observe.prices import Prices
from semcache_core.observe.stats import Budget, Latency, Question, Rate, SimilarityBin, Stats, Traffic
from semcache_core.store.protocol import Store

TOP_QUESTIONS = 10
STAGES = ("hit", "miss", "exact", "wait", "embed", "search", "decide", "model", "write")

Details = Mapping[str, Counter[Any]]
"""Measures by detail, which is most often the model."""
Table = Mapping[str, Details]


@dataclass(frozen=True)
class Contents:
    """What the store itself says. Questions come from here alone, so invalidated text never shows."""

    entries: int | None = None
    entries_hit: int | None = None
    top_questions: list[Question] = field(default_factory=list)
    problem: str = ""

    @classmethod
    def of(cls, store: Store, now: float) -> "Contents":
        top = [
            Question(entry.question, entry.hits, entry.id, entry.tenant, entry.route)
            for entry in store.most_hit(TOP_QUESTIONS)
            if entry.expires_at > now
        ]
        return cls(store.count(), store.count_hit(), top)

    @classmethod
    def scanned(cls, store: Store, now: float) -> "Contents":
        """The same from one pass, in which an entry's copies add up their hits."""
        count, count_hit, asked = 0, 0, dict[str, Question]()
        for entry in store.scan(Selector()):
            count, count_hit = count + 1, count_hit + (entry.hits > 0)
            if entry.hits and entry.expires_at > now:
                hits = entry.hits + (asked[entry.id].hits if entry.id in asked else 0)
                asked[entry.id] = Question(entry.question, hits, entry.id, entry.tenant, entry.route)
        return cls(count, count_hit, heapq.nlargest(TOP_QUESTIONS, asked.values(), lambda top: top.hits))


def saved_stats(store: Store, *, one_pass: bool = False) -> Stats:
    """The totals that all processes have saved in an open store."""
    counts = Counts.total(live(store.read_notes(PREFIX)).values())
    return summarise(counts, (Contents.scanned if one_pass else Contents.of)(store, time.time()))


def summarise(counts: Counts, contents: Contents) -> Stats:
    tables: defaultdict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    for table, name, detail, measure, amount in counts.tally.rows():
        tables[table][name][detail][measure] += amount
    prices, models = Prices(counts.prices), _by_detail(tables["route"])
    total, errors, entries = _traffic(models, prices), _ranked(tables["errors"]), _ranked(tables["entries"])
    paid = _by_detail(tables["overhead"])
    feedback = {source: _rate([tables["feedback"][source]]) for source in ("hit", "miss", "unknown")}
    stats = Stats(
        **vars(total),
        **_net(total, _money(paid, "spent", prices)),
        since=counts.since,
        judge_calls=_ranked(tables["judge"]).get("calls", 0),
        by_tenant=_breakdown(tables["tenant"], prices),
        by_route=_breakdown(tables["route"], prices),
        by_model=_breakdown({model: {model: sums} for model, sums in models.items()}, prices),
        unpriced_models=sorted({*_unpriced(models, prices), *_unpriced(paid, prices)}),
        miss_reasons=_ranked(tables["miss"]),
        skip_reasons=_ranked(tables["skipped"]),
        not_stored_reasons=_ranked(tables["not stored"]),
        errors=sum(errors.values()),
        errors_by_part=errors,
        latency={name: _latency(tables["latency"][name][""]) for name in STAGES if name in tables["latency"]},
        similarity=_similarity(tables["similarity"]["matched"][""], tables["similarity"]["refused"][""]),
        written=entries.get("written", 0),
        evicted=entries.get("evicted", 0),
        expired=entries.get("expired", 0),
        dropped=entries.get("dropped", 0),
        entries=contents.entries,
        entries_hit=contents.entries_hit,
        top_questions=contents.top_questions,
        audit=_rate(tables["audit"].values()),
        audit_by_route={route: _rate([details]) for route, details in tables["audit"].items()},
        feedback_on_hits=feedback["hit"],
        feedback_on_misses=feedback["miss"],
        feedback_unattributed=feedback["unknown"],
        hits_rated_worse=feedback["hit"].exceeds(feedback["miss"]),
        budgets=_budgets(counts.budgets.values(), tables["segment"]),
    )
    if counts.recent is None:
        diagnosis = diagnose(stats, tables["drift"])
    else:  # months of hits must not hide that the latest release broke them
        diagnosis = summarise(Counts(tally=counts.recent), Contents()).diagnosis
    problems = [diagnosis, *warnings(stats, contents.problem)]
    return replace(stats, diagnosis=diagnosis, warnings=list(filter(None, problems)))


def _by_detail(table: Table) -> Details:
    merged: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for details in table.values():
        for detail, sums in details.items():
            merged[detail].update(sums)
    return merged


def _ranked(table: Table) -> dict[str, int]:
    return dict(Counter({name: details[""]["count"] for name, details in table.items()}).most_common())


def _breakdown(table: Table, prices: Prices) -> dict[str, Traffic]:
    rows = [(name, _traffic(models, prices)) for name, models in table.items()]
    return dict(sorted(rows, key=lambda row: -row[1].requests))


def _traffic(models: Details, prices: Prices) -> Traffic:
    sums: Counter[Any] = sum(models.values(), Counter())
    by_layer = {layer: sums[layer] for layer in get_args(Layer)}
    requests = sum(by_layer.values())
    hits = requests - sums["miss"] - sums["skipped"]
    saved = _money(models, "saved", prices) if hits else 0.0
    spent = _money(models, "spent", prices) if sums["miss"] else 0.0
    return Traffic(
        requests=requests,
        hits=hits,
        misses=sums["miss"],
        skipped=sums["skipped"],
        hit_rate=hits / requests if requests else 0.0,
        by_layer=by_layer,
        tokens_saved=sums["saved in"] + sums["saved out"],
        seconds_saved=float(sums["saved seconds"]),
        money_saved=saved,
        money_spent=spent,
        cost_hit_rate=_share(saved, saved, spent),
        shadow_hits=sums["shadow"],
        shadow_hit_rate=sums["shadow"] / requests if requests else 0.0,
        shadow_money_saved=_money(models, "shadow", prices) if sums["shadow"] else 0.0,
    )


def _money(models: Details, kind: str, prices: Prices) -> float | None:
    """The cost of the tokens that have a price. None if there were calls, but no such tokens."""
    tokens = [(model, sums[f"{kind} in"], sums[f"{kind} out"]) for model, sums in models.items()]
    costs = [prices.cost(*usage) for usage in tokens if any(usage[1:])]
    known = [cost for cost in costs if cost is not None]
    return float(sum(known)) if known or not models else None


def _unpriced(models: Details, prices: Prices) -> list[str]:
    measures = ("saved in", "saved out", "spent in", "spent out")
    used = [model for model, sums in models.items() if any(sums[measure] for measure in measures)]
    return [model for model in used if prices.cost(model, 0, 0) is None]


def _net(total: Traffic, overhead: float | None) -> dict[str, Any]:
    net = None if total.money_saved is None else total.money_saved - (overhead or 0.0)
    share = _share(net, total.money_saved, total.money_spent)
    return {"overhead": overhead, "net_saved": net, "net_cost_hit_rate": share}


def _share(part: float | None, saved: float | None, spent: float | None) -> float | None:
    """Of what the calls would have cost without a cache."""
    if part is None or saved is None or spent is None or not saved + spent:
        return None
    return part / (saved + spent)


def _rate(verdicts: Iterable[Details]) -> Rate:
    sums: Counter[Any] = sum((details[""] for details in verdicts), Counter())
    return Rate.of(sums["bad"], sums.total())


def _latency(bins: Counter[int]) -> Latency:
    indexes = sorted(bins)
    running = list(itertools.accumulate(bins[index] for index in indexes))
    found = (indexes[bisect.bisect_left(running, share * running[-1])] for share in (0.5, 0.95, 0.99))
    return Latency(running[-1], *map(middle_of_bin, found))


def _similarity(matched: Counter[int], refused: Counter[int]) -> list[SimilarityBin]:
    return [SimilarityBin(index / 100, matched[index], refused[index]) for index in sorted(matched | refused)]


def _budgets(rows: Iterable[Mapping[str, Any]], seen: Table) -> list[Budget]:
    """The learner knows a segment only by its digest, so names come from the requests counted here."""
    pairs = ((tenant, route) for tenant, routes in seen.items() for route in routes)
    names = {segment(tenant, route): (tenant, route) for tenant, route in pairs}
    budgets = []
    for row in sorted(rows, key=lambda row: -row["hits"]):
        tenant, route = names.get(row["segment"], (None, None))
        low, high = row["interval"] or (None, None)
        same = {
            name: row[name] for name in ("segment", "budget", "status", "hits", "unmeasured_hits", "labels")
        }
        budgets.append(
            Budget(tenant=tenant, route=route, estimate=row["estimated_rate"], low=low, high=high, **same)
        )
    return budgets
