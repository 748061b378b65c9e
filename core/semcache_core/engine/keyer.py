"""Splits a request into the question, which may be reworded, and the scope, which may not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from semcache_core.entry import Entry
from semcache_core.keys import canonical_json, digest, digest_of_json, entry_id, normalise, valid_unicode
from semcache_core.lookup import Key
from semcache_core.matching.layouts import find_question, find_retrieved, without_instructions
from semcache_core.options import Options, RouteOptions
from semcache_core.process import Recent
from semcache_core.request import Request, Turn
from semcache_core.scope import uncached

GAP = "\ue000"
"""Stands where retrieved text was cut out."""


class Keyer:
    def __init__(self, options: Options, revoked: Callable[[Entry], bool]) -> None:
        self._options, self._revoked = options, revoked
        self._answered: Recent[str, tuple[str, Entry]] = Recent(10_000)

    def key(self, request: Request, route: RouteOptions) -> Key:
        message, scope = request.message, request.scope
        span = self.question_span(message, scope.question)
        start, end = span or (0, len(message))
        question, history = self._in_conversation(message[start:end], request, route)
        system, before, after, passages = _without_retrieved(request, route, message[:start], message[end:])
        parts: dict[str, Any] = {
            "namespace": [self._options.namespace, request.format],
            "scope fields": scope.fields,
            "model": None if route.share_across_models else [request.model, request.provider],
            "parameters": request.parameters,
            # A list, so that an ignored prompt never equals an absent one.
            "system prompt": [without_instructions(system)] if route.ignore_system_prompt else system,
            "template": [before, after],
            "retrieved text": passages,
            "history": history,
            "context": request.context,
        }
        canonical, question = canonical_json(list(parts.values())), normalise(question)
        scope_digest = digest_of_json(canonical)
        return Key(
            entry_id(scope_digest, question), scope_digest, valid_unicode(question), parts, canonical, span
        )

    def note_answered(self, request: Request, key: Key, entry: Entry) -> None:
        """From now on, this turn of a conversation counts as the question that it matched."""
        if key.span and not (request.history and self._options.rewrite_question):
            start, end = key.span
            fields, message = request.scope.fields, request.message
            # Applications keep either the whole message or the bare question in their history.
            as_matched = message[:start] + entry.question + message[end:]
            source = replace(entry, value="", text="", chunks="", vector=None)
            self._answered.put(_exchange(fields, message, entry.text), (as_matched, source))
            self._answered.put(_exchange(fields, message[start:end], entry.text), (entry.question, source))

    def forget(self) -> None:
        self._answered.clear()

    def question_span(self, message: str, named: str | None = None) -> tuple[int, int] | None:
        if named is None:
            if self._options.extract_question is None:
                return find_question(message)
            with uncached():
                named = self._options.extract_question(message)
        start = message.rfind(named) if named else -1
        return (start, start + len(named)) if named and start >= 0 else None

    def _in_conversation(self, question: str, request: Request, route: RouteOptions) -> tuple[str, object]:
        history = request.history
        if not history:
            return question, ()
        rewrite, summarize = self._options.rewrite_question, self._options.summarize_history
        # After a tool result there is no question, and the history is all that tells calls apart.
        if question.strip() and (rewrite or summarize or route.history_limit is not None):
            instructions = [turn for turn in history if turn.role == "system"]
            with uncached():
                if rewrite:
                    return rewrite(history, question), instructions
                if summarize:
                    return question, {"summary": summarize(history), "instructions": instructions}
            spoken = [turn for turn in self._as_matched(request) if turn.role != "system"]
            return question, instructions + spoken[max(0, len(spoken) - (route.history_limit or 0)) :]
        return question, self._as_matched(request)

    def _as_matched(self, request: Request) -> Sequence[Turn]:
        turns = list(request.history)
        for index, (turn, answer) in enumerate(pairwise(request.history)):
            if turn.role == "user" and answer.role == "assistant":
                exchange = self._answered and _exchange(request.scope.fields, turn.text, answer.text)
                text, entry = self._answered.get(exchange or "", (turn.text, None))
                text = normalise(turn.text if entry and self._revoked(entry) else text)
                if text != turn.text:
                    turns[index] = turn._replace(text=text)
        return turns


def instructions(key: Key, request: Request) -> str:
    """What the prompt, or an earlier turn, tells the model to do with the question."""
    system = key.parts["system prompt"]
    later = (turn.text for turn in request.history if turn.role in ("system", "user"))
    return "\n".join([system if isinstance(system, str) else request.system, *later, *key.parts["template"]])


def _exchange(fields: Mapping[str, str], question: str, answer: str) -> str:
    return digest([fields, question, answer.strip()])


def _without_retrieved(
    request: Request, route: RouteOptions, before: str, after: str
) -> tuple[str, str, str, list[str] | None]:
    """The system prompt and template with retrieved text cut out, and what stands for that text."""
    texts, passages = [request.system, before, after], request.scope.passages
    fields = request.scope.fields
    # The corpus version says nothing of who may read which document, so someone must vouch for that.
    may_share = route.public_corpus or fields.get("user") or fields.get("role")
    if route.match_corpus_version and fields.get("corpus_version") and may_share:
        system, before, after = (
            _cut(text, _runs(text, passages) if passages else find_retrieved(text)) for text in texts
        )
        return system, before, after, None
    if not passages:
        return request.system, before, after, []
    found: list[str] = []
    for index, text in enumerate(texts):
        spans = _spans(text, passages)
        # Text between passages, such as citation numbers, gives their order a meaning.
        if len(_runs(text, passages)) == 1:
            texts[index] = _cut(text, spans)
            found += sorted(text[start:end] for start, end in spans)
    return texts[0], texts[1], texts[2], found


def _spans(text: str, passages: Sequence[str]) -> list[tuple[int, int]]:
    """Where the passages stand in the text, in order and without overlap."""
    starts = ((text.find(passage), passage) for passage in set(passages) if passage.strip())
    spans: list[tuple[int, int]] = []
    for start, passage in sorted(starts, key=lambda found: (found[0], -len(found[1]))):
        if start >= (spans[-1][1] if spans else 0):
            spans.append((start, start + len(passage)))
    return spans


def _runs(text: str, passages: Sequence[str]) -> list[tuple[int, int]]:
    """The passages' spans, joined where only spacing and punctuation lie between."""
    runs: list[tuple[int, int]] = []
    for start, end in _spans(text, passages):
        if runs and not any(map(str.isalnum, text[runs[-1][1] : start])):
            start = runs.pop()[0]
        runs.append((start, end))
    return runs


def _cut(text: str, spans: Sequence[tuple[int, int]]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return GAP.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
