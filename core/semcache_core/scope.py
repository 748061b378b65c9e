"""Who is asking, and how this call should be cached: what `with cache.scope(...)` sets."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from semcache_core.errors import OptionError
from semcache_core.lifetime import seconds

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
                fields[name] = label(name, value)
        return replace(self, fields=fields, **changes)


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


@contextmanager
def using(scope: Scope) -> Iterator[None]:
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)
