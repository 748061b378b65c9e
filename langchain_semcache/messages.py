"""Reduces messages to what the model reads of them: no ids, usage, metadata or artifacts."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from semcache_core.errors import Uncacheable
from semcache_core.request import Turn
from semcache_core.translation.answers import CallNumbers, with_ids

_TOOL_CALL_BLOCKS = frozenset({"tool_call", "tool_call_chunk", "tool_use", "function_call"})
_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "function": "tool"}
_LOCATION_KEYS = frozenset({"url", "image_url", "video_url", "file_url", "file_uri", "path"})
_UNREAD_BLOCK_KEYS = frozenset({"type", "text", "id", "index", "cache_control"})


def turns(messages: Sequence[BaseMessage]) -> list[Turn]:
    numbers = CallNumbers()
    # Not `isinstance`, which is slow to say no for pydantic's classes.
    return [(_reply if AIMessage in type(m).__mro__ else _turn)(m, numbers) for m in messages]


def leading_texts(messages: Sequence[BaseMessage]) -> list[Turn]:
    """A turn's text is its last block's. Those before it may be instructions, such as "Translate this:"."""
    leading: list[Turn] = []
    for message in messages:
        if isinstance(message.content, list) and (
            message is messages[-1] or isinstance(message, SystemMessage)
        ):
            texts = [text for text in map(_text_of, message.content) if text is not None]
            leading += [Turn("system", text) for text in texts[:-1]]
    return leading


def _turn(message: BaseMessage, numbers: CallNumbers) -> Turn:
    fields = vars(message)
    if (
        fields["type"] == "human"
        and _is_plain(message)
        and not (message.additional_kwargs or "role" in fields)
    ):
        return Turn("user", fields["content"])
    role = fields.get("role") or fields["type"].removesuffix("MessageChunk").lower()
    text, blocks = _split(message.content)
    extra = {
        "blocks": blocks,
        "name": message.name,
        "role": role in ("developer", "function") and role,
        "tool_call_id": fields.get("tool_call_id"),
        "failed": fields.get("status") == "error",
        "more": message.additional_kwargs,
    }
    return Turn(_ROLES.get(role, role), text, _said(extra, numbers))


def _reply(message: Any, numbers: CallNumbers) -> Turn:
    """A reply is the same turn whether it was streamed, returned whole or served from the cache."""
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if _is_plain(message) and not (calls or any(message.additional_kwargs.values())):
        return Turn("assistant", message.content)
    for call in calls:
        numbers.number(call["id"])
    repeated = ("parsed", "tool_calls") if calls else ("parsed",)
    blocks = [
        {key: value for key, value in _without_minted_id(block).items() if key != "index"}
        for block in (message.content if isinstance(message.content, list) else ())
        if _text_of(block) is None and not (calls and block.get("type") in _TOOL_CALL_BLOCKS)
    ]
    extra = {
        "blocks": blocks,
        "name": message.name,
        "calls": [{"id": call["id"], "name": call["name"], "args": call["args"]} for call in calls],
        "more": {k: v for k, v in message.additional_kwargs.items() if v and k not in repeated},
    }
    return Turn("assistant", str(message.text), _said(extra, numbers))


def _is_plain(message: BaseMessage) -> bool:
    """Most of a long history is, and needs none of the work on blocks and ids."""
    return isinstance(message.content, str) and not message.name


def _said(extra: dict[str, Any], numbers: CallNumbers) -> object:
    return with_ids({key: value for key, value in extra.items() if value}, numbers) or None


def _split(content: str | list[Any]) -> tuple[str, list[Any]]:
    """The last text, and the blocks around it with None in its place."""
    if isinstance(content, str):
        return content, []
    _refuse_links(content)
    text, blocks = "", list(map(_without_minted_id, content))
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        if (found := _text_of(block)) is not None:
            rest = {} if isinstance(block, str) else {k: block[k] for k in block.keys() - _UNREAD_BLOCK_KEYS}
            text, blocks[index] = found, rest or None
            break
    return text, [] if blocks == [None] else blocks


def _without_minted_id(block: Any) -> Any:
    """LangChain gives each new block a random id. Any other id may name a file."""
    if isinstance(block, dict) and str(block.get("id")).startswith("lc_"):
        return {key: value for key, value in block.items() if key != "id"}
    return block


def _text_of(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    text = block.get("text") if block.get("type") == "text" else None
    return text if isinstance(text, str) else None


def _refuse_links(value: object) -> None:
    """What a URL or a path holds can change while the request stays the same. A citation is not fetched."""
    if isinstance(value, list):
        for item in value:
            _refuse_links(item)
    elif isinstance(value, dict) and _text_of(value) is None:
        for key, item in value.items():
            if key in _LOCATION_KEYS and isinstance(item, str) and not item.startswith("data:"):
                raise Uncacheable("attachment given by URL")
            _refuse_links(item)
