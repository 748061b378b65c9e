"""LangChain's cache interface, over the core."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, overload

from langchain_core.caches import BaseCache
from langchain_core.outputs import Generation
from langchain_core.runnables import Runnable

from langchain_semcache.call import bare_request
from langchain_semcache.caller import Caller, Unanswered, find_caller
from langchain_semcache.parsers import listen, watch_parser
from langchain_semcache.replies import GenerationCodec
from semcache_core import OptionError, SemanticCache
from semcache_core.errors import Uncacheable
from semcache_core.keys import digest
from semcache_core.lookup import Lookup
from semcache_core.request import Request
from semcache_core.scope import current_scope
from semcache_core.translation.delegation import of_core

if TYPE_CHECKING:  # slow to import, and only `wrap` and `warm` need them
    from langchain_core.language_models import BaseChatModel

    from langchain_semcache.wrapper import CachedChatModel

MAX_BARE_MISSES = 256


class _Exchange:
    """One call to `lookup` or `update`, translated."""

    def __init__(self, core: SemanticCache, prompt: str, llm_string: str) -> None:
        self.caller: Caller | None = None
        self.codec = GenerationCodec(chat=False)
        self.request = core.calls.describe(self._translate, prompt, llm_string)

    def _translate(self, prompt: str, llm_string: str) -> Request:
        self.caller = caller = find_caller(prompt, llm_string)
        if caller is None:
            return bare_request(prompt, llm_string)
        self.codec.chat = not isinstance(caller.call.prompt, str)
        request = caller.call.request(self.codec)
        # A batch looks up all its prompts before it answers any, so two batches could wait on each other.
        request.coalesce = not caller.in_batch
        return request


class SemanticQdrantCache(BaseCache):
    """For `set_llm_cache`, or a model's `cache=`. It takes a `SemanticCache`, or the options for one."""

    def __init__(self, core: SemanticCache | None = None, **options: Any) -> None:
        if core is not None and not isinstance(core, SemanticCache):
            raise OptionError(
                "the first argument is a SemanticCache; give anything else by name, as in path="
            )
        if core is not None and options:
            raise OptionError(f"give a SemanticCache or options, not both: pass {', '.join(options)} to it")
        self.core = core or SemanticCache(**options)
        self._bare_misses: OrderedDict[str, tuple[Lookup, GenerationCodec]] = OrderedDict()
        """Of code that calls `lookup` itself. A model's misses stay with its run."""
        listen()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        exchange = _Exchange(self.core, prompt, llm_string)
        lookup = self.core.calls.lookup(exchange.request, exchange.codec)
        return self._serve_or_hold(lookup, exchange, prompt, llm_string)

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        exchange = _Exchange(self.core, prompt, llm_string)
        lookup = await self.core.calls.alookup(exchange.request, exchange.codec)
        if exchange.codec.chat and not lookup.served and (task := asyncio.current_task()):
            # `agenerate` gives each call a task, but reports an error only once all of them have ended.
            task.add_done_callback(lambda _: self.core.calls.abandon(lookup))
        return self._serve_or_hold(lookup, exchange, prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if not self._save_held(prompt, llm_string, return_val):
            request, codec = self._refresh(prompt, llm_string)
            self.core.calls.save(self.core.calls.lookup(request, codec), return_val, codec)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if not self._save_held(prompt, llm_string, return_val):
            request, codec = self._refresh(prompt, llm_string)
            self.core.calls.save(await self.core.calls.alookup(request, codec), return_val, codec)

    @overload
    def wrap(self, model: "BaseChatModel", **scope: Any) -> "CachedChatModel": ...
    @overload
    def wrap(self, model: Runnable[Any, Any], **scope: Any) -> Runnable[Any, Any]: ...
    def wrap(self, model: Runnable[Any, Any], **scope: Any) -> Runnable[Any, Any]:
        """A chat model that caches streams too. Keywords are those of `scope`, and hold for all its calls."""
        from langchain_semcache.wrapper import cached, scoped

        self.core.scope(**scope)  # raises if one is wrong
        wrapped = cached(model, self.core, scope)
        if wrapped is model:
            raise OptionError(f"wrap needs a chat model, not {type(model).__name__}; set_llm_cache takes any")
        return scoped(wrapped, scope)

    def warm(
        self,
        model: Runnable[Any, Any] | Callable[[str], object],
        pairs: Iterable[tuple[str, str]] | Mapping[str, str],
        **scope: Any,
    ) -> int:
        """Store answers as if this model, chain or function had given them, and return how many."""
        from langchain_core.language_models import BaseLLM

        from langchain_semcache.wrapper import cached

        if isinstance(model, BaseLLM):
            model = model.model_copy(update={"cache": self})
        if isinstance(model, Runnable):
            model = cached(model, self.core, {}).invoke
        if not callable(model):
            raise OptionError(f"warm needs a model, a chain or a function, not {type(model).__name__}")
        return self.core.warm(model, pairs, **scope)

    scope = of_core(SemanticCache.scope)  # type: ignore[arg-type]
    explain = of_core(SemanticCache.explain)
    invalidate = of_core(SemanticCache.invalidate)
    feedback = of_core(SemanticCache.feedback)
    stats = of_core(SemanticCache.stats)
    flush = of_core(SemanticCache.flush)

    def clear(self, **kwargs: Any) -> list[str]:  # type: ignore[override]
        """Drop every entry and all that was learned. Returns any text that could not be erased yet."""
        if kwargs:
            raise OptionError("clear() drops everything and takes no conditions; for those, use invalidate()")
        return self.core.clear()

    def close(self) -> None:
        self._forget_bare_misses(keep=0)
        self.core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        """A copy of a model shares its cache."""
        return self

    def _serve_or_hold(
        self, lookup: Lookup, exchange: _Exchange, prompt: str, llm_string: str
    ) -> list[Generation] | None:
        caller, miss = exchange.caller, (lookup, exchange.codec)
        if caller and caller.manager.parent_run_id:
            watch_parser(self.core, caller.manager.parent_run_id, lookup.mark()["entry_id"])
        if lookup.served:
            generations: list[Generation] = lookup.response
            return generations
        if caller:
            Unanswered.of(caller.manager, self.core.calls).misses[caller.position] = miss
            return None
        key = _bare_key(prompt, llm_string)
        if self._bare_misses.setdefault(key, miss) is not miss:
            self.core.calls.abandon(lookup)
        self._forget_bare_misses(keep=MAX_BARE_MISSES)
        return None

    def _save_held(self, prompt: str, llm_string: str, generations: Sequence[Generation]) -> bool:
        try:
            caller = find_caller(prompt, llm_string)
        except Uncacheable:
            caller = None
        if caller:
            miss = Unanswered.of(caller.manager, self.core.calls).misses.pop(caller.position, None)
        else:
            miss = self._bare_misses.pop(_bare_key(prompt, llm_string), None)
        if miss:
            self.core.calls.save(miss[0], generations, miss[1])
        return miss is not None

    def _refresh(self, prompt: str, llm_string: str) -> tuple[Request, GenerationCodec]:
        exchange = _Exchange(self.core, prompt, llm_string)
        exchange.request.scope = exchange.request.scope.nested(refresh=True)
        return exchange.request, exchange.codec

    def _forget_bare_misses(self, keep: int) -> None:
        with suppress(KeyError):  # another thread took the last one
            while len(self._bare_misses) > keep:
                self.core.calls.abandon(self._bare_misses.popitem(last=False)[1][0])


def _bare_key(prompt: str, llm_string: str) -> str:
    return digest([prompt, llm_string, current_scope()])
