"""A model call, in terms that belong to no framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from semcache_core.scope import Scope, current_scope


class Turn(NamedTuple):
    role: str
    """"user", "assistant", "tool" or "system"."""
    text: str
    extra: object = None
    """Whatever else the model sees of the turn: a name, attachments, tool calls."""


@dataclass(slots=True, kw_only=True)
class Request:
    """Only `message` may be reworded. The rest is context, which is digested and never stored."""

    message: str = ""
    """The closing user message: a question, perhaps inside a template. Empty if another role spoke last."""
    format: str = ""
    """Names the encoding of the reply, so that no adapter is handed another's."""
    model: str = ""
    provider: object = None
    """What else tells this model from its namesakes: class, endpoint, credentials, headers."""
    parameters: object = None
    """Sampling settings, tools and output schema."""
    system: str = ""
    history: Sequence[Turn] = ()
    context: object = None
    """Anything else the model reads, such as the closing message's attachments."""
    scope: Scope = field(default_factory=current_scope)
    coalesce: bool = True
    """False where the model call may not follow the lookup at once, so that nobody waits on it."""
    may_run_late: bool = False
    """True for a step of a chain that starts when its stream is read, perhaps after its scope has ended."""
    uncacheable: str | None = None
    """Why this call goes straight to the model."""


_TRACING_HEADERS = frozenset(
    {"traceparent", "tracestate", "b3", "sentry-trace", "uber-trace-id", "langsmith-trace", "x-amzn-trace-id"}
    | {"x-cloud-trace-context", "x-request-id", "x-client-request-id", "x-ms-client-request-id"}
    | {"request-id", "x-correlation-id", "x-trace-id", "x-datadog-trace-id", "x-datadog-parent-id"}
    | {"x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-datadog-sampling-priority"}
)


def without_tracing(headers: Mapping[str, object]) -> dict[str, object]:
    """Headers may pick a tenant or a model, so all count as context but those that only name the request."""
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _TRACING_HEADERS}
