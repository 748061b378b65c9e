"""Verifiers give a second opinion on whether one answer serves two questions."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from semcache_core.errors import OptionError
from semcache_core.models.endpoint import YesNoModel
from semcache_core.models.files import CAREFUL_VERIFIER, QUICK_VERIFIER, ModelFiles
from semcache_core.models.protocols import Verifier
from semcache_core.models.runtime import Network, open_network

_WINDOW = 512
_CLOSE_BELOW, _CLOSE_ABOVE = 1.5, 0.8
"""How near the score needed, in log odds, the quick model's must be to count as a close call."""
_MOST_CAREFUL_CHARACTERS = 150
"""Reading a longer pair carefully would take several times as long as any other lookup."""


class CrossEncoder:
    """A pretrained model that reads two questions together, under the tuning that ships with this package."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.tuning = Path(__file__).parent / "data" / f"{Path(model).name}.safetensors"
        """Written by `scripts/train_verifier.py`."""
        self.score = lru_cache(maxsize=256)(self._score)  # tuning asks about one pair under many settings

    @cached_property
    def _network(self) -> Network:
        return open_network(ModelFiles.of(self.model), ("model.safetensors",), self.tuning)

    def _score(self, a: str, b: str) -> float:
        tokens, segments = self._network.pair_tokens(*in_reading_order(a, b))
        return float(self._network.run(tokens, segments).item()) if len(tokens) <= _WINDOW else 0.0


class LocalVerifier:
    """Two English models, run in this process. The careful one, four times slower, settles close calls."""

    local = True

    def __init__(self) -> None:
        self.quick, self.careful = CrossEncoder(QUICK_VERIFIER), CrossEncoder(CAREFUL_VERIFIER)

    def load(self) -> None:
        self.quick.score("", "")
        self.careful.score("", "")

    def verify(self, a: str, b: str, needed: float = 0.8) -> float:
        """`needed` is the score that would make the pair a hit."""
        score = self.quick.score(a, b)
        is_close = -_CLOSE_BELOW < log_odds(score) - log_odds(needed) < _CLOSE_ABOVE
        return self.careful.score(a, b) if is_close and len(a + b) <= _MOST_CAREFUL_CHARACTERS else score


def log_odds(probability: float) -> float:
    bounded = min(max(probability, 0.001), 0.999)
    return math.log(bounded / (1 - bounded))


def in_reading_order(a: str, b: str) -> list[str]:
    """One direction halves the cost, and this is the one in which entailment fails for an added detail."""
    return sorted((a, b), key=lambda text: (len(text), text))


class LLMVerifier(YesNoModel):
    """Asks a chat model behind any OpenAI-compatible endpoint."""

    def verify(self, a: str, b: str) -> float:
        task = (
            "Decide whether question_a and question_b ask for the same thing, so that any complete and "
            "correct answer to one is a complete and correct answer to the other, in the same language "
            "and form. A different subject, number, condition, direction or scope means no."
        )
        return float(self._ask(task, question_a=a, question_b=b))


@dataclass(frozen=True)
class _FunctionVerifier:
    function: Callable[[str, str], float]

    def verify(self, a: str, b: str) -> float:
        return float(self.function(a, b))


def as_verifier(given: object) -> Verifier:
    """The verifier that a `verifier=` option stands for."""
    if given == "default":
        return LocalVerifier()
    if not isinstance(given, type):
        if isinstance(given, Verifier):
            return given
        if callable(given) and not inspect.iscoroutinefunction(given):
            return _FunctionVerifier(given)
    raise OptionError(
        "verifier must be 'default', None, a LocalVerifier, an LLMVerifier, or a plain (not async) function "
        f"from two questions to a confidence between 0 and 1, not {type(given).__name__}."
    )
