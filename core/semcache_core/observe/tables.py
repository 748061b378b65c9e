"""`Stats` as small tables of plain text, for the terminal, the notebook and the report alike."""

from collections.abc import Mapping
from typing import NamedTuple

from semcache_core.observe.stats import Budget, Question, Rate, Stats, Traffic

MOST_ROWS = 10
LOOKUP_TIMES = {"hit": "a hit", "miss": "added to a miss"}

Row = tuple[str, ...]


class Table(NamedTuple):
    header: Row
    """Its first cell is the title."""
    rows: list[Row]
    numeric: bool = True
    """The columns after the first are figures, and line up on the right."""


def overview(stats: Stats) -> Table:
    layers = ", ".join(
        f"{stats.by_layer.get(name, 0):,} {name}" for name in ("exact", "semantic", "verified")
    )
    outcomes = f"{stats.hits:,} hit, {stats.misses:,} missed, {stats.skipped:,} skipped"
    rows = {
        "Requests": f"{stats.requests:,}: {outcomes}",
        "Hit rate": f"{percent(stats.hit_rate)}: {layers}",
        "Hit rate by cost": stats.cost_hit_rate is not None
        and percent(stats.cost_hit_rate)
        + (f", or {percent(stats.net_cost_hit_rate)} net" if stats.overhead else ""),
        "Shadow mode": stats.shadow_hits
        and f"{stats.shadow_hits:,} would have hit ({percent(stats.shadow_hit_rate)}), "
        f"saving {money(stats.shadow_money_saved)}",
        "Saved": f"{stats.tokens_saved:,} tokens, {duration(stats.seconds_saved)} of the model's time",
        "Money saved": money(stats.money_saved),
        "Net of overhead": stats.overhead != 0
        and f"{money(stats.net_saved)} (embedding and judging: {money(stats.overhead)})",
        "Calls to the judge": stats.judge_calls and f"{stats.judge_calls:,}",
        "False hits": _bad(stats.audit, "audited matches") or "not audited",
        "Bad feedback, hits": _bad(stats.feedback_on_hits, "ratings"),
        "Bad feedback, misses": _bad(stats.feedback_on_misses, "ratings"),
        "Bad feedback, either": _bad(stats.feedback_unattributed, "ratings"),
        "Entries": f"{stats.written:,} written, {stats.evicted:,} evicted, {stats.expired:,} expired"
        + (f", {stats.dropped:,} dropped" if stats.dropped else ""),
        "In the store": stats.entries is not None
        and f"{stats.entries:,}, of which {stats.entries_hit:,} ever hit",
        "Errors": f"{stats.errors:,}",
    }
    return Table(("Semantic cache", ""), [(name, text) for name, text in rows.items() if text], numeric=False)


def details(stats: Stats, most: int = MOST_ROWS) -> list[Table]:
    """The tables that have something to show, cut to `most` rows each."""
    latency: list[Row] = [
        (LOOKUP_TIMES.get(stage, stage), f"{time.count:,}", *map(duration, (time.p50, time.p95, time.p99)))
        for stage, time in stats.latency.items()
    ]
    audits: list[Row] = [
        (route or "(none)", f"{rate.total:,}", percent(rate.rate), interval(rate.low, rate.high))
        for route, rate in stats.audit_by_route.items()
        if any(stats.audit_by_route)
    ]
    tables = [
        _traffic("Route", stats.by_route, bool(stats.shadow_hits)),
        _traffic("Tenant", stats.by_tenant, bool(stats.shadow_hits)),
        _traffic("Model", stats.by_model, bool(stats.shadow_hits)),
        Table(("Audited route", "Judged", "False hits", "95% interval"), audits),
        Table(("Learning", "Hits", "Budget", "Estimate", "Interval"), list(map(_budget, stats.budgets))),
        Table(("Most asked", "Hits"), list(map(_question, stats.top_questions))),
        _counts("Missed because", stats.miss_reasons),
        _counts("Skipped because", stats.skip_reasons),
        _counts("Not stored because", stats.not_stored_reasons),
        _counts("Errors in", stats.errors_by_part),
        Table(("Latency", "Count", "p50", "p95", "p99"), latency),
    ]
    return [_cut(table, most) for table in tables if table.rows]


def similarity_bands(stats: Stats) -> Table:
    """The histogram in steps of 0.05, highest first."""
    bands: dict[int, tuple[int, int]] = {}
    for each in reversed(stats.similarity):
        band = round(each.low * 100) // 5 * 5
        matched, refused = bands.get(band, (0, 0))
        bands[band] = matched + each.matched, refused + each.refused
    rows: list[Row] = [
        (f"{band / 100:.2f} to {(band + 5) / 100:.2f}", f"{matched:,}", f"{refused:,}")
        for band, (matched, refused) in bands.items()
    ]
    return Table(("Similarity", "Matched", "Refused"), rows)


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{percent(low)} to {percent(high)}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    size = abs(dollars)
    places = 2 if size >= 0.1 or not size else 4 if size >= 0.001 else 6
    return f"{'-' if dollars < 0 else ''}${size:,.{places}f}"


def duration(seconds: float) -> str:
    for unit, size in ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"


def _bad(rate: Rate, what: str) -> str:
    if not rate.total:
        return ""
    return f"{percent(rate.rate)} of {rate.total:,} {what} (95% interval {interval(rate.low, rate.high)})"


def _traffic(title: str, groups: Mapping[str, Traffic], shadow: bool) -> Table:
    width = 6 if shadow else 5
    rows: list[Row] = [
        (
            name or "(none)",
            f"{traffic.requests:,}",
            percent(traffic.hit_rate),
            percent(traffic.cost_hit_rate),
            money(traffic.money_saved),
            percent(traffic.shadow_hit_rate),
        )[:width]
        for name, traffic in groups.items()
    ]
    header = (title, "Requests", "Hit rate", "By cost", "Saved", "Would hit")[:width]
    return Table(header, rows if any(groups) else [])


def _question(top: Question) -> Row:
    where = _where(top.tenant, top.route)
    return f"[{where}] {top.question}" if where else top.question, f"{top.hits:,}"


def _where(tenant: str | None, route: str | None) -> str:
    return " / ".join(filter(None, (tenant, route)))


def _budget(row: Budget) -> Row:
    unnamed = f"segment {row.segment[:8]}" if row.tenant is None else "(none)"
    name = _where(row.tenant, row.route) or unnamed
    no_estimate = "no hits yet" if row.status == "measured" else row.status
    estimate = no_estimate if row.estimate is None else percent(row.estimate)
    return (
        name,
        f"{row.hits + row.unmeasured_hits:,}",
        percent(row.budget),
        estimate,
        interval(row.low, row.high),
    )


def _counts(title: str, counts: Mapping[str, int]) -> Table:
    return Table((title, "Count"), [(name, f"{count:,}") for name, count in counts.items()])


def _cut(table: Table, most: int) -> Table:
    rest = len(table.rows) - most
    if rest <= 0:
        return table
    return table._replace(rows=[*table.rows[:most], (f"and {rest:,} more", *[""] * (len(table.header) - 1))])
