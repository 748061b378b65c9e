"""Cheap reasons why two questions need different answers, however similar their vectors are."""

import re
from collections.abc import Callable, Iterator
from itertools import product

from semcache_core.matching.alignment import Alignment, Side
from semcache_core.matching.english import english, words_of
from semcache_core.matching.hard_guards import identifiers, negation, numbers, quoted_text
from semcache_core.matching.order import changed_preposition, shuffled_words, swapped_terms
from semcache_core.matching.reading import ROLES, Mention, Reading, texts
from semcache_core.matching.terms import Link, Term, are_opposed, is_another_noun
from semcache_core.matching.tokens import BREAK
from semcache_core.matching.veto import Veto, veto

_OFTEN_IDLE = words_of("up out off down over around under he she his her him instead all")
_DATING = re.compile(r"first|\d+(?:st|nd|rd|th)|1\d{3}|20[01]\d")
_TELLING = ROLES | words_of("here there this that")
_PERSONS = {"i": "I", "me": "I", "we": "I", "us": "I", "you": "you"}


def unmatched_terms(pair: Alignment) -> Iterator[Veto]:
    """Dates, names and requested formats must be on both sides."""
    present = {mention.kind for mention in pair.extra}
    for label, kind in (("dates", "date"), ("names", "name"), ("format", "format")):
        if kind in present:
            yield veto(label, texts(pair.extra_a, kind), texts(pair.extra_b, kind))
    if "decisive" in present:
        ours, theirs = (
            [t for t in texts(extra, "decisive") if t not in _OFTEN_IDLE]
            for extra in (pair.extra_a, pair.extra_b)
        )
        reworded = ours != texts(pair.extra_a, "decisive", "word") or theirs != texts(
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
    nothing_says_so = texts(a.mentions) == texts(b.mentions)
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
    if differ and pair.asks == "same" and pair.plainly_reworded and _inflected_alike(pair):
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
    if reversed_ or (replaced and texts(a.mentions) == texts(b.mentions)):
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
            yield veto("added qualifier", texts(pair.extra_a), texts(pair.extra_b))


def _replacement(pair: Alignment) -> tuple[list[str], list[str]] | None:
    """Verbs stand for each other too freely to judge by a dictionary, so they go to the verifier."""
    ours, theirs = ([m for m in extra if m.kind == "word"] for extra in (pair.extra_a, pair.extra_b))
    is_replaced = len(ours) == len(theirs) == 1 and "v" not in (ours[0].term.part, theirs[0].term.part)
    return (texts(ours), texts(theirs)) if is_replaced else None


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
    return (
        pair.asks == "same"
        and pair.in_order
        and not any(Link.LOOSE < found < Link.SAME for found in pair.a.links)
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
