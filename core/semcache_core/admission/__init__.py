"""What is stored. A rule looks at a draft and returns why to refuse it, or None."""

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


def _unfinished(draft: Draft) -> str | None:
    return None if draft.reply.ending == "complete" else draft.reply.ending


def _empty(draft: Draft) -> str | None:
    return None if draft.reply.text.strip() else "empty"


DEFAULT_RULES: tuple[Rule, ...] = (_unfinished, _empty)


def is_time_sensitive(question: str) -> bool:
    return "today" in question
