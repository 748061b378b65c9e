"""Turns whatever a model holds into data that `digest` accepts, and watches all that it reads."""

import dataclasses
import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias
from uuid import uuid4

from pydantic import BaseModel

from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.process import Recent
from semcache_core.translation.bookkeeping import Usage, writes
from semcache_core.translation.clients import SDKS, client_facts, revealed
from semcache_core.translation.code import compiled, is_library, name_of, package_of, reach, variables
from semcache_core.translation.watch import Watch

Fallback: TypeAlias = Callable[[Any], object]

SCALARS = (str, int, float)

_INERT = {"_thread", "threading", "asyncio.locks", "logging"}
"""Modules whose objects cannot change an answer."""

_tokens: Recent[int, tuple[Callable[[], object], str]] = Recent(1024)


def token(value: object) -> str:
    """Stands for this very object, so its entries serve no other and end with the process."""
    known = _tokens.get(id(value))
    if known is None or known[0]() is not value:
        known = weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value, uuid4().hex
    _tokens.put(id(value), known)
    return known[1]


class Reader:
    """`translate` gives a framework's own objects as data, and returns any other unchanged."""

    def __init__(self, framework: str, translate: Callable[[Any, "Reader"], object]) -> None:
        self.watch = Watch()
        self._framework, self._translate = framework, translate
        self.path: list[int] = []
        """The objects being read, outermost first. A hook may refer back to its model."""

    def describe(self, value: Any, unreadable: Fallback, usage: Usage | None = None) -> object:
        """`usage` is that of the code that holds the value, if it is known."""
        if value is None or isinstance(value, SCALARS):
            return value
        if id(value) in self.path:
            return {"the same as": self.path.index(id(value))}
        self.path.append(id(value))
        try:
            return self._describe(value, unreadable, usage)
        finally:
            self.path.pop()

    def variable(self, name: str, read: Callable[[], Any], usage: Usage) -> object:
        """A global, a class attribute or a closure's variable."""
        return self.describe(self.watch(partial(_setting, usage, name, read)), token, usage)

    def _describe(self, value: Any, unreadable: Fallback, usage: Usage | None) -> object:
        inner = partial(self.describe, unreadable=unreadable, usage=usage)
        if isinstance(value, Mapping):
            items = value if isinstance(value, dict) else self.watch(partial(dict, value))
            return {repr(key): inner(item) for key, item in items.items()}
        if isinstance(value, list | tuple | deque):
            return [inner(item) for item in value]
        if isinstance(value, FunctionType):
            return self._function(value, usage)
        if isinstance(value, MethodType):
            owner = value.__self__
            keeps_books = writes(value.__func__) and id(owner) not in self.path
            return self.describe([value.__func__, token(owner) if keeps_books else owner], token, usage)
        if isinstance(value, partial):
            return inner([value.func, *self.watch(lambda: (value.args, value.keywords))])
        if isinstance(value, ContextVar):
            return inner(self.watch(partial(value.get, None)))
        if (translated := self._translate(value, self)) is not value:
            return translated
        if package_of(type(value)) in SDKS and (facts := client_facts(value, self.watch)):
            return self.describe(facts, token)
        if _is_record(value) and not (usage and usage.changes(value)):
            private = self.watch(partial(getattr, value, "__pydantic_private__", None))
            return [name_of(type(value)), inner(self.watch(partial(_fields, value, usage))), inner(private)]
        return self._leaf(value, unreadable)

    def _function(self, function: FunctionType, usage: Usage | None) -> object:
        if usage is None or function.__code__ not in usage.codes:
            _, usage = reach([function], {}, self._framework)
        outer = {
            name: self.variable(name, read, usage) for name, read in variables(function, self._framework)
        }
        if is_library(function, self._framework):
            return [name_of(function), outer]
        defaults = self.describe([function.__defaults__, function.__kwdefaults__], token, usage)
        signature = [function.__name__, repr(function.__annotations__)]  # a model may offer it as a tool
        return [signature, compiled(function.__code__), outer, defaults]

    def _leaf(self, value: Any, unreadable: Fallback) -> object:
        if type(value).__module__ in _INERT:
            return None
        if isinstance(value, PurePath | re.Pattern):
            return [str(getattr(value, "pattern", value)), getattr(value, "flags", None)]
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type) and (
            is_library(value, self._framework) or not issubclass(value, BaseModel)
        ):
            return name_of(value)
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType):
            return name_of(value)
        if isinstance(value, Iterator | BuiltinFunctionType) or _is_record(value):
            return token(value)
        try:
            return digest(revealed(value))
        except Uncacheable:
            return unreadable(value)


def _setting(usage: Usage, name: str, read: Callable[[], Any]) -> object:
    return usage.setting(name, read())


def _is_record(value: object) -> bool:
    is_dataclass = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return is_dataclass or isinstance(value, BaseModel | SimpleNamespace | threading.local)


def _fields(record: Any, usage: Usage | None) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    else:
        fields = dict(record if isinstance(record, BaseModel) else vars(record))
    return {name: usage.setting(name, value) for name, value in fields.items()} if usage else fields
