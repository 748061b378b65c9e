"""What is particular to LangChain in identifying a model."""

from collections.abc import Mapping
from functools import cached_property
from types import FunctionType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_semcache.messages import turns
from langchain_semcache.replies import Expectations
from semcache_core.errors import Uncacheable
from semcache_core.translation.clients import client_facts
from semcache_core.translation.identity import Identity, Settings
from semcache_core.translation.values import Reader, token


class ModelIdentity(Identity):
    framework = "langchain_"
    integrations = r"langchain_(?!core\.|semcache\.)"
    base = BaseLanguageModel
    labels = frozenset({"name", "tags", "metadata", "verbose", "profile"})

    @property
    def is_remote(self) -> bool:
        """Whether a provider answers it, and so says how each answer ended."""
        return self.is_integration and bool(self.facts)

    def call(self, arguments: Mapping[str, Any]) -> tuple[Settings, Expectations]:
        """The settings of one call, and the kind of reply that they ask for."""
        settings = self.settings(arguments)
        if settings.is_stateful:
            raise Uncacheable("state kept by the provider")
        return settings, Expectations.of(settings.in_force, self.is_remote)

    @cached_property
    def plain_call(self) -> tuple[Settings, Expectations]:
        return self.call({})

    def prepare(self, reader: Reader) -> None:
        if isinstance(getattr(type(self.model), "_client", None), cached_property):  # Anthropic's
            self.facts += client_facts(self.model._client, reader.watch) or ()

    def further_settings(self, reader: Reader) -> Mapping[str, Any]:
        """A model of one's own may take settings from elsewhere, and declare them."""
        return {} if self.is_remote else reader.watch(self._declared)

    def unreadable(self, name: str, value: object) -> object:
        if not self.model._identifying_params:  # nothing says which of its settings matter
            raise Uncacheable("the model holds an object that cannot be identified")
        return token(value)

    @staticmethod
    def as_data(value: object) -> object:
        if isinstance(value, BaseTool | FunctionType):
            return convert_to_openai_tool(value)
        return turns([value]) if isinstance(value, BaseMessage) else value

    def _declared(self) -> dict[str, Any]:
        fields = vars(self.model)
        return {name: value for name, value in self.model._identifying_params.items() if name not in fields}
