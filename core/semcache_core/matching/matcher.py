"""Decides whether a stored question is the same question."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from semcache_core.entry import Entry, Neighbour
from semcache_core.errors import OptionError
from semcache_core.matching import evidence, guards
from semcache_core.matching.alignment import Alignment
from semcache_core.matching.explanation import Explanation
from semcache_core.matching.hard_guards import vetoes_in_any_language
from semcache_core.matching.settings import MatchSettings
from semcache_core.matching.tasks import sets_wording_task, task_in_question
from semcache_core.matching.verdict import Verdict
from semcache_core.matching.veto import Veto, veto
from semcache_core.models.embedders import OnnxEmbedder
from semcache_core.models.language import is_english
from semcache_core.models.protocols import Embedder

__all__ = ["Explanation", "Guard", "Matcher", "Veto"]

Guard = Callable[[str, str], str | None]
"""Given the new question and a stored one, returns a reason to refuse the match, or None."""

_MOST_CHARACTERS = 1000
_GOOD_SCORE = 0.95
"""The local verifier is the slowest step, so it is not asked where even this score would not make a hit."""
_MARGIN = 0.06
"""An entry this much less similar than the nearest is seldom the same question, and is not read."""


@dataclass(slots=True)
class _Candidate:
    """A neighbour that no guard vetoed, and what has been learned about it."""

    neighbour: Neighbour
    wording: dict[str, float] = field(default_factory=dict)
    verifier: float | None = None
    confidence: float | None = None

    @property
    def log_odds(self) -> float:
        return sum(self.wording.values())


class Matcher:
    """With `local_verifier`, the verifier's score is one signal among many. Otherwise it decides."""

    def __init__(
        self,
        embedder: Embedder,
        verify: Callable[..., float] | None,
        *,
        local_verifier: bool = True,
        guards: Iterable[Guard] = (),
        protected_terms: Iterable[str] = (),
    ) -> None:
        self._embedder = embedder
        self._knows_scale = isinstance(embedder, OnnxEmbedder) and embedder.name == OnnxEmbedder().name
        self._verify = verify
        self._weighs_wording = local_verifier or verify is None
        self._guards = tuple(guards)
        self._protected = _any_of(protected_terms)

    def load(self) -> None:
        """Read the lexicon and compile the patterns now, not during the first lookup."""
        evidence.weights()
        Alignment("Is it loaded?", "Has it loaded?")

    def exact_only(self, question: str, instructions: str = "") -> str | None:
        """Why this question may only be matched exactly, or None."""
        if len(question) > _MOST_CHARACTERS:
            return "too long"
        if self._weighs_wording and not is_english(question):
            return "language"
        if instructions and sets_wording_task(instructions):
            return "wording task"
        return self._embedder.cannot_read(question) or task_in_question(question)

    def vetoes(self, a: str, b: str) -> list[Veto]:
        return list(self._vetoes(a, b, _align(a, b)))

    def decide(self, question: str, neighbours: Sequence[Neighbour], settings: MatchSettings) -> Verdict:
        return self._decide(question, neighbours, settings)[0]

    def explain(self, a: str, b: str, similarity: float, settings: MatchSettings) -> Explanation:
        """What a lookup of `a` would make of a stored `b`."""
        stored = Neighbour(Entry(id="", scope="", question=b, value=""), similarity)
        candidate = None
        if reason := self.exact_only(a) or self.exact_only(b):
            verdict = Verdict("miss", reason, detail=f"matched only exactly: {reason}")
        else:
            near = [stored] if similarity >= settings.lowest_similarity else []
            verdict, candidate = self._decide(a, near, settings)
        candidate = candidate or _Candidate(stored)
        pair = None if reason else _align(a, b)
        return Explanation(
            a=a,
            b=b,
            layer=verdict.layer,
            reason=verdict.reason,
            detail=verdict.detail,
            similarity=similarity,
            threshold=settings.lowest_similarity,
            vetoes=() if reason else tuple(self._vetoes(a, b, pair)),
            unmatched=tuple(mention.term.text for mention in pair.extra) if pair else (),
            wording=candidate.wording,
            verifier=candidate.verifier,
            confidence=candidate.confidence,
            confidence_needed=settings.lowest_confidence,
        )

    def _decide(
        self, question: str, neighbours: Sequence[Neighbour], settings: MatchSettings
    ) -> tuple[Verdict, _Candidate | None]:
        refusals, candidates = [], []
        for neighbour in (n for n in neighbours if n.similarity >= neighbours[0].similarity - _MARGIN):
            pair = _align(question, neighbour.entry.question)
            if first := next(self._vetoes(question, neighbour.entry.question, pair), None):
                refusals.append(Verdict("miss", first.kind, neighbour, first.detail))
            elif pair and pair.same_words():
                return Verdict("semantic", "same words", neighbour, "the same words in the same order"), None
            elif settings.accept_threshold and neighbour.similarity >= settings.accept_threshold:
                return Verdict("semantic", "accept threshold", neighbour, "similar enough, and no veto"), None
            else:
                candidates.append(_Candidate(neighbour, self._weigh(pair, neighbour.similarity)))
        if not candidates:
            return (refusals[0] if refusals else Verdict("miss", "below threshold")), None
        best = max(candidates, key=lambda candidate: candidate.log_odds)
        return self._judge(question, best, settings.lowest_confidence), best

    def _weigh(self, pair: Alignment | None, similarity: float) -> dict[str, float]:
        if pair is None or not self._weighs_wording:
            return {}
        return evidence.weighed(evidence.signals(pair, similarity if self._knows_scale else None))

    def _judge(self, question: str, candidate: _Candidate, needed: float) -> Verdict:
        neighbour, wording = candidate.neighbour, candidate.log_odds
        if self._verify is None:
            return Verdict("miss", "no verifier", neighbour, "reworded, and there is no verifier to ask")
        if self._weighs_wording:
            score_needed = evidence.score_needed(wording, needed)
            if score_needed > max(_GOOD_SCORE, 1 - (1 - needed) / 3):  # a strict setting expects more
                return Verdict("miss", "wording", neighbour, "worded too differently to ask the verifier")
            candidate.verifier = self._verify(question, neighbour.entry.question, score_needed)
            candidate.confidence = evidence.confidence(wording, candidate.verifier)
        else:
            candidate.verifier = candidate.confidence = self._verify(question, neighbour.entry.question)
        if not 0 <= candidate.verifier <= 1:
            raise ValueError(f"A verifier must return a confidence from 0 to 1, not {candidate.verifier}.")
        detail = f"confidence {candidate.confidence:.2f} from the verifier, against {needed:g} needed"
        return Verdict(
            "verified" if candidate.confidence >= needed else "miss", "verifier", neighbour, detail
        )

    def _vetoes(self, a: str, b: str, pair: Alignment | None) -> Iterator[Veto]:
        if self._protected:
            ours, theirs = ({found.lower() for found in self._protected.findall(text)} for text in (a, b))
            if ours != theirs:
                yield veto("protected term", sorted(ours - theirs), sorted(theirs - ours))
        yield from guards.vetoes(pair) if pair else vetoes_in_any_language(a, b)
        if not pair and self._weighs_wording:
            yield Veto("language", "only English questions can be compared", False, frozenset())
        for guard in self._guards:
            if reason := guard(a, b):
                yield Veto("custom guard", str(reason), True, frozenset())


def _align(a: str, b: str) -> Alignment | None:
    readable = all(len(text) <= _MOST_CHARACTERS and is_english(text) for text in (a, b))
    return Alignment(a, b) if readable else None


def _any_of(terms: Iterable[str]) -> re.Pattern[str] | None:
    longest_first = sorted(terms, key=len, reverse=True)
    if isinstance(terms, str) or not all(map(str.strip, longest_first)):
        raise OptionError("protected_terms must be a list of words or phrases, none of them empty.")
    choices = "|".join(map(re.escape, longest_first))
    return re.compile(rf"(?<![a-z\d])(?:{choices})(?![a-z\d])", re.IGNORECASE) if choices else None
