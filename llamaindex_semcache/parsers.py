"""Drops an answer that a selector, a program or a tool cannot parse, so that a retry reaches the model."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any
from weakref import ref

from llama_index.core.base.llms.types import TextBlock, ToolCallBlock
from llama_index.core.tools import BaseTool
from llama_index.core.types import BaseOutputParser
from pydantic import ValidationError

from llamaindex_semcache.replies import Response, blocks_of
from semcache_core import SemanticCache

latest: ContextVar[tuple[ref[SemanticCache], Response] | None] = ContextVar("semcache_latest", default=None)


def note_failure(owner: object, arguments: Iterable[Any], error: BaseException | None) -> None:
    """A method of `owner` raised. The latest answer is to blame only if it is what `owner` was given."""
    if (answered := latest.get()) is None:
        return
    core, blocks = answered[0](), blocks_of(answered[1])
    if isinstance(owner, BaseOutputParser):
        text = "\n".join(block.text for block in blocks if isinstance(block, TextBlock)).strip()
        to_blame = any(isinstance(given, str) and given.strip() == text for given in arguments)
    elif isinstance(owner, BaseTool) and isinstance(error, ValidationError):
        to_blame = any(isinstance(b, ToolCallBlock) and b.tool_name == owner.metadata.name for b in blocks)
    else:
        return
    if to_blame and core and (entry_id := answered[1].additional_kwargs["semcache"]["entry_id"]):
        latest.set(None)
        core.invalidate(entry=entry_id)
