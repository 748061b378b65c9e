"""Translates LangChain's generations to stored JSON and back. Stored data never chooses a class."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult, Generation
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from semcache_core.errors import Uncacheable
from semcache_core.reply import Ending, Json, Mark, Reply
from semcache_core.translation.answers import (
    asks_for_json,
    how_it_ended,
    mean_logprob,
    new_ids,
    parses,
    searches_web,
    text_for_judge,
    with_ids,
    worst,
)

MARK = "semcache"

Model = TypeVar("Model", bound=BaseModel)

_MESSAGE = AIMessage("")
_GENERATION = ChatGeneration(message=_MESSAGE)

_FINISH_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_PROVIDER_TOOL = re.compile(
    r"server_tool.*|mcp_.*|.*_tool_result|(?!(function|tool|custom_tool)_call).*_call"
)
_METADATA = {
    # What belongs to the first caller, or would let another continue that caller's session.
    "drop": rf"{MARK}|(.*_)?(id|headers)|container|conversation|context|ResponseMetadata|lc_gateway_metadata",
    "zero": r"(.*_)?(usage|count|duration|cost|tokens)|usage_metadata|metrics",
}


class Expectations(NamedTuple):
    """What the request says about its reply."""

    schema: type[BaseModel] | None = None
    json: bool = False
    finish_reason: bool = False
    """A reply without one was cut short."""
    choices: int | None = 1
    web_search: bool = False
    blocks: bool = False
    """The caller asked for standard content blocks."""

    @classmethod
    def of(cls, settings: Mapping[str, Any], is_remote: bool) -> "Expectations":
        schema = settings.get("response_format")
        return cls(
            schema=schema if hasattr(schema, "model_validate_json") else None,
            json=asks_for_json(settings),
            finish_reason=is_remote,
            choices=settings.get("n", 1) if is_remote else 1,
            web_search=searches_web(settings),
            blocks=settings.get("output_version") == "v1",
        )


_NOTHING_EXPECTED = Expectations()


class GenerationCodec:
    def __init__(self, chat: bool) -> None:
        self.chat = chat
        self.expected = _NOTHING_EXPECTED

    def encode(self, response: Sequence[Generation], shared: Mapping[str, Any] | None = None) -> Reply:
        """`shared` is what the model said of the call as a whole."""
        if len(response) < (self.expected.choices or 1):
            raise Uncacheable("choices missing")
        replies = [self._encode_one(generation, shared or {}) for generation in response]
        whole = replies[0]
        whole.value, whole.text = [r.value for r in replies], "\n".join(r.text for r in replies)
        whole.ending = worst(r.ending for r in replies)
        whole.structured = any(r.structured for r in replies)
        return whole

    def decode(self, value: Json, mark: Mark) -> list[Generation]:
        return [self._decode_one(item, mark) for item in value]

    def mark(self, response: Sequence[Generation], mark: Mark) -> None:
        for generation in response:
            if isinstance(generation, ChatGeneration):  # on a copy: a model may hand out one message twice
                metadata = {**generation.message.response_metadata, MARK: dict(mark)}
                generation.message = generation.message.model_copy(update={"response_metadata": metadata})

    def value_of(self, text: str) -> Json:
        info = {"finish_reason": "stop"}
        if not self.chat:
            return [{"text": text, "info": info}]
        return [{"message": {"content": text, "response_metadata": info}, "info": list(info)}]

    def message(self, stored: Json, ids: Mapping[str, str]) -> AIMessage:
        """A new message, in the shape that this caller's own model call would have given it."""
        fields = {
            "additional_kwargs": {},
            "response_metadata": {},
            "tool_calls": [],
            "invalid_tool_calls": [],
            **with_ids(stored, ids),
            "id": f"semcache-{os.urandom(16).hex()}",
            "usage_metadata": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
        }
        message = _filled(_MESSAGE, fields)
        if self.expected.blocks != (message.response_metadata.get("output_version") == "v1"):
            _reshape(message, self.expected.blocks)
        if self.expected.schema and not message.tool_calls:
            message.additional_kwargs["parsed"] = self.expected.schema.model_validate_json(message.text)
        return message

    def _decode_one(self, item: Json, mark: Mark) -> Generation:
        if "message" not in item:
            return Generation(text=item["text"], generation_info=item["info"])
        message = self.message(item["message"], renewed_ids(item["message"]))
        metadata = message.response_metadata
        metadata[MARK] = dict(mark)
        info = {key: metadata[key] for key in item["info"]} or None
        text = message.content if isinstance(message.content, str) else str(message.text)
        return _filled(_GENERATION, {"message": message, "text": text, "generation_info": info})

    def _encode_one(self, generation: Generation, shared: Mapping[str, Any]) -> Reply:
        info = generation.generation_info
        if not isinstance(generation, ChatGeneration):
            value = {"text": generation.text, "info": info and _impersonal(info)}
            reply = Reply(value, text=generation.text, structured=self.expected.json)
            reply.ending = self._ending(info or {}, self._parses(generation.text))
            return reply
        message = generation.message
        if not isinstance(message, AIMessage):
            raise Uncacheable("not an AI message")
        metadata = _impersonal({**shared, **(info or {}), **message.response_metadata})
        stored = {"message": _stored(message, metadata), "info": [k for k in info or () if k in metadata]}
        return self._describe(Reply(stored), message, metadata)

    def _describe(self, reply: Reply, message: AIMessage, metadata: Mapping[str, Any]) -> Reply:
        text, more = str(message.text), message.additional_kwargs
        calls = [(call["name"], call["args"]) for call in message.tool_calls]
        if old_style := more.get("function_call"):
            calls.append((old_style.get("name"), old_style.get("arguments")))
        kinds = {str(b.get("type")) for b in message.content if isinstance(b, dict)}
        reply.text = text_for_judge(text, calls)
        reply.structured = bool(calls) or self.expected.json
        reply.provider_tools = self.expected.web_search or any(map(_PROVIDER_TOOL.fullmatch, kinds))
        reply.logprob = mean_logprob(metadata.get("logprobs"))
        parsed = not message.invalid_tool_calls and (bool(calls) or self._parses(text))
        reply.ending = self._ending(metadata, parsed, refused=bool(more.get("refusal")) or "refusal" in kinds)
        if usage := message.usage_metadata:
            reply.input_tokens, reply.output_tokens = usage["input_tokens"], usage["output_tokens"]
        return reply

    def _ending(self, metadata: Mapping[str, Any], parsed: bool, refused: bool = False) -> Ending:
        reason = next(filter(None, map(metadata.get, _FINISH_KEYS)), None)
        return how_it_ended(reason, owed=self.expected.finish_reason, refused=refused, parsed=parsed)

    def _parses(self, text: str) -> bool:
        schema = self.expected.schema
        return not self.expected.json or parses(schema.model_validate_json if schema else json.loads, text)


class ResultCodec:
    """For the wrapper, which sees a result before LangChain spreads `llm_output` over its messages."""

    def __init__(self, generations: GenerationCodec) -> None:
        self._generations = generations
        self.value_of = generations.value_of

    def encode(self, response: ChatResult) -> Reply:
        return self._generations.encode(response.generations, response.llm_output)

    def decode(self, value: Json, mark: Mark) -> ChatResult:
        return ChatResult.model_construct(generations=self._generations.decode(value, mark))

    def mark(self, response: ChatResult, mark: Mark) -> None:
        self._generations.mark(response.generations, mark)


def renewed_ids(stored: Json) -> dict[str, str]:
    calls = stored.get("tool_calls")
    return new_ids((call.get("id"), call["name"]) for call in calls) if calls else {}


def _filled(blank: Model, fields: dict[str, Any]) -> Model:
    """Takes a fraction of the time of validating again what was valid when it was stored."""
    new = object.__new__(type(blank))
    new.__setstate__(
        {
            "__dict__": vars(blank) | fields,
            "__pydantic_fields_set__": set(fields),
            "__pydantic_extra__": None if blank.__pydantic_extra__ is None else {},
        }
    )
    return new


def _stored(message: AIMessage, metadata: dict[str, Any]) -> Json:
    more = dict(message.additional_kwargs)
    if isinstance(more.get("parsed"), BaseModel):
        del more["parsed"]  # a hit parses the text again, into the caller's own class
    parts: dict[str, Any] = {"tool_calls": message.tool_calls, "additional_kwargs": more}
    parts |= {"response_metadata": metadata, "name": message.name}
    return {"content": message.content, **{key: value for key, value in parts.items() if value}}


def _reshape(message: AIMessage, to_blocks: bool) -> None:
    """An entry may have been written by a caller who had the other kind of content."""
    if to_blocks:
        message.content = list[Any](message.content_blocks)
        message.response_metadata["output_version"] = "v1"
    elif all(b["type"] in ("text", "tool_call") and not b.get("annotations") for b in message.content_blocks):
        message.content = str(message.text)
        del message.response_metadata["output_version"]


def _impersonal(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Usage is kept, as zeros, for code that reads it from here."""
    kept = {key: value for key, value in metadata.items() if _treatment(key) != "drop"}
    data = to_jsonable_python(kept, fallback=lambda _: None, bytes_mode="base64")
    return {key: _zeroed(value) if _treatment(key) == "zero" else value for key, value in data.items()}


@lru_cache(1024)
def _treatment(key: object) -> str | None:
    return next((name for name, pattern in _METADATA.items() if re.fullmatch(pattern, str(key))), None)


def _zeroed(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _zeroed(item) for key, item in value.items() if item is not None}
    return type(value)() if isinstance(value, int | float | list) else value
