"""Cheap reasons why two questions need different answers, however similar their vectors are."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

from semcache_core.matching.alignment import Alignment, Side
from semcache_core.matching.english import english, words_of
from semcache_core.matching.order import changed_preposition, shuffled_words, swapped_terms
from semcache_core.matching.reading import ROLES, Mention, Reading, read
from semcache_core.matching.terms import Link, Term, are_opposed, is_another_noun
from semcache_core.matching.tokens import BREAK

HARD = frozenset(
    {"numbers", "units", "dates", "identifiers", "quoted text", "negation", "protected term", "custom guard"}
)
_OFTEN_IDLE = words_of("up out off down over around under he she his her him instead all")
_DATING = re.compile(r"first|\d+(?:st|nd|rd|th)|1\d{3}|20[01]\d")
_TELLING = ROLES | words_of("here there this that")
_DIGITS = re.compile(r"\d+")
_PERSONS = {"i": "I", "me": "I", "we": "I", "us": "I", "you": "you"}


@dataclass(frozen=True, slots=True)
class Veto:
    kind: str
    """A label from a small fixed set."""
    detail: str
    hard: bool
    """No evidence that answers agree should overrule it."""
    difference: frozenset[str]


def veto(kind: str, ours: Iterable[str], theirs: Iterable[str]) -> Veto:
    first, second = list(ours), list(theirs)
    shown = (", ".join(map(repr, words)) or "nothing" for words in (first, second))
    return Veto(kind, f"{kind}: {' against '.join(shown)}", kind in HARD, frozenset(first + second))


def _texts(mentions: Iterable[Mention], *kinds: str) -> list[str]:
    return [mention.term.text for mention in mentions if not kinds or mention.kind in kinds]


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
    ours, theirs = (_texts(side.reading.mentions, "identifier") for side in (pair.a, pair.b))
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
    ours, theirs = (_texts(side.reading.mentions, "negation") for side in (pair.a, pair.b))
    if len(ours) != len(theirs):
        yield veto("negation", ours, theirs)
    elif ours and _negates_infinitive(pair.a) != _negates_infinitive(pair.b) and _plainly_reworded(pair):
        yield veto("negation", ["not"], ["not to"])
    elif ours:
        first, second = _negated(pair.a), _negated(pair.b)
        moved = {pair.a.partners[i] for i in first}.isdisjoint(second)
        if moved and first and second and _plainly_reworded(pair):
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


def _plainly_reworded(pair: Alignment) -> bool:
    return all(mention.kind in ("light", "negation") for mention in pair.extra)


def unmatched_terms(pair: Alignment) -> Iterator[Veto]:
    """Dates, names and requested formats must be on both sides."""
    present = {mention.kind for mention in pair.extra}
    for label, kind in (("dates", "date"), ("names", "name"), ("format", "format")):
        if kind in present:
            yield veto(label, _texts(pair.extra_a, kind), _texts(pair.extra_b, kind))
    if "decisive" in present:
        ours, theirs = (
            [t for t in _texts(extra, "decisive") if t not in _OFTEN_IDLE]
            for extra in (pair.extra_a, pair.extra_b)
        )
        reworded = ours != _texts(pair.extra_a, "decisive", "word") or theirs != _texts(
            pair.extra_b, "decisive", "word"
        )
        if (ours or theirs) and not (reworded and pair.extra_a and pair.extra_b):
            yield veto("added qualifier", ours, theirs)


def opposites(pair: Alignment) -> Iterator[Veto]:
    for x, y in product(_distinctive(pair.a, pair.b), _distinctive(pair.b, pair.a)):
        if are_opposed(x, y):
            yield veto("opposites", [x.text], [y.text])
            return


def _distinctive(side: Side, other: Side) -> list[Term]:
    shared = {phrase.term.text for phrase in other.reading.phrases}
    phrases = [phrase.term for phrase in side.reading.phrases if phrase.term.text not in shared]
    return phrases + [mention.term for mention in side.left_over(Link.NEAR)]


def roles(pair: Alignment) -> Iterator[Veto]:
    if term := changed_preposition(pair):
        yield veto("direction", *([f"{mention.role} {mention.term.text}"] for mention in (term.a, term.b)))
    ours, theirs = (_stranded(*sides) for sides in ((pair.a, pair.b), (pair.b, pair.a)))
    if (
        ours != theirs
        and pair.asks == "same"
        and not pair.extra
        and all(found == Link.SAME for found in pair.a.links)
    ):
        yield veto("direction", ours, theirs)
    if swapped := swapped_terms(pair):
        yield veto("swapped roles", *([term.a.term.text] for term in swapped))
    elif shuffled := shuffled_words(pair):
        yield veto("swapped roles", *([" ".join(words)] for words in shuffled))


def _stranded(side: Side, other: Side) -> list[str]:
    """The closing preposition that makes "what is it for" another question than "what is it"."""
    closing = side.reading.words[-2:-1]
    return [
        word
        for word in closing
        if word in ("for", "about", "from", "with") and word not in other.reading.words
    ]


def kind_asked(pair: Alignment) -> Iterator[Veto]:
    a, b = pair.a.reading, pair.b.reading
    nothing_says_so = _texts(a.mentions) == _texts(b.mentions)
    asks = a.asks | b.asks
    if pair.asks == "different" or (
        pair.asks == "unsure" and nothing_says_so and asks != {"whether", "statement"}
    ):
        yield veto("kind of question", sorted(a.asks), sorted(b.asks))
    elif a.modal and b.modal and a.modal != b.modal and not pair.extra:
        yield veto("kind of question", [a.modal], [b.modal])


def tense(pair: Alignment) -> Iterator[Veto]:
    a, b = pair.a.reading, pair.b.reading
    tenses, words = {a.tense, b.tense}, a.words + b.words
    if tenses == {"past", "present"}:
        # Whoever "is" or "was" the first president is the same person.
        differ = "did" in words or not any(map(_DATING.fullmatch, words))
    else:
        differ = "future" in tenses and bool(
            tenses & {"past", "perfect"} or ("present" in tenses and "be" in words)
        )
    if differ and pair.asks == "same" and _plainly_reworded(pair) and _inflected_alike(pair):
        yield veto("tense", [a.tense], [b.tense])


def agency(pair: Alignment) -> Iterator[Veto]:
    """Tells "my flight was cancelled" from "I cancelled my flight"."""
    a, b = pair.a.reading, pair.b.reading
    for i, j in pair.pairs:
        x, y = a.mentions[i], b.mentions[j]
        if x.term.text.endswith("ed") and y.term.text.endswith("ed"):
            before = a.words[x.place - 1], b.words[y.place - 1]
            if {"i", "we"}.intersection(before) and {"was", "were", "got", "is", "been"}.intersection(before):
                yield veto("person", *([f"{word} {x.term.text}"] for word in before))


def _inflected_alike(pair: Alignment) -> bool:
    """Unlike "who is the author" and "who was it written by", where the tense belongs to another verb."""
    ours, theirs = pair.a.reading.mentions, pair.b.reading.mentions
    return all(ours[i].term.part == theirs[j].term.part for i, j in pair.pairs) and not (
        pair.extra and "did" in pair.a.reading.words + pair.b.reading.words
    )


def person(pair: Alignment) -> Iterator[Veto]:
    """ "My plan" is not "a plan" or "your plan", and what I owe you is not what you owe me."""
    a, b = pair.a.reading, pair.b.reading
    ours, theirs = ([_PERSONS[word] for word in r.words if word in _PERSONS] for r in (a, b))
    about_anyone = not (a.asks | b.asks) <= {"what", "who", "where", "when", "whether", "statement", "how"}
    reversed_ = len(set(ours)) == 2 and ours == theirs[::-1] != theirs
    replaced = ours and theirs and set(ours).isdisjoint(theirs) and not about_anyone and not pair.extra
    if reversed_ or (replaced and _texts(a.mentions) == _texts(b.mentions)):
        yield veto("person", ours, theirs)
    for i, j in pair.pairs[:1] if not about_anyone and not pair.extra else ():
        owners = {a.mentions[i].owner, b.mentions[j].owner}
        if owners == {"my", "your"} or (a.asks == b.asks == {"what"} and owners == {"my", "a"}):
            yield veto(
                "person", *([f"{m.owner} {m.term.text}".strip()] for m in (a.mentions[i], b.mentions[j]))
            )


def changed_words(pair: Alignment) -> Iterator[Veto]:
    """An edit to a question that is otherwise the same is there for a reason."""
    a, b = pair.a.reading, pair.b.reading
    if not a.mentions or not b.mentions:
        if _said(a) != _said(b):
            yield veto("different word", _said(a), _said(b))
    elif _same_frame(pair):
        if replaced := _replacement(pair):
            yield veto("different word", *replaced)
        elif not (pair.extra_a and pair.extra_b) and any(map(_qualifies, pair.extra)):
            yield veto("added qualifier", _texts(pair.extra_a), _texts(pair.extra_b))


def _replacement(pair: Alignment) -> tuple[list[str], list[str]] | None:
    """Verbs stand for each other too freely to judge by a dictionary, so they go to the verifier."""
    ours, theirs = ([m for m in extra if m.kind == "word"] for extra in (pair.extra_a, pair.extra_b))
    is_replaced = len(ours) == len(theirs) == 1 and "v" not in (ours[0].term.part, theirs[0].term.part)
    return (_texts(ours), _texts(theirs)) if is_replaced else None


def small_words(pair: Alignment) -> Iterator[Veto]:
    """The only difference is one grammar word, the degree of a comparison, or a plural that is a noun too."""
    ours, theirs = pair.a.reading.words, pair.b.reading.words
    changed = [(x, y) for x, y in zip(ours, theirs, strict=False) if x != y]
    if len(ours) == len(theirs) and len(changed) == 1:
        x, y = changed[0]
        is_telling = {x, y} <= _TELLING and y not in english().prepositions.get(x, ())
        is_degree = min(x, y).removesuffix("er") == max(x, y).removesuffix("est")
        if is_telling or is_degree or is_another_noun(x, y) or is_another_noun(y, x):
            yield veto("different word", [x], [y])


def _said(reading: Reading) -> list[str]:
    """For a question with no terms, such as "who are you" or "thanks"."""
    words = reading.words if set(reading.words) - {BREAK} else reading.tokens.words
    return [word for word in words if word != BREAK]


def _qualifies(mention: Mention) -> bool:
    return mention.kind == "decisive" or (
        mention.kind == "word" and (mention.term.part != "v" or bool(mention.role))
    )


def _same_frame(pair: Alignment) -> bool:
    """The terms that both questions have are the same words in the same order."""
    pairs = pair.pairs
    in_order = all(j < m for (_, j), (_, m) in pairwise(pairs))
    return (
        pair.asks == "same" and in_order and not any(Link.LOOSE < found < Link.SAME for found in pair.a.links)
    )


GUARDS: tuple[Callable[[Alignment], Iterator[Veto]], ...] = (
    numbers,
    identifiers,
    quoted_text,
    negation,
    unmatched_terms,
    opposites,
    roles,
    kind_asked,
    tense,
    person,
    agency,
    changed_words,
    small_words,
)


def vetoes(pair: Alignment) -> Iterator[Veto]:
    for guard in GUARDS:
        yield from guard(pair)


@lru_cache(maxsize=8192)
def particulars(question: str) -> tuple[int, frozenset[str]]:
    """Its negations and values. Comparing these is a quick guess at whether the hard guards would object."""
    mentions = read(question).mentions
    return len(_texts(mentions, "negation")), frozenset(_texts(mentions, "number", "identifier", "date"))


def vetoes_in_any_language(a: str, b: str) -> Iterator[Veto]:
    yield from _unshared("numbers", _DIGITS.findall(a), _DIGITS.findall(b))
