"""Replays labelled traffic from a cold start under an error budget, beside the best fixed threshold."""

import functools
import itertools
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import arguments, is_right, ms, print_table, traffic
from semcache_core import SemanticCache
from semcache_core.models import OnnxEmbedder

FITTED_ON = {"banking77": 8000, "bitext": 4000}
THRESHOLDS = np.linspace(0.7, 1, 61)
SHORT = (1000, 3000)
STAGES = ("exact", "embed", "search", "decide")
# Traffic, budget, and how often the judge errs (None: no judge, so answers are compared for equality).
CASES = [
    *(("banking77", budget, None) for budget in (0.01, 0.005, 0.02, 0.05)),
    *((name, 0.01, None) for name in ("banking77-unseen", "bitext", "yes-no", "one-offs", "new-topics")),
    ("comqa", 0.01, None),
    ("comqa", 0.05, None),
    *(("banking77-unseen", budget, error) for budget, error in ((0.01, 0.0), (0.01, 0.05), (0.1, 0.05))),
]


def remembering_embedder():
    """The default embedder, run once for each text."""
    embedder = OnnxEmbedder()
    embedder.embed = functools.cache(embedder.embed)
    return embedder


def requests(data, name, shuffle, size=None):
    """One shuffle of the named traffic."""
    draw = random.Random(shuffle)
    rows = traffic(data, name if name in ("bitext", "comqa") else "banking77")
    if name == "banking77-unseen":
        rows = rows[FITTED_ON["banking77"] :]
    groups = sorted({row["group"] for row in rows})
    half = set(draw.sample(groups, len(groups) // 2))
    if name == "yes-no":
        rows = [row | {"group": "yes" if row["group"] in half else "no"} for row in rows]
    if name == "one-offs":
        # Close to each other and to the other topics, yet each needs an answer of its own.
        strays = draw.sample(traffic(data, "comqa"), len(rows) // 8)
        rare = set(draw.sample(groups, len(groups) * 9 // 80))
        rows = [row | {"group": row["prompt"]} if row["group"] in rare else row for row in rows]
        rows += [{"prompt": row["prompt"], "group": row["prompt"]} for row in strays]
    rows = draw.sample(rows, min(size or len(rows), len(rows)))
    return sorted(rows, key=lambda row: row["group"] in half) if name == "new-topics" else rows


def answer_to(row):
    return "|".join(sorted(row.get("answers") or [row["group"]])).replace(" ", "_")


class FallibleJudge:
    """Knows which answer each reply gives, and says the opposite at the given rate."""

    def __init__(self, error, seed):
        self.error, self.draw, self.calls = error, random.Random(seed), 0

    def __call__(self, question, cached, fresh):
        self.calls += 1
        return (cached.split()[-1] == fresh.split()[-1]) != (self.draw.random() < self.error)


def replay(cache, rows, free_text=False):
    """For each request: (hit, non-exact hit, wrong hit)."""
    stored, outcomes = {}, []
    for number, row in enumerate(rows):
        answer = f"Reply {number} comes down to {answer_to(row)}" if free_text else answer_to(row)
        result = cache.get_or_create(row["prompt"], lambda answer=answer: answer, model="oracle")
        hit, reworded = result.layer not in ("miss", "skipped"), result.layer in ("semantic", "verified")
        outcomes.append((hit, reworded, hit and not is_right(row, stored[result.entry_id])))
        if not hit:
            stored[result.entry_id] = row
            time.sleep(0)  # The background labelling would run while a real model answers.
        if number % 500 == 499:
            cache.flush()
    cache.flush()
    return np.array(outcomes)


def fixed_thresholds(rows, embedder):
    """What `replay` returns, for a plain nearest-neighbour cache at each of THRESHOLDS."""
    vectors = np.array([embedder.embed(row["prompt"]) for row in rows])
    outcomes = np.zeros((len(THRESHOLDS), len(rows), 3), bool)
    stored = np.ones((len(rows), len(THRESHOLDS)), bool)
    for start in range(0, len(rows), 500):
        block = vectors[start : start + 500] @ vectors[: start + 500].T
        for number, similarity in enumerate(block, start):
            near = np.flatnonzero(similarity[:number] >= THRESHOLDS[0])
            near = near[np.argsort(-similarity[near])]
            usable = stored[near] & (similarity[near, None] >= THRESHOLDS - 1e-5)
            for column in np.flatnonzero(usable.any(axis=0)):
                asked, match = rows[number], rows[near[usable[:, column].argmax()]]
                outcomes[column, number] = (
                    True,
                    asked["prompt"] != match["prompt"],
                    not is_right(asked, match),
                )
                stored[number, column] = False
    return outcomes


def score(outcomes):
    """Right hits as a share of requests, then wrong and all non-exact hits."""
    hit, reworded, wrong = outcomes.T
    return float((hit & ~wrong).mean()), int((reworded & wrong).sum()), int(reworded.sum())


def open_cache(folder, embedder, **options):
    return SemanticCache(path=folder, embedder=embedder, fail_open=False, **options)


def run(rows, budget, error, shuffle, embedder):
    judge = None if error is None else FallibleJudge(error, shuffle)
    with (
        tempfile.TemporaryDirectory() as folder,
        open_cache(folder, embedder, max_false_hit_rate=budget, judge=judge, seed=shuffle) as cache,
    ):
        outcomes = replay(cache, rows, free_text=judge is not None)
        [report] = cache.stats().budgets
    return {
        "whole": score(outcomes),
        "parts": [score(part) for part in (*(outcomes[:n] for n in SHORT), outcomes[len(rows) // 2 :])],
        "estimate": [report.estimate, report.low, report.high],
        "judge_calls": judge.calls / len(rows) if judge else None,
    }


def rate(scored):
    return scored[1] / max(scored[2], 1)


def spread(values, digits):
    values = list(values)
    mean, low, high = (f"{100 * x:.{digits}f}" for x in (statistics.mean(values), min(values), max(values)))
    return f"{mean}% ({low} to {high})"


def summary(case, runs):
    name, budget, error = case
    if error is not None:
        name += f", judge wrong {error:.0%}, {statistics.mean(run['judge_calls'] for run in runs):.1f} calls"
    hindsight = (max([0] + [s[0] for s in run["fixed"] if rate(s) <= budget]) for run in runs)
    estimated = [run for run in runs if run["estimate"][0] is not None]
    covered = sum(run["estimate"][1] <= rate(run["whole"]) <= run["estimate"][2] for run in estimated)
    parts = np.sum([run["parts"] for run in runs], axis=0)
    return [
        name,
        f"{100 * budget:g}%",
        spread((run["whole"][0] for run in runs), 1),
        spread((rate(run["whole"]) for run in runs), 2),
        f"{sum(rate(run['whole']) <= budget for run in runs)}/{len(runs)}",
        f"{statistics.mean(hindsight):.1%}",
        f"{covered}/{len(estimated)}",
        *(f"{wrong:.0f} of {hits:,.0f}" for _, wrong, hits in parts),
    ]


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    cases = {
        budget: runs
        for (name, budget, error), runs in results.items()
        if (name, error) == ("banking77", None)
    }
    curve = np.mean([[(rate(s), s[0]) for s in run["fixed"]] for run in next(iter(cases.values()))], axis=0)
    axes.plot(*(100 * curve[curve[:, 1] > 0.02].T), color="0.4", label="fixed thresholds")
    for budget, runs in sorted(cases.items()):
        points = 100 * np.array([(rate(run["whole"]), run["whole"][0]) for run in runs])
        dots = axes.scatter(*points.T, label=f"budget {100 * budget:g}%")
        axes.axvline(100 * budget, color=dots.get_facecolor()[0], linestyle=":")
    axes.set(
        xlabel="Wrong, % of non-exact hits", ylabel="Right hits, % of requests", xlim=(0, 6), ylim=(0, 80)
    )
    axes.set_title("Banking77 from a cold start, one dot for each shuffle")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def timing(rows):
    """Times over the second half of the traffic, with the embedder run afresh for each request."""
    table = []
    for mode, options in (("default", {}), ("1% budget", {"max_false_hit_rate": 0.01})):
        events = []
        with (
            tempfile.TemporaryDirectory() as folder,
            open_cache(folder, "default", on_event=events.append, **options) as cache,
        ):
            replay(cache, rows)
        late = [event.seconds for event in events[len(rows) // 2 :] if "search" in event.seconds]
        stages = np.array([[seconds[stage] for stage in STAGES] for seconds in late])
        lookups = stages.sum(axis=1)
        times = *np.median(stages[:, 1:], axis=0), lookups.mean(), np.percentile(lookups, 99)
        table.append([mode, *map(ms, times)])
    print_table(["Mode", "Embed p50", "Search p50", "Decide p50", "Mean lookup", "p99"], table)


def measure(args, embedder):
    """Every chosen case's runs. Those already in `args.keep` are not run again."""
    kept = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else {}
    cases = [case for case in CASES if not args.only or case[0] in args.only]
    results, fixed = {case: [] for case in cases}, {}
    for shuffle, case in itertools.product(range(args.shuffles), cases):
        name, budget, error = case
        key = repr((*case, shuffle, args.requests))
        if key not in kept:
            rows = requests(args.data, name, shuffle, args.requests)
            if (name, shuffle) not in fixed:
                fixed[name, shuffle] = [score(outcomes) for outcomes in fixed_thresholds(rows, embedder)]
            kept[key] = run(rows, budget, error, shuffle, embedder) | {"fixed": fixed[name, shuffle]}
            if args.keep:
                args.keep.write_text(json.dumps(kept))
        results[case].append(kept[key])
    return results


def main():
    parser = arguments(__doc__)
    parser.add_argument("--shuffles", type=int, default=5)
    parser.add_argument("--requests", type=int, help="replay only this many of each traffic")
    parser.add_argument("--only", nargs="+", choices=sorted({case[0] for case in CASES}))
    parser.add_argument("--keep", type=Path, help="save each run in this file, and resume from it")
    parser.add_argument("--plot", type=Path, help="draw Banking77's results in this file")
    parser.add_argument("--timing", action="store_true", help="time the decision instead")
    args = parser.parse_args()
    if args.timing:
        return timing(requests(args.data, "banking77", 0, args.requests))
    results = measure(args, remembering_embedder())
    header = [
        "Traffic",
        "Budget",
        "Right hits",
        "Wrong, of non-exact hits",
        "In budget",
        "Best fixed threshold",
    ]
    header += ["In interval", *(f"Wrong in first {n:,}" for n in SHORT), "Wrong in second half"]
    print_table(header, [summary(case, runs) for case, runs in results.items()])
    return plot(results, args.plot) if args.plot else None


if __name__ == "__main__":
    main()
