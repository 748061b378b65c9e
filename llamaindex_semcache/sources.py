"""Watches retrievers and response synthesizers, since the model is handed only their text."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from inspect import BoundArguments
from pathlib import PurePath
from typing import Any

from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import BaseNode, NodeWithScore
from llama_index_instrumentation import get_dispatcher

from llamaindex_semcache.parsers import note_failure
from semcache_core.process import Recent
from semcache_core.scope import Scope, current_scope


@dataclass(frozen=True, slots=True)
class Synthesis:
    """One question being answered from retrieved nodes, in one model call or many."""

    span: str
    question: str
    nodes: Sequence[BaseNode]
    credited: Sequence[BaseNode]
    """Further sources behind the nodes, such as those of sub-questions."""
    outer: "Synthesis | None"
    asked_in: Scope | None = None
    """The scope of a streaming query, whose model is called only when the stream is read."""


synthesis: ContextVar[Synthesis | None] = ContextVar("semcache_synthesis", default=None)
last_retrieved: ContextVar[Sequence[BaseNode]] = ContextVar("semcache_retrieved", default=())

unfollowed: Recent[str, list[Scope]] = Recent(10_000)
"""Questions given straight to a streaming `get_response`, whose stream cannot be made to carry a scope."""


@cache
def watch() -> None:
    get_dispatcher().add_span_handler(_Watcher())


class _Watcher(NullSpanHandler):
    """Spans open and close in the context of the call itself, for sync and async alike."""

    def span_enter(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, *_: Any, **__: Any
    ) -> None:
        given = bound_args.arguments
        if "nodes" in given and "query" in given and isinstance(instance, BaseSynthesizer):
            question = getattr(given["query"], "query_str", given["query"])
            nodes, credited = _bare(given["nodes"]), _bare(given.get("additional_source_nodes") or ())
            synthesis.set(Synthesis(id_, question, nodes, credited, synthesis.get()))

    def span_exit(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, result: Any = None, **_: Any
    ) -> None:
        if finished := _finish(id_):
            _follow(result, replace(finished, asked_in=current_scope()))
        elif isinstance(result, list) and isinstance(instance, BaseRetriever):
            last_retrieved.set(_bare(result))
        elif isinstance(result, Iterator | AsyncIterator) and isinstance(instance, BaseSynthesizer):
            _note_unfollowed(bound_args.arguments.get("query_str", ""))

    def span_drop(
        self, id_: str, bound_args: BoundArguments, instance: Any = None, err: Any = None, **_: Any
    ) -> None:
        _finish(id_)
        note_failure(instance, bound_args.arguments.values(), err)


def _bare(nodes: Iterable[NodeWithScore]) -> list[BaseNode]:
    return [scored.node for scored in nodes]


def _finish(span: str) -> Synthesis | None:
    current = synthesis.get()
    if current is None or current.span != span:
        return None
    synthesis.set(current.outer)
    return current


def _note_unfollowed(question: str) -> None:
    scope, earlier = current_scope(), unfollowed.get(question, [])
    if synthesis.get() is None and scope != Scope() and scope not in earlier:
        unfollowed.put(question, [*earlier[:1], scope])


def _follow(response: Any, finished: Synthesis) -> None:
    tokens = getattr(response, "response_gen", None)
    if isinstance(tokens, Generator):
        response.response_gen = _resumed(tokens, finished)
    elif isinstance(tokens, AsyncGenerator):
        response.response_gen = _aresumed(tokens, finished)


@contextmanager
def _within(resumed: Synthesis) -> Iterator[None]:
    token = synthesis.set(resumed)
    try:
        yield
    finally:
        synthesis.reset(token)


def _resumed(tokens: Generator[str, None, None], finished: Synthesis) -> Generator[str, None, None]:
    with closing(tokens):
        while True:
            with _within(finished):
                token = next(tokens, None)
            if token is None:
                return
            yield token


async def _aresumed(tokens: AsyncGenerator[str, None], finished: Synthesis) -> AsyncGenerator[str, None]:
    async with aclosing(tokens):
        while True:
            with _within(finished):
                token = await anext(tokens, None)
            if token is None:
                return
            yield token


def documents(nodes: Iterable[BaseNode]) -> dict[str, str]:
    """Every name by which a user may know the nodes' documents. A document's version is its hash."""
    versions: dict[str, str] = {}
    for node in nodes:
        # A file has no version: each of its pages may be a document with a hash of its own.
        for name in _file_names(node.metadata):
            versions.setdefault(name, "")
        source = node.source_node or node
        versions[source.node_id] = source.hash or ""
    return versions


def _file_names(metadata: dict[str, Any]) -> Iterator[str]:
    for key in ("file_name", "file_path"):
        if (path := metadata.get(key)) and isinstance(path, str | PurePath):
            yield from (str(path), PurePath(path).name, str(path).removeprefix(os.getcwd() + os.sep))  # noqa: PTH109
