"""Pairs the terms of two questions by meaning, and shows what is left over on each side."""

from dataclasses import dataclass
from itertools import pairwise, product

from semcache_core.matching.asks import OPEN, YES_OR_NO
from semcache_core.matching.english import english
from semcache_core.matching.reading import Mention, Phrase, Reading, read
from semcache_core.matching.spelling import respelled
from semcache_core.matching.terms import Link, american, is_a, link
from semcache_core.matching.tokens import BREAK

IDLE = frozenset({BREAK, "a", "an", "the"})
_ALIKE_ASKS = [
    {"how to", "how"},
    {"how to", "any way"},
    {"how to", "statement"},
    {"can", "any way"},
    {"where", "where to"},
    {"what", "statement"},
]
_UNSURE_ASKS = [
    {"when", "how long"},
    {"how", "what"},
    {"how", "statement"},
    {"whether", "statement"},
    {"whether", "any way"},
    {"can", "statement"},
]
_LEFT_TO_A_NOUN = dict.fromkeys(YES_OR_NO, frozenset({"whether"}))
_LEFT_TO_A_NOUN |= dict.fromkeys(("how long", "how much"), OPEN | {"how many"})


@dataclass(slots=True)
class Side:
    reading: Reading
    links: list[Link]
    """How each mention is matched on the other side."""
    partners: list[int]
    """The index of the mention that matches it, or -1."""

    def left_over(self, up_to: Link = Link.NONE) -> list[Mention]:
        return [m for m, found in zip(self.reading.mentions, self.links, strict=True) if found <= up_to]

    def join(self, indices: tuple[int, ...], partner: int, found: Link) -> None:
        for index in indices:
            if self.links[index] < found:
                self.links[index], self.partners[index] = found, partner

    def match_implied_nouns(self) -> None:
        """A noun that only says what sort of thing a shared term is: "which city is the capital"."""
        mentions = self.reading.mentions
        for index in (index for index, found in enumerate(self.links) if not found):
            noun = mentions[index]
            is_asked_for = noun.place == 0 and self.reading.asks == {"what"}
            others = range(len(mentions)) if is_asked_for else [index - 1] * noun.joined
            shared = (mentions[other].term for other in others if self.links[other] == Link.SAME)
            if noun.kind == "word" and any(is_a(term, noun.term) for term in shared):
                self.links[index] = Link.NEAR


class Alignment:
    def __init__(self, first: str, second: str) -> None:
        self.texts = first, second
        a = respelled(read(first), read(second))
        b = respelled(read(second), a)
        self.a, self.b = (Side(r, [Link.NONE] * len(r.mentions), [-1] * len(r.mentions)) for r in (a, b))
        self._match_same_words()
        self._match_phrases()
        self._match_related_words()
        for side in (self.a, self.b):
            side.match_implied_nouns()
        self.asks = self._compare_asks()
        """One of same, alike, unsure and different."""
        self.extra_a, self.extra_b = self.a.left_over(), self.b.left_over()
        self.extra = self.extra_a + self.extra_b
        self.pairs = [(i, j) for i, j in enumerate(self.a.partners) if j >= 0 and self.b.partners[j] == i]
        """The indices of the mentions that are each other's partner, in the first question's order."""
        self.in_order = all(j < m for (_, j), (_, m) in pairwise(self.pairs))
        self.plainly_reworded = all(mention.kind in ("light", "negation") for mention in self.extra)

    def same_words(self) -> bool:
        """They differ only in spelling, punctuation, courtesies, articles and the words that ask."""
        ours, theirs = ([w for w in side.reading.words if w not in IDLE] for side in (self.a, self.b))
        return self.asks == "same" and list(map(american, ours)) == list(map(american, theirs))

    def _match_same_words(self) -> None:
        """Repeated words pair off in order. A spare one counts as matched, but has no partner."""
        a, b = self.a, self.b
        matches = [
            (i, j)
            for i, x in enumerate(a.reading.mentions)
            for j, y in enumerate(b.reading.mentions)
            if not x.term.forms.isdisjoint(y.term.forms)
        ]
        for i, j in matches:
            if a.partners[i] < 0 and b.partners[j] < 0:
                a.partners[i], b.partners[j] = j, i
            a.links[i] = b.links[j] = Link.SAME

    def _match_phrases(self) -> None:
        for side, other in ((self.a, self.b), (self.b, self.a)):
            for phrase in side.reading.phrases:
                words = (
                    Phrase(mention.term, (index,))
                    for index, mention in enumerate(other.reading.mentions)
                    if other.links[index] < Link.SAME or other.partners[index] in phrase.mentions
                )
                for candidate in (*other.reading.phrases, *words):
                    if found := _listed_link(phrase, candidate):
                        side.join(phrase.mentions, candidate.mentions[0], found)
                        other.join(candidate.mentions, phrase.mentions[0], found)

    def _match_related_words(self) -> None:
        ours, theirs = ([i for i, found in enumerate(side.links) if not found] for side in (self.a, self.b))
        for i, j in product(ours, theirs):
            x, y = self.a.reading.mentions[i], self.b.reading.mentions[j]
            found = link(x.term, y.term)
            if "name" not in (x.kind, y.kind) or found >= Link.SYNONYM or _name_one_thing(x, y, found):
                self.a.join((i,), j, found)
                self.b.join((j,), i, found)

    def _compare_asks(self) -> str:
        ours, theirs = self.a.reading.asks, self.b.reading.asks
        if ours == theirs:
            return "same"
        if len(ours) > 1 or len(theirs) > 1:
            return "unsure" if ours ^ theirs <= YES_OR_NO and ours & theirs - YES_OR_NO else "different"
        kinds = {*ours, *theirs}
        if kinds in _ALIKE_ASKS or _names_the_ask(self.a, *theirs) or _names_the_ask(self.b, *ours):
            return "alike"
        if _asks_degree(self.a) or _asks_degree(self.b):
            return "different"
        is_unsure = kinds in _UNSURE_ASKS or _may_ask(self.a, *theirs) or _may_ask(self.b, *ours)
        return "unsure" if is_unsure else "different"


def _listed_link(phrase: Phrase, other: Phrase) -> Link:
    if not phrase.term.synonyms.isdisjoint(other.term.forms):
        return Link.SYNONYM
    return Link.NONE if phrase.term.near_synonyms.isdisjoint(other.term.forms) else Link.NEAR


def _name_one_thing(x: Mention, y: Mention, found: Link) -> bool:
    """As "Bombay" and "Mumbai" do. "Pro" and "Professional" may be two plans."""
    return found == Link.AKIN and x.term.kind == y.term.kind == "name"


def _names_the_ask(side: Side, kind: str) -> bool:
    """Whether an open question asks for this kind of thing by a noun, as "what is the price" does."""
    (own,) = side.reading.asks
    mentions = side.reading.mentions
    if (own, kind) == ("how to", "where to"):  # The same, of something that is done on a screen.
        return any(mention.term.forms & english().asks[kind] for mention in mentions[:1])
    if own not in _LEFT_TO_A_NOUN.get(kind, OPEN):
        return False
    nouns = english().asks.get("where" if kind == "where to" else kind, frozenset())
    for index, mention in enumerate(mentions):
        if mention.term.forms & nouns and (index < 3 or index == len(mentions) - 1):
            side.join((index,), -1, Link.SYNONYM)
            return True
    # What somebody's wife was called, or which woman came first, asks who.
    return kind == "who" and any(
        mention.term.is_person and mention.kind != "name" for mention in mentions[:4]
    )


def _asks_degree(side: Side) -> bool:
    """As "how small is the smallest planet" and "how late is it open" do, where the other does not."""
    first = side.reading.mentions[:1]
    is_degree = (
        side.reading.asks == {"how"} and bool(first) and first[0].place == 0 and first[0].term.part in "ar"
    )
    return is_degree and (side.links[0] == Link.SAME or first[0].kind == "decisive")


def _may_ask(side: Side, kind: str) -> bool:
    """Whether an open question has wording of its own that could ask for this kind of thing."""
    (own,) = side.reading.asks
    if own == "how" and kind.startswith("how "):  # "How big" may be "how much".
        return bool(side.links) and side.reading.mentions[0].place == 0 and side.links[0] < Link.SAME
    if own == "whether" and kind in YES_OR_NO:
        forms = {form for mention in side.left_over() for form in mention.term.forms}
        return not any(forms & english().asks[other] for other in ("can", "should", "must"))
    focus = side.links[:2] if own == "what" else side.links[:1] + side.links[-1:]
    return (
        own in OPEN
        and kind not in YES_OR_NO
        and any(found <= Link.NEAR or found == Link.DERIVED for found in focus)
    )
