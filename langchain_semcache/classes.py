"""What a model's class says about its instances. A class of the user's own is known by its code."""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from semcache_core.keys import digest

SCALARS = (str, int, float, bool)

_ANSWERING = ("_generate", "_agenerate", "_stream", "_astream", "_call", "_acall")
_FOUNDATIONS = {"langchain_core", "pydantic", "typing", "abc", "builtins"}
_LABELS = {"name", "tags", "metadata", "verbose", "profile"}
"""LangChain's own fields, which matter only if the user's code reads them."""


@dataclass(frozen=True, slots=True)
class ModelClass:
    fingerprint: str
    defaults: dict[str, Any]
    """The scalar ones. They are in the fingerprint, so an instance need only tell where it differs."""
    counters: frozenset[str]
    """Attributes that the model increments as it answers."""
    ignored: frozenset[str]
    """Attributes that cannot change an answer: labels, lists it only appends to, memoised properties."""
    is_integration: bool
    """It is, or extends, a class of a provider's LangChain package."""


@lru_cache(256)
def study(cls: type[BaseModel]) -> ModelClass:
    own = [base for base in cls.__mro__ if not _is_library(base)]
    scripted = [base for base in cls.__mro__ if base in own or ".fake" in base.__module__]
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    defaults = {name: f.default for name, f in cls.model_fields.items() if isinstance(f.default, SCALARS)}
    counters, logs = _bookkeeping(scripted)
    mentioned = {name for _, code in _methods(own) for name in code.co_names}
    memoised = {name for name, member in members if isinstance(member, cached_property)}
    return ModelClass(
        digest([cls.__module__, cls.__qualname__, defaults, [_body(base) for base in own]]),
        defaults,
        frozenset(counters),
        frozenset(logs | memoised | (_LABELS - mentioned)),
        any(_is_library(base) and _package(base) not in _FOUNDATIONS for base in cls.__mro__),
    )


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _is_library(cls: type) -> bool:
    package = _package(cls)
    return package in _FOUNDATIONS or (package.startswith("langchain_") and package != __package__)


def _functions(cls: type) -> Iterator[tuple[str, FunctionType]]:
    for name, member in vars(cls).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if isinstance(function, FunctionType):
            function = inspect.unwrap(function)
        if isinstance(function, FunctionType) and name != "model_post_init":  # pydantic writes its own
            yield name, function


def _methods(classes: list[type]) -> Iterator[tuple[str, CodeType]]:
    for cls in classes:
        for name, function in _functions(cls):
            yield from ((name, code) for code in _with_inner(function.__code__))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _body(cls: type) -> object:
    """Tells a class from its namesakes: an edited copy, or another made by the same factory."""
    if any(set(function.__code__.co_freevars) - {"__class__"} for _, function in _functions(cls)):
        return uuid4()  # what it closes over is out of sight, so it is known in this process only
    constants = {
        name: repr(value)
        for name, value in vars(cls).items()
        if isinstance(value, (*SCALARS, list, tuple, dict)) and not name.startswith(("__", "model_config"))
    }
    code = [[name, c.co_code, c.co_names, list(map(_literal, c.co_consts))] for name, c in _methods([cls])]
    return [constants, code]


def _literal(constant: object) -> object:
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return None if isinstance(constant, CodeType) else repr(constant)


def _bookkeeping(classes: list[type]) -> tuple[set[str], set[str]]:
    """The attributes that answering uses as `self.x += ...`, and those it only appends to or counts."""
    counters, appended, read = set[str](), set[str](), set[str]()
    for code in _answering(classes):
        steps = list(dis.get_instructions(code))
        for function, owner, step, following in zip(steps, steps[1:], steps[2:], steps[3:], strict=False):
            if step.opname != "LOAD_ATTR":
                continue
            if owner.opname == "COPY" and function.argval == "self":
                counters.add(step.argval)
            elif following.argval == "append":
                appended.add(step.argval)
            elif function.argval != "len":
                read.add(step.argval)
    return counters, appended - read


def _answering(classes: list[type]) -> list[CodeType]:
    """The methods that produce an answer, and those they name."""
    methods, names = list(_methods(classes)), set(_ANSWERING)
    while True:
        reached = [code for name, code in methods if name in names]
        more = names.union(*(code.co_names for code in reached))
        if more == names:
            return reached
        names = more
