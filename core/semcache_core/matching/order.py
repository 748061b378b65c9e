"""Notices when two questions put the same terms in different roles."""

from itertools import combinations, pairwise

from semcache_core.matching.alignment import Alignment
from semcache_core.matching.reading import ROLES, Mention, Reading
from semcache_core.matching.tokens import BREAK

_SYMMETRIC = frozenset(
    {"and", "or", "versus", "differ", "different", "difference", "compare", "between", "distance", "far"}
)
_BE = frozenset({"is", "are", "was", "were", "be", "been", "being", "get", "got", "gets"})
_AUXILIARIES = frozenset({"do", "does", "did", "can", "could", "will", "would", "should"})
_DIRECTED = frozenset(
    ["affect", "effect", "impact", "influence", "cause", "convert", "turn", "become", "parse", "transform", "change", "translate", "cast"]
)
_GOALS = frozenset({"to", "into", "onto"})
_INTERCHANGEABLE = [
    {"in", "on", "at", "for", "of"},
    {"in", "on", "with", "via"},
    {"about", "on", "of", "for"},
    {"to", "into", "onto", "on", "for"},
    {"to", "with", "and"},
    {"in", "into"},
    {"by", "via", "with"},
    {"of", "from"},
    {"to", "of"},
    {"to", "as"},
    {"from", "than"},
    {"as", "in"},
]

Pair = tuple[int, int]
Swap = tuple[Mention, Mention]


def changed_role(alignment: Alignment) -> Swap | None:
    """One term under two prepositions that differ in meaning: "from Paris" and "to Paris"."""
    ours, theirs = alignment.a.reading.mentions, alignment.b.reading.mentions
    previous = (-1, -1)
    for i, j in alignment.pairs():
        x, y = ours[i], theirs[j]
        roles = {x.role, y.role}
        if len(roles) == 2 and "" not in roles and not (x.joined and y.joined and previous != (i - 1, j - 1)):
            reverses = "from" in roles and roles & _GOALS and x.term.part != "v"
            after_same_word = previous == (i - 1, j - 1) and ours[i - 1].term.forms & theirs[j - 1].term.forms
            in_same_place = after_same_word and not x.joined and not y.joined and not alignment.extra
            if reverses or (in_same_place and i and not any(roles <= group for group in _INTERCHANGEABLE)):
                return x, y
        previous = i, j
    return None


def swapped_terms(alignment: Alignment) -> Swap | None:
    a, b = alignment.a.reading, alignment.b.reading
    pairs = alignment.pairs()
    if reversed_ := _reversed_relation(a, b, pairs):
        return reversed_
    if _passive_verb(a, alignment.a.partners) != _passive_verb(b, range(len(b.mentions))):
        return _swapped_across_voices(alignment, pairs)
    inverted = [(x, y) for x, y in combinations(pairs, 2) if x[1] > y[1]]
    only_reordered = (
        bool(inverted) and _bag(a) == _bag(b) and (BREAK in a.words[:-1]) == (BREAK in b.words[:-1])
    )
    for (i, j), (k, m) in inverted:
        pivots = [(a.mentions[p], b.mentions[q]) for p, q in pairs if i < p < k and m < q < j]
        if _are_symmetric(a, i, k, pivots) and _are_symmetric(b, m, j, pivots):
            continue
        if _trade_roles(a, b, (i, j), (k, m), pivots) or (
            only_reordered and _trade_places(a, b, (i, j), (k, m))
        ):
            return a.mentions[i], a.mentions[k]
    if inverted and (moved := _moved_modifier(a, b, pairs)):
        return moved
    return _subject_for_object(a, b, pairs) or _subject_for_object(b, a, [(j, i) for i, j in pairs])


def _bag(reading: Reading) -> list[str]:
    return sorted(mention.term.root for mention in reading.mentions if mention.kind != "light")


def _are_symmetric(reading: Reading, first: int, last: int, pivots: list[Swap]) -> bool:
    """Joined as in "tea or coffee", or compared as in "how does tea differ from coffee"."""
    if any(_SYMMETRIC.isdisjoint(pivot.term.forms) for pivot, _ in pivots):
        return False
    return "than" not in reading.words and (
        not _SYMMETRIC.isdisjoint(_between(reading, first, last))
        or any(mention.term.forms & _SYMMETRIC for mention in reading.mentions)
    )


def _trade_roles(a: Reading, b: Reading, first: Pair, second: Pair, pivots: list[Swap]) -> bool:
    """Within one clause, each takes the other's preposition, or they cross over an unchanged verb."""
    (i, j), (k, m) = first, second
    x, y = (a.mentions[i], b.mentions[j]), (a.mentions[k], b.mentions[m])
    in_two_clauses = BREAK in _between(a, i, k) or BREAK in _between(b, m, j)
    if in_two_clauses or x[0].role != y[1].role or y[0].role != x[1].role:
        return False
    if not all(_are_one_word(*found) and found[0].kind != "negation" for found in (x, y)):
        return False
    crossed = any(_are_one_word(*pivot) or _is_finite_verb(*pivot) for pivot in pivots)
    same_frame = _grammar(a, i, k) == _grammar(b, m, j) and "statement" not in a.asks ^ b.asks
    return x[0].role != y[0].role or (crossed and same_frame)


def _are_one_word(x: Mention, y: Mention) -> bool:
    return x.term.text.removesuffix("s") == y.term.text.removesuffix("s")


def _is_finite_verb(x: Mention, y: Mention) -> bool:
    return x.term.part == "v" and x.term.text.endswith("ed") == y.term.text.endswith("ed")


def _grammar(reading: Reading, first: int, last: int) -> set[str]:
    return ROLES.intersection(_between(reading, first, last))


def _trade_places(a: Reading, b: Reading, first: Pair, second: Pair) -> bool:
    """Each stands where the other stood, going by the words on one side or the other."""
    (i, j), (k, m) = first, second
    if {a.mentions[i].kind, a.mentions[k].kind} & {"negation"} or "statement" in a.asks ^ b.asks:
        return False
    x_in_a, x_in_b, y_in_a, y_in_b = _slot(a, i), _slot(b, j), _slot(a, k), _slot(b, m)
    return any(
        x_in_a[side] == y_in_b[side] and y_in_a[side] == x_in_b[side] and x_in_a[side] != y_in_a[side]
        for side in range(2)
    ) or (x_in_a[0] == y_in_b[0] and y_in_a[1] == x_in_b[1] and _between(a, i, k) == _between(b, m, j))


def _moved_modifier(a: Reading, b: Reading, pairs: list[Pair]) -> Swap | None:
    """As in "a red car and a bike" and "a car and a red bike"."""
    partner = dict(pairs)
    for i, j in pairs:
        ours, theirs = _head(a, i), _head(b, j)
        if (
            ours in partner
            and theirs in partner.values()
            and abs(partner[ours] - j) > 1
            and a.mentions[i].term.part != "v"
        ):
            crossed = _between(b, *sorted((partner[ours], j)))
            if _grammar(b, *sorted((partner[ours], j))) - {"of", "for"} and BREAK not in crossed:
                return a.mentions[i], a.mentions[ours]
    return None


def _head(reading: Reading, index: int) -> int | None:
    """The next term, if this one modifies or owns it."""
    following = reading.mentions[index + 1 : index + 2]
    owns = reading.words[reading.mentions[index].place + 1] == "'s"
    return (
        index + 1
        if following and (following[0].joined or owns) and reading.mentions[index].kind != "light"
        else None
    )


def _slot(reading: Reading, index: int) -> tuple[str, str]:
    """The word before and the word after."""
    mention = reading.mentions[index]
    before = [word for word in reading.words[: mention.place] if word not in ("a", "an", "the", "my", "your")]
    return "".join(before[-1:]), "".join(reading.words[mention.place + 1 : mention.place + 2])


def _between(reading: Reading, first: int, last: int) -> list[str]:
    words = reading.words[reading.mentions[first].place + 1 : reading.mentions[last].place]
    return [word for word in words if word not in ("a", "an", "the")]


def _passive_verb(reading: Reading, names: "range | list[int]") -> int:
    """The verb of "is ... by", numbered as `names` numbers the mentions, or -1."""
    if "by" in reading.words and not _BE.isdisjoint(reading.words):
        for index, mention in enumerate(reading.mentions):
            inflected = len(mention.term.forms) > 1 and not mention.term.text.endswith(("s", "ing"))
            if inflected and reading.words[mention.place + 1] == "by":
                return names[index]
    return -1


def _swapped_across_voices(alignment: Alignment, pairs: list[tuple[int, int]]) -> Swap | None:
    """Between active and passive, a term that stays on its side of the verb has changed roles."""
    a, b = alignment.a.reading, alignment.b.reading
    verb = max(_passive_verb(a, alignment.a.partners), _passive_verb(b, range(len(b.mentions))))
    ours = alignment.b.partners[verb]
    for i, j in pairs if ours >= 0 else ():
        roles = {a.mentions[i].role, b.mentions[j].role}
        is_party = roles == {"", "by"} or (roles == {""} and abs(j - verb) == 1 == abs(i - ours))
        if j != verb and is_party and (i < ours) == (j < verb):
            return a.mentions[i], a.mentions[ours]
    return None


def _subject_for_object(a: Reading, b: Reading, pairs: list[Pair]) -> Swap | None:
    """The subject of a verb has become its object, as in "what do sharks eat" and "what eats sharks"."""
    for (i, j), (k, m) in pairwise(pairs):
        subject, verb, verb_there, object_there = a.mentions[i], a.mentions[k], b.mentions[m], b.mentions[j]
        if k != i + 1 or not verb.joined or subject.role or object_there.role or not 0 < j - m <= 2:
            continue
        has_auxiliary = not _AUXILIARIES.isdisjoint(a.words[: subject.place]) or a.asks & {"can", "should"}
        is_finite = (has_auxiliary and i == 0) or verb.term.text == verb.term.root + "s"
        is_active = not verb.term.text.endswith("ing") and _BE.isdisjoint(a.words[: subject.place])
        if verb.term.part == "v" == verb_there.term.part and is_finite and is_active and _is_sentence(b):
            return subject, verb
    return None


def _reversed_relation(a: Reading, b: Reading, pairs: list[Pair]) -> Swap | None:
    """However "the effect of X on Y" or "turn X into Y" is worded, an active wording names X first."""
    if not all(any(m.term.forms & _DIRECTED for m in reading.mentions) for reading in (a, b)):
        return None
    parties = [
        (i, j)
        for i, j in pairs
        if not a.mentions[i].term.forms & _DIRECTED
        and a.mentions[i].role not in ("in", "for", "at")
        and b.mentions[j].role not in ("in", "for", "at")
    ]
    one_is_passive = ("by" in a.words and "from" not in a.words) != (
        "by" in b.words and "from" not in b.words
    )
    for (i, j), (k, m) in combinations(parties, 2):
        if (j > m) != one_is_passive and _splits(a, i, k) and _splits(b, *sorted((j, m))):
            return a.mentions[i], a.mentions[k]
    return None


def _is_sentence(reading: Reading) -> bool:
    """Keywords come in any order."""
    return reading.asks != {"statement"} or len(reading.words) > len(reading.mentions) + 1


def _splits(reading: Reading, first: int, last: int) -> bool:
    between = _between(reading, first, last)
    verbs = any(m.term.forms & _DIRECTED for m in reading.mentions[first + 1 : last])
    return (
        BREAK not in between
        and "from" not in between
        and (verbs or not {"on", "to", "into", "as"}.isdisjoint(between))
    )
