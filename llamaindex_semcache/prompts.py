"""Says which part of a rendered prompt is the question, and which parts were retrieved."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from llama_index.core.schema import BaseNode, MetadataMode

from llamaindex_semcache import sources
from semcache_core.errors import Uncacheable
from semcache_core.request import Request
from semcache_core.scope import Scope, current_scope

_QUESTIONS = ("query_str", "question", "query")
_MATERIAL = ("context_str", "context_msg", "context_messages", "context")
_CITED_BY_NUMBER = re.compile(r"^Source \d+:$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Occasion:
    """What surrounds a call, captured when the wrapper is called: a stream may be read much later."""

    variables: Mapping[str, Any] = field(default_factory=dict)
    """Those of the template, if the prompt came from one."""
    scope: Scope = field(default_factory=current_scope)
    synthesis: sources.Synthesis | None = field(default_factory=sources.synthesis.get)
    retrieved: Sequence[BaseNode] = field(default_factory=sources.last_retrieved.get)

    def annotate(self, request: Request, bound: Scope | None, can_extract: bool) -> None:
        scope = self._scope(bound)
        if question := self._question(scope):
            scope = scope.nested(question=question)
        elif self.variables and not can_extract:
            scope = scope.nested(exact_only=True)
        request.scope = scope
        if self.synthesis:
            self._as_step_of(self.synthesis, request)
        elif self.retrieved or self.variables:
            self._as_own_prompt(request)

    def _scope(self, bound: Scope | None) -> Scope:
        scope = _joined(self.scope, self.synthesis.asked_in if self.synthesis else None)
        question = self.variables.get("query_str")
        if self.synthesis is None and isinstance(question, str):
            lost = sources.unfollowed.get(question, ())
            if any(_joined(asked_in, bound) != _joined(scope, bound) for asked_in in lost):
                raise Uncacheable("stream left its scope")
        return _joined(scope, bound)

    def _question(self, scope: Scope) -> str | None:
        """The user's own word for it holds, unless this call is about something else."""
        given = (self.variables.get(name) for name in _QUESTIONS)
        found = next((text for text in given if text and isinstance(text, str)), None)
        found = found or (self.synthesis.question if self.synthesis else None)
        return scope.question if scope.question and scope.question in (found or scope.question) else found

    def _as_step_of(self, synthesis: sources.Synthesis, request: Request) -> None:
        _attach(request, [*synthesis.nodes, *synthesis.credited])
        if isinstance(listed := self.variables.get("context_str"), list):  # simple_summarize prints a list
            request.message = request.message.replace(str(listed), "\n".join(listed))
        passages = [node.get_content(MetadataMode.LLM).strip() for node in synthesis.nodes]
        prompt = request.system + request.message
        if all(text in prompt and not _CITED_BY_NUMBER.search(text) for text in passages):
            request.scope = request.scope.nested(passages=passages)
        else:
            _pin(request)

    def _as_own_prompt(self, request: Request) -> None:
        # The last retrieval may have been for another call, so only nodes that the prompt quotes count.
        prompt = request.system + request.message
        quoted = [node for node in self.retrieved if (text := node.get_content().strip()) and text in prompt]
        _attach(request, quoted)
        if not request.scope.passages and (quoted or self.variables.keys() & _MATERIAL):
            _pin(request)


def _attach(request: Request, nodes: Sequence[BaseNode]) -> None:
    if nodes:
        scope = request.scope
        request.scope = scope.nested(documents=sources.documents(nodes)).nested(documents=scope.documents)


def _pin(request: Request) -> None:
    """Keep the retrieved text in the key, even where a corpus version may stand for it.

    Refining and reranking ask one question of each chunk in turn. Only the text tells the steps apart.
    """
    before, _, after = request.message.rpartition(request.scope.question or request.message or " ")
    request.context = [request.context, request.system, before, after]


def _joined(scope: Scope, other: Scope | None) -> Scope:
    """Both scopes at once. If they name two tenants, the answer belongs in the cache of neither."""
    if other is None or other is scope:
        return scope
    if any(scope.fields.get(name, value) != value for name, value in other.fields.items()):
        raise Uncacheable("conflicting scopes")
    said = {name: getattr(other, name) for name in Scope.__slots__}
    changes = {name: value for name, value in said.items() if value is not None and value is not False}
    changes["fields"] = {**scope.fields, **other.fields}
    changes["documents"] = {**scope.documents, **other.documents}
    changes["passages"] = scope.passages + other.passages
    return replace(scope, **changes)
