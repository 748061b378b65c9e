"""Judges say whether a cached answer would have done as well as a fresh one."""

import json
from decimal import Decimal

from semcache_core.models.endpoint import YesNoModel


def equal_answers(question: str, cached: str, fresh: str, /) -> bool:
    """For labels and JSON: equal but for key order, white space, and the case of a bare label."""
    return _canonical(cached) == _canonical(fresh)


def _canonical(answer: str) -> object:
    text = answer.strip().removeprefix("```json").strip("`").strip()
    try:
        # Numbers are wrapped because Python holds that 1 == True.
        value = json.loads(text, parse_int=lambda n: (Decimal(n),), parse_float=lambda n: (Decimal(n),))
    except (ValueError, ArithmeticError, RecursionError):
        value = text
    return " ".join(value.casefold().split()).removesuffix(".") if isinstance(value, str) else value


class LLMJudge(YesNoModel):
    """Compares free-text answers with a chat model behind any OpenAI-compatible endpoint."""

    def __call__(self, question: str, cached: str, fresh: str, /) -> bool:
        task = (
            "Decide whether cached_answer answers the question as well as fresh_answer does: the same "
            "facts, figures, advice and requested form. Wording may differ."
        )
        return self._ask(task, question=question, cached_answer=cached, fresh_answer=fresh)
