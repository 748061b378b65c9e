"""Drops an answer that the chain's output parser rejects, so that a retry reaches the model."""

from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID
from weakref import ref

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.tracers.context import register_configure_hook
from pydantic import ValidationError

from semcache_core import SemanticCache
from semcache_core.process import Recent

_latest: "Recent[UUID | None, tuple[ref[SemanticCache], str]]" = Recent(10_000)
"""The entry behind the last answer in each recent chain run."""


def watch_parser(core: SemanticCache, chain_run: UUID | None, entry_id: str | None) -> None:
    if chain_run and entry_id:
        _latest.put(chain_run, (ref(core), entry_id))


class _Rejections(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_custom_event = True

    def on_chain_end(
        self, outputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        # The model may lie deeper than its parser, as in `model.with_retry() | parser`.
        if (latest := _latest.pop(run_id, None)) and parent_run_id:
            _latest.put(parent_run_id, latest)

    def on_chain_error(
        self, error: BaseException, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        if isinstance(error, OutputParserException | ValidationError):
            latest = _latest.pop(run_id, None) or _latest.pop(parent_run_id, None)
            if latest and (core := latest[0]()):
                core.invalidate(entry=latest[1])


@cache
def listen() -> None:
    """A parser's run does not inherit the model's callbacks, so this one has to be global."""
    register_configure_hook(ContextVar("semcache_rejections", default=_Rejections()), inheritable=False)  # noqa: B039
