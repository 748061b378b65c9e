"""Identifies a model from the live object.

LangChain's own description of a model is stale after a change, omits most of Ollama's settings and
names a schema without its fields. Here every attribute counts unless it is known not to.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from types import FunctionType, MethodType
from typing import Any, Literal
from uuid import uuid4

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_semcache.classes import SCALARS, study
from langchain_semcache.clients import describe_client
from langchain_semcache.messages import turns
from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.request import without_tracing

Role = Literal["ignored", "name", "client", "group", "headers", "provider", "parameter"]

_NOTES = "_semcache_notes"

_ROLES: dict[Role, str] = {
    "ignored": rf"cache|verbose|callbacks|custom_get_token_ids|rate_limiter|profile|{_NOTES}"
    r"|stream|streaming|disable_streaming|stream_usage|stream_options|require_finish_signal"
    r"|(.*_)?timeout|max_retries|http_socket_options|include_response_headers|keep_alive"
    r"|tiktoken_model_name|validate_model_on_init|(ls_)?structured_output_format"
    r"|_?(calls|counter|call_count|call_log)",
    "name": r"model|model_name|model_id",
    "client": r"(.*_)?client",
    "group": r"(model|.*client)_kwargs",
    "headers": r"(.*_)?headers",
    "provider": r"_.*|(.*_)?(key|token|secret|password|credentials?|auth|url|base|endpoint|host|proxy)(_.*)?"
    r"|(.*_)?(organization|project|region|deployment|api_version|api_type)(_.*)?|(default|extra)_query",
}


class Identity:
    """A model and one call's arguments, split as a `Request` wants them."""

    def __init__(self, model: BaseLanguageModel[Any], arguments: Mapping[str, Any]) -> None:
        self._model, self._class = model, study(type(model))
        self._clients: dict[int, object] = {}
        self.name = ""
        self.provider: dict[str, Any] = {"class": self._class.fingerprint}
        self.parameters: dict[str, Any] = {}
        self._read_model()
        self._read_arguments(arguments, "call.")
        self.provider["clients"] = list(self._clients.values())
        self.name = self.name or self.provider.get("deployment_name") or type(model).__name__

    @property
    def is_remote(self) -> bool:
        """Whether a provider answers it, and so says how each answer ended."""
        return self._class.is_integration and bool(self._clients)

    def settings(self) -> dict[str, Any]:
        """The parameters in force for this call, wherever each was given."""
        return {name.rpartition(".")[2]: value for name, value in self.parameters.items()}

    def _read_model(self) -> None:
        model, defaults, ignored = self._model, self._class.defaults, self._class.ignored
        attributes = vars(model) | (model.__pydantic_private__ or {}) | (model.__pydantic_extra__ or {})
        if "_client" in ignored and isinstance(getattr(type(model), "_client", None), cached_property):
            describe_client(model._client, self._clients)  # type: ignore[attr-defined]
        for name in self._class.counters:
            if isinstance(
                attributes.get(name), int
            ):  # where it started may be a setting; its progress is not
                attributes[name] = self._notes().setdefault(name, attributes[name])
        for name, value in attributes.items():
            if value is defaults.get(name) or name in ignored:
                continue
            role = _role(name)
            if role == "name" or (role != "ignored" and not _is_default(value, defaults.get(name))):
                self._read_attribute(name, role, value)
        if not self.name:
            self.name = next((defaults[name] for name in defaults if _role(name) == "name"), "")
        if not self.is_remote:  # it may take settings from elsewhere, and declare them here
            declared = {k: v for k, v in model._identifying_params.items() if k not in attributes}
            self._read_arguments(declared, "declared.")

    def _read_attribute(self, name: str, role: Role, value: Any) -> None:
        if isinstance(value, _PLAIN) or value is None:
            self._file(name, role, value)
        elif role == "client":
            if not describe_client(value, self._clients):
                self.provider[name] = self._token(name, value)
        elif type(value).__module__ not in _SYNCHRONISATION:
            self._file(name, role, self._object(name, value))

    def _read_arguments(self, arguments: Mapping[str, Any], prefix: str) -> None:
        for name, value in arguments.items():
            if (role := _role(name)) != "ignored":
                self._file(prefix + name, role, value)

    def _file(self, name: str, role: Role, value: Any) -> None:
        if role == "name" and isinstance(value, str):
            self.name = self.provider[name] = value
        elif role == "group" and isinstance(value, dict):
            self._read_arguments(value, f"{name}.")
        elif role == "headers":
            if kept := without_tracing(value) if isinstance(value, Mapping) else value:
                self.provider[name] = kept
        elif role in ("provider", "client") or name.endswith("client_kwargs"):
            self.provider[name] = value
        else:
            self.parameters[name] = list(map(_item, value)) if isinstance(value, list | tuple) else value

    def _object(self, name: str, value: Any) -> object:
        if hasattr(value, "get_secret_value"):
            return value.get_secret_value()
        if isinstance(value, BaseLanguageModel):
            return _item(value)
        if isinstance(value, Iterator | FunctionType | MethodType):
            return self._token(name, value)
        try:
            return digest(value)
        except Uncacheable:
            if not self._model._identifying_params:  # nothing says which of its settings matter
                raise Uncacheable("the model holds an object that cannot be identified") from None
        return self._token(name, value)

    def _token(self, name: str, value: object) -> str:
        """Stands for this very object, so its entries serve no other and end with the process."""
        notes, new = self._notes(), (value, uuid4().hex)
        if notes.setdefault(name, new)[0] is not value:
            notes[name] = new
        return str(notes[name][1])

    def _notes(self) -> dict[str, Any]:
        """Kept on the model, to live as long as it does. A copy of the model starts afresh."""
        attributes, new = vars(self._model), (id(self._model), dict[str, Any]())
        if attributes.setdefault(_NOTES, new)[0] != new[0]:
            attributes[_NOTES] = new
        notes: dict[str, Any] = attributes[_NOTES][1]
        return notes


_PLAIN = (*SCALARS, dict, list, tuple)
_SYNCHRONISATION = {"_thread", "threading", "asyncio.locks"}


@lru_cache(4096)
def _role(name: str) -> Role:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name)), "parameter")


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _item(value: Any) -> object:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, BaseTool | FunctionType):
        return convert_to_openai_tool(value)
    if isinstance(value, BaseMessage):
        return turns([value])
    if isinstance(value, BaseLanguageModel):
        inner = Identity(value, {})
        return [inner.provider, inner.parameters]
    return value
