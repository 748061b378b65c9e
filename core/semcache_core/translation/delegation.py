"""Gives an adapter the cache's own methods, with their signatures and docstrings."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def of_core(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that calls its namesake on `self.core`."""

    @wraps(method)
    def delegated(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = getattr(self.core, method.__name__)(*args, **kwargs)
        return result

    return delegated
