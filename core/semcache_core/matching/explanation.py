"""Every signal behind one decision, in a form that prints."""

from collections.abc import Mapping
from dataclasses import dataclass

from semcache_core.matching.veto import Veto


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    a: str
    b: str
    layer: str
    reason: str
    """The deciding signal."""
    detail: str
    similarity: float
    threshold: float
    vetoes: tuple[Veto, ...]
    unmatched: tuple[str, ...]
    """The terms that only one of the questions has."""
    wording: Mapping[str, float]
    """What each signal of the wording added to the log odds of a match."""
    verifier: float | None
    """None when it was not asked."""
    confidence: float | None
    confidence_needed: float
    learned: str = ""
    """What learning mode makes of the pair."""

    @property
    def hit(self) -> bool:
        return self.layer != "miss"

    def __str__(self) -> str:
        weightiest = sorted(self.wording.items(), key=lambda item: -abs(item[1]))
        reached = "not reached" if self.confidence is None else f"{self.confidence:.2f}"
        rows = {
            "a": repr(self.a),
            "b": repr(self.b),
            "similarity": f"{self.similarity:.3f} (needs {self.threshold:g})",
            "guards": "; ".join(veto.detail for veto in self.vetoes) or "no veto",
            "unmatched": ", ".join(self.unmatched) or "nothing",
            "wording": ", ".join(f"{name} {weight:+.1f}" for name, weight in weightiest) or "not weighed",
            "verifier": "not asked" if self.verifier is None else f"{self.verifier:.2f}",
            "confidence": f"{reached} (needs {self.confidence_needed:g})",
            "decision": f"{f'hit ({self.layer})' if self.hit else 'miss'}: {self.detail or self.reason}",
            "learned": self.learned,
        }
        return "\n".join(f"{name:<11} {value}" for name, value in rows.items() if value)
