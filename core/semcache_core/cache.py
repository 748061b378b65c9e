"""The cache as users see it."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Self

from semcache_core.engine.calls import Calls
from semcache_core.engine.explaining import explain
from semcache_core.engine.faults import log
from semcache_core.engine.pipeline import Pipeline
from semcache_core.engine.warming import warm
from semcache_core.entry import Selector
from semcache_core.errors import OptionError, SemcacheError, Unavailable
from semcache_core.keys import normalise, valid_unicode
from semcache_core.lookup import Layer, Lookup, Result
from semcache_core.matching.explanation import Explanation
from semcache_core.observe.stats import Stats
from semcache_core.options import check_threshold, parse_options
from semcache_core.reply import PlainCodec, Reply
from semcache_core.request import Request, Turn
from semcache_core.scope import Block, current_scope, label
from semcache_core.store.protocol import Store

JUDGE_PATIENCE = 60.0

_PLAIN = PlainCodec()


class SemanticCache:
    """A cache of model answers that recognises reworded questions. `Options` lists what it takes."""

    def __init__(self, **options: Any) -> None:
        self.options = parse_options(options)
        self._pipeline = pipeline = Pipeline(self.options)
        self.calls = Calls(pipeline)
        """The interface for adapters."""
        try:
            pipeline.start()
        except BaseException:
            pipeline.housekeeper.close()
            raise
        weakref.finalize(self, setattr, pipeline.housekeeper, "orphaned", True).atexit = False

    def get_or_create(
        self,
        question: str,
        call_model: Callable[..., Any],
        *,
        model: str,
        context: object = None,
        system: str = "",
        history: Iterable[tuple[str, str]] = (),
        **scope: Any,
    ) -> Result:
        """The cached answer, or else what `call_model` returns. It gets the question if it needs an argument.

        `context` is everything else that `call_model` reads. Other keywords are those of `scope`.
        """
        request = _request(question, model, context, system, history, scope)
        return _result(*self.calls.call(request, partial(_ask, call_model, question), _PLAIN))

    async def aget_or_create(
        self,
        question: str,
        call_model: Callable[..., Any],
        *,
        model: str,
        context: object = None,
        system: str = "",
        history: Iterable[tuple[str, str]] = (),
        **scope: Any,
    ) -> Result:
        """`get_or_create` for a `call_model` that may be awaited."""

        async def ask() -> Any:
            answer = _ask(call_model, question)
            return await answer if inspect.isawaitable(answer) else answer

        return _result(
            *await self.calls.acall(_request(question, model, context, system, history, scope), ask, _PLAIN)
        )

    def scope(self, **given: Any) -> AbstractContextManager[None]:
        """Say who is asking (tenant, user, route, any other field) and override options, inside a block."""
        _check(given)
        block = Block(given)
        self._pipeline.has_private_blocks |= block.names_someone
        return block

    def warm(
        self,
        model: str | Callable[[str], object],
        pairs: Iterable[tuple[str, str]] | Mapping[str, str],
        **scope: Any,
    ) -> int:
        """Store answers without calling the model, and return how many.

        `model` is a name as given to `get_or_create`, or a function that asks as the application does.
        """
        if isinstance(model, str):
            model, scope = partial(self.get_or_create, call_model=str, model=model, **scope), {}
        count = 0
        with self.scope(**scope):
            for question, answer in pairs.items() if isinstance(pairs, Mapping) else pairs:
                warm(self._pipeline, model, question, answer)
                count += 1
        self.flush()
        return count

    def explain(self, a: str, b: str) -> Explanation:
        """Whether a cached answer to `a` would be served for `b` in the current scope, and why."""
        return explain(self._pipeline, a, b, current_scope())

    def invalidate(
        self,
        *,
        entry: str | None = None,
        question: str | None = None,
        tenant: object = None,
        user: object = None,
        model: str | None = None,
        route: str | None = None,
        document: object = None,
        keep_version: object = None,
    ) -> None:
        """Stop every process from serving the entries that meet all the conditions. Raises if it cannot."""
        question = question and normalise(question)
        given = {"entry": entry, "question": question, "tenant": tenant, "user": user, "model": model}
        given |= {"route": route, "document": document, "keep_version": keep_version}
        conditions = {name: label(name, value) for name, value in given.items() if value is not None}
        if not conditions or "" in conditions.values():
            raise OptionError(
                "invalidate needs a condition that is not empty; to drop everything, use clear()"
            )
        if keep_version is not None and document is None:
            raise OptionError("keep_version is a version of a document: give document= too")
        with self._surely("invalidate") as store:
            store.invalidate(Selector(**conditions))
            # Entries hold only the question, even where it came after a label or inside a template.
            if question and (span := self._pipeline.keyer.question_span(question)):
                inner = valid_unicode(normalise(question[slice(*span)]))
                if inner != conditions["question"]:
                    store.invalidate(Selector(**conditions | {"question": inner}))

    def feedback(self, entry_id: str, *, good: bool, layer: Layer | None = None) -> None:
        """Record a user's verdict on a reply. A bad one drops the entry. `layer` is the reply's own."""
        if not isinstance(entry_id, str) or not entry_id:
            raise OptionError(f"feedback needs the entry_id of a reply, not {entry_id!r}")
        with self._surely("record feedback"):
            self._pipeline.reviewer.feedback(entry_id, good, layer)
        self._pipeline.housekeeper.notice(write=True)

    def stats(self, *, all_processes: bool = False) -> Stats:
        """What this object has done and saved or, with `all_processes`, everyone who has used its store."""
        pipeline = self._pipeline

        def reach() -> Store:
            if not pipeline.backends.reads.is_closed():  # no waiting on a store that is known to be down
                raise Unavailable("the store is down")
            return self.store

        budgets = pipeline.learner.report() if pipeline.learner else []
        in_use = self.options.mode != "off" and not pipeline.housekeeper.closed
        return pipeline.observer.stats(
            reach if in_use else None, self.options.clock(), budgets, all_processes
        )

    @property
    def store(self) -> Store:
        """The open store, with every queued entry written. For tools."""
        with self._surely("reach the store") as store:
            self._pipeline.entries.write_entries()
            self._pipeline.entries.write_hit_counts()
            return store

    def flush(self) -> None:
        """Finish background judging, and make every entry so far durable."""
        pipeline = self._pipeline
        if self.options.mode != "off" and not pipeline.housekeeper.closed:
            pipeline.reviewer.jobs.finish(JUDGE_PATIENCE)
            pipeline.housekeeper.flush()
        pipeline.faults.raise_unseen()

    def clear(self) -> list[str]:
        """Drop every entry and all that was learned. Returns any text that could not be erased yet."""
        pipeline = self._pipeline
        with self._surely("clear") as store, pipeline.housekeeper.working:
            pipeline.entries.discard()
            unreached = store.clear()
            pipeline.forget()
        for place in unreached:
            log.warning("semcache: no longer served, but not erased yet: %s", place)
        return unreached

    def close(self) -> None:
        """Write what is queued and release the store. Later calls go straight to the model."""
        self._pipeline.reviewer.jobs.finish(self.options.timeout)
        self._pipeline.housekeeper.close()
        self._pipeline.faults.raise_unseen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, memo: object) -> Self:
        """Frameworks copy the objects that hold a cache; the copies share it."""
        return self

    @contextmanager
    def _surely(self, action: str) -> Iterator[Store]:
        """For work that must raise rather than fail open."""
        if self._pipeline.housekeeper.closed:
            raise SemcacheError(f"cannot {action}: the cache is closed")
        try:
            yield self._pipeline.backends.ready_store()
        except SemcacheError:
            raise
        except Exception as error:
            raise Unavailable(f"could not {action}: {error}") from error


def _check(scope: Mapping[str, Any]) -> None:
    if scope.get("threshold") is not None:
        check_threshold(scope["threshold"])


def _request(
    question: str,
    model: str,
    context: object,
    system: str,
    history: Iterable[tuple[str, str]],
    scope: dict[str, Any],
) -> Request:
    if not isinstance(question, str) or not isinstance(model, str):
        raise TypeError("the question and the model's name must be strings; pass anything else as context=")
    _check(scope)
    return Request(
        message=question,
        format="json",
        model=model,
        system=system or "",
        history=[_turn(turn) for turn in history],
        context=context,
        scope=current_scope().nested(**scope) if scope else current_scope(),
        uncacheable=None if model else "unknown model",
    )


def _turn(turn: object) -> Turn:
    if isinstance(turn, tuple | list) and len(turn) == 2 and all(isinstance(part, str) for part in turn):
        return Turn(*turn)
    raise TypeError("history is a list of (role, text) pairs; pass any other form as context=")


def _ask(call_model: Callable[..., Any], question: str) -> Any:
    try:
        inspect.signature(call_model).bind()
    except (TypeError, ValueError):
        arguments = [question]
    else:
        arguments = []
    return call_model(*arguments)


def _result(response: Any, lookup: Lookup) -> Result:
    return Result(response.value if isinstance(response, Reply) else response, **lookup.mark())
