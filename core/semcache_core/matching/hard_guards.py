"""The guards on values and negation, where one small difference nearly always changes the answer."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from semcache_core.matching.alignment import Alignment, Side
from semcache_core.matching.english import english
from semcache_core.matching.reading import Reading, read, texts
from semcache_core.matching.veto import Veto, veto

_DIGITS = re.compile(r"\d+")


def _unshared(kind: str, ours: list[str], theirs: list[str]) -> Iterator[Veto]:
    if ours != theirs and sorted(ours) != sorted(theirs):
        yield veto(kind, Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours))


def _quantities(reading: Reading) -> list[tuple[str, str]]:
    """Each number, with its unit if it has one."""
    units = english().units
    after = ((m.term.text, reading.words[m.place + 1]) for m in reading.mentions if m.kind == "number")
    return [(number, units.get(word) or units.get(word.removesuffix("s"), "")) for number, word in after]


def numbers(pair: Alignment) -> Iterator[Veto]:
    ours, theirs = _quantities(pair.a.reading), _quantities(pair.b.reading)
    if ours == theirs:
        return
    values = [[number for number, _ in side] for side in (ours, theirs)]
    if sorted(values[0]) != sorted(values[1]):
        yield from _unshared("numbers", *values)
    elif sorted(ours) != sorted(theirs):
        yield from _unshared("units", *([" ".join(q).strip() for q in side] for side in (ours, theirs)))
    elif sorted(ours, key=lambda q: q[1]) != sorted(theirs, key=lambda q: q[1]):  # Like numbers, reordered.
        yield veto("numbers", *values)


def identifiers(pair: Alignment) -> Iterator[Veto]:
    ours, theirs = (texts(side.reading.mentions, "identifier") for side in (pair.a, pair.b))
    yield from _unshared("identifiers", ours, theirs)
    symbols = [[text for text in side if not text[0].isalnum()] for side in (ours, theirs)]
    if symbols[0] != symbols[1] and sorted(ours) == sorted(theirs):
        yield veto("identifiers", *symbols)


def quoted_text(pair: Alignment) -> Iterator[Veto]:
    ours, theirs = pair.a.reading.tokens.quoted, pair.b.reading.tokens.quoted
    if ours != theirs:
        # Quotation marks may be left off, but what they held must still be there.
        first, second = pair.texts if ours and theirs else (text.lower() for text in pair.texts)
        lost = [
            sorted(q for q in quoted if (q if ours and theirs else q.lower()) not in other)
            for quoted, other in ((ours, second), (theirs, first))
        ]
        if any(lost) or len(ours) == len(theirs):
            yield veto("quoted text", sorted(ours - theirs), sorted(theirs - ours))


def negation(pair: Alignment) -> Iterator[Veto]:
    ours, theirs = (texts(side.reading.mentions, "negation") for side in (pair.a, pair.b))
    if len(ours) != len(theirs):
        yield veto("negation", ours, theirs)
    elif ours and _negates_infinitive(pair.a) != _negates_infinitive(pair.b) and pair.plainly_reworded:
        yield veto("negation", ["not"], ["not to"])
    elif ours:
        first, second = _negated(pair.a), _negated(pair.b)
        moved = {pair.a.partners[i] for i in first}.isdisjoint(second)
        if moved and first and second and pair.plainly_reworded:
            yield veto(
                "negation",
                *(
                    [f"not {s.reading.mentions[i].term.text}" for i in found]
                    for s, found in ((pair.a, first), (pair.b, second))
                ),
            )


def _negates_infinitive(side: Side) -> bool:
    """Being safe not to drive is not being not safe to drive."""
    return any({x, y} == {"not", "to"} for x, y in pairwise(side.reading.words))


def _negated(side: Side) -> list[int]:
    """The term that each negation governs. One that opens the question, as in "why can't I", has none."""
    mentions = side.reading.mentions
    return [
        i + 1
        for i, mention in enumerate(mentions[:-1])
        if mention.kind == "negation" and (i or mention.term.text != "not")
    ]


@lru_cache(maxsize=8192)
def particulars(question: str) -> tuple[int, frozenset[str]]:
    """Its negations and values. Comparing these is a quick guess at whether the hard guards would object."""
    mentions = read(question).mentions
    return len(texts(mentions, "negation")), frozenset(texts(mentions, "number", "identifier", "date"))


def vetoes_in_any_language(a: str, b: str) -> Iterator[Veto]:
    yield from _unshared("numbers", _DIGITS.findall(a), _DIGITS.findall(b))
