"""Verifiers give a second opinion on whether one answer serves two questions."""

import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from semcache_core.errors import OptionError
from semcache_core.models.endpoint import YesNoModel
from semcache_core.models.files import VERIFIER, ModelFiles
from semcache_core.models.protocols import Verifier
from semcache_core.models.runtime import Network, open_network

HEAD_FILE = Path(__file__).parent / "data" / "verifier-head.json"
_WINDOW = 512


class LocalVerifier:
    """An English entailment model, run in this process, under a linear head fitted on question pairs."""

    local = True

    @cached_property
    def _network(self) -> Network:
        return open_network(ModelFiles.of(VERIFIER), ("model.safetensors",))

    def load(self) -> None:
        self.verify("", "")

    def verify(self, a: str, b: str) -> float:
        features = self.features(a, b)
        if features is None:
            return 0.0
        weights = _head()
        return 0.5 + 0.5 * math.tanh((features @ weights[:-1] + weights[-1]) / 2)

    def features(self, a: str, b: str) -> Any:
        """What the model makes of the pair, or None if it is too long."""
        # One direction halves the cost, and this is the one that fails when a detail has been added.
        shorter, longer = map(self._network.tokens, sorted((a, b), key=lambda text: (len(text), text)))
        tokens = [*shorter, shorter[-1], *longer[1:]]  # RoBERTa's layout for a pair
        return self._network.run(tokens)[0] if len(tokens) <= _WINDOW else None


@cache
def _head() -> Any:
    """Weights, then a bias. Written by `scripts/fit_matcher.py`."""
    import numpy as np

    return np.array(json.loads(HEAD_FILE.read_bytes()))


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
