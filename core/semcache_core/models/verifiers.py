"""Verifiers give a second opinion on whether one answer serves two questions."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from semcache_core.errors import OptionError
from semcache_core.models.endpoint import YesNoModel
from semcache_core.models.files import VERIFIER, ModelFiles
from semcache_core.models.protocols import Verifier
from semcache_core.models.runtime import Network

_WINDOW = 512


class LocalVerifier:
    """An English entailment model, run in this process: does the shorter question imply the longer?"""

    local = True

    def __init__(self, model: str | Path = VERIFIER, *, revision: str | None = None) -> None:
        self._files = ModelFiles(model, revision)

    @cached_property
    def _network(self) -> Network:
        return Network(self._files, ("model.safetensors",))

    def load(self) -> None:
        self._network  # noqa: B018

    def verify(self, a: str, b: str) -> float:
        import numpy as np

        # One direction halves the cost, and this is the one that fails when a detail has been added.
        shorter, longer = map(self._network.tokens, sorted((a, b), key=lambda text: (len(text), text)))
        tokens = [*shorter, shorter[-1], *longer[1:]]  # RoBERTa's layout for a pair
        if len(tokens) > _WINDOW:
            return 0.0
        odds = np.exp(self._network.run(tokens)[0])
        return float(odds[self._network.config["label2id"]["entailment"]] / odds.sum())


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
