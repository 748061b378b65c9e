"""A model's answer in terms that belong to no framework, and the translators that adapters supply."""

import json
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from semcache_core.errors import Uncacheable

Json: TypeAlias = Any
Mark: TypeAlias = dict[str, Any]
"""What a reply says about the cache: layer, reason, similarity, matched_question and entry_id."""

Ending = Literal["complete", "truncated", "filtered", "refused", "unparseable", "interrupted"]

Response = TypeVar("Response")
Chunk = TypeVar("Chunk")

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete"), "complete"),
    **dict.fromkeys(
        ("completed", "finished", "tool_calls", "tool_call", "tool_use", "function_call"), "complete"
    ),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length", "incomplete"), "truncated"),
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "guardrail_intervened"), "filtered"),
    "refusal": "refused",
}


def ending(finish_reason: object) -> Ending:
    """What a provider's finish reason means. One that is not known to be good is not trusted."""
    return _ENDINGS.get(str(getattr(finish_reason, "name", finish_reason)).lower(), "interrupted")


@dataclass(slots=True)
class Reply:
    value: Json
    """All that is needed to rebuild the response."""
    _: KW_ONLY
    text: str = ""
    """What a judge compares: the text, then any tool calls as JSON without their ids."""
    ending: Ending = "complete"
    structured: bool = False
    """It holds tool calls or was asked for in a schema."""
    provider_tools: bool = False
    """The provider itself ran a tool, such as a web search, to write it."""
    logprob: float | None = None
    """Mean log-probability of its tokens."""
    input_tokens: int = 0
    output_tokens: int = 0


class Codec(Protocol[Response]):
    """Translates one kind of response. Any method may raise Uncacheable."""

    def encode(self, response: Response) -> Reply: ...

    def decode(self, value: Json, mark: Mark) -> Response:
        """A fresh response with a new id and no usage, marked as a hit."""

    def mark(self, response: Response, mark: Mark) -> None:
        """Mark a response that came from the model."""

    def value_of(self, text: str) -> Json:
        """The value that `encode` would make of a plain answer with this text."""


class StreamCodec(Protocol[Chunk]):
    """Translates one stream. Its values are those of the matching Codec, so either serves the other."""

    def record(self, chunk: Chunk, mark: Mark) -> Json:
        """Note a chunk on its way from the model, and return what is new in it."""

    def reply(self) -> Reply:
        """The whole answer, once the stream has ended."""

    def replay(self, value: Json, deltas: list[Json] | None, mark: Mark) -> Iterable[Chunk]:
        """A chunk for each recorded delta, or the whole value if it was never streamed."""


class PlainCodec:
    """For `get_or_create`, whose function returns text, JSON data, or a Reply around either."""

    def encode(self, response: Any) -> Reply:
        reply = response if isinstance(response, Reply) else Reply(response)
        if reply.value is None or isinstance(reply.value, str):
            reply.text = reply.value or ""
            return reply
        try:
            reply.text = json.dumps(reply.value, sort_keys=True, ensure_ascii=False)
        except (TypeError, ValueError):
            raise Uncacheable("not JSON") from None
        if json.loads(reply.text) != reply.value:  # a hit would turn tuples to lists, and keys to text
            raise Uncacheable("not JSON")
        reply.structured = True
        return reply

    def decode(self, value: Json, mark: Mark) -> Any:
        return value

    def mark(self, response: Any, mark: Mark) -> None:
        """The Result says it instead."""

    def value_of(self, text: str) -> Json:
        return text
