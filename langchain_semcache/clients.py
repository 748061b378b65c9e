"""Where a provider's client sends its requests, and as whom. Environment variables show only here."""

from typing import Any

from semcache_core.request import without_tracing

_BOILERPLATE = frozenset({"user-agent", "accept", "accept-encoding", "connection", "content-type"})

# Attribute names in the OpenAI, Anthropic, Ollama, Google and AWS clients, and in httpx beneath them.
_ADDRESSES = ("_base_url", "_configured_base_url", "base_url", "_endpoint_url", "api_key")
_ACCOUNTS = ("auth_token", "_azure_ad_token", "organization", "project", "location", "_custom_query")
_HEADERS = ("_custom_headers", "_headers")
_READ = frozenset((*_ADDRESSES, *_ACCOUNTS, *_HEADERS, "_auth", "_params"))


def describe_client(client: object, found: dict[int, object]) -> bool:
    """Add what the client and those inside it say to `found`, once each. False if none has an address."""
    addressed = False
    while attributes := getattr(client, "__dict__", None):
        if id(client) in found:
            return True
        if names := _READ & attributes.keys():
            found[id(client)] = {n: said for n in names if (v := attributes[n]) and (said := _said(n, v))}
            addressed = addressed or not names.isdisjoint(_ADDRESSES)
        client = attributes.get("_client") or attributes.get("_api_client") or attributes.get("meta")
    return addressed


def _said(name: str, value: Any) -> object:
    if name in _HEADERS:
        return {header: text for header, text in without_tracing(value).items() if header not in _BOILERPLATE}
    if name == "_auth":
        return [type(value).__qualname__, vars(value)]
    return value if isinstance(value, str | dict) else str(value)
