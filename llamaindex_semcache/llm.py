"""The wrapper that applications use in place of their model."""

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self, cast

from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    CompletionResponse,
    CompletionResponseAsyncGen,
    CompletionResponseGen,
    LLMMetadata,
)
from llama_index.core.llms import LLM
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.types import Model, TokenAsyncGen, TokenGen
from pydantic import PrivateAttr, computed_field

from llamaindex_semcache import sources
from llamaindex_semcache.caller import Binding, Caller
from llamaindex_semcache.identity import model_name
from llamaindex_semcache.prompts import Occasion
from llamaindex_semcache.structured import Prediction
from semcache_core import OptionError, SemanticCache
from semcache_core.options import Options, check_threshold
from semcache_core.scope import Scope
from semcache_core.translation.delegation import of_core

Arguments = dict[str, Any] | None


class CachedLLM(FunctionCallingLLM):
    """Any LlamaIndex model, answering from `core` where it can.

    `identity` names a custom model whose state cannot be read. Other keywords, such as `tenant`, are those
    of `scope`, and hold for every call.
    """

    # Private, because LlamaIndex prints and serialises fields, and the model's fields hold its API key.
    _binding: Binding = PrivateAttr()

    def __init__(
        self, llm: LLM, core: SemanticCache | None = None, *, identity: str | None = None, **scope: Any
    ) -> None:
        _check(llm, core, scope)
        bound = Scope().nested(**scope) if scope else None
        super().__init__(**{name: getattr(llm, name) for name in LLM.model_fields})
        self._binding = Binding(llm, identity, core or SemanticCache(), bound)
        sources.watch()

    @classmethod
    def class_name(cls) -> str:
        return "CachedLLM"

    @property
    def core(self) -> SemanticCache:
        return self._binding.core

    @property
    def llm(self) -> LLM:
        return self._binding.llm

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wraps(self) -> str:
        """Tells dumps of two wrappers apart. Ingestion pipelines key their own cache on those."""
        return model_name(self.llm)

    @property
    def metadata(self) -> LLMMetadata:
        return self.llm.metadata

    # The model's interface. Nothing here fires callbacks: on a miss the model does, once.

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return self._caller().chat(messages, **kwargs)

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return self._caller().complete(prompt, formatted, **kwargs)

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        return self._caller().stream_chat(messages, **kwargs)

    def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponseGen:
        return self._caller().stream_complete(prompt, formatted, **kwargs)

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await self._caller().achat(messages, **kwargs)

    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return await self._caller().acomplete(prompt, formatted, **kwargs)

    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseAsyncGen:
        return await self._caller().astream_chat(messages, **kwargs)

    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseAsyncGen:
        return await self._caller().astream_complete(prompt, formatted, **kwargs)

    def predict(self, prompt: BasePromptTemplate, **prompt_args: Any) -> str:
        return self._stand_in(prompt, prompt_args).predict(prompt, **prompt_args)

    async def apredict(self, prompt: BasePromptTemplate, **prompt_args: Any) -> str:
        return await self._stand_in(prompt, prompt_args).apredict(prompt, **prompt_args)

    def stream(self, prompt: BasePromptTemplate, **prompt_args: Any) -> TokenGen:
        return self._stand_in(prompt, prompt_args).stream(prompt, **prompt_args)

    async def astream(self, prompt: BasePromptTemplate, **prompt_args: Any) -> TokenAsyncGen:
        return await self._stand_in(prompt, prompt_args).astream(prompt, **prompt_args)

    def structured_predict(
        self, output_cls: type[Model], prompt: Any, llm_kwargs: Arguments = None, **prompt_args: Any
    ) -> Model:
        return cast(Model, Prediction(self._binding, output_cls, prompt, llm_kwargs, prompt_args).call())

    async def astructured_predict(
        self, output_cls: type[Model], prompt: Any, llm_kwargs: Arguments = None, **prompt_args: Any
    ) -> Model:
        return cast(
            Model, await Prediction(self._binding, output_cls, prompt, llm_kwargs, prompt_args).acall()
        )

    def stream_structured_predict(
        self, output_cls: type[Model], prompt: Any, llm_kwargs: Arguments = None, **prompt_args: Any
    ) -> Any:
        prediction = Prediction(self._binding, output_cls, prompt, llm_kwargs, prompt_args)
        return prediction.on_stand_in("stream_structured_predict")

    async def astream_structured_predict(
        self, output_cls: type[Model], prompt: Any, llm_kwargs: Arguments = None, **prompt_args: Any
    ) -> Any:
        prediction = Prediction(self._binding, output_cls, prompt, llm_kwargs, prompt_args)
        return await prediction.on_stand_in("astream_structured_predict")

    def get_tool_calls_from_response(
        self, response: ChatResponse, error_on_no_tool_call: bool = True, **kwargs: Any
    ) -> list[ToolSelection]:
        if not (error_on_no_tool_call or isinstance(self.llm, FunctionCallingLLM)):
            return []
        return self._tool_model().get_tool_calls_from_response(response, error_on_no_tool_call, **kwargs)

    def _prepare_chat_with_tools(  # type: ignore[override]
        self, tools: Sequence[Any], *, tool_required: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        # LlamaIndex looks for `tool_required` in this signature.
        return self._tool_model()._prepare_chat_with_tools_compat(
            tools, tool_required=tool_required, **kwargs
        )

    def _validate_chat_with_tools_response(self, *args: Any, **kwargs: Any) -> ChatResponse:
        return self._tool_model()._validate_chat_with_tools_response(*args, **kwargs)

    def _extend_messages(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        return self.llm._extend_messages(messages)

    def _extend_prompt(self, formatted_prompt: str) -> str:
        return self.llm._extend_prompt(formatted_prompt)

    def _tool_model(self) -> FunctionCallingLLM:
        if not isinstance(llm := self.llm, FunctionCallingLLM):
            raise NotImplementedError(f"{type(llm).__name__} does not call tools")
        return llm

    def _caller(self) -> Caller:
        return Caller(self._binding, Occasion())

    def _stand_in(self, prompt: BasePromptTemplate, variables: dict[str, Any]) -> LLM:
        parser = self.llm.output_parser
        occasion = Occasion({**prompt.kwargs, **variables})
        return Caller(self._binding, occasion, parser.parse if parser else None).stand_in()

    # The cache's interface

    def warm(
        self,
        pairs: Iterable[tuple[str, str]] | Mapping[str, str],
        ask: Callable[[str], object] | None = None,
        **scope: Any,
    ) -> int:
        """Store answers without calling the model, and return how many.

        `ask` asks as the application does, such as `engine.query`. By default, `chat` and `complete`.
        """
        if ask is None:
            pairs = dict(pairs)
            self.core.warm(lambda question: self.chat([ChatMessage(question)]), pairs, **scope)
        return self.core.warm(ask or self.complete, pairs, **scope)

    scope = of_core(SemanticCache.scope)  # type: ignore[arg-type]
    explain = of_core(SemanticCache.explain)
    invalidate = of_core(SemanticCache.invalidate)
    feedback = of_core(SemanticCache.feedback)
    stats = of_core(SemanticCache.stats)
    flush = of_core(SemanticCache.flush)
    clear = of_core(SemanticCache.clear)
    close = of_core(SemanticCache.close)

    # Standing in for the model as an object

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(self._binding.llm, name)

    def __setattr__(self, name: str, value: Any) -> None:
        # `Settings` and the engines assign their callback manager to the wrapper.
        if not name.startswith("_"):
            setattr(self.llm, name, value)
        if name.startswith("_") or name in LLM.model_fields:
            super().__setattr__(name, value)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = self.__copy__()
        for name, value in (update or {}).items():
            setattr(copy, name, value)
        return copy

    def __copy__(self) -> Self:
        """A wrapper around a copy of the model, sharing its clients and the cache."""
        copy = super().__copy__()
        copy._binding = replace(self._binding, llm=self.llm.model_copy())
        return copy

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.__copy__()

    def __getstate__(self) -> NoReturn:
        raise pickle.PicklingError(
            "a CachedLLM holds an open cache and an API key: build one in each process"
        )


def _check(llm: object, core: object, scope: Mapping[str, Any]) -> None:
    if isinstance(llm, StructuredLLM):
        raise OptionError("wrap the model first: CachedLLM(llm).as_structured_llm(...)")
    if isinstance(llm, CachedLLM):
        raise OptionError("this model is cached already: wrap its .llm instead")
    if not isinstance(llm, LLM):
        raise OptionError(f"CachedLLM wraps a LlamaIndex LLM, not {type(llm).__name__}")
    if not isinstance(core, SemanticCache | None):
        raise OptionError(f"core must be a SemanticCache, not {type(core).__name__}")
    if misplaced := scope.keys() & {*Options.model_fields, "settings"} - set(Scope.__slots__):
        name = min(misplaced)
        raise OptionError(f"{name} is an option of the cache: CachedLLM(llm, SemanticCache({name}=...))")
    if scope.get("threshold") is not None:
        check_threshold(scope["threshold"])
