"""Reads what only the provider's own response says: how the answer ended, and what it cost."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from semcache_core.reply import Ending
from semcache_core.translation.answers import at, fields_of, how_it_ended, mean_logprob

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

    def ending(self, parsed: bool) -> Ending:
        return how_it_ended(self.reason, owed=self.owes_reason, refused=self.refused, parsed=parsed)

    def read(self, raw: Any, additional: Mapping[str, Any]) -> None:
        if raw is None and additional.keys() <= {"semcache"}:
            return
        if additional.get("refusal"):
            self.refused = True
        if choice := at(raw, "choices", 0):
            self._read_choice(choice)
        elif at(raw, "object") == "response" or at(raw, "response", "object") == "response":
            self.owes_reason, self.reason = True, at(raw, "status") or at(raw, "response", "status")
        else:
            self.reason = _first(raw, _FINISH_REASONS) or _first(additional, _FINISH_REASONS) or self.reason
        usage = fields_of(_first(raw, _USAGES) or additional)
        self.input_tokens = _count(usage, _INPUT_TOKENS) or self.input_tokens
        self.output_tokens = _count(usage, _OUTPUT_TOKENS) or self.output_tokens

    def _read_choice(self, choice: Any) -> None:
        self.owes_reason, self.reason = True, at(choice, "finish_reason") or self.reason
        if at(choice, "message", "refusal") or at(choice, "delta", "refusal"):
            self.refused = True
        if (logprob := mean_logprob(at(choice, "logprobs"))) is not None:
            self.logprob = logprob


def _first(source: Any, paths: Iterable[tuple[Any, ...]]) -> Any:
    fields = fields_of(source)
    for path in paths:
        if path[0] in fields and (found := at(fields, *path)):
            return found
    return None


def _count(usage: Mapping[str, Any], names: Iterable[str]) -> int:
    for name in names:
        if name in usage and isinstance(count := usage[name], int):
            return count
    return 0
