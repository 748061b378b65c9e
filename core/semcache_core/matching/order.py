"""Notices when two questions put the same terms in different roles.

There is no parser. Each rule looks at word order, prepositions and verb endings for one kind of swap.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

from semcache_core.matching.alignment import IDLE, Alignment
from semcache_core.matching.english import english, words_of
from semcache_core.matching.reading import ROLES, Mention, Reading
from semcache_core.matching.terms import term as look_up
from semcache_core.matching.tokens import BREAK

_AUXILIARIES = words_of("do does did is are was were has have can could will would should")
_SYMMETRIC = words_of("and or versus differ different difference compare distance far")
_DIRECTED = words_of(
    "affect effect impact influence cause convert turn become parse transform translate cast"
)
_BE = words_of("is are was were be been being get got gets")
_DO = words_of("do does did can could will would should")
_GOALS = words_of("to into onto")
_LONG = 6
"""Terms. Nobody rewords a longer sentence by only shuffling it."""


class Shared(NamedTuple):
    """A term of both questions, with its index among the mentions of each."""

    a: Mention
    b: Mention
    i: int
    j: int

    def flipped(self) -> "Shared":
        return Shared(self.b, self.a, self.j, self.i)

    def is_one_word(self) -> bool:
        return self.a.term.text.removesuffix("s") == self.b.term.text.removesuffix("s")


def _shared(pair: Alignment) -> list[Shared]:
    ours, theirs = pair.a.reading.mentions, pair.b.reading.mentions
    return [Shared(ours[i], theirs[j], i, j) for i, j in pair.pairs]


def changed_preposition(pair: Alignment) -> Shared | None:
    """One term under two prepositions that differ in meaning: "from Paris" and "to Paris"."""
    previous = None
    for term in _shared(pair):
        roles = {term.a.role, term.b.role}
        if len(roles) == 2 and not (term.a.joined and term.b.joined):
            if "from" in roles and roles & _GOALS and term.a.term.part != "v":
                return term
            alike = term.b.role in english().prepositions.get(term.a.role, ())
            matters = bool(roles & {"by", "from"}) if "" in roles else not alike
            if matters and previous and _follows(previous, term) and not pair.extra:
                return term
        previous = term
    return None


def _follows(previous: Shared, term: Shared) -> bool:
    """Directly after the same word in both questions."""
    return (previous.i + 1, previous.j + 1) == (term.i, term.j) and previous.is_one_word()


def shuffled_words(pair: Alignment) -> tuple[list[str], list[str]] | None:
    """The same words in a new order, unless a phrase has moved whole or "A and B" has become "B and A"."""
    ours, theirs = ([w for w in side.reading.tokens.words if w not in IDLE] for side in (pair.a, pair.b))
    if ours == theirs or len(ours) != len(theirs) or len(ours) < _LONG or sorted(ours) != sorted(theirs):
        return None
    changed = [place for place, (x, y) in enumerate(zip(ours, theirs, strict=True)) if x != y]
    follows_auxiliary = changed[0] > 0 and ours[changed[0] - 1] in _AUXILIARIES
    ours, theirs = (words[changed[0] : changed[-1] + 1] for words in (ours, theirs))
    if follows_auxiliary and any(_is_contracted(*sides) for sides in ((ours, theirs), (theirs, ours))):
        return None
    for cut, word in enumerate(ours):
        before, after = ours[:cut], ours[cut + 1 :]
        if word in _SYMMETRIC and theirs == [*after, word, *before]:
            return None
        if theirs == [word, *after, *before] and not any(map(_is_lone_term, (before, [word, *after]))):
            return None
    return None if set(ours) & _SYMMETRIC and len(ours) <= 5 else (ours, theirs)


def _is_contracted(ours: list[str], theirs: list[str]) -> bool:
    """ "Why don't birds fall" is "why do birds not fall"."""
    first, *subject = ours
    return first == "not" and theirs == [*subject, first] and len(subject) <= 3 and "to" not in subject


def _is_lone_term(words: list[str]) -> bool:
    return len(words) == 1 and words[0] not in english().grammar and look_up(words[0]).part in ("n", "a")


def swapped_terms(pair: Alignment) -> tuple[Shared, Shared] | None:
    a, b = pair.a.reading, pair.b.reading
    if pair.in_order and ("by" in a.words) == ("by" in b.words):
        return None
    return next(_Order(a, b, _shared(pair)).swaps(), None)


@dataclass(frozen=True, slots=True)
class _Order:
    a: Reading
    b: Reading
    shared: list[Shared]

    def swaps(self) -> Iterator[tuple[Shared, Shared]]:
        yield from self._reversed_relation()
        passive = [term for term in self.shared if _is_passive(self.a, term.a) != _is_passive(self.b, term.b)]
        if passive:
            yield from self._kept_sides(passive[0])
            return
        yield from self._exchanged()
        for order in (
            self,
            _Order(self.b, self.a, sorted((t.flipped() for t in self.shared), key=_by_place)),
        ):
            yield from order._moved_modifiers()
            yield from order._subjects_made_objects()

    def _reversed_relation(self) -> Iterator[tuple[Shared, Shared]]:
        """However "the effect of X on Y" or "turn X into Y" is worded, the active voice names X first."""
        if not (_relates(self.a.mentions) and _relates(self.b.mentions)):
            return
        parties = [
            t for t in self.shared if not _relates([t.a]) and not {t.a.role, t.b.role} & {"in", "for", "at"}
        ]
        one_is_passive = ("by" in self.a.words) != ("by" in self.b.words)
        for x, y in combinations(parties, 2):
            if (
                (x.j > y.j) != one_is_passive
                and _are_related(self.a, x.i, y.i)
                and _are_related(self.b, x.j, y.j)
            ):
                yield x, y

    def _kept_sides(self, verb: Shared) -> Iterator[tuple[Shared, Shared]]:
        """Between active and passive, a party that stays on its side of the verb has changed roles."""
        for term in self.shared:
            roles = {term.a.role, term.b.role}
            is_beside = abs(term.i - verb.i) == abs(term.j - verb.j) == 1
            is_party = roles == {"", "by"} or (roles == {""} and is_beside)
            if (
                term is not verb
                and is_party
                and term.a.kind != "negation"
                and (term.i < verb.i) == (term.j < verb.j)
            ):
                yield term, verb

    def _exchanged(self) -> Iterator[tuple[Shared, Shared]]:
        shuffled = _roots(self.a) == _roots(self.b) and _is_sentence(self.a) == _is_sentence(self.b)
        for x, y in combinations(self.shared, 2):
            if x.j < y.j or "negation" in (x.a.kind, y.a.kind):
                continue
            crossed = [term for term in self.shared if x.i < term.i < y.i and y.j < term.j < x.j]
            if self._are_symmetric(x, y, crossed):
                continue
            if self._trade_roles(x, y, crossed) or (shuffled and self._trade_places(x, y, crossed)):
                yield x, y

    def _are_symmetric(self, x: Shared, y: Shared, crossed: list[Shared]) -> bool:
        """Joined as in "tea or coffee", or compared as in "how does tea differ from coffee"."""
        return all(term.a.term.forms & _SYMMETRIC for term in crossed) and all(
            "than" not in reading.words
            and (_SYMMETRIC.intersection(between) or any(m.term.forms & _SYMMETRIC for m in reading.mentions))
            for reading, between in (
                (self.a, _between(self.a, x.a, y.a)),
                (self.b, _between(self.b, x.b, y.b)),
            )
        )

    def _trade_roles(self, x: Shared, y: Shared, crossed: list[Shared]) -> bool:
        """Each takes the other's preposition, or two of a kind cross over something that stays put."""
        ours, theirs = _between(self.a, x.a, y.a), _between(self.b, x.b, y.b)
        traded = x.a.role == y.b.role and y.a.role == x.b.role
        moved_clause = BREAK in ours + theirs and _sort(x.a) == "v"
        if crossed and _sort(x.a) == _sort(y.a) == _sort(x.b) == _sort(y.b) != "n" and not moved_clause:
            return True
        flipped = (
            bool(x.a.role) != bool(y.a.role) == bool(x.b.role) != bool(y.b.role) and "'s" not in ours + theirs
        )
        flipped = (
            flipped and x.i + 1 == y.i and y.j + 1 == x.j and _sort(x.a) == _sort(y.a) and not y.a.joined
        )
        if not (traded or flipped) or not (x.is_one_word() and y.is_one_word()) or BREAK in ours + theirs:
            return False
        stays_put = any(term.is_one_word() or _is_one_verb(term) for term in crossed)
        same_frame = ROLES.intersection(ours) == ROLES.intersection(theirs)
        return x.a.role != y.a.role or (
            stays_put and same_frame and _is_sentence(self.a) == _is_sentence(self.b)
        )

    def _trade_places(self, x: Shared, y: Shared, crossed: list[Shared]) -> bool:
        """Each stands where the other stood, going by the words on one side or the other."""
        if crossed and len(self.shared) >= _LONG and all(term.is_one_word() for term in (x, y, *crossed)):
            return True
        if (BREAK in self.a.words[:-1]) != (BREAK in self.b.words[:-1]) and not crossed:
            return False  # A clause has moved, as in "in Python, how do I ...".
        if y.i == x.i + 1 and x.j == y.j + 1 and not (x.is_one_word() and y.is_one_word()):
            return False  # "Cook rice" and "rice cooking".
        x_here, x_there, y_here, y_there = (
            _slot(r, m) for t in (x, y) for r, m in ((self.a, t.a), (self.b, t.b))
        )
        if any(x_here[side] == y_there[side] != y_here[side] == x_there[side] for side in (0, 1)):
            return True
        same_link = _between(self.a, x.a, y.a) == _between(self.b, x.b, y.b)
        return same_link and x_here[0] == y_there[0] and y_here[1] == x_there[1]

    def _moved_modifiers(self) -> Iterator[tuple[Shared, Shared]]:
        """As in "a red car on a bike" and "a car on a red bike"."""
        theirs = {term.j for term in self.shared}
        for x, head in pairwise(self.shared):
            if head.i == x.i + 1 and x.j + 1 in theirs and abs(head.j - x.j) > 1 and x.a.term.part != "v":
                crossed = _between(self.b, x.b, head.b)
                is_far = ROLES.intersection(crossed) - {"of", "for"} and BREAK not in crossed
                if is_far and _modifies(self.a, x.i) and _modifies(self.b, x.j):
                    yield x, head

    def _subjects_made_objects(self) -> Iterator[tuple[Shared, Shared]]:
        """As in "what do sharks eat" and "what eats sharks", or "he paid me" and "I paid him"."""
        a = self.a
        for subject, verb in pairwise(term for term in self.shared if term.a.kind != "negation"):
            if (
                subject.a.role
                or subject.b.role
                or not verb.a.term.forms & verb.b.term.forms
                or not 0 < subject.j - verb.j <= 3
            ):
                continue
            lead = a.words[: subject.a.place]
            opens = all(mention.joined for mention in a.mentions[1 : verb.i + 1])
            after_auxiliary = opens and bool(_DO.intersection(lead) or a.asks & {"can", "should"})
            is_finite = after_auxiliary or (verb.a.joined and verb.a.term.text == verb.a.term.root + "s")
            is_active = is_finite and _BE.isdisjoint(lead) and not verb.a.term.text.endswith("ing")
            is_verb = (
                verb.a.term.part == "v" or verb.a.term.text != verb.b.term.text == verb.a.term.text + "s"
            )
            if a.words[verb.a.place + 1] in ("me", "us") or (is_active and is_verb and _is_sentence(self.b)):
                yield subject, verb


def _by_place(term: Shared) -> int:
    return term.i


def _sort(mention: Mention) -> str:
    """Terms of one sort can fill each other's places. Common nouns, "n", also move in mere rewording."""
    if mention.kind in ("name", "date", "number", "identifier"):
        return mention.kind
    return mention.term.part if mention.kind != "light" and mention.term.part else "n"


def _roots(reading: Reading) -> set[str]:
    return {mention.term.root for mention in reading.mentions if mention.kind != "light"}


def _is_sentence(reading: Reading) -> bool:
    """Keywords come in any order."""
    return reading.asks != {"statement"} or len(reading.words) > len(reading.mentions) + 1


def _is_passive(reading: Reading, verb: Mention) -> bool:
    is_participle = verb.term.root != verb.term.text and not verb.term.text.endswith(("s", "ing"))
    return is_participle and reading.words[verb.place + 1] == "by" and not _BE.isdisjoint(reading.words)


def _is_one_verb(term: Shared) -> bool:
    return term.a.term.part == "v" and term.a.term.text.endswith("ed") == term.b.term.text.endswith("ed")


def _relates(mentions: Iterable[Mention]) -> bool:
    return any(mention.term.forms & _DIRECTED for mention in mentions)


def _are_related(reading: Reading, *indices: int) -> bool:
    first, last = sorted(indices)
    between = set(_between(reading, reading.mentions[first], reading.mentions[last]))
    linked = _relates(reading.mentions[first + 1 : last]) or between & {"on", "as", *_GOALS}
    return bool(linked) and not between & {BREAK, "from"}


def _modifies(reading: Reading, index: int) -> bool:
    mention = reading.mentions[index]
    return mention.kind != "light" and (
        reading.mentions[index + 1].joined or reading.words[mention.place + 1] == "'s"
    )


def _slot(reading: Reading, mention: Mention) -> tuple[str, str]:
    """The word before, articles aside, and the word after."""
    before = (
        word
        for word in reversed(reading.words[: mention.place])
        if word not in ("a", "an", "the", "my", "your")
    )
    return next(before, ""), reading.words[mention.place + 1]


def _between(reading: Reading, x: Mention, y: Mention) -> list[str]:
    first, last = sorted((x.place, y.place))
    return [word for word in reading.words[first + 1 : last] if word not in ("a", "an", "the")]
