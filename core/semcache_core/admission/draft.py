"""What a rule is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from semcache_core.reply import Reply
from semcache_core.scope import Scope


@dataclass(frozen=True, slots=True)
class Draft:
    """An answer on its way into the cache."""

    id: str
    """Equal for exact repeats within a scope."""
    question: str
    reply: Reply
    scope: Scope
    size: int
    """Characters that would be stored."""
    shared_text: Callable[[], str]
    """The context that whoever hits this entry has sent too. It can be long, so ask only when needed."""


Rule: TypeAlias = Callable[[Draft], str | None]
"""Returns a short fixed reason to refuse, or None. Reasons reach logs and metrics: never quote the text."""
