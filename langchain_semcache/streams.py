"""Records a chat model's chunks, and makes new ones from the record."""

import copy
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import ChatGenerationChunk

from langchain_semcache.replies import MARK, GenerationCodec, renewed_ids
from semcache_core.errors import Uncacheable
from semcache_core.reply import Json, Mark, Reply
from semcache_core.translation.answers import logprob_tokens, with_ids
from semcache_core.translation.watch import detached

_DIALECT = ("model_provider", "output_version")
"""Metadata that every chunk needs, for LangChain to read its content."""


class ChunkCodec:
    """A delta is a chunk's text or, if it holds more, its fields. Metadata is kept once, for the whole."""

    def __init__(self, whole: GenerationCodec) -> None:
        self._whole = whole
        self._deltas: list[Json] = []
        self._metadata: dict[str, Any] = {}
        self._logprobs: list[Json] = []
        self._usage: UsageMetadata | None = None

    def record(self, chunk: ChatGenerationChunk, mark: Mark) -> Json:
        message = chunk.message
        if not isinstance(message, AIMessageChunk):
            raise Uncacheable("not an AI message")
        if metadata := {**(chunk.generation_info or {}), **message.response_metadata}:
            self._note(detached(metadata))
        if message.usage_metadata:
            self._usage = add_usage(self._usage, message.usage_metadata)
        if not self._deltas:  # on one chunk only, since adding chunks joins their strings
            message.response_metadata = {**message.response_metadata, MARK: mark}
        self._deltas.append(_delta(message))
        return self._deltas[-1]

    def reply(self) -> Reply:
        chunks = [_chunk(delta, {}) for delta in _joined(self._deltas)]
        if self._logprobs:
            self._metadata["logprobs"] = {"content": self._logprobs}
        end = AIMessageChunk(content="", response_metadata=self._metadata, usage_metadata=self._usage)
        end.chunk_position = "last"
        message = chunks[0] + [*chunks[1:], end] if chunks else end
        return self._whole.encode([ChatGenerationChunk(message=message)])

    def replay(self, value: Json, deltas: list[Json] | None, mark: Mark) -> Iterator[ChatGenerationChunk]:
        stored = value[0]["message"]
        ids, dialect = renewed_ids(stored), dict(stored.get("response_metadata", {}))
        message = self._whole.message(stored, ids)
        if deltas is None:
            deltas, dialect = [_as_delta(message)], message.response_metadata
        dialect = {key: dialect[key] for key in _DIALECT if key in dialect}
        return _replayed(with_ids(deltas, ids), dialect, message, mark)

    def _note(self, metadata: dict[str, Any]) -> None:
        self._logprobs += logprob_tokens(metadata.pop("logprobs", None))
        self._metadata |= {key: value for key, value in metadata.items() if value is not None}


def _replayed(
    deltas: list[Json], dialect: dict[str, Any], whole: AIMessage, mark: Mark
) -> Iterator[ChatGenerationChunk]:
    for number, delta in enumerate(deltas, 1):
        metadata = {**dialect, MARK: mark} if number == 1 else dict(dialect)
        if number < len(deltas):
            yield ChatGenerationChunk(message=_chunk(delta, metadata))
            continue
        rest = {key: value for key, value in whole.response_metadata.items() if key not in _DIALECT}
        last = _chunk(delta, rest | metadata)
        last.usage_metadata = whole.usage_metadata
        if "parsed" in whole.additional_kwargs:
            last.additional_kwargs["parsed"] = whole.additional_kwargs["parsed"]
        yield ChatGenerationChunk(message=last)


def _delta(message: AIMessageChunk) -> Json:
    more = {key: value for key, value in message.additional_kwargs.items() if key != "parsed"}
    if isinstance(message.content, str) and not (more or message.tool_call_chunks or message.chunk_position):
        return message.content
    parts = {"content": message.content, "additional_kwargs": more, "chunk_position": message.chunk_position}
    return copy.deepcopy({**parts, "tool_call_chunks": message.tool_call_chunks})  # callers edit chunks


def _as_delta(message: AIMessage) -> Json:
    calls = [
        {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"], "index": index}
        for index, call in enumerate(message.tool_calls)
    ]
    return {
        "content": message.content,
        "additional_kwargs": message.additional_kwargs,
        "tool_call_chunks": calls,
        "chunk_position": "last",
    }


def _chunk(delta: Json, metadata: dict[str, Any]) -> AIMessageChunk:
    fields = {"content": delta} if isinstance(delta, str) else delta
    return AIMessageChunk(**fields, response_metadata=metadata)


def _joined(deltas: list[Json]) -> Iterator[Json]:
    """Runs of plain text as one delta, which is far cheaper than merging their chunks."""
    for is_text, run in groupby(deltas, lambda delta: isinstance(delta, str)):
        parts = list(run)
        yield from ["".join(parts)] if is_text else copy.deepcopy(parts)
