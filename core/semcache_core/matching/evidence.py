"""Turns an alignment into named signals, which the fitted weights add up to a confidence."""

import json
import math
from collections import defaultdict
from functools import cache
from pathlib import Path

from semcache_core.matching.alignment import Alignment, Side
from semcache_core.matching.terms import Link
from semcache_core.matching.tokens import BREAK
from semcache_core.models.verifiers import log_odds

_OBJECT_OR_NOT = [{"", role} for role in ("to", "from", "by", "with")]
_MIDDLING_SIMILARITY = 0.8

Signals = dict[str, float]


def signals(pair: Alignment, similarity: float | None) -> Signals:
    """The similarity is the default embedder's. Others' scales are unknown, so theirs is left out."""
    found: Signals = defaultdict(float, baseline=1)
    found["similarity"] = 0 if similarity is None else 10 * (similarity - _MIDDLING_SIMILARITY)
    for side in (pair.a, pair.b):
        _add_terms(found, side)
    _add_shape(found, pair)
    return found


def _add_terms(found: Signals, side: Side) -> None:
    mentions = side.reading.mentions
    for index, (mention, link) in enumerate(zip(mentions, side.links, strict=True)):
        term = mention.term
        weight = "light" if mention.kind == "light" else "word"
        if link == Link.NONE:
            found[f"unmatched {mention.kind}"] += 1
            found[f"unmatched {weight} {term.part}"] += 1
            found[f"unmatched {weight} rarity"] += term.rarity / 5
            found[f"unmatched '{term.root}'"] += 1
            modifies = index + 1 < len(mentions) and mentions[index + 1].joined and side.links[index + 1]
            found[f"unmatched {weight} modifier"] += bool(modifies and term.part != "v")
            found[f"unmatched {weight} head"] += bool(
                mention.joined and side.links[index - 1] and term.part == "n"
            )
            found[f"unmatched {weight} after preposition"] += bool(mention.role)
            found[f"unmatched {weight} last"] += index == len(mentions) - 1
        elif link < Link.SAME:
            found[f"{link.name.lower()} {weight}"] += 0.5
            found[f"{link.name.lower()} {term.part}"] += 0.5


def _add_shape(found: Signals, pair: Alignment) -> None:
    a, b = pair.a.reading, pair.b.reading
    pairs, in_order = pair.pairs, pair.in_order
    heavy = [sum(m.kind != "light" for m in extra) for extra in (pair.extra_a, pair.extra_b)]
    found["any unmatched word"] = any(heavy)
    found["unmatched words on both sides"] = all(heavy)
    found["any unmatched term"] = bool(pair.extra)
    found["unmatched terms on both sides"] = bool(pair.extra_a and pair.extra_b)
    found["word added to one side"] = any(heavy) and not (pair.extra_a and pair.extra_b)
    loose = [side.left_over(Link.LOOSE) for side in (pair.a, pair.b)]
    found["one word replaced"] = in_order and pair.asks == "same" and len(loose[0]) == len(loose[1]) == 1
    found["one word added"] = in_order and pair.asks == "same" and len(pair.extra) == 1
    found["many unmatched terms"] = max(0, len(pair.extra) - 2)
    found["several clauses"] = BREAK in a.words[:-1] or BREAK in b.words[:-1]
    found["unmatched share"] = len(pair.extra) / max(1, len(a.mentions) + len(b.mentions))
    found[f"asks {pair.asks}"] = 1
    found[f"asks {' / '.join(sorted(a.asks | b.asks))}"] = 1
    found["reordered"] = not in_order
    found["reworded"] = any(Link.LOOSE < link < Link.SAME for link in pair.a.links)
    found["tense differs"] = bool(a.tense and b.tense and (a.tense == "past") != (b.tense == "past"))
    found["modal differs"] = a.modal != b.modal
    found["condition differs"] = len({"if", "when"}.intersection(a.words)) != len(
        {"if", "when"}.intersection(b.words)
    )
    matched = [(a.mentions[i], b.mentions[j]) for i, j in pairs]
    found["prepositions differ"] = sum(
        bool(x.role and y.role and x.role != y.role and not x.joined) for x, y in matched
    )
    found["preposition added"] = sum({x.role, y.role} in _OBJECT_OR_NOT for x, y in matched)
    found["inflections differ"] = sum(
        x.term.text.rstrip("s") != y.term.text.rstrip("s") and bool(x.term.forms & y.term.forms)
        for x, y in matched
    )
    found["owners differ"] = sum((x.owner == "my") != (y.owner == "my") and not x.joined for x, y in matched)


WEIGHTS_FILE = Path(__file__).parent / "data" / "weights.json"
VERIFIER = "verifier"


@cache
def weights() -> dict[str, float]:
    """Written by `scripts/fit_matcher.py`."""
    loaded: dict[str, float] = json.loads(WEIGHTS_FILE.read_bytes())
    return loaded


def weighed(found: Signals) -> dict[str, float]:
    """What each signal adds to the log odds that one answer serves both questions."""
    known = weights()
    return {name: value * known[name] for name, value in found.items() if value and name in known}


def confidence(wording: float, verifier: float) -> float:
    """From the sum of the weighed signals and the local verifier's score."""
    return _probability(wording + weights()[VERIFIER] * log_odds(verifier))


def score_needed(wording: float, confidence: float) -> float:
    """The local verifier's score at which that confidence is reached."""
    return _probability((log_odds(confidence) - wording) / weights()[VERIFIER])


def _probability(total: float) -> float:
    return 1 / (1 + math.exp(-max(total, -50)))
