"""The errors that reach callers. Everything else that goes wrong is swallowed, counted and logged."""

import importlib
from types import ModuleType


class SemcacheError(Exception):
    """Base of every error this library raises on purpose."""


class OptionError(SemcacheError, ValueError):
    """An option is wrong. The message names the fix."""


class IncompatibleStore(SemcacheError):
    """The store was made with another embedder or a newer format. It is left untouched."""


class Unavailable(SemcacheError):
    """A store or a model cannot be reached, or missed its deadline."""


class Uncacheable(Exception):
    """Raised while translating a call or a reply that must not be cached. The argument is a short reason."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"This needs the '{extra}' extra: install semcache-qdrant[{extra}]") from error
