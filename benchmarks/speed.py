"""Measures this cache beside its peers, then through each of its interfaces."""

import json
import subprocess
import sys

from benchmarks.common import arguments, ms, print_table

OURS = "semcache-qdrant"
PEERS = {"GPTCache": "gptcache", "sulci": "sulci"}
CONTROL = {"GPTCache with our embedder": "gptcache_with_our_embedder"}


def run(python, name, args):
    sizes = ["--entries", str(args.entries), "--requests", str(args.requests)]
    command = [python, "-m", "benchmarks.contenders", name, "--data", args.data, *sizes]
    print(f"measuring {name}", file=sys.stderr, flush=True)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith('{"start"')))


def row(name, figures):
    times = [ms(figures[key]) for key in ("repeat", "mean", "p99", "write", "start")]
    hits = ["{:.1%} / {:.1%}".format(*figures[key]) for key in ("banking77", "comqa")]
    return [name, *times, f"{figures['memory']:.0f} MB", *hits]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--peers", required=True, help="the Python of the peers' environment")
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--requests", type=int, default=1000, help="replayed from each data set")
    args = parser.parse_args()
    results = {OURS: run(sys.executable, "semcache", args)}
    results |= {label: run(args.peers, name, args) for label, name in (PEERS | CONTROL).items()}
    results["InMemoryCache"] = run(sys.executable, "in_memory", args)
    header = ["Cache", "Repeat", "Mean lookup", "p99", "Write", "Start", "Peak memory"]
    print_table(
        [*header, "Banking77 right / wrong", "ComQA right / wrong"], [row(*item) for item in results.items()]
    )
    for key in ("repeat", "mean", "write"):
        fastest = min(PEERS, key=lambda peer: results[peer][key])
        print(f"{key}: {results[fastest][key] / results[OURS][key]:.1f}x faster than {fastest}")
    print(flush=True)
    for module in ("traffic", "interfaces", "scaling"):
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", "--data", args.data], check=True)
    subprocess.run([sys.executable, "-m", "benchmarks.observing"], check=True)


if __name__ == "__main__":
    main()
