"""Keeps one person's details out of entries that other people can hit."""

import re
from collections.abc import Iterable
from itertools import islice

from semcache_core.admission.draft import Draft
from semcache_core.admission.identifiers import IDENTIFIERS, is_sample
from semcache_core.admission.personal_data import PERSONAL_DATA
from semcache_core.admission.scanner import plain

_MOST_TRACED = 200
"""Each value costs a search of the context, so a reply with more is refused without one."""

# An address or a decimal is one word, so that ann@x.io is not found within jo.ann@x.io.
_WORD = re.compile(r"[^\W_]+(?:(?:[.@_+]|(?<=[a-z])-(?=[a-z]))[^\W_]+)*")


def no_personal_data(draft: Draft) -> str | None:
    if draft.scope.fields.get("user"):
        return None
    if PERSONAL_DATA.finds(draft.question):
        return "personal question"
    text = draft.reply.text
    if not _all_shared(PERSONAL_DATA.values(text), draft):
        return "personal reply"
    has_code = "```" in text and not draft.reply.structured and not text.lstrip().startswith("```json")
    identifiers = (id_ for id_ in IDENTIFIERS.values(text) if not (has_code and is_sample(id_)))
    return None if _all_shared(identifiers, draft) else "identifier"


def _all_shared(found: Iterable[str], draft: Draft) -> bool:
    """The question is no part of what is shared: the next asker may word it otherwise."""
    values = list(islice(found, _MOST_TRACED + 1))
    if not values or len(values) > _MOST_TRACED:
        return not values
    shared = _words(plain(draft.shared_text()))
    return all(_words(value) in shared for value in set(values))


def _words(text: str) -> str:
    """Without case or punctuation, which a model changes as it quotes."""
    return f" {' '.join(_WORD.findall(text.lower()))} "
