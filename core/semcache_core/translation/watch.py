"""Notices any change to what was read, for far less than it costs to read it again."""

from collections import deque
from collections.abc import Callable, Container
from functools import partial
from operator import call
from typing import Any, TypeVar

T = TypeVar("T")

_SEQUENCES = (list, tuple, set, deque)
_CONTAINERS = (dict, *_SEQUENCES)


class Watch:
    def __init__(self) -> None:
        self._reads: list[Callable[[], object]] = []
        self._seen: list[object] = []
        self._objects: dict[int, dict[str, Any]] = {}

    def __call__(self, read: Callable[[], T], shallow: Container[str] = ()) -> T:
        """A snapshot of what `read` returns. Changes inside the `shallow` items of a dict are not noticed."""
        seen: T = detached(read(), shallow)
        self._reads.append(read)
        self._seen.append(seen)
        return seen

    def attributes(self, owner: object) -> dict[str, Any]:
        """Of an object that may be reached by several paths, and need be checked only once."""
        if id(owner) not in self._objects:
            self._objects[id(owner)] = self(partial(getattr, owner, "__dict__"))
        return self._objects[id(owner)]

    def unchanged(self) -> bool:
        try:
            return list(map(call, self._reads)) == self._seen
        except Exception:  # a value was replaced by one that cannot be compared, such as an array
            return False


def detached(value: Any, shallow: Container[str] = ()) -> Any:
    """A copy of the containers, around the same objects."""
    if not isinstance(value, _CONTAINERS):
        return value
    if isinstance(value, dict):
        return {key: item if key in shallow else detached(item) for key, item in list(value.items())}
    kind: Any = next(kind for kind in _SEQUENCES if isinstance(value, kind))
    return kind(map(detached, value))
