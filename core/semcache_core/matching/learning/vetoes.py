"""When a guard's veto stands, and when the neighbours' answers overrule it."""

from itertools import islice
from typing import NamedTuple

from semcache_core.entry import Neighbour
from semcache_core.matching.hard_guards import particulars
from semcache_core.matching.learning.dissent import dissent
from semcache_core.matching.learning.neighbourhood import Neighbourhood
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.veto import Veto

_VALUES = frozenset({"numbers", "units", "dates", "identifiers", "quoted text", "names"})
_NEEDS_EVIDENCE = _VALUES | {"negation", "opposites", "direction", "swapped roles"}
_SAME_SENTENCE = 0.9
_MOST_WITNESSES = 3
_MOST_VALUES, _DISTINCT_VALUES = 8, 3


class Ruling(NamedTuple):
    neighbour: Neighbour
    """The entry to serve, if any is."""
    veto: Veto | None = None
    """The veto that stands."""
    doubts: int = 0
    """How many lesser vetoes there were against the nearest ally."""
    overruled: bool = False


def rule(matcher: Matcher, question: str, around: Neighbourhood) -> Ruling:
    nearest = around.allies[0]
    found = matcher.vetoes(question, nearest.entry.question)
    grave = _grave(found, question, nearest)
    if found and len(around.allies) == 1:
        return Ruling(nearest, (grave or found)[0])  # A lone entry is no evidence against any veto.
    # Users' own guards and protected terms never yield.
    if final := next((veto for veto in grave if veto.kind not in _NEEDS_EVIDENCE), None):
        return Ruling(nearest, final)
    if unseen := dissent(question, around.allies):
        return Ruling(nearest, grave[0] if grave else unseen)
    doubts = len(found) - len(grave)
    if not grave:
        return Ruling(nearest, doubts=doubts)
    if witness := _witness(matcher, question, around, grave):
        return Ruling(witness, doubts=doubts, overruled=True)
    if _values_are_irrelevant(matcher, question, around, grave):
        return Ruling(nearest, doubts=doubts, overruled=True)
    return Ruling(nearest, grave[0])


def _grave(vetoes: list[Veto], question: str, other: Neighbour) -> list[Veto]:
    return [veto for veto in vetoes if _is_grave(veto, question, other)]


def _is_grave(veto: Veto, question: str, other: Neighbour) -> bool:
    """Lesser vetoes only add to the risk."""
    if veto.kind == "swapped roles":  # Between loosely related sentences, word order says little.
        return other.similarity >= _SAME_SENTENCE
    if veto.kind == "names" and not other.entry.structured:  # A name that is only added is often a typo.
        return len({name in question.lower() for name in veto.difference}) > 1
    return veto.hard or veto.kind in _NEEDS_EVIDENCE


def _witness(matcher: Matcher, question: str, around: Neighbourhood, grave: list[Veto]) -> Neighbour | None:
    """An ally that differs from the nearest just as the question does, unless a nearer rival does so too."""
    nearest, *allies = around.allies
    others = sorted([*allies, *around.rivals], key=lambda other: -other.similarity)
    own, kinds = particulars(question), {veto.kind for veto in grave}
    alike = (other for other in others if particulars(other.entry.question) == own)
    for other in islice(alike, _MOST_WITNESSES):
        if _grave(matcher.vetoes(question, other.entry.question), question, other):
            continue
        if not any(other is ally for ally in allies):
            return None
        if kinds <= {veto.kind for veto in matcher.vetoes(other.entry.question, nearest.entry.question)}:
            return other
    return None


def _values_are_irrelevant(matcher: Matcher, question: str, around: Neighbourhood, grave: list[Veto]) -> bool:
    limit = around.rivals[0].similarity if around.rivals else -1.0
    others = [ally for ally in around.allies[1:_MOST_VALUES] if ally.similarity > limit]
    if len(others) < _DISTINCT_VALUES - 1 or any(veto.kind not in _VALUES for veto in grave):
        return False
    against = grave + [veto for ally in others for veto in matcher.vetoes(question, ally.entry.question)]
    return all(_value_is_irrelevant(veto, against, question, around.allies[0]) for veto in grave)


def _value_is_irrelevant(veto: Veto, against: list[Veto], question: str, nearest: Neighbour) -> bool:
    """Whether allies with several different values in this place all got one answer, which quotes none."""
    differences = {other.difference for other in against if other.kind == veto.kind}
    if len(differences) < _DISTINCT_VALUES:
        return False
    asked, stored, answer = (s.casefold() for s in (question, nearest.entry.question, nearest.entry.text))
    # A value that all the allies share, and the question lacks, has never been seen to change.
    constant = frozenset.intersection(*differences)
    if any(value.casefold() in stored or value.casefold() not in asked for value in constant):
        return False
    # Approving $20, $30 and $50 says nothing of $50,000.
    sizes = {_digits(value) for value in frozenset.union(*differences) - constant}
    if veto.kind == "numbers" and not all(min(sizes) <= _digits(value) <= max(sizes) for value in constant):
        return False
    return not any(value.casefold() in answer for value in veto.difference)


def _digits(number: str) -> int:
    return len(number.partition(".")[0])
