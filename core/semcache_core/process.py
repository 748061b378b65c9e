"""Small tools for state that many threads share and that must survive a fork."""

import os
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_resets: "weakref.WeakKeyDictionary[Any, Callable[[Any], None]]" = weakref.WeakKeyDictionary()


def now_and_after_fork(reset: Any) -> None:
    """Run a bound method now and in each forked child, where threads are gone and locks may be held."""
    _resets[reset.__self__] = reset.__func__
    reset()


def _reset_all() -> None:
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)


class Recent(OrderedDict[K, V]):
    """Keeps the last few items put. Each step is atomic, so it needs no lock."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: K, value: V) -> None:
        self[key] = value
        try:
            self.move_to_end(key)
            if len(self) > self._size:
                self.popitem(last=False)
        except KeyError:  # another thread removed it first
            pass
