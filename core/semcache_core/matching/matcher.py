"""Decides whether a stored question is the same question."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.settings import MatchSettings
from semcache_core.matching.verdict import Verdict
from semcache_core.models.protocols import Embedder

Guard = Callable[[str, str], str | None]


@dataclass(frozen=True, slots=True)
class Veto:
    kind: str
    detail: str
    hard: bool
    difference: frozenset[str]


@dataclass(frozen=True, slots=True)
class Explanation:
    layer: str
    reason: str

    @property
    def hit(self) -> bool:
        return self.layer != "miss"


class Matcher:
    def __init__(
        self,
        embedder: Embedder,
        verify: Callable[[str, str], float] | None,
        *,
        local_verifier: bool = True,
        guards: Iterable[Guard] = (),
        protected_terms: Iterable[str] = (),
    ) -> None:
        self._embedder, self._verify, self._guards = embedder, verify, tuple(guards)

    def load(self) -> None:
        pass

    def exact_only(self, question: str, instructions: str = "") -> str | None:
        return self._embedder.cannot_read(question)

    def vetoes(self, a: str, b: str) -> list[Veto]:
        found = [Veto("custom guard", r, True, frozenset()) for g in self._guards if (r := g(a, b))]
        for kind, pattern in (("numbers", r"\d+"), ("negation", r"\b(?:not|no|never|without)\b")):
            if difference := frozenset(re.findall(pattern, a)) ^ frozenset(re.findall(pattern, b)):
                found.append(Veto(kind, f"{kind} differ", True, difference))
        return found

    def decide(self, question: str, neighbours: Sequence[Neighbour], settings: MatchSettings) -> Verdict:
        if not neighbours:
            return Verdict("miss", "below threshold")
        best = neighbours[0]
        if vetoes := self.vetoes(question, best.entry.question):
            return Verdict("miss", vetoes[0].kind, best, vetoes[0].detail)
        if re.findall(r"\w+", question.lower()) == re.findall(r"\w+", best.entry.question.lower()):
            return Verdict("semantic", "same words", best)
        if self._verify and self._verify(question, best.entry.question) >= 0.5:
            return Verdict("verified", "verifier", best)
        return Verdict("miss", "verifier", best)

    def explain(self, a: str, b: str, similarity: float, settings: MatchSettings) -> Explanation:
        near = [Neighbour(Entry(id="", scope="", question=b, value=""), similarity)]
        verdict = self.decide(a, near if similarity >= settings.lowest_similarity else [], settings)
        return Explanation(verdict.layer, verdict.reason)
