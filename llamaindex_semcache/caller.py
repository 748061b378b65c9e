"""Takes one call of a LlamaIndex model through the cache."""

import json
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from weakref import ref

from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    CompletionResponse,
    CompletionResponseAsyncGen,
    CompletionResponseGen,
)
from llama_index.core.llms import LLM

from llamaindex_semcache.identity import ModelIdentity, resolve, stated_settings
from llamaindex_semcache.messages import conversation
from llamaindex_semcache.parsers import latest
from llamaindex_semcache.prompts import Occasion
from llamaindex_semcache.replies import Parse, ResponseCodec
from llamaindex_semcache.streams import ChunkCodec
from semcache_core import SemanticCache
from semcache_core.errors import Uncacheable
from semcache_core.request import Request
from semcache_core.scope import Scope
from semcache_core.translation.answers import asks_for_json, searches_web


@dataclass(frozen=True, slots=True)
class Binding:
    """A model, and the cache and scope that it was wrapped with."""

    llm: LLM
    identity: str | None
    core: SemanticCache
    scope: Scope | None


@dataclass(slots=True)
class Caller:
    """The eight basic methods of a model, cached."""

    binding: Binding
    occasion: Occasion
    parse: Parse | None = None
    in_schema: bool = False

    def stand_in(self) -> LLM:
        """A copy of the model whose basic methods are these.

        Its `predict` and `structured_predict` are its own, so they build the very request they always do.
        """
        resolve(self.binding.llm)  # or every copy would ask again
        copy = self.binding.llm.model_copy()
        vars(copy).update({name: getattr(self, name) for name in _BASIC_METHODS})
        return copy

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return cast(ChatResponse, self._call("chat", messages, kwargs))

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return cast(CompletionResponse, self._call("complete", prompt, _with(formatted, kwargs)))

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return cast(ChatResponse, await self._acall("achat", messages, kwargs))

    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return cast(CompletionResponse, await self._acall("acomplete", prompt, _with(formatted, kwargs)))

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        return self._stream("stream_chat", list(messages), kwargs)

    def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponseGen:
        return self._stream("stream_complete", prompt, _with(formatted, kwargs))

    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseAsyncGen:
        return self._astream("astream_chat", list(messages), kwargs)

    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseAsyncGen:
        return self._astream("astream_complete", prompt, _with(formatted, kwargs))

    def request(self, prompt: Any, arguments: Mapping[str, Any]) -> Request:
        binding = self.binding
        if isinstance(prompt, str):
            request = Request(message=prompt, format="llamaindex completion")
        else:
            request = conversation(prompt)
        given = ModelIdentity.of(binding.llm, binding.identity).settings(arguments)
        if given.is_stateful:
            raise Uncacheable("stateful model")
        given.add_to(request)
        if given.parameters.get("system_prompt") == request.system:  # leave it to `ignore_system_prompt`
            request.parameters = {**given.parameters, "system_prompt": True}
        self.occasion.annotate(request, binding.scope, binding.core.options.extract_question is not None)
        return request

    def _call(self, method: str, prompt: Any, arguments: dict[str, Any]) -> Any:
        return self._noted(self.binding.core.calls.call(*self._prepared(method, prompt, arguments))[0])

    async def _acall(self, method: str, prompt: Any, arguments: dict[str, Any]) -> Any:
        response, _ = await self.binding.core.calls.acall(*self._prepared(method, prompt, arguments))
        return self._noted(response)

    def _noted(self, response: Any) -> Any:
        latest.set((ref(self.binding.core), response))
        return response

    # A stream reads the model's settings when it starts, as the model itself does.

    def _stream(self, method: str, prompt: Any, arguments: dict[str, Any]) -> Generator[Any, None, None]:
        yield from self.binding.core.calls.stream(*self._prepared(method, prompt, arguments))

    async def _astream(
        self, method: str, prompt: Any, arguments: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        async with aclosing(
            self.binding.core.calls.astream(*self._prepared(method, prompt, arguments))
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    def _prepared(self, method: str, prompt: Any, arguments: dict[str, Any]) -> tuple[Request, Any, Any]:
        binding = self.binding
        latest.set(None)
        request = binding.core.calls.describe(self.request, prompt, arguments)
        ask = partial(getattr(binding.llm, method), prompt, **arguments)
        stated = stated_settings(binding.llm, arguments)
        in_json, web_search = any(map(asks_for_json, stated)), any(map(searches_web, stated))
        parse = self.parse or (json.loads if in_json else None)
        codec = ResponseCodec(method.endswith("chat"), self.in_schema or in_json, parse, web_search)
        if "stream" in method:
            return request, ask, ChunkCodec(codec, ModelIdentity.integrates(binding.llm))
        return request, ask, codec


_BASIC_METHODS = [
    a + stream + verb for a in ("", "a") for stream in ("", "stream_") for verb in ("chat", "complete")
]


def _with(formatted: bool, arguments: dict[str, Any]) -> dict[str, Any]:
    # Not every custom model takes `formatted`.
    return {**arguments, "formatted": True} if formatted else arguments
