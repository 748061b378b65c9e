"""Where an SDK client sends its requests, and as whom."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from semcache_core.errors import Uncacheable
from semcache_core.request import without_tracing

_SENT_BY_EVERY_CLIENT = frozenset({"accept", "accept-encoding", "connection", "content-type", "user-agent"})
_ACCOUNT = ("api_key", "auth_token", "organization", "project")
_READ_BY_EVERY_CLIENT = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID")


def is_client(value: object) -> bool:
    return hasattr(value, "base_url") or hasattr(getattr(value, "_client", None), "base_url")


def connection(settings: Mapping[str, Any], clients: list[Any]) -> list[str]:
    """The endpoints, credentials and headers of clients, beyond those that the model's settings state.

    Integrations build their clients on first use, from those settings. That must not change the key.
    """
    from_environment = {os.environ.get(name, "") for name in _READ_BY_EVERY_CLIENT}
    found = {fact for client in clients for fact in _facts(client)}
    return sorted((found - set(_stated(settings)) | from_environment) - {""})


def _stated(settings: Mapping[str, Any]) -> Iterator[str]:
    for value in settings.values():
        if isinstance(value, str):
            yield value.rstrip("/")
        elif isinstance(value, Mapping):
            yield from _pairs(value)


def _facts(client: Any) -> Iterator[str]:
    yield str(getattr(client, "base_url", "")).rstrip("/")
    if hasattr(client, "event_hooks"):  # an HTTP client, rather than the SDK's client around one
        yield from _pairs(client.headers)
        yield from _pairs(client.params)
        if client.auth is not None:
            yield _readable(getattr(client.auth, "_auth_header", client.auth))
        return
    for name in _ACCOUNT:
        yield _readable(getattr(client, name, None) or "").rstrip("/")
    for name in ("_custom_headers", "_custom_query"):
        yield from _pairs(getattr(client, name, {}))
    if inner := getattr(client, "_client", None):
        yield from _facts(inner)


def _pairs(headers: Mapping[str, Any]) -> Iterator[str]:
    for name, value in without_tracing(headers).items():
        if name not in _SENT_BY_EVERY_CLIENT:
            yield f"{name}: {value}"


def _readable(credential: object) -> str:
    if not isinstance(credential, str):
        raise Uncacheable("unidentifiable credentials")
    return credential
