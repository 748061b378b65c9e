"""Labelled pairs of questions: reading, writing, drawing them from a log, and labelling them."""

import csv
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from semcache_core.errors import OptionError
from semcache_core.lookup import Lookup
from semcache_core.tools.bounds import GRID
from semcache_core.tools.logs import Call, Traffic
from semcache_core.tools.output import replacing, with_progress
from semcache_core.tools.records import JSON_SUFFIXES, Columns, File, InputError, as_cell, read_records
from semcache_core.tools.scratch import trial_options
from semcache_core.tools.simulation import Simulation, same_group
from semcache_core.tools.spelling import tag, text, yes_or_no

DRAWN = 1000
_COLUMNS = Columns(
    ["a", "b", "same"],
    a="question_a question1 text_a text1 sentence1",
    b="question_b question2 text_b text2 sentence2",
    same="is_duplicate is_same duplicate label",
    route="",
)


class Pair(NamedTuple):
    a: str
    """The cached question."""
    b: str
    """The question asked later."""
    same: bool | None = None
    """Whether one answer serves both. None until labelled."""
    route: str = ""


def read_pairs(path: File) -> list[Pair]:
    pairs = []
    for record in read_records(Path(path).expanduser(), _COLUMNS):
        a, b = text(record, "a"), text(record, "b")
        if not (a.strip() and b.strip()):
            raise record.error("a pair needs two questions, under a and b")
        pairs.append(Pair(a, b, yes_or_no(record, "same"), tag(record, "route")))
    if not pairs:
        raise InputError(f"there are no pairs in {path}")
    return pairs


def write_pairs(pairs: Iterable[Pair], path: File) -> None:
    """As JSON lines if the name ends in .jsonl, and otherwise as CSV for a spreadsheet."""
    suffix = Path(path).suffix.lower()
    is_json = suffix in JSON_SUFFIXES
    with replacing(Path(path), "utf-8" if is_json else "utf-8-sig") as file:
        if is_json:
            file.writelines(json.dumps(pair._asdict(), ensure_ascii=False) + "\n" for pair in pairs)
            return
        # All quoted, or a spreadsheet that splits on semicolons could start a formula inside a question.
        writer = csv.writer(file, "excel-tab" if suffix == ".tsv" else "excel", quoting=csv.QUOTE_ALL)
        writer.writerow(Pair._fields)
        for a, b, same, route in pairs:
            writer.writerow(map(as_cell, [a, b, "" if same is None else str(same).lower(), route]))


def draw_pairs(
    log: File | Sequence[File], count: int = DRAWN, *, day_first: bool | None = None, **options: Any
) -> list[Pair]:
    """For each route, a uniform sample of the matches that the loosest setting would serve.

    Pairs that every setting refuses cannot tell settings apart. The log's groups, if any, are the labels.
    """
    if count < 1:
        raise OptionError(f"count must be 1 or more, not {count}")
    given = trial_options(options)
    loosest = min(GRID)._asdict()
    routes = {name: {**route, **loosest} for name, route in given.routes.items()}
    loose = given.model_copy(update={**loosest, "routes": routes, "max_false_hit_rate": None})
    chance, seen, samples = random.Random(0), Counter[str](), defaultdict[str, list[Pair]](list)
    with Traffic(log, day_first=day_first) as traffic, Simulation(loose, traffic, None, {}) as run:
        for call in with_progress(traffic, "Drawing pairs", len(traffic)):
            if pair := _new_match(run.send(call)[0], call):
                seen[call.route] += 1
                _sample(samples[call.route], pair, chance.randrange(seen[call.route]), count)
    return [pair for sample in samples.values() for pair in dict.fromkeys(sample)]


def label_pairs(pairs: Sequence[Pair], same: Callable[[str, str], float]) -> Iterator[Pair]:
    """Yields every pair, asking `same(a, b)`, such as `LLMVerifier(model).verify`, for missing labels."""
    for pair in with_progress(pairs, "Labelling"):
        yield pair if pair.same is not None else pair._replace(same=same(pair.a, pair.b) >= 0.5)


def _new_match(lookup: Lookup, call: Call) -> Pair | None:
    is_repeat = lookup.layer == "exact" or lookup.reason == "alias"
    if is_repeat or not (lookup.served and lookup.match and lookup.key):
        return None
    return Pair(lookup.match.entry.question, lookup.key.question, same_group(lookup, call), call.route)


def _sample(reservoir: list[Pair], pair: Pair, slot: int, size: int) -> None:
    if len(reservoir) < size:
        reservoir.append(pair)
    elif slot < size:
        reservoir[slot] = pair
