"""Where a provider's client sends its requests, and as whom. Environment variables show only here."""

from typing import Any

from semcache_core.request import without_tracing

_BOILERPLATE = frozenset({"user-agent", "accept", "accept-encoding", "connection", "content-type"})

# Attribute names in the OpenAI, Anthropic, Ollama, Google and AWS clients, and in httpx beneath them.
_ADDRESSES = ("_base_url", "_configured_base_url", "base_url", "_endpoint_url", "api_key")
_ACCOUNTS = ("auth_token", "_azure_ad_token", "organization", "project", "location", "_custom_query")
_HEADERS = ("_custom_headers", "_headers")
_READ = frozenset((*_ADDRESSES, *_ACCOUNTS, *_HEADERS, "_auth", "_params"))


class Clients:
    def __init__(self) -> None:
        self.found: dict[int, object] = {}
        self._sources: list[object] = []
        self._as_read: list[object] = []

    def read(self, client: object) -> bool:
        """Note what the client and those inside it say, once each. False if none has an address."""
        addressed = False
        while attributes := getattr(client, "__dict__", None):
            if id(client) in self.found:
                return True
            self._watch(attributes)
            if names := _READ & attributes.keys():
                said = {name: self._said(name, attributes[name]) for name in names}
                self.found[id(client)] = {name: value for name, value in said.items() if value}
                addressed = addressed or not names.isdisjoint(_ADDRESSES)
            client = attributes.get("_client") or attributes.get("_api_client") or attributes.get("meta")
        return addressed

    def unchanged(self) -> bool:
        return self._sources == self._as_read

    def _watch(self, attributes: dict[str, Any]) -> None:
        self._sources.append(attributes)
        self._as_read.append(snapshot(attributes))

    def _said(self, name: str, value: Any) -> object:
        if name in (*_HEADERS, "_auth") and hasattr(value, "__dict__"):
            self._watch(vars(value))
        if not value:
            return None
        if name in _HEADERS:
            return {key: text for key, text in without_tracing(value).items() if key not in _BOILERPLATE}
        if name == "_auth":
            return [type(value).__qualname__, vars(value)]
        return value if isinstance(value, str | dict) else str(value)


def snapshot(value: Any) -> Any:
    """A copy of the containers, around the same objects. It is equal until something changes."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in list(value.items())}
    if type(value) in (list, tuple, set):
        return type(value)(map(snapshot, value))
    return value
