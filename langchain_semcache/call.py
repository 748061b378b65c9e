"""One call to a LangChain model, as a request to the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage

from langchain_semcache.identity import ModelIdentity
from langchain_semcache.messages import leading_texts, turns
from langchain_semcache.replies import GenerationCodec
from semcache_core.errors import Uncacheable
from semcache_core.request import Request
from semcache_core.scope import Scope, current_scope

METADATA_PREFIX = "semcache_"

_SERVER_STATE = {"use_previous_response_id": "id", "reuse_last_container": "container"}
"""Settings that continue from something on the provider's side, and the metadata that names it."""


@dataclass(slots=True)
class Call:
    model: BaseLanguageModel[Any]
    prompt: Sequence[BaseMessage] | str
    stop: list[str] | None
    arguments: Mapping[str, Any]
    metadata: Mapping[str, Any]
    scope: Scope = field(default_factory=current_scope)

    def request(self, codec: GenerationCodec) -> Request:
        """Also tells the codec what kind of reply to expect."""
        arguments = {"stop": self.stop, **self.arguments} if self.stop else self.arguments
        identity = ModelIdentity.of(self.model)
        settings, codec.expected = identity.call(arguments) if arguments else identity.plain_call
        request = Request(
            format="langchain text",
            scope=self._scope(),
            may_run_late="langgraph_node" in self.metadata,  # an agent's stream makes plain calls
        )
        if isinstance(self.prompt, str):
            request.message = self.prompt
        else:
            _add_conversation(request, self.prompt, settings.in_force)
        settings.add_to(request)
        return request

    def _scope(self) -> Scope:
        """The keys are flat because LangChain replaces a nested dict whole, which could drop a tenant."""
        if "semcache" not in "".join(map(str, self.metadata)):
            return self.scope
        if "semcache" in self.metadata:
            raise Uncacheable("metadata keys are semcache_tenant, semcache_user and so on")
        given = {
            name.removeprefix(METADATA_PREFIX): value
            for name, value in self.metadata.items()
            if isinstance(name, str) and name.startswith(METADATA_PREFIX)
        }
        return self.scope.nested(**given)


def bare_request(prompt: str, llm_string: str) -> Request:
    """For code that calls `lookup` and `update` itself, and so vouches for both strings."""
    if "('stop', " in llm_string:  # LangChain's own, which can be the same for two models
        raise Uncacheable("unknown model")
    request = Request(format="langchain strings", parameters=llm_string, coalesce=False)
    if prompt.startswith('[{"lc":'):  # serialised messages hold application data, which is never stored
        request.context = prompt
    else:
        request.message = prompt
    return request


def _add_conversation(request: Request, messages: Sequence[BaseMessage], settings: dict[str, Any]) -> None:
    history = request.history = turns(messages)
    request.format = "langchain chat"
    context: dict[str, object] = {}
    if history and history[0].role == "system" and history[0].text:
        _, request.system, context["system"] = history.pop(0)
    if history and history[-1].role == "user":
        _, request.message, context["message"] = history.pop()
    history += leading_texts(messages)
    for setting, key in _SERVER_STATE.items():
        if settings.get(setting):
            context[key] = [m.response_metadata[key] for m in messages if m.response_metadata.get(key)]
    request.context = {name: value for name, value in context.items() if value}
