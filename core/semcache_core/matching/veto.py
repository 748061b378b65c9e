"""A guard's reason to refuse a match."""

from collections.abc import Iterable
from dataclasses import dataclass

HARD = frozenset(
    {"numbers", "units", "dates", "identifiers", "quoted text", "negation", "protected term", "custom guard"}
)


@dataclass(frozen=True, slots=True)
class Veto:
    kind: str
    """A label from a small fixed set."""
    detail: str
    hard: bool
    """Under an error budget it is never a mere signal: `learning/vetoes.py` says what may overrule it."""
    difference: frozenset[str]


def veto(kind: str, ours: Iterable[str], theirs: Iterable[str]) -> Veto:
    first, second = list(ours), list(theirs)
    shown = (", ".join(map(repr, words)) or "nothing" for words in (first, second))
    return Veto(kind, f"{kind}: {' against '.join(shown)}", kind in HARD, frozenset(first + second))
