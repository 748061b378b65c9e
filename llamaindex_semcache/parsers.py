"""Drops an answer that a selector, a program or a tool cannot parse, so that a retry reaches the model."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any
from weakref import ref

from llama_index.core.tools import BaseTool
from llama_index.core.types import BaseOutputParser
from pydantic import ValidationError

from llamaindex_semcache.replies import Response, blocks_of, snapshot, text_of
from semcache_core import SemanticCache

latest: ContextVar[tuple[ref[SemanticCache], Response] | None] = ContextVar("semcache_latest", default=None)


def note_failure(owner: object, arguments: Iterable[Any], error: BaseException | None) -> None:
    """A method of `owner` raised. The latest answer is to blame only if it is what `owner` was given."""
    if (answered := latest.get()) is None:
        return
    core, response = answered[0](), answered[1]
    if isinstance(owner, BaseOutputParser):
        text = text_of(snapshot(response)).strip()
        to_blame = any(isinstance(given, str) and given.strip() == text for given in arguments)
    elif isinstance(owner, BaseTool) and isinstance(error, ValidationError):
        calls = blocks_of(snapshot(response), "tool_call")
        to_blame = any(call["tool_name"] == owner.metadata.name for call in calls)
    else:
        return
    if to_blame and core and (entry_id := response.additional_kwargs["semcache"]["entry_id"]):
        latest.set(None)
        core.invalidate(entry=entry_id)
