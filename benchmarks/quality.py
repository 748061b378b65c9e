"""Right and wrong hits on default settings, through the public API, beside plain cosine thresholds.

python -m benchmarks.quality [--data FOLDER] [--limit ROWS] [--plot docs/quality.png]
"""

import json
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import arguments, is_right, ms, percentile, print_table, traffic
from semcache_core import OnnxEmbedder, SemanticCache

HELD_OUT = Path(__file__).parent / "data" / "pairs-heldout.jsonl"
PUBLIC_PAIRS = ("ambigqa", "paws-qqp", "pawsx-de", "pawsx-zh")
PRESETS = ("strict", "balanced", "generous")
THRESHOLDS = (0.80, 0.90, 0.95, 0.97)
SWEEP = np.arange(0.70, 0.9951, 0.01)
EXAMPLES = (
    ("How do I reset my password?", "how can I reset my password"),
    ("How do I reset my password?", "reset password steps"),
    ("Where is my order?", "what's my order status?"),
    ("cancel my order", "cancel my subscription"),
    ("how do I cancel my Pro plan", "how do I cancel my Free plan"),
    ("flights to Paris in May", "flights to Paris in March"),
    ("2023 revenue", "2024 revenue"),
    ("flights from London to Paris", "flights from Paris to London"),
    ("What is 5!", "What is 5"),
)
embed = cache(OnnxEmbedder().embed)


def read(path, limit):
    if not path.exists():
        raise SystemExit(
            f"{path} is missing: docs/matching.md says what it holds; name its folder with --data"
        )
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()][:limit]


@contextmanager
def new_cache(**options):
    with tempfile.TemporaryDirectory() as folder, SemanticCache(path=folder, **options) as core:
        yield core


def ask(core, question, number, **request):
    """The number of the row whose answer came back."""
    return int(core.get_or_create(question, lambda: f"Row {number}", model="m", **request).value.split()[1])


def served(pairs, **options):
    """For each pair, in a scope of its own: was the second question given the first one's answer?"""
    with new_cache(**options) as core:
        for number, pair in enumerate(pairs):
            ask(core, pair["a"], 0, context=number)
        core.flush()
        return np.array([ask(core, pair["b"], 1, context=number) == 0 for number, pair in enumerate(pairs)])


def similarities(pairs):
    return np.array([embed(pair["a"]) @ embed(pair["b"]) for pair in pairs])


def shares(hits, pairs):
    """The shares of different-answer and of same-answer pairs that were served."""
    same = np.array([pair["same"] for pair in pairs])
    return tuple(hits[chosen].mean() if chosen.any() else None for chosen in (~same, same))


def replay(rows, **options):
    """The rows that were answered from the cache, each with the row that it got, and all lookup times."""
    hits, seconds = [], []
    with new_cache(**options) as core:
        for number, row in enumerate(rows):
            history = [(("user", "assistant")[n % 2], text) for n, text in enumerate(row.get("history", ()))]
            start = time.perf_counter()
            answered = ask(core, row["prompt"], number, history=history)
            seconds.append(time.perf_counter() - start)
            hits += [(row, rows[answered])] if answered != number else []
    return hits, seconds


def replay_by_cosine(rows, threshold):
    vectors, stored, hits = np.zeros((len(rows), len(embed(""))), dtype=np.float32), [], []
    for row in rows:
        scores = vectors[: len(stored)] @ embed(row["prompt"])
        if stored and scores.max() >= threshold:
            hits.append((row, stored[scores.argmax()]))
        else:
            vectors[len(stored)] = embed(row["prompt"])
            stored.append(row)
    return hits


def rates(hits, rows):
    """Wrong and right hits, as shares of all requests."""
    right = sum(is_right(*hit) for hit in hits)
    return (len(hits) - right) / len(rows), right / len(rows)


def percents(wrong, right):
    return ["" if share is None else f"{share:.1%}" for share in (right, wrong)]


def compare(header, ours, by_cosine):
    rows = [[preset, *percents(*point)] for preset, point in ours.items()]
    print_table(header, rows + [[f"cosine >= {t:.2f}", *percents(*by_cosine(t))] for t in THRESHOLDS])


def held_out_pairs(limit):
    pairs = read(HELD_OUT, limit)
    scores, hits = similarities(pairs), {preset: served(pairs, preset=preset) for preset in PRESETS}
    ours = {preset: shares(found, pairs) for preset, found in hits.items()}
    compare(
        ["Held-out pairs", "Paraphrases served", "Traps served"], ours, lambda t: shares(scores >= t, pairs)
    )
    kinds = np.array([pair["kind"] for pair in pairs])
    by_kind = [
        [k, f"{hits['balanced'][kinds == k].sum()} of {(kinds == k).sum()}"] for k in sorted(set(kinds))
    ]
    print_table(["Kind", "Served by default"], by_kind)
    return ours, [shares(scores >= threshold, pairs) for threshold in SWEEP]


def public_pairs(data, limit):
    table = []
    for name in PUBLIC_PAIRS:
        rows = read(data / f"pairs-{name}.jsonl", limit)
        # The guards were developed with an eye on AmbigQA's even families and PAWS-QQP's first half.
        unseen = rows[len(rows) // 2 :] if name == "paws-qqp" else rows
        pairs = [pair for pair in unseen if not pair["same"] and int(pair.get("family", 1)) % 2]
        scores = similarities(pairs)
        found = [served(pairs), *(scores >= threshold for threshold in THRESHOLDS)]
        table.append([name, len(pairs), *(f"{hits.mean():.1%}" for hits in found)])
    print_table(
        ["Different answers", "Pairs", "Served by default", *(f"cosine >= {t}" for t in THRESHOLDS)], table
    )


def natural_traffic(data, limit):
    rows = traffic(data, "comqa")[:limit]
    hits, seconds = replay(rows)
    ours = {"balanced": rates(hits, rows)}
    compare(["ComQA", "Right hits", "Wrong hits"], ours, lambda t: rates(replay_by_cosine(rows, t), rows))
    print(f"ComQA calls by default: mean {ms(statistics.mean(seconds))}, p99 {ms(percentile(seconds, 99))}\n")
    return ours, [rates(replay_by_cosine(rows, threshold), rows) for threshold in SWEEP[15::2]]


def intents(data, limit):
    """Only the first half of each: the weights were fitted on near misses from Banking77's second."""
    for name in ("banking77", "bitext"):
        rows = traffic(data, name)
        rows = rows[: len(rows) // 2][:limit]
        ours = {"balanced": rates(replay(rows)[0], rows)}
        by_cosine = {t: rates(replay_by_cosine(rows, t), rows) for t in THRESHOLDS}
        compare([f"{name}, {len(rows)} requests", "Right hits", "Wrong hits"], ours, by_cosine.get)


def follow_ups(data, limit):
    rows = read(data / "followups-canard.jsonl", limit)
    hits, _ = replay(rows)
    print(
        f"CANARD follow-ups: {sum(not is_right(*hit) for hit in hits)} wrong hits in {len(rows)} requests\n"
    )


def examples():
    pairs = [{"a": a, "b": b} for a, b in EXAMPLES]
    outcomes = np.where([served(pairs, preset=preset) for preset in PRESETS], "hit", "miss").T
    print_table(
        ["Stored", "Asked", *PRESETS], [[*pair, *row] for pair, row in zip(EXAMPLES, outcomes, strict=True)]
    )


def plot(file, *panels):
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (title, wrong, right, (ours, sweep)) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.plot(*zip(*sweep, strict=True), ".-", color="grey", label="cosine threshold alone")
        axes.plot(*zip(*ours.values(), strict=True), "o-", color="tab:blue", label="semcache")
        for preset, point in ours.items():
            axes.annotate(preset, point, xytext=(6, -10), textcoords="offset points", color="tab:blue")
        axes.set(title=title, xlabel=wrong, ylabel=right, ylim=(0, None))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(file, dpi=110)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--limit", type=int, help="read only this many rows of each file")
    parser.add_argument("--plot", type=Path, help="write the plot here")
    options = parser.parse_args()
    examples()
    pairs = held_out_pairs(options.limit)
    public_pairs(options.data, options.limit)
    follow_ups(options.data, options.limit)
    requests = natural_traffic(options.data, options.limit)
    intents(options.data, options.limit)
    if options.plot:
        plot(
            options.plot,
            ("Held-out pairs (model-labelled)", "Traps served", "Paraphrases served", pairs),
            ("ComQA traffic", "Wrong hits, of requests", "Right hits, of requests", requests),
        )


if __name__ == "__main__":
    main()
