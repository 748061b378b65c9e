"""Translates LlamaIndex's messages into the core's system prompt, history and closing message."""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from llama_index.core.base.llms.types import ChatMessage, TextBlock, ToolCallBlock
from pydantic import BaseModel

from semcache_core.errors import Uncacheable
from semcache_core.request import Request, Turn
from semcache_core.translation.answers import CallNumbers, at, with_ids

BOOKKEEPING = frozenset({"semcache", "usage", "prompt_tokens", "completion_tokens", "total_tokens"})
"""Keys of `additional_kwargs` that describe one call rather than its answer."""

_ACTION = re.compile(r"^\s?Action(?: Input)?:", re.MULTILINE)
_ROLES = {"system": "system", "developer": "system", "user": "user", "tool": "tool", "function": "tool"}


def conversation(messages: Sequence[ChatMessage]) -> Request:
    call_numbers = CallNumbers()
    turns: list[Turn] = []
    for message in messages:
        turn = _turn(message, call_numbers)
        if turn.role == "user" and _follows_tool_call(turns):
            turn = turn._replace(role="tool", extra=[turn.extra, "as user"])
        turns.append(turn)
    request = Request(format="llamaindex chat")
    if turns and turns[0].role == "system" and turns[0].text and turns[0].extra is None:
        request.system = turns.pop(0).text
    if turns and turns[-1].role == "user":
        _, request.message, request.context = turns.pop()
    request.history = turns
    return request


def calls_tool_in_text(text: str) -> bool:
    """As the ReAct and CodeAct agents do. They send the result back as a user message."""
    return "<execute>" in text or ("Action" in text and bool(_ACTION.search(text)))  # the search is slow


def _follows_tool_call(turns: Sequence[Turn]) -> bool:
    return bool(turns and turns[-1].role == "assistant" and calls_tool_in_text(turns[-1].text))


def _turn(message: ChatMessage, call_numbers: CallNumbers) -> Turn:
    given_role, blocks = message.role.value, message.blocks
    role = _ROLES.get(given_role, "assistant")
    if (
        len(blocks) == 1
        and type(blocks[0]) is TextBlock
        and role == given_role
        and not message.additional_kwargs
    ):
        return Turn(role, blocks[0].text)  # most of a long history
    # A streamed reply has an empty text block where a plain one has none.
    blocks = [block for block in blocks if not isinstance(block, TextBlock) or block.text]
    texts = [block.text for block in blocks if isinstance(block, TextBlock)]
    extra: dict[str, object] = {}
    if role != given_role:
        extra["role"] = given_role
    if len(blocks) > min(len(texts), 1):
        extra["blocks"] = [_block(block, call_numbers) for block in blocks]
        extra["breaks"] = [len(text) for text in texts[:-1]]
    if arguments := _arguments(message, call_numbers):
        extra["arguments"] = arguments
    return Turn(role, "\n".join(texts), extra or None)


def _block(block: Any, call_numbers: CallNumbers) -> object:
    if isinstance(block, TextBlock):
        return "text"
    if isinstance(block, ToolCallBlock):
        return [call_numbers.number(block.tool_call_id), block.tool_name, block.tool_kwargs]
    return _content(block)


def _content(value: Any) -> object:
    """A block with its media by content: a path or a URL may hold something else tomorrow."""
    if isinstance(value, list):
        return [_content(item) for item in value]
    if isinstance(value, BytesIO):
        return value.getvalue()
    if not hasattr(value, "block_type"):
        return value
    fields = {name: _content(item) for name, item in value if item is not None and name != "num_tokens"}
    if "url" in fields:
        fields["url"] = url = str(fields["url"])
        if not url.startswith("data:"):
            raise Uncacheable("remote attachment")
    if "path" in fields:
        try:
            fields["path"] = Path(str(fields["path"])).read_bytes()
        except OSError:
            raise Uncacheable("unreadable attachment") from None
    return fields


def _arguments(message: ChatMessage, call_numbers: CallNumbers) -> object:
    """The message's `additional_kwargs`, with tool calls numbered, since every run gives them new ids."""
    arguments = {name: value for name, value in message.additional_kwargs.items() if name not in BOOKKEEPING}
    calls = arguments.pop("tool_calls", None)
    if calls and not any(isinstance(block, ToolCallBlock) for block in message.blocks):
        arguments["tool_calls"] = [c.model_dump() if isinstance(c, BaseModel) else c for c in calls]
        for id_ in filter(None, (at(call, "id") for call in calls)):
            call_numbers.number(id_)
    return with_ids(arguments, call_numbers)
