"""Identifies a model from the live object.

LangChain's own description of a model is stale after a change, omits most of Ollama's settings and
names a schema without its fields. Here every attribute counts unless it is known not to.
"""

import re
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property, lru_cache
from types import FunctionType, MethodType
from typing import Any, Literal
from uuid import uuid4

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_semcache.classes import SCALARS, study
from langchain_semcache.clients import Clients, snapshot
from langchain_semcache.messages import turns
from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.request import without_tracing

Role = Literal["ignored", "name", "client", "group", "headers", "provider", "parameter"]

_NOTES = "_semcache_notes"
_PLAIN = (*SCALARS, dict, list, tuple)
_SDKS = {"openai", "anthropic", "ollama", "httpx"}
_SYNCHRONISATION = {"_thread", "threading", "asyncio.locks"}

_ROLES: dict[Role, str] = {
    "ignored": rf"cache|callbacks|custom_get_token_ids|rate_limiter|{_NOTES}"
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


def identify(model: BaseLanguageModel[Any], arguments: Mapping[str, Any]) -> "Identity":
    """The model is read again only if something in it has changed."""
    notes = _notes(model)
    identity: Identity | None = notes.get(_NOTES)
    if identity is None or not identity.is_current():
        identity = notes[_NOTES] = Identity(model)
    return identity.for_call(arguments)


class Identity:
    """A model's settings, split as a `Request` wants them."""

    def __init__(self, model: BaseLanguageModel[Any]) -> None:
        self._model, self._class = model, study(type(model))
        self._clients = Clients()
        self._holds_objects = False
        self.name = ""
        self.provider: dict[str, Any] = {"class": self._class.fingerprint}
        self.parameters: dict[str, Any] = {}
        if isinstance(getattr(type(model), "_client", None), cached_property):
            self._clients.read(model._client)  # type: ignore[attr-defined]
        self._sources = [vars(model), model.__pydantic_private__ or {}, model.__pydantic_extra__ or {}]
        self._as_read = [{k: self._copied(k, v) for k, v in dict(source).items()} for source in self._sources]
        self._read_model({name: value for source in self._as_read for name, value in source.items()})
        self.provider["clients"] = list(self._clients.found.values())
        self.name = self.name or self.provider.get("deployment_name") or type(model).__name__
        self.is_remote = self._class.is_integration and bool(self._clients.found)
        """Whether a provider answers it, and so says how each answer ended."""

    def is_current(self) -> bool:
        if self._holds_objects or self._sources[0] is not vars(self._model):
            return False
        return self._sources == self._as_read and self._clients.unchanged()

    def for_call(self, arguments: Mapping[str, Any]) -> "Identity":
        declared = {}
        if not self.is_remote:  # it may take settings from elsewhere, and declare them here
            declared = {k: v for k, v in self._model._identifying_params.items() if k not in self._as_read[0]}
        if not (declared or arguments):
            return self
        call = copy(self)
        call.provider, call.parameters = dict(self.provider), dict(self.parameters)
        call._read_arguments(declared, "declared.")
        call._read_arguments(arguments, "call.")
        return call

    def settings(self) -> dict[str, Any]:
        """The parameters in force, wherever each was given."""
        return {name.rpartition(".")[2]: value for name, value in self.parameters.items()}

    def _copied(self, name: str, value: object) -> object:
        return value if name in self._class.ignored or _role(name) == "ignored" else snapshot(value)

    def _read_model(self, attributes: dict[str, Any]) -> None:
        defaults = self._class.defaults
        for name in self._class.counters:
            # Where a counter started may be a setting. Its progress is not.
            if isinstance(attributes.get(name), int):
                attributes[name] = _notes(self._model).setdefault(name, attributes[name])
        for name, value in attributes.items():
            role = "ignored" if name in self._class.ignored else _role(name)
            if role == "name" or (role != "ignored" and not _is_default(value, defaults.get(name))):
                self._read_attribute(name, role, value)

    def _read_attribute(self, name: str, role: Role, value: Any) -> None:
        if isinstance(value, _PLAIN) or value is None:
            self._holds_objects |= isinstance(value, list | tuple) and not _all_plain(value)
            self._file(name, role, value)
        elif role == "client":
            # A client of the user's own may hold settings that its address does not tell.
            is_known = self._class.is_integration or type(value).__module__.partition(".")[0] in _SDKS
            if not (self._clients.read(value) and is_known):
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
        self._holds_objects |= not isinstance(value, set)  # a change inside an object would go unseen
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
        notes, new = _notes(self._model), (value, uuid4().hex)
        if notes.setdefault(name, new)[0] is not value:
            notes[name] = new
        return str(notes[name][1])


def _notes(model: object) -> dict[str, Any]:
    """Kept on the model, to live as long as it does. A copy of the model starts afresh."""
    notes: _Notes | None = vars(model).get(_NOTES)
    if notes is None or notes.owner is not model:
        notes = vars(model)[_NOTES] = _Notes()
        notes.owner = model
    return notes


class _Notes(dict[str, Any]):
    owner: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Notes, ()  # so that a model can still be pickled and deeply copied


@lru_cache(4096)
def _role(name: str) -> Role:
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name)), "parameter")


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _all_plain(items: list[Any] | tuple[Any, ...]) -> bool:
    return all(isinstance(item, _PLAIN) for item in items)


def _item(value: Any) -> object:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, BaseTool | FunctionType):
        return convert_to_openai_tool(value)
    if isinstance(value, BaseMessage):
        return turns([value])
    if isinstance(value, BaseLanguageModel):
        inner = identify(value, {})
        return [inner.provider, inner.parameters]
    return value
