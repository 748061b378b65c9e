"""One call to a LangChain model, as a request to the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage

from langchain_semcache.identity import Identity, identify
from langchain_semcache.messages import turns
from langchain_semcache.replies import Expectations, GenerationCodec
from semcache_core.errors import Uncacheable
from semcache_core.request import Request
from semcache_core.scope import Scope, current_scope

METADATA_PREFIX = "semcache_"

_FORMAT_SETTINGS = {"response_format", "response_schema", "format", "text", "output_config"}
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
        identity = identify(
            self.model, {"stop": self.stop, **self.arguments} if self.stop else self.arguments
        )
        settings = identity.settings()
        if settings.get("conversation") or settings.get("container"):
            raise Uncacheable("state kept by the provider")
        codec.expected = _expectations(self.model, identity, settings)
        request = Request(
            format="langchain text",
            model=identity.name,
            provider=identity.provider,
            parameters=identity.parameters,
            scope=self._scope(),
        )
        if isinstance(self.prompt, str):
            request.message = self.prompt
        else:
            _add_conversation(request, self.prompt, settings)
        return request

    def _scope(self) -> Scope:
        """The keys are flat because LangChain replaces a nested dict whole, which could drop a tenant."""
        if "semcache" in self.metadata:
            raise Uncacheable("metadata keys are semcache_tenant, semcache_user and so on")
        given = {
            name.removeprefix(METADATA_PREFIX): value
            for name, value in self.metadata.items()
            if isinstance(name, str) and name.startswith(METADATA_PREFIX)
        }
        return self.scope.nested(**given) if given else self.scope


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
    history, context = turns(messages), dict[str, object]()
    if history and history[0].role == "system" and history[0].text:
        _, request.system, context["system"] = history.pop(0)
    if history and history[-1].role == "user":
        _, request.message, context["message"] = history.pop()
    for setting, key in _SERVER_STATE.items():
        if settings.get(setting):
            context[key] = [m.response_metadata[key] for m in messages if m.response_metadata.get(key)]
    request.format, request.history = "langchain chat", history
    request.context = {name: value for name, value in context.items() if value}


def _expectations(model: object, identity: Identity, settings: dict[str, Any]) -> Expectations:
    schema = settings.get("response_format")
    return Expectations(
        schema=schema if hasattr(schema, "model_validate_json") else None,
        json=any(_asks_for_json(name, settings[name]) for name in _FORMAT_SETTINGS & settings.keys()),
        finish_reason=identity.is_remote,
        choices=settings.get("n", 1) if identity.is_remote else 1,
        web_search="web_search_options" in settings,
        blocks=vars(model).get("output_version") == "v1",
    )


def _asks_for_json(name: str, value: object) -> bool:
    if isinstance(value, dict):
        if name in ("text", "output_config"):
            return _asks_for_json("format", value.get("format"))
        return value.get("type") != "text"
    return isinstance(value, type) or value == "json"
