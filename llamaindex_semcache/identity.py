"""What tells one model from another: its class, its settings and its connection."""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from llama_index.core.llms import LLM

from llamaindex_semcache.connections import connection, is_client
from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.request import without_tracing

_NAMES = ("model", "model_name", "model_id")
_CANNOT_CHANGE_AN_ANSWER = frozenset(
    {"callback_manager", "rate_limiter", "output_parser", "verbose", "logger", "lock", "stream_options"}
    | {"max_retries", "timeout", "request_timeout", "reuse_client", "keep_alive"}
    | {"calls", "call_count", "n_calls", "num_calls"}  # how people watch a model when they try a cache
)
_OF_THE_PROVIDER = re.compile(
    r"(?:^|_)(?:key|token|secret|password|credentials?|headers|url|base|endpoint|host|version|region|"
    r"deployment|engine|organization|project|profile|model)(?:$|_)"
)
_PLUMBING = re.compile(r"client|session|tokenizer|config")
"""Private attributes that an integration builds from its settings, so they need not be readable."""
_UNIDENTIFIED = "unidentifiable model"


class Settings(NamedTuple):
    model: str
    provider: dict[str, Any]
    parameters: dict[str, Any]


class Identity:
    """Reads a model's settings afresh for each call, since applications change them."""

    def __init__(self, llm: LLM, declared: str | None) -> None:
        self._llm, self.declared = llm, declared
        kind = type(llm)
        self.is_integration = any(base.__module__.startswith("llama_index.llms.") for base in kind.__mro__)
        self._kind = _name(kind)
        self._unset = {
            name: default
            for name, field in kind.model_fields.items()
            if not (default := field.get_default(call_default_factory=True, validated_data={}))
        }

    @property
    def model(self) -> str:
        names = (vars(self._llm).get(name) for name in _NAMES)
        return next((name for name in names if name and isinstance(name, str)), type(self._llm).__name__)

    def settings(self, arguments: Mapping[str, Any]) -> Settings:
        fields = self._fields()
        if fields.get("track_previous_responses") or arguments.get("conversation"):
            raise Uncacheable("stateful model")
        provider: dict[str, Any] = {}
        parameters: dict[str, Any] = {}
        for name, value in fields.items():
            (provider if _is_of_the_provider(name) else parameters)[name] = value
        parameters["call"] = call = _relevant(arguments)
        call_headers = without_tracing(call.pop("extra_headers", None) or {})
        provider["itself"] = [self._kind, self.declared or self._hidden_state(provider), call_headers]
        return Settings(self.model, provider, parameters)

    def resolve(self) -> None:
        """Ollama fills in its context window on first use, which would change the key."""
        if vars(self._llm).get("context_window") == -1:
            self._llm.metadata  # noqa: B018

    def _fields(self) -> dict[str, Any]:
        try:
            self.resolve()
        except Exception:
            raise Uncacheable("unknown model") from None
        fields = {}
        for name, value in _relevant({**vars(self._llm), **(self._llm.model_extra or {})}).items():
            if name not in self._unset or not _same(value, self._unset[name]):
                fields[name] = self._field(name, value)
        return fields

    def _field(self, name: str, value: Any) -> Any:
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping) and name.endswith("headers"):
            return without_tracing(value)
        if isinstance(value, Mapping) and value.get("extra_headers"):
            value = {**value, "extra_headers": without_tracing(value["extra_headers"])}
        return self._readable(value, optional=self.declared is not None)

    def _readable(self, value: Any, *, optional: bool) -> object:
        try:
            return _described(value, seen=(id(self._llm),))  # a hook may refer back to its model
        except Uncacheable:
            if optional:
                return None
            raise

    def _hidden_state(self, provider: Mapping[str, Any]) -> list[object]:
        """Private attributes and code. A user's own class may keep all that matters there."""
        state, clients = {}, []
        for name, value in (self._llm.__pydantic_private__ or {}).items():
            if value is None or name.lstrip("_") in _CANNOT_CHANGE_AN_ANSWER:
                continue
            if is_client(value):
                clients.append(value)
                continue
            is_plumbing = self.is_integration and bool(_PLUMBING.search(name))
            if (described := self._readable(value, optional=is_plumbing)) is not None:
                state[name] = described
        return [state, connection(provider, clients), self._code]

    @cached_property
    def _code(self) -> str:
        """So that editing a class of one's own does not bring back its old answers."""
        own = (base for base in type(self._llm).__mro__ if issubclass(base, LLM) and not _is_library(base))
        return digest([_described(_members(base)) for base in own])


@lru_cache(maxsize=1024)
def _is_of_the_provider(name: str) -> bool:
    return bool(_OF_THE_PROVIDER.search(name))


def _relevant(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in _CANNOT_CHANGE_AN_ANSWER}


def _same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _members(kind: type) -> dict[str, Any]:
    return {
        name: getattr(member, "fget", None) or getattr(member, "__func__", member)
        for name, member in _relevant(vars(kind)).items()
        if not name.startswith(("__", "_abc_", "model_config")) or name == "__init__"
    }


def _described(value: Any, seen: tuple[int, ...] = ()) -> object:
    """The value as data that `digest` accepts."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in seen:
        return seen.index(id(value))
    inner = partial(_described, seen=(*seen, id(value)))
    if isinstance(value, FunctionType):  # also a function inside LlamaIndex's tracing proxy
        return _function(value, inner)
    if isinstance(value, Mapping):
        return {repr(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, MethodType):
        return inner([value.__func__, value.__self__])
    if isinstance(value, cached_property):
        return inner(value.func)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    return _leaf(value)


def _leaf(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, type) and not hasattr(value, "model_json_schema"):
        return _name(value)
    if isinstance(value, type) and issubclass(value, LLM):  # what `super()` leaves in a closure
        return _name(value)
    if isinstance(value, LLM):
        return Identity(value, None).settings({})
    if weights := getattr(value, "name_or_path", None) or getattr(value, "model_path", None):
        return str(weights)
    try:
        return digest(value)
    except Uncacheable:
        raise Uncacheable(_UNIDENTIFIED) from None


def _function(function: FunctionType, described: "partial[object]") -> object:
    code = function.__code__
    captured = {
        name: cell.cell_contents
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    }
    if _is_library(function) and not captured:
        return _name(function)
    held = [_relevant(captured), function.__defaults__, function.__kwdefaults__]
    return [_name(function), _compiled(code), described(held)]


@lru_cache(maxsize=1024)
def _compiled(code: CodeType) -> str:
    return digest([code.co_code, code.co_names, [_constant(constant) for constant in code.co_consts]])


def _constant(constant: object) -> object:
    if isinstance(constant, CodeType):
        return _compiled(constant)
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)


def _is_library(thing: Any) -> bool:
    return str(thing.__module__).startswith("llama_index.")


def _name(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__qualname__}"
