"""Compares a question with all the entries that vouch for an answer, where the guards compare it with one."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from semcache_core.entry import Neighbour
from semcache_core.matching.english import english, words_of
from semcache_core.matching.reading import read
from semcache_core.matching.terms import Term
from semcache_core.matching.veto import Veto, veto

_WORD = re.compile(r"\w+(?:'t)?")
_REFUSAL = re.compile(
    r"(?:^|[.,;!] |please )(?:do not|don.?t|never)\b|(?:not|n.?t|never|no longer) (?:want|wish|need|intend)",
    re.I,
)
_MOST_ALLIES = 8
_WISHES = words_of("want need wish like intend mean")


class _Stance(NamedTuple):
    affirmed: list[Term]
    denied: list[Term]


def dissent(question: str, allies: Sequence[Neighbour]) -> Veto | None:
    """A reason to refuse that holds until another entry shows otherwise."""
    others = [ally.entry.question for ally in allies[:_MOST_ALLIES]]
    return (
        _echo(question, others, allies[0].entry.text)
        or _denial(question, others)
        or _opposite(question, others)
    )


def _echo(question: str, others: list[str], answer: str) -> Veto | None:
    """The answer repeats a word of most of its questions, which this one lacks: "Paris", asked of Berlin."""
    lacked = _words(others[0]) - _words(question) - english().grammar
    repeated = lacked and lacked.intersection(_WORD.findall(answer.lower()))
    usual = sorted(word for word in repeated if 2 * sum(word in _words(o) for o in others) > len(others))
    return veto("different word", [], usual) if usual else None


def _denial(question: str, others: list[str]) -> Veto | None:
    """The question denies what the others only affirm."""
    denied = _stance(question).denied
    if not denied:
        return None
    # Reports of one failure are worded in many ways. A wish that something not be done is another matter.
    are_denials = 2 * sum(bool(_stance(other).denied) for other in others) > len(others)
    if are_denials and not _REFUSAL.search(question):
        return None
    for term in denied:
        stances = [_stance(other) for other in others if not _words(other).isdisjoint(_kin(term))]
        if stances and not any(each.forms & _kin(term) for stance in stances for each in stance.denied):
            return veto("negation", [f"not {term.text}"], [term.text])
    return None


def _opposite(question: str, others: list[str]) -> Veto | None:
    """The question has a word that the others lack, and one of them has its opposite."""
    used = frozenset().union(*map(_words, others))
    for term in _stance(question).affirmed:
        is_new = term.kind == "word" and used.isdisjoint(_kin(term))
        if is_new and (opposed := used & term.opposites - _words(question)):
            return veto("opposites", [term.text], sorted(opposed))
    return None


def _kin(term: Term) -> frozenset[str]:
    return term.forms | term.synonyms


@lru_cache(maxsize=8192)
def _stance(question: str) -> _Stance:
    """A negation governs the next term, or passes through a wish: "I do not want to cancel"."""
    stance, denying = _Stance([], []), False
    for mention in read(question).mentions:
        if mention.kind == "negation":
            denying = True
        elif mention.term.root not in _WISHES:
            (stance.denied if denying else stance.affirmed).append(mention.term)
            denying = False
    return stance


@lru_cache(maxsize=8192)
def _words(question: str) -> frozenset[str]:
    return frozenset(_WORD.findall(question.lower()))
