"""Rules that take a setting, and save the room for answers worth keeping."""

import math

from semcache_core.admission.draft import Draft, Rule
from semcache_core.errors import OptionError
from semcache_core.process import Recent


def max_size(characters: int) -> Rule:
    """Refuse an entry whose question and stored reply are together longer than this."""
    _check_count("max_size: characters", characters)
    return lambda draft: "oversized" if draft.size > characters else None


def min_confidence(probability: float) -> Rule:
    """Refuse a reply whose tokens' geometric mean probability is lower, or is not reported."""
    if not isinstance(probability, int | float) or not 0 < probability <= 1:
        raise OptionError(f"min_confidence takes a probability above 0 and up to 1, not {probability!r}")
    floor = math.log(probability)

    def rule(draft: Draft) -> str | None:
        if draft.reply.logprob is None:
            return "no logprobs"
        return None if draft.reply.logprob >= floor else "low confidence"

    return rule


def second_sight(remember: int = 100_000) -> Rule:
    """Store an answer only if its exact question is among the last `remember` seen. Keeps ids, not text."""
    _check_count("second_sight: remember", remember)
    seen: Recent[str, None] = Recent(remember)

    def rule(draft: Draft) -> str | None:
        is_repeat = draft.id in seen
        seen.put(draft.id, None)
        return None if is_repeat else "first sight"

    return rule


def skip_long_one_offs(characters: int = 2_000, remember: int = 100_000) -> Rule:
    """Like `second_sight`, for questions longer than this only."""
    _check_count("skip_long_one_offs: characters", characters)
    is_new = second_sight(remember)
    return lambda draft: "long one-off" if len(draft.question) > characters and is_new(draft) else None


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise OptionError(f"{name} must be a whole number, 1 or more, not {value!r}")
