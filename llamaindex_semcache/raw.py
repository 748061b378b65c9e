"""Reads what only the provider's own response says: how the answer ended, and what it cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from semcache_core.reply import Ending, ending

_FINISH_REASONS = (
    ("done_reason",),  # Ollama
    ("stop_reason",),  # Anthropic
    ("delta", "stop_reason"),
    ("stopReason",),  # Bedrock
    ("messageStop", "stopReason"),
    ("finish_reason",),
    ("finishReason",),
    ("candidates", 0, "finish_reason"),  # Gemini
)
_USAGES = (("usage",), ("response", "usage"), ("message", "usage"), ("usage_metadata",))
_INPUT_TOKENS = ("prompt_tokens", "input_tokens", "inputTokens", "prompt_token_count")
_OUTPUT_TOKENS = ("completion_tokens", "output_tokens", "outputTokens", "candidates_token_count")


@dataclass(slots=True)
class Report:
    """What the responses, or the chunks of a stream, have said so far."""

    owes_reason: bool = False
    """This provider says why it stopped, so silence means that it was cut off."""
    reason: object = None
    refused: bool = False
    logprob: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def ending(self) -> Ending:
        if self.refused:
            return "refused"
        return ending(self.reason) if self.reason or self.owes_reason else "complete"

    def read(self, raw: Any, additional: Mapping[str, Any]) -> None:
        if additional.get("refusal"):
            self.refused = True
        if choice := _at(raw, "choices", 0):
            self._read_choice(choice)
        elif _at(raw, "object") == "response" or _at(raw, "response", "object") == "response":
            self.owes_reason, self.reason = True, _at(raw, "status") or _at(raw, "response", "status")
        elif raw is not None or additional:
            reasons = (_at(source, *path) for source in (raw, additional) for path in _FINISH_REASONS)
            self.reason = next(filter(None, reasons), self.reason)
        if usage := next(filter(None, (_at(raw, *path) for path in _USAGES)), additional):
            self.input_tokens = _count(usage, _INPUT_TOKENS) or self.input_tokens
            self.output_tokens = _count(usage, _OUTPUT_TOKENS) or self.output_tokens

    def _read_choice(self, choice: Any) -> None:
        self.owes_reason, self.reason = True, _at(choice, "finish_reason") or self.reason
        if _at(choice, "message", "refusal") or _at(choice, "delta", "refusal"):
            self.refused = True
        if tokens := _at(choice, "logprobs", "content"):
            self.logprob = fmean(_at(token, "logprob") for token in tokens)


def _count(usage: Any, names: tuple[str, ...]) -> int:
    return next((count for name in names if isinstance(count := _at(usage, name), int)), 0)


def _at(value: Any, *path: str | int) -> Any:
    """Integrations hand over SDK objects or dicts, and mixtures of the two."""
    for step in path:
        if value is None:
            break
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).get(step)
    return value
