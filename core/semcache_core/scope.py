"""Who is asking, and how this call should be cached: what `with cache.scope(...)` sets."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar, Token
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID

from semcache_core.errors import OptionError
from semcache_core.lifetime import seconds

_FIELDS = ("tenant", "user", "route", "role", "locale", "prompt_version", "corpus_version")
_SWITCHES = ("exact_only", "no_store", "bypass", "refresh")


@dataclass(frozen=True, slots=True)
class Scope:
    fields: Mapping[str, str] = field(default_factory=dict)
    """Tenant, user, route and the like. Two calls share entries only if all of these are equal."""
    question: str | None = None
    """The part of the message that may be reworded."""
    passages: tuple[str, ...] = ()
    """Retrieved texts inside the prompt. They match exactly, in any order."""
    documents: Mapping[str, str] = field(default_factory=dict)
    """Ids and versions of the documents behind the answer, for invalidation."""
    ttl: float | None = None
    threshold: float | None = None
    exact_only: bool = False
    no_store: bool = False
    bypass: bool = False
    refresh: bool = False
    in_block: bool = field(default=False, compare=False)

    @property
    def names_someone(self) -> bool:
        return "tenant" in self.fields or "user" in self.fields

    @property
    def is_unspoken(self) -> bool:
        return not (self.in_block or self.names_someone)

    @property
    def seems_lost(self) -> bool:
        """A new thread starts outside every block, though it may be working for one that is still open."""
        return bool(_open_for_someone) and self.is_unspoken

    def nested(self, **given: Any) -> "Scope":
        """This scope with more said. None says nothing; documents and passages add up."""
        changes: dict[str, Any] = {}
        fields = dict(self.fields)
        for name, value in given.items():
            if value is None:
                continue
            if name == "documents":
                changes[name] = {**self.documents, **_documents(value)}
            elif name == "passages":
                changes[name] = self.passages + _passages(value)
            elif name in _OVERRIDES:
                changes[name] = _OVERRIDES[name](value)
            else:
                fields[_field_name(name)] = label(name, value)
        return replace(self, fields=fields, **changes)


@lru_cache(maxsize=256)
def _field_name(name: str) -> str:
    """Any name will do, but a slip such as `document` or `nostore` would silently do nothing."""
    close = difflib.get_close_matches(name.lower(), [*_FIELDS, *_OVERRIDES, "documents", "passages"], 1, 0.87)
    if close and close != [name]:
        raise OptionError(f"{name} is not a scope keyword: did you mean {close[0]}?")
    return name


def label(name: str, value: object) -> str:
    """The text of an id. Arbitrary objects are refused: two of them may print alike."""
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | float | UUID | PurePath):
        raise OptionError(f"{name} must be a string, a number, a UUID or a path, not {type(value).__name__}")
    return str(value).encode(errors="backslashreplace").decode()


def _documents(given: Iterable[object]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {
            label("documents", id_): label("documents", "" if v is None else v) for id_, v in given.items()
        }
    return {label("documents", id_): "" for id_ in ([given] if isinstance(given, str | PurePath) else given)}


def _passages(given: Iterable[object]) -> tuple[str, ...]:
    return tuple(_text(passage) for passage in ([given] if isinstance(given, str) else given))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise OptionError(f"question and passages must be text, not {type(value).__name__}")
    return value


_OVERRIDES: dict[str, Any] = {"question": _text, "ttl": seconds, "threshold": float} | dict.fromkeys(
    _SWITCHES, bool
)

# One variable for all caches, so that a tenant named on one also holds for any other.
_current = ContextVar("semcache_scope", default=Scope())  # noqa: B039 - never mutated
current_scope = _current.get


_open_for_someone: set["Block"] = set()
"""The blocks that name a tenant or a user and are open now, on any thread."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_for_someone.clear)


class Block:
    """One `with cache.scope(...)`. Not a decorator, which would end before a coroutine or generator ran."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._own = {name: list(v) if isinstance(v, Iterator) else v for name, v in given.items()}
        self._token: Token[Scope] | None = None
        self.names_someone = Scope().nested(**self._own).names_someone  # raises if a value is wrong

    def __enter__(self) -> None:
        if self._token:
            raise OptionError("this scope is open already: call scope() again for each block")
        scope = replace(current_scope().nested(**self._own), in_block=True)
        self._token = _current.set(scope)
        if scope.names_someone:
            _open_for_someone.add(self)

    def __exit__(self, *_: object) -> None:
        token, self._token = self._token, None
        _open_for_someone.discard(self)
        if token:
            with suppress(ValueError):  # a web framework ran each half in a context of its own
                _current.reset(token)


_UNCACHED = Scope(bypass=True)


@contextmanager
def uncached() -> Iterator[None]:
    """For users' hooks, verifiers and judges, which may themselves call a model through the cache."""
    token = _current.set(_UNCACHED)
    try:
        yield
    finally:
        _current.reset(token)
