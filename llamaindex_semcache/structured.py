"""Structured prediction, in whichever mode the model itself would choose."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from llama_index.core.llms import LLM
from llama_index.core.output_parsers.utils import extract_json_str
from llama_index.core.prompts import BasePromptTemplate
from pydantic import BaseModel

from llamaindex_semcache.caller import Binding, Caller
from llamaindex_semcache.prompts import Occasion
from llamaindex_semcache.replies import announce
from semcache_core.errors import Uncacheable
from semcache_core.reply import Json, Mark, Reply
from semcache_core.request import Request

_PREDICTS_THROUGH_CHAT = frozenset(
    {"llama_index.core.llms.llm", "llama_index.llms.openai.base", "llama_index.llms.ollama.base"}
)


@dataclass(slots=True)
class Prediction:
    """One call of `structured_predict` or its kin.

    Some integrations call their SDK's parser rather than `chat`. For those, the parsed object is cached.
    """

    binding: Binding
    output_cls: type[BaseModel]
    prompt: BasePromptTemplate
    llm_kwargs: dict[str, Any] | None
    variables: dict[str, Any]

    def on_stand_in(self, method: str) -> Any:
        return self._asking(self._caller().stand_in(), method)()

    def call(self) -> Any:
        llm, calls = self.binding.llm, self.binding.core.calls
        if _goes_through_chat(llm):
            return self.on_stand_in("structured_predict")
        return calls.call(calls.describe(self._request), self._asking(llm, "structured_predict"), self)[0]

    async def acall(self) -> Any:
        llm, calls = self.binding.llm, self.binding.core.calls
        if _goes_through_chat(llm):
            return await self.on_stand_in("astructured_predict")
        ask = self._asking(llm, "astructured_predict")
        return (await calls.acall(calls.describe(self._request), ask, self))[0]

    def encode(self, response: Any) -> Reply:
        if not isinstance(response, self.output_cls):
            raise Uncacheable("unparseable")
        text = response.model_dump_json(by_alias=True, round_trip=True)
        if self._parse(text) != response:  # a validator changes it again, or a field is hidden
            raise Uncacheable("not JSON")
        return Reply(text, text=text, structured=True, provider_tools="tools" in (self.llm_kwargs or {}))

    def decode(self, value: Json, mark: Mark) -> Any:
        output = self._parse(value)
        announce(mark)
        return output

    def mark(self, response: Any, mark: Mark) -> None:
        """The user's class has no place for one."""

    def value_of(self, text: str) -> Json:
        return text

    def _parse(self, text: str) -> BaseModel:
        try:
            return self.output_cls.model_validate_json(extract_json_str(text))
        except ValueError:
            raise Uncacheable("unparseable") from None

    def _caller(self) -> Caller:
        occasion = Occasion({**self.prompt.kwargs, **self.variables})
        return Caller(self.binding, occasion, self._parse, in_schema=True)

    def _asking(self, llm: LLM, method: str) -> Any:
        return partial(getattr(llm, method), self.output_cls, self.prompt, self.llm_kwargs, **self.variables)

    def _request(self) -> Request:
        llm, caller = self.binding.llm, self._caller()
        arguments = {**(self.llm_kwargs or {}), "output_cls": self.output_cls}
        # Integrations differ on whether they let a selector see the model.
        messages = self.prompt.format_messages(llm=llm, **self.variables)
        request = caller.request(messages, {**arguments, "template": self.prompt.get_template()})
        request.format = "llamaindex object"
        return request


def _goes_through_chat(llm: LLM) -> bool:
    owner = next(base for base in type(llm).__mro__ if "structured_predict" in vars(base))
    return owner.__module__ in _PREDICTS_THROUGH_CHAT
