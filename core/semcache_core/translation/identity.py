"""Identifies a model from the live object. Every attribute counts unless it is known not to.

The frameworks' own descriptions go stale after a change, and leave out endpoints and many settings.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import NoneType
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.request import Request, Turn, without_tracing
from semcache_core.translation.classes import study
from semcache_core.translation.clients import SDKS, Fact, client_facts
from semcache_core.translation.code import name_of, package_of
from semcache_core.translation.roles import Role, role_of
from semcache_core.translation.values import SCALARS, Reader, token

_NOTES = "_semcache_notes"


@dataclass(slots=True)
class Settings:
    """Split as a `Request` wants them."""

    name: str = ""
    provider: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    in_force: dict[str, Any] = field(default_factory=dict)
    """Each parameter as it was given, wherever that was."""

    @property
    def is_stateful(self) -> bool:
        """Whether the answer depends on something that the provider keeps."""
        return any(map(self.in_force.get, ("conversation", "container", "track_previous_responses")))

    def add_to(self, request: Request) -> None:
        request.model, request.provider, request.parameters = self.name, self.provider, self.parameters
        # A system prompt given as a parameter may set a task that depends on the wording.
        for name in ("instructions", "system", "system_instruction"):
            if name in self.in_force and (text := self.in_force[name]) and isinstance(text, str):
                request.history = [*request.history, Turn("system", text)]


class Identity(ABC):
    """One reading of a model. Each adapter's subclass says what is particular to its framework."""

    framework: ClassVar[str]
    """How the names of its packages start."""
    integrations: ClassVar[str]
    """A pattern for the modules of its providers' models."""
    base: ClassVar[type]
    labels: ClassVar[frozenset[str]]
    """Fields that matter only if the user's code reads them."""

    @classmethod
    def of(cls, model: BaseModel, declared: str | None = None) -> Self:
        """Reads the model again only if it has changed. `declared` stands for its code and private state."""
        notes = _notes(model)
        identity: Self | None = notes.get((declared,))
        if identity is None or not identity._reader.watch.unchanged():
            reader = Reader(cls.framework, cls._translated)
            reader.path.append(id(model))
            try:
                identity = notes[declared,] = cls(model, reader, declared)
            except RecursionError:
                raise Uncacheable("unidentifiable context") from None
        return identity

    @classmethod
    def integrates(cls, model: object) -> bool:
        """Whether its class is, or extends, one from a provider's package."""
        return _is_from(type(model).__mro__, cls.integrations)

    def __init__(self, model: Any, reader: Reader, declared: str | None = None) -> None:
        self.model, self.declared, self._reader = model, declared, reader
        self._class = study(model.__class__, self.framework)
        self.is_integration = self.integrates(model)
        self._settings, self.facts = Settings(), list[Fact]()
        self.prepare(reader)
        for name, role, value in self._attributes():
            self._read(name, role, value)
        self._add(self._settings, self.further_settings(reader), "declared.")
        provider, name = self._settings.provider, self._settings.name
        clients = {digest(reader.describe(fact, token)) for fact in self.connection(provider, reader)}
        kind = [name_of(type(model)), declared] if declared else self._class.describe(reader)
        self._settings.name = name or provider.get("deployment_name") or type(model).__name__
        self._settings.provider = {"model": digest([kind, provider, clients])}  # once, not for each call

    def settings(self, arguments: Mapping[str, Any]) -> Settings:
        """The model's own and those of one call. Do not change the result."""
        own = self._settings
        if not arguments:
            return own
        both = Settings(own.name, dict(own.provider), dict(own.parameters), dict(own.in_force))
        self._add(both, arguments, "call.")
        return both

    @abstractmethod
    def prepare(self, reader: Reader) -> None:
        """Have the model work out now what it would on first use, which must not change the key."""

    @abstractmethod
    def unreadable(self, name: str, value: object) -> object:
        """What stands for an object in this attribute that cannot be read. May raise Uncacheable."""

    @staticmethod
    @abstractmethod
    def as_data(value: object) -> object:
        """One of the framework's own objects, such as a tool, as data. Any other is returned unchanged."""

    def further_settings(self, reader: Reader) -> Mapping[str, Any]:
        return {}

    def connection(self, provider: Mapping[str, Any], reader: Reader) -> list[Fact]:
        return self.facts

    @classmethod
    def _translated(cls, value: Any, reader: Reader) -> object:
        if isinstance(value, type) and issubclass(value, cls.base):
            return name_of(value)
        if isinstance(value, cls.base):
            inner = cls(value, reader)._settings
            return [inner.provider, inner.parameters]
        return value if cls.as_data(value) is value else reader.watch(partial(cls.as_data, value))

    def _attributes(self) -> Iterator[tuple[str, Role, Any]]:
        model, usage, watch = self.model, self._class.usage, self._reader.watch
        notes, written = _notes(model), usage.written - self._class.inherited
        unread = self._class.memoised | (self.labels - usage.read)
        sources = ["__dict__", "__pydantic_extra__", *([] if self.declared else ["__pydantic_private__"])]
        for source in sources:
            read = partial(getattr, model, source)
            ignored = {n for n in list(read() or ()) if n in unread or role_of(n) in ("ignored", "tally")}
            for name, value in (watch(read, shallow=ignored | written) or {}).items():
                if name in ignored:
                    continue
                if name not in written:
                    yield name, role_of(name), value
                elif name in usage.counted & usage.read and type(value) is int:
                    yield name, role_of(name), notes.setdefault(name, value)  # its start may be a setting
                elif (setting := watch(partial(self._setting, name))) is not None:
                    yield name, role_of(name), setting

    def _setting(self, name: str) -> object:
        return self._class.usage.setting(name, getattr(self.model, name))

    def _read(self, name: str, role: Role, value: Any) -> None:
        if _is_unset(value, self._class.defaults.get(name)) or self._read_client(name, role, value):
            return
        if role == "parameter":
            self._settings.in_force[name] = value
        if role in ("group", "headers") and isinstance(value, Mapping):
            value = value if isinstance(value, dict) else self._reader.watch(partial(dict, value))
        else:
            described = self._reader.describe(value, partial(self.unreadable, name), self._class.usage)
            # A function that supplies a credential may read it from anywhere.
            supplies = role == "provider" and callable(value) and not name.startswith("_")
            value = [described, token(value)] if supplies else described
        self._file(self._settings, name, role, value)

    def _read_client(self, name: str, role: Role, value: Any) -> bool:
        if role != "client" or isinstance(value, (*SCALARS, dict, list, tuple, NoneType)):
            return False
        is_sdk = package_of(type(value)) in SDKS
        facts = client_facts(value, self._reader.watch)
        self.facts += facts or ()
        # A client of the user's own may hold settings that its address does not tell.
        if not (self.declared or (facts is not None and (is_sdk or self.is_integration))):
            self._settings.provider[name] = token(value)
        return True

    def _add(self, settings: Settings, arguments: Mapping[str, Any], prefix: str) -> None:
        for name, value in arguments.items():
            if (role := role_of(name)) != "ignored":
                is_tools = name in ("tools", "functions") and isinstance(value, list | tuple)
                given = list(map(self.as_data, value)) if is_tools else value
                self._file(settings, prefix + name, role, given)
                settings.in_force[name] = value

    def _file(self, settings: Settings, name: str, role: Role, value: Any) -> None:
        if role == "name" and value and isinstance(value, str):
            settings.name = settings.provider[name] = value
        elif role == "group" and isinstance(value, Mapping):
            self._add(settings, value, f"{name}.")
        elif role == "headers":
            if kept := without_tracing(value) if isinstance(value, Mapping) else value:
                settings.provider[name] = kept
        elif role in ("provider", "client"):
            settings.provider[name] = value
        else:
            settings.parameters[name] = value


@lru_cache(256)
def _is_from(bases: tuple[type, ...], modules: str) -> bool:
    return any(re.match(modules, base.__module__) for base in bases)


def _is_unset(value: object, default: object) -> bool:
    """So that models of two classes can have the same parameters."""
    return not default and type(value) is type(default) and value == default


def _notes(model: object) -> "_Notes":
    """Kept on the model, to live as long as it does. A copy of the model starts afresh."""
    notes: _Notes | None = vars(model).get(_NOTES)
    if notes is None or notes.owner is not model:
        notes = vars(model)[_NOTES] = _Notes()
        notes.owner = model
    return notes


class _Notes(dict[object, Any]):
    """A counter's start under its name, and the last reading under what was declared."""

    owner: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Notes, ()  # so that a model can still be pickled and deeply copied
