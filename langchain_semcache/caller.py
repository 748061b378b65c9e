"""Finds the model call behind a cache lookup.

LangChain hands a cache two strings that leave out too much to tell calls apart, so the model and its
arguments are read from the calling frame. If LangChain's code changes, nothing is found or cached.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler

from langchain_semcache.call import Call
from langchain_semcache.replies import GenerationCodec
from semcache_core.engine.calls import Calls
from semcache_core.errors import Uncacheable
from semcache_core.lookup import Lookup

DEPTH = 8
"""Leaves room for subclasses, layered caches and tracing decorators."""

_CHAT = ("_generate_with_cache", "_agenerate_with_cache")
_LEGACY = ("get_prompts", "aget_prompts", "update_cache", "aupdate_cache")


class Caller(NamedTuple):
    call: Call
    manager: Any
    """The run's callback manager, which lives exactly as long as the call."""
    position: int = 0
    """Of the prompt, in a legacy model's batch."""
    in_batch: bool = False


def find_caller(prompt: str, llm_string: str) -> Caller | None:
    """None if it was not a LangChain model that called."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(DEPTH):
        if frame is None:
            break
        if frame.f_globals.get("__name__", "").startswith("langchain_core.language_models."):
            try:
                return _read(frame, prompt, llm_string)
            except (KeyError, AttributeError):
                raise Uncacheable("unknown model") from None
        frame = frame.f_back
    return None


def _read(frame: FrameType, prompt: str, llm_string: str) -> Caller:
    function, names = frame.f_code.co_name, frame.f_locals
    if function not in _CHAT + _LEGACY or names["prompt"] != prompt or names["llm_string"] != llm_string:
        raise Uncacheable("unknown model")
    if function in _CHAT:
        return Caller(_call(names, names["messages"], names["run_manager"]), names["run_manager"])
    outer = frame.f_back.f_locals if frame.f_back else {}
    position = names["missing_prompt_idxs"][names["i"]] if "update" in function else names["i"]
    manager = outer["callback_managers"][position]
    return Caller(_call(outer, prompt, manager), manager, position, len(outer["prompts"]) > 1)


def _call(names: Any, prompt: Any, manager: Any) -> Call:
    metadata = manager.metadata | manager.inheritable_metadata  # the call's own, over the model's
    return Call(names["self"], prompt, names["stop"], names["kwargs"], metadata)


class Unanswered(BaseCallbackHandler):
    """A run's misses, between `lookup` and `update`.

    As one of the run's callbacks, it hears at once of an error or a cancellation, and is freed with the run.
    """

    run_inline = True

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self.misses: dict[int, tuple[Lookup, GenerationCodec]] = {}

    @classmethod
    def of(cls, manager: Any, calls: Calls) -> "Unanswered":
        for handler in manager.handlers:
            if isinstance(handler, cls) and handler._calls is calls:
                return handler
        manager.handlers = [*manager.handlers, new := cls(calls)]  # other runs share the old list
        return new

    def abandon(self, *_: Any, **__: Any) -> None:
        while self.misses:
            self._calls.abandon(self.misses.popitem()[1][0])

    on_llm_error = __del__ = abandon
