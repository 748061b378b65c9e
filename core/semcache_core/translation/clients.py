"""Where a provider's client sends its requests, and as whom. Environment variables show only here."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from semcache_core.request import without_tracing
from semcache_core.translation.watch import Watch

Fact: TypeAlias = tuple[str, Any]

SDKS = frozenset({"openai", "anthropic", "ollama", "httpx"})

_BOILERPLATE = frozenset({"user-agent", "accept", "accept-encoding", "connection", "content-type"})

# Attribute names in the OpenAI, Anthropic, Ollama, Google and AWS clients, and in httpx beneath them.
_ADDRESSES = ("_base_url", "_configured_base_url", "base_url", "_endpoint_url", "api_key")
_ACCOUNTS = ("auth_token", "_azure_ad_token", "organization", "project", "location")
_PROVIDERS = ("_api_key_provider", "_azure_ad_token_provider")
_HEADERS = ("_custom_headers", "_headers")
_QUERIES = ("_custom_query", "_params")


def client_facts(client: object, watch: Watch) -> list[Fact] | None:
    """What a client and those inside it say. None if none of them has an address."""
    facts, addressed, seen = list[Fact](), False, set[int]()
    while getattr(client, "__dict__", None) and id(client) not in seen:
        seen.add(id(client))
        attributes = watch.attributes(client)
        facts += _facts(attributes, watch)
        addressed = addressed or not attributes.keys().isdisjoint(_ADDRESSES)
        client = attributes.get("_client") or attributes.get("_api_client") or attributes.get("meta")
    return facts if addressed else None


def header_facts(headers: Mapping[str, Any]) -> list[Fact]:
    return [
        (name, str(value)) for name, value in without_tracing(headers).items() if name not in _BOILERPLATE
    ]


def revealed(value: Any) -> Any:
    """All secrets print alike."""
    return value.get_secret_value() if hasattr(type(value), "get_secret_value") else value


def _facts(attributes: dict[str, Any], watch: Watch) -> Iterator[Fact]:
    # A client with a provider keeps the last key that it was given, which may be another caller's.
    stale = "api_key" if attributes.get("_api_key_provider") else None
    for name in (*_ADDRESSES, *_ACCOUNTS):
        if name != stale and (value := str(revealed(attributes.get(name) or ""))):
            yield "", value.rstrip("/")
    for name in _HEADERS:
        if hasattr(headers := attributes.get(name, {}), "__dict__"):
            watch.attributes(headers)
        yield from header_facts(headers or {})
    yield from ((name, str(attributes[name])) for name in _QUERIES if attributes.get(name))
    yield from ((name, attributes[name]) for name in _PROVIDERS if attributes.get(name))
    if auth := attributes.get("_auth"):
        yield type(auth).__qualname__, watch.attributes(auth)
    if hooks := attributes.get("_event_hooks", {}).get("request"):  # a hook may sign the request
        yield "hooks", hooks
