"""A chat model around another, because `.stream()` never consults a LangChain cache."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, closing
from functools import partial
from typing import Any, NamedTuple, Self, cast
from uuid import UUID

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import (
    Runnable,
    RunnableAssign,
    RunnableBinding,
    RunnableBranch,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
    ensure_config,
)
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import Field

from langchain_semcache.call import METADATA_PREFIX, Call
from langchain_semcache.parsers import watch_parser
from langchain_semcache.replies import MARK, GenerationCodec, ResultCodec
from langchain_semcache.streams import ChunkCodec
from semcache_core import SemanticCache
from semcache_core.request import Request
from semcache_core.scope import Scope, current_scope

_MIRRORED = ("name", "verbose", "callbacks", "tags", "metadata", "output_version", "profile")


class _Origin(NamedTuple):
    """Who made a call. It is noted at once, since a stream may be read under another scope."""

    scope: Scope
    metadata: Mapping[str, Any] = {}
    chain_run: UUID | None = None


def _forwarded(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(self.inner, name)(*args, **kwargs)


def _on_binding(name: str) -> Any:
    return lambda self, *args, **kwargs: getattr(self.bind(), name)(*args, **kwargs)


def _noting_origin(owner: type, name: str) -> Any:
    """`owner`'s streaming method, run on a copy that knows who called it."""

    def method(self: Any, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return getattr(owner, name)(self._called_with(ensure_config(config)), input, config, **kwargs)

    return method


class CachedChatModel(BaseChatModel):
    """Made by `SemanticQdrantCache.wrap`. It calls the inner model beneath its callbacks and its cache."""

    inner: BaseChatModel = Field(exclude=True, repr=False)
    core: SemanticCache = Field(exclude=True, repr=False)
    bound_scope: Mapping[str, Any] = Field(exclude=True, repr=False)
    origin: _Origin | None = Field(None, exclude=True, repr=False)

    @classmethod
    def around(cls, model: BaseChatModel, core: SemanticCache, scope: Mapping[str, Any]) -> Self:
        bound = _as_metadata(scope)
        if isinstance(model, CachedChatModel):
            bound = {**model.bound_scope, **bound}
            model = model.inner
        mirrored = {name: getattr(model, name) for name in _MIRRORED}
        return cls(inner=model, core=core, bound_scope=bound, cache=False, **mirrored)

    stream = _noting_origin(BaseChatModel, "stream")
    astream = _noting_origin(BaseChatModel, "astream")
    stream_events = _noting_origin(BaseChatModel, "stream_events")
    astream_events = _noting_origin(BaseChatModel, "astream_events")

    def generate(self, messages: Any, stop: Any = None, callbacks: Any = None, **kwargs: Any) -> Any:
        model = self._called_with({"callbacks": callbacks, "metadata": kwargs.get("metadata")})
        return BaseChatModel.generate(model, messages, stop, callbacks, **kwargs)

    async def agenerate(self, messages: Any, stop: Any = None, callbacks: Any = None, **kwargs: Any) -> Any:
        model = self._called_with({"callbacks": callbacks, "metadata": kwargs.get("metadata")})
        return await BaseChatModel.agenerate(model, messages, stop, callbacks, **kwargs)

    def bind(self, **kwargs: Any) -> Any:
        return _Binding(bound=self, kwargs=kwargs)

    with_config = _on_binding("with_config")
    with_types = _on_binding("with_types")
    with_listeners = _on_binding("with_listeners")

    def bind_tools(self, *args: Any, **kwargs: Any) -> Any:
        return with_models(self.inner.bind_tools(*args, **kwargs), self._around)

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Any:
        return with_models(self.inner.with_structured_output(*args, **kwargs), self._around)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Settings such as `temperature` go to a copy of the inner model."""
        own = {name: value for name, value in (update or {}).items() if name in type(self).model_fields}
        if rest := {name: value for name, value in (update or {}).items() if name not in own}:
            own["inner"] = self.inner.model_copy(update=rest)
        return super().model_copy(update=own, deep=deep)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(self.inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in type(self).model_fields:
            super().__setattr__(name, value)
        else:
            setattr(self.inner, name, value)

    get_token_ids = _forwarded("get_token_ids")
    get_num_tokens = _forwarded("get_num_tokens")
    get_num_tokens_from_messages = _forwarded("get_num_tokens_from_messages")
    _get_invocation_params = _forwarded("_get_invocation_params")
    _get_ls_params = _forwarded("_get_ls_params")
    _combine_llm_outputs = _forwarded("_combine_llm_outputs")
    _requires_finish_signal = _forwarded("_requires_finish_signal")
    _should_stream = _forwarded("_should_stream")
    _should_use_protocol_streaming = _forwarded("_should_use_protocol_streaming")

    @property
    def _llm_type(self) -> str:
        return self.inner._llm_type

    @property
    def _identifying_params(self) -> Mapping[str, Any]:
        return self.inner._identifying_params

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        request, codec = self._translate(messages, stop, kwargs)
        ask = _asking(self.inner._generate, messages, stop, run_manager, kwargs)
        result, lookup = self.core.calls.call(request, partial(self._limited, ask), ResultCodec(codec))
        self._watch(lookup.mark())
        return result

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        request, codec = self._translate(messages, stop, kwargs)
        ask = _asking(self.inner._agenerate, messages, stop, run_manager, kwargs)
        result, lookup = await self.core.calls.acall(
            request, partial(self._alimited, ask), ResultCodec(codec)
        )
        self._watch(lookup.mark())
        return result

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        request, codec = self._translate(messages, stop, kwargs, streams=True)
        ask = _asking(self.inner._stream, messages, stop, run_manager, kwargs)
        with closing(
            self.core.calls.stream(request, partial(self._limited, ask), ChunkCodec(codec))
        ) as chunks:
            yield from map(self._watching, chunks)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        request, codec = self._translate(messages, stop, kwargs, streams=True)
        ask = _asking(self.inner._astream, messages, stop, run_manager, kwargs)
        chunks = self.core.calls.astream(request, partial(self._alimited, ask), ChunkCodec(codec))
        async with aclosing(chunks):
            async for chunk in chunks:
                yield self._watching(chunk)

    def _translate(
        self, messages: list[BaseMessage], stop: Any, arguments: dict[str, Any], streams: bool = False
    ) -> tuple[Request, GenerationCodec]:
        origin, codec = self.origin or _Origin(current_scope()), GenerationCodec(chat=True)
        metadata = {**(self.metadata or {}), **origin.metadata, **self.bound_scope}
        call = Call(self.inner, messages, stop, arguments, metadata, origin.scope)
        request = self.core.calls.describe(call.request, codec)
        request.may_run_late |= streams and origin.chain_run is not None
        return request, codec

    def _limited(self, ask: Callable[[], Any]) -> Any:
        if self.inner.rate_limiter:
            self.inner.rate_limiter.acquire(blocking=True)
        return ask()

    async def _alimited(self, ask: Callable[[], Any]) -> Any:
        if self.inner.rate_limiter:
            await self.inner.rate_limiter.aacquire(blocking=True)
        answer = ask()
        return await answer if inspect.isawaitable(answer) else answer

    def _watch(self, mark: Mapping[str, Any]) -> None:
        watch_parser(self.core, self.origin and self.origin.chain_run, mark["entry_id"])

    def _watching(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        if mark := chunk.message.response_metadata.get(MARK):
            self._watch(mark)
        return chunk

    def _called_with(self, config: Mapping[str, Any]) -> Self:
        callbacks, before = config.get("callbacks"), self.origin or _Origin(current_scope())
        metadata = {**getattr(callbacks, "inheritable_metadata", {}), **(config.get("metadata") or {})}
        self._serialized  # noqa: B018 - memoised here, so that no copy works it out again
        model = self.__copy__()
        vars(model)["origin"] = _Origin(before.scope, metadata, getattr(callbacks, "parent_run_id", None))
        return model

    def _around(self, model: BaseChatModel) -> Self:
        return self if model is self.inner else self.model_copy(update={"inner": model})


class _Binding(RunnableBinding[Any, Any]):
    """LangChain's own binding does not reach the model until its stream is read."""

    stream = _noting_origin(RunnableBinding, "stream")
    astream = _noting_origin(RunnableBinding, "astream")
    stream_events = _noting_origin(RunnableBinding, "stream_events")
    astream_events = _noting_origin(RunnableBinding, "astream_events")

    def _called_with(self, config: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"bound": cast(CachedChatModel, self.bound)._called_with(config)})


_PARTS: dict[type, tuple[str, ...]] = {
    RunnableBindingBase: ("bound",),
    RunnableSequence: ("first", "middle", "last"),
    RunnableParallel: ("steps__",),
    RunnableWithFallbacks: ("runnable", "fallbacks"),
    RunnableAssign: ("mapper",),
    RunnableBranch: ("branches", "default"),
}


def with_models(part: Any, replace: Callable[[BaseChatModel], CachedChatModel]) -> Any:
    """A copy of a runnable with each chat model in it replaced, or the runnable itself if it has none."""
    if isinstance(part, BaseChatModel):
        return replace(part)
    if isinstance(part, list | tuple | dict):
        old = part if isinstance(part, dict) else dict(enumerate(part))
        new = {key: with_models(item, replace) for key, item in old.items()}
        if all(new[key] is old[key] for key in old):
            return part
        return new if isinstance(part, dict) else type(part)(new.values())
    names = next((names for kind, names in _PARTS.items() if isinstance(part, kind)), ())
    old = {name: getattr(part, name) for name in names}
    if (new := with_models(old, replace)) is old:
        return part
    if isinstance(part, RunnableBinding) and isinstance(new["bound"], CachedChatModel):
        return _Binding(**{**vars(part), **new})
    return part.model_copy(update=new)


def cached(model: Runnable[Any, Any], core: SemanticCache, scope: Mapping[str, Any]) -> Runnable[Any, Any]:
    copy: Runnable[Any, Any] = with_models(model, lambda inner: CachedChatModel.around(inner, core, scope))
    return copy


def scoped(wrapped: Runnable[Any, Any], scope: Mapping[str, Any]) -> Runnable[Any, Any]:
    """A chain's functions may call models that could not be wrapped, and the global cache serves those."""
    metadata = _as_metadata(scope)
    if not metadata or isinstance(wrapped, CachedChatModel | _Binding):
        return wrapped
    return RunnableBinding(bound=wrapped, config_factories=[lambda _: {"metadata": metadata}])


def _as_metadata(scope: Mapping[str, Any]) -> dict[str, Any]:
    return {METADATA_PREFIX + name: value for name, value in scope.items() if value is not None}


def _asking(
    method: Callable[..., Any], messages: object, stop: object, run_manager: object, kwargs: dict[str, Any]
) -> Callable[[], Any]:
    def ask() -> Any:
        takes_manager = run_manager and "run_manager" in inspect.signature(method).parameters
        return method(
            messages, stop=stop, **({"run_manager": run_manager} if takes_manager else {}), **kwargs
        )

    return ask
