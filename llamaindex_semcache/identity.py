"""What is particular to LlamaIndex in identifying a model."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from llama_index.core.llms import LLM
from llama_index.core.tools import BaseTool

from semcache_core.errors import Uncacheable
from semcache_core.translation.clients import Fact, header_facts
from semcache_core.translation.identity import Identity
from semcache_core.translation.roles import role_of
from semcache_core.translation.values import Reader

_PLUMBING = re.compile(r"_.*(session|tokenizer|config)")
"""Private attributes that an integration builds from its settings, so they need not be readable."""
_READ_BY_NEW_CLIENTS = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OLLAMA_API_KEY")


class ModelIdentity(Identity):
    framework = "llama_index"
    integrations = r"llama_index\.llms\."
    base = LLM
    labels = frozenset({"verbose", "output_parser"})

    def prepare(self, reader: Reader) -> None:
        try:
            resolve(self.model)
        except Exception:
            raise Uncacheable("unknown model") from None

    def connection(self, provider: Mapping[str, Any], reader: Reader) -> list[Fact]:
        """What clients say beyond the model's settings, from which they are built on first use."""
        account = [reader.watch(partial(os.environ.get, name)) or "" for name in _READ_BY_NEW_CLIENTS]
        stated: list[Fact] = [("authorization", f"Bearer {account[-1]}")]
        for value in (*provider.values(), *account):
            if isinstance(value, str):
                stated.append(("", value.rstrip("/")))
            elif isinstance(value, Mapping):
                stated += header_facts(value)
        return [("environment", account), *(fact for fact in self.facts if fact not in stated)]

    def unreadable(self, name: str, value: object) -> object:
        if weights := getattr(value, "name_or_path", None) or getattr(value, "model_path", None):
            return str(weights)
        if self.declared or (self.is_integration and _PLUMBING.match(name)):
            return None
        raise Uncacheable("unidentifiable model")

    @staticmethod
    def as_data(value: object) -> object:
        return value.metadata.to_openai_tool(skip_length_check=True) if isinstance(value, BaseTool) else value


def resolve(llm: LLM) -> None:
    """Ollama fills in its context window on first use."""
    if vars(llm).get("context_window") == -1:
        llm.metadata  # noqa: B018


def stated_settings(llm: LLM, arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Each place where a setting may be given. Integrations differ on which of them wins."""
    fields = vars(llm)
    groups = (fields.get("additional_kwargs"), fields.get("model_kwargs"))
    return [arguments, fields, *(group for group in groups if isinstance(group, dict))]


def model_name(llm: LLM) -> str:
    names = (value for name, value in vars(llm).items() if role_of(name) == "name")
    return next((name for name in names if name and isinstance(name, str)), type(llm).__name__)
