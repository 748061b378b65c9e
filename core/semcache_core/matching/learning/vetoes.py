"""When a guard's veto stands, and when the neighbours' answers overrule it."""

from typing import NamedTuple

from semcache_core.entry import Neighbour
from semcache_core.matching.learning.neighbourhood import Neighbourhood
from semcache_core.matching.matcher import Matcher, Veto

_VALUES = frozenset({"numbers", "units", "dates", "identifiers", "quoted text"})
_MAY_YIELD = _VALUES | {"negation"}
_WITNESSES = 7
_DISTINCT_VALUES = 3


class Ruling(NamedTuple):
    neighbour: Neighbour
    """The entry to serve, if any is."""
    veto: Veto | None = None
    """The veto that stands."""
    doubts: int = 0
    """How many soft vetoes there were against the nearest ally."""
    overruled: bool = False


def rule(matcher: Matcher, question: str, around: Neighbourhood) -> Ruling:
    nearest = around.allies[0]
    found = matcher.vetoes(question, nearest.entry.question)
    hard = [veto for veto in found if veto.hard]
    doubts = len(found) - len(hard)
    if found and len(around.allies) == 1:
        return Ruling(nearest, (hard or found)[0])  # A lone entry is no evidence against any veto.
    if not hard:
        return Ruling(nearest, doubts=doubts)
    if final := _final(hard):
        return Ruling(nearest, final)
    against = [hard]
    for witness in _witnesses(around):
        vetoes = [veto for veto in matcher.vetoes(question, witness.entry.question) if veto.hard]
        if not vetoes:
            # It differs from the nearest entry just as the question does, and got the same answer.
            return Ruling(witness, doubts=doubts, overruled=True)
        against.append(vetoes)
    if all(_value_is_irrelevant(veto, against, question, nearest) for veto in hard):
        return Ruling(nearest, doubts=doubts, overruled=True)
    return Ruling(nearest, hard[0])


def _final(vetoes: list[Veto]) -> Veto | None:
    """Users' own guards and protected terms never yield, nor does any kind not known here."""
    return next((veto for veto in vetoes if veto.kind not in _MAY_YIELD), None)


def _witnesses(around: Neighbourhood) -> list[Neighbour]:
    """The next allies, as far as the nearest entry that got another answer."""
    limit = around.rivals[0].similarity if around.rivals else -1.0
    return [ally for ally in around.allies[1 : 1 + _WITNESSES] if ally.similarity > limit]


def _value_is_irrelevant(veto: Veto, against: list[list[Veto]], question: str, nearest: Neighbour) -> bool:
    """Whether allies with several different values in this place all got one answer, which quotes none."""
    differences = {other.difference for vetoes in against for other in vetoes if other.kind == veto.kind}
    if veto.kind not in _VALUES or len(differences) < _DISTINCT_VALUES:
        return False
    asked, stored, answer = (s.casefold() for s in (question, nearest.entry.question, nearest.entry.text))
    # A value that all the allies share, and the question lacks, has never been seen to change.
    constant = [value.casefold() for value in frozenset.intersection(*differences)]
    if any(value in stored or value not in asked for value in constant):
        return False
    return not any(value.casefold() in answer for value in veto.difference)
