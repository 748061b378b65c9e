"""Calls with known token counts, so that sums of money can be checked by hand."""

from semcache_core import Reply
from tests.support.model import QUESTION

PRICES = {"m": (10.0, 20.0)}
COST = 0.02
"""Of one call: 1,000 tokens in and 500 out."""

SAME = "how do i reset my password"
"""Matches QUESTION, but not exactly."""


def ask(cache, question=QUESTION, answer="Use the link.", **options):
    reply = Reply(answer, input_tokens=1000, output_tokens=500)
    return cache.get_or_create(question, lambda: reply, **{"model": "m", **options})
