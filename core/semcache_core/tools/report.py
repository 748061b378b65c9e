"""Statistics as one HTML page that needs no network and runs no script."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from html import escape
from importlib.resources import files
from string import Template

from semcache_core.observe.display import html_table, shorten
from semcache_core.observe.stats import Rate, Stats, Traffic
from semcache_core.observe.tables import LOOKUP_TIMES, details, duration, interval, money, overview, percent

MOST_ROWS, MOST_BARS = 25, 8
WIDTH, LABEL_WIDTH, BAR_WIDTH, BAR_PITCH = 480, 140, 220, 26
PLOT_HEIGHT, MARGIN = 130, 20

Bar = tuple[str, float, str, str]
"""A label, a length from 0 to 1, the figure to write beside it, and a CSS class."""


def render(stats: Stats, *, title: str = "Semantic cache report") -> str:
    """The page, to be written as UTF-8. It quotes the most-asked questions."""
    charts = (
        _layers(stats),
        _similarity(stats),
        _hit_rates("route", stats.by_route),
        _hit_rates("tenant", stats.by_tenant),
        _latency(stats),
        _quality(stats),
    )
    tables = (overview(stats), *details(stats, MOST_ROWS))
    since = stats.since and datetime.fromtimestamp(stats.since, UTC)
    page = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    return page.substitute(
        title=escape(shorten(title, 200)),
        period=f"Counted since {since:%Y-%m-%d %H:%M} UTC" if since else "Nothing has been counted yet",
        tiles="".join(_tiles(stats)),
        warnings="".join(f'<p class="warning">{escape(shorten(text, 2000))}</p>' for text in stats.warnings),
        charts="".join(charts),
        tables="".join(f"<section>{html_table(table)}</section>" for table in tables),
    )


def _tiles(stats: Stats) -> Iterable[str]:
    audit = stats.audit
    tiles = [
        ("Hit rate", percent(stats.hit_rate), f"{stats.hits:,} of {stats.requests:,} requests"),
        ("Net saving", money(stats.net_saved), f"{stats.tokens_saved:,} tokens"),
        ("Model time saved", duration(stats.seconds_saved), "summed over hits"),
        ("False hits", percent(audit.rate), f"95% interval {interval(audit.low, audit.high)}")
        if audit.total
        else ("False hits", "not audited", "set audit_rate to measure them"),
    ]
    if stats.shadow_hits:
        saving = f"in shadow mode, saving {money(stats.shadow_money_saved)}"
        tiles.insert(1, ("Would have hit", percent(stats.shadow_hit_rate), saving))
    return (f"<div>{name}<b>{figure}</b>{note}</div>" for name, figure, note in tiles)


def _layers(stats: Stats) -> str:
    counts = {**stats.by_layer, "miss": stats.misses - stats.shadow_hits}
    if stats.shadow_hits:
        counts["would have hit"] = stats.shadow_hits
    bars = [
        (name, share, f"{count:,} ({percent(share)})", "plain" if name in ("miss", "skipped") else "good")
        for name, count in counts.items()
        for share in [count / max(stats.requests, 1)]
    ]
    return _bars("Requests by layer", bars if stats.requests else [])


def _hit_rates(kind: str, groups: Mapping[str, Traffic]) -> str:
    bars = [
        (name or "(none)", traffic.hit_rate, f"{percent(traffic.hit_rate)} of {traffic.requests:,}", "good")
        for name, traffic in list(groups.items())[:MOST_BARS]
    ]
    return _bars(f"Hit rate of the busiest {kind}s", bars if any(groups) else [])


def _latency(stats: Stats) -> str:
    names = {**LOOKUP_TIMES, "model": "the model"}
    times = {name: stats.latency[stage].p50 for stage, name in names.items() if stage in stats.latency}
    bars = [
        (name, seconds / max(times.values()), duration(seconds), "good" if name == "a hit" else "plain")
        for name, seconds in times.items()
    ]
    return _bars("Median time", bars)


def _quality(stats: Stats) -> str:
    rates: dict[str, Rate] = {
        "audited matches": stats.audit,
        "ratings of hits": stats.feedback_on_hits,
        "ratings of misses": stats.feedback_on_misses,
    }
    rates = {name: rate for name, rate in rates.items() if rate.total}
    full = max((rate.high for rate in rates.values()), default=1.0)
    bars = [
        (name, (rate.rate or 0.0) / full, f"{percent(rate.rate)} of {rate.total:,}", "bad")
        for name, rate in rates.items()
    ]
    whiskers = "".join(
        f'<path class="line" d="M{LABEL_WIDTH + rate.low / full * BAR_WIDTH:.1f} {row * BAR_PITCH + 7}'
        f'v10m0-5h{(rate.high - rate.low) / full * BAR_WIDTH:.1f}m0-5v10"/>'
        for row, rate in enumerate(rates.values())
    )
    return _bars("Share judged bad, with 95% intervals", bars, whiskers)


def _bars(title: str, bars: list[Bar], overlay: str = "") -> str:
    shapes = (
        f'<g transform="translate({LABEL_WIDTH} {row * BAR_PITCH})">'
        f'<text x="-8" y="16" text-anchor="end">{escape(shorten(label, 18))}</text>'
        f'<rect class="track" y="3" width="{BAR_WIDTH}" height="18"/>'
        f'<rect class="{style}" y="3" width="{length * BAR_WIDTH:.1f}" height="18"/>'
        f'<text x="{BAR_WIDTH + 8}" y="16">{figure}</text></g>'
        for row, (label, length, figure, style) in enumerate(bars)
    )
    return _chart(title, len(bars) * BAR_PITCH, "".join(shapes) + overlay) if bars else ""


def _similarity(stats: Stats) -> str:
    if not stats.similarity:
        return ""
    first = min(round(stats.similarity[0].low * 100) // 10 * 10, 80)
    step = (WIDTH - 2 * MARGIN) / (100 - first)
    tallest = max(each.matched + each.refused for each in stats.similarity)
    floor = MARGIN + PLOT_HEIGHT
    shapes = [f'<text x="{MARGIN}" y="12">tallest bar: {tallest:,}</text>']
    for each in stats.similarity:
        x, top = MARGIN + (each.low * 100 - first) * step, float(floor)
        for count, style in (each.matched, "good"), (each.refused, "plain"):
            height = count / tallest * PLOT_HEIGHT
            top -= height
            size = f'width="{step - 1:.1f}" height="{height:.1f}"'
            shapes.append(f'<rect class="{style}" x="{x:.1f}" y="{top:.1f}" {size}/>')
    for tick in range(first, 101, 5 if first >= 60 else 10):
        place = f'x="{MARGIN + (tick - first) * step:.1f}" y="{floor + 16}"'
        shapes.append(f'<text {place} text-anchor="middle">{tick / 100:.2f}</text>')
    for x, style, name in (300, "good", "matched"), (390, "plain", "refused"):
        shapes.append(f'<rect class="{style}" x="{x}" y="3" width="10" height="10"/>')
        shapes.append(f'<text x="{x + 14}" y="12">{name}</text>')
    shapes.append(f'<path class="line" d="M{MARGIN} {floor}H{WIDTH - MARGIN}"/>')
    return _chart("Similarity of non-exact candidates", floor + MARGIN, "".join(shapes))


def _chart(title: str, height: int, shapes: str) -> str:
    svg = f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">{shapes}</svg>'
    return f"<section><h2>{title}</h2>{svg}</section>"
