"""How readily a reworded question is served."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, field_validator, model_validator


class _Preset(NamedTuple):
    threshold: float
    confidence: float


# The thresholds are low because one typo in a short question can halve its similarity.
PRESETS = {
    "strict": _Preset(threshold=0.7, confidence=0.95),
    "balanced": _Preset(threshold=0.4, confidence=0.85),
    "generous": _Preset(threshold=0.4, confidence=0.6),
}
_LOWEST_PLAUSIBLE = 0.4


class MatchSettings(BaseModel):
    """A field left at None takes the preset's value."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: Literal["strict", "balanced", "generous"] = "balanced"
    threshold: float | None = None
    """The lowest cosine similarity at which a stored question is considered."""
    accept_threshold: float | None = None
    """At or above this similarity, a match that no guard vetoes is served without the verifier."""
    confidence: float | None = None
    """How sure the matcher must be, between 0 and 1, that one answer serves both questions."""

    @field_validator("threshold", "accept_threshold")
    @classmethod
    def _is_a_similarity(cls, value: float | None) -> float | None:
        if value is None or _LOWEST_PLAUSIBLE <= value <= 1:
            return value
        if 100 * _LOWEST_PLAUSIBLE <= value <= 100:
            hint = f"{value:g} looks like a percentage: write {value / 100:g}"
        elif 0 < value < _LOWEST_PLAUSIBLE:
            hint = f"{value:g} looks like a distance: write {1 - value:g}"
        else:
            hint = f"{value:g} is outside that range"
        raise ValueError(
            f"must be a cosine similarity from {_LOWEST_PLAUSIBLE} to 1, higher is closer; {hint}"
        )

    @field_validator("confidence")
    @classmethod
    def _is_a_probability(cls, value: float | None) -> float | None:
        if value is None or 0 < value <= 1:
            return value
        raise ValueError(f"must be a probability above 0 and at most 1, higher is stricter, not {value:g}")

    @model_validator(mode="after")
    def _thresholds_are_in_order(self) -> "MatchSettings":
        if self.threshold and self.accept_threshold and self.accept_threshold < self.threshold:
            raise ValueError("accept_threshold must be at least threshold, below which nothing is considered")
        return self

    @property
    def lowest_similarity(self) -> float:
        return self.threshold or min(PRESETS[self.preset].threshold, self.accept_threshold or 1)

    @property
    def lowest_confidence(self) -> float:
        return self.confidence or PRESETS[self.preset].confidence
