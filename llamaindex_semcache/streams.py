"""Records and replays LlamaIndex's streams, whose chunks each repeat the whole answer so far."""

from collections.abc import Iterator
from typing import Any

from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)

from llamaindex_semcache.raw import Report
from llamaindex_semcache.replies import Response, ResponseCodec, blocks_of, snapshot, text_of
from semcache_core.errors import Uncacheable
from semcache_core.reply import Json, Mark, Reply


class ChunkCodec:
    """A chunk is noted as its text, or as [text, thinking, how far each tool call's arguments have come]."""

    def __init__(self, whole: ResponseCodec, owes_reason: bool) -> None:
        self._whole = whole
        self._report = Report(owes_reason)
        self._texts: list[str] = []
        self._most_calls = 0
        self._last: Json = None

    def record(self, chunk: Response, mark: Mark) -> Json:
        self._whole.mark(chunk, mark)
        self._report.read(chunk.raw, chunk.additional_kwargs)
        if self._report.logprob is not None:  # only `raw` has them, so a plain call could not be served
            raise Uncacheable("streamed logprobs")
        self._last = snapshot(chunk)  # its reader may edit it before the stream is known to have ended
        self._texts.append(chunk.delta or "")
        thinking = chunk.additional_kwargs.get("thinking_delta")
        progress = [len(call["tool_kwargs"]) for call in blocks_of(self._last, "tool_call")]
        self._most_calls = max(self._most_calls, len(progress))
        return [chunk.delta, thinking, progress] if thinking or progress else chunk.delta

    def reply(self) -> Reply:
        if (said := self._last) is None:
            raise Uncacheable("empty")
        streamed, final = "".join(self._texts), "".join(block["text"] for block in blocks_of(said, "text"))
        if len(blocks_of(said, "tool_call")) < self._most_calls:
            raise Uncacheable("inconsistent stream")
        if streamed and streamed.strip() != final.strip():
            # The last chunk of some models lags behind their deltas, or holds only its own.
            if not (streamed.startswith(final) or streamed.endswith(final)):
                raise Uncacheable("inconsistent stream")
            others = [block for block in said["blocks"] if block["block_type"] != "text"]
            said["blocks"] = [*others, {"block_type": "text", "text": streamed}]
        return self._whole.reply(said, self._report)

    def replay(self, value: Json, deltas: list[Json] | None, mark: Mark) -> Iterator[Response]:
        whole = self._whole.decode(value, mark)  # now, so that a failure is a miss
        return _chunks(whole, deltas or [_all_at_once(value)], mark)


def _all_at_once(value: Json) -> Json:
    return [text_of(value), "".join(block["content"] or "" for block in blocks_of(value, "thinking")), []]


def _chunks(whole: Response, deltas: list[Json], mark: Mark) -> Iterator[Response]:
    text = thought = ""
    final = whole.message.blocks if isinstance(whole, ChatResponse) else ()
    calls = [block for block in final if isinstance(block, ToolCallBlock)]
    for number, noted in enumerate(deltas, 1):
        delta, thinking, progress = noted if isinstance(noted, list) else (noted, None, [])
        text, thought = text + (delta or ""), thought + (thinking or "")
        chunk: Response
        if number == len(deltas):
            chunk = whole
        elif isinstance(whole, CompletionResponse):
            chunk = CompletionResponse(text=text)
        else:
            blocks: list[Any] = [ThinkingBlock(content=thought)] if thought else []
            blocks += [TextBlock(text=text), *map(_begun, calls, progress)]
            chunk = ChatResponse(message=ChatMessage(role=whole.message.role, blocks=blocks))
            if sdk_calls := whole.message.additional_kwargs.get("tool_calls", [])[: len(progress)]:
                chunk.message.additional_kwargs["tool_calls"] = sdk_calls
        chunk.delta = delta
        chunk.additional_kwargs["semcache"] = mark
        if thinking:
            chunk.additional_kwargs["thinking_delta"] = thinking
        yield chunk


def _begun(call: ToolCallBlock, length: int) -> ToolCallBlock:
    arguments = call.tool_kwargs
    so_far = arguments[:length] if isinstance(arguments, str) else dict(list(arguments.items())[:length])
    return call.model_copy(update={"tool_kwargs": so_far or {}})
