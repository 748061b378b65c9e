import pytest

from semcache_core.admission import DEFAULT_RULES, Draft
from semcache_core.reply import Reply
from semcache_core.scope import Scope


@pytest.fixture
def draft():
    def make(text="Like this.", *, question="How does it work?", shared="", fields=None, **reply):
        reply = Reply(reply.pop("value", text), text=text, **reply)
        return Draft(question, question, reply, Scope(fields or {}), len(question + text), lambda: shared)

    return make


@pytest.fixture
def reason(draft):
    """Why the default rules refuse a reply, or None."""

    def first(*args, **kwargs):
        made = draft(*args, **kwargs)
        return next(filter(None, (rule(made) for rule in DEFAULT_RULES)), None)

    return first
