"""How much ordinary traffic the default admission rules refuse, and what they cost.

python benchmarks/admission.py [--data FOLDER] [--half tune|heldout] [--size N]
"""

import argparse
import json
import statistics
import time
import zlib
from collections import Counter
from pathlib import Path

from semcache_core.admission import DEFAULT_RULES, Draft, is_time_sensitive
from semcache_core.reply import Reply
from semcache_core.scope import Scope

HERE = Path(__file__).parent
QUESTIONS = {
    "traffic-banking77": "prompt",
    "traffic-bitext": "prompt",
    "traffic-comqa": "prompt",
    "pairs-qqp": "a",
}
HALVES = ("tune", "heldout")


def read(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def refusal(question: str = "How does it work?", reply: str = "Like this.") -> str | None:
    """The first reason to refuse, at the rules' strictest: no user, and no shared context."""
    draft = Draft("id", question, Reply(reply, text=reply), Scope(), len(question) + len(reply), lambda: "")
    return next(filter(None, (rule(draft) for rule in DEFAULT_RULES)), None)


def questions_in(data: Path, name: str, half: str) -> list[str]:
    """Split by a hash of the text, so that a repeated question stays on one side."""
    questions = (row[QUESTIONS[name]] for row in read(data / f"{name}.jsonl"))
    return [question for question in questions if HALVES[zlib.crc32(question.encode()) % 2] == half]


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.2%})"


def by_reason(reasons: list[str | None]) -> str:
    counts = Counter(filter(None, reasons))
    return f"{share(counts.total(), len(reasons))} {dict(counts.most_common()) or ''}"


def report_questions(data: Path, half: str, size: int | None) -> None:
    for name in QUESTIONS:
        if not (data / f"{name}.jsonl").exists():
            print(f"{name}: not in {data}")
            continue
        questions = questions_in(data, name, half)[:size]
        print(f"{name}: refused {by_reason([refusal(question) for question in questions])}")
        print(f"{name}: time-sensitive {share(sum(map(is_time_sensitive, questions)), len(questions))}")


def report_replies(replies: list[dict]) -> None:
    for label in sorted({row["refuse"] for row in replies}, key=str):
        reasons = [refusal(reply=row["text"]) for row in replies if row["refuse"] == label]
        print(f"replies, {label or 'ordinary'}: refused {by_reason(reasons)}")


def report_cost(replies: list[dict]) -> None:
    """On admitted text, which every rule reads to the end."""
    text = "\n\n".join(row["text"] for row in replies if not (row["refuse"] or refusal(reply=row["text"])))
    for length in (1_000, 10_000, 100_000):
        repeated = text * (2 + length // len(text))
        samples = [repeated[start : start + length] for start in range(0, len(text), 25)]
        seconds = []
        for sample in samples:
            started = time.thread_time()
            is_time_sensitive("How does it work?")
            if not refusal(reply=sample):
                seconds.append(time.thread_time() - started)
        print(f"{length:,} characters: median {statistics.median(seconds) * 1e6:.0f} µs of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared" / "data")
    parser.add_argument("--half", choices=HALVES, default="heldout")
    parser.add_argument("--size", type=int, help="most questions to read from each file")
    arguments = parser.parse_args()
    replies = read(HERE / "data" / f"replies-{arguments.half}.jsonl")
    report_questions(arguments.data, arguments.half, arguments.size)
    report_replies(replies)
    report_cost(replies)


if __name__ == "__main__":
    main()
