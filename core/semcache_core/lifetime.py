"""How long an answer is kept."""

import math
from datetime import timedelta

from semcache_core.errors import OptionError

DEFAULT_TTL = 24 * 3600.0
TIME_SENSITIVE_TTL = 300.0


def seconds(ttl: object) -> float:
    """A TTL in seconds. None is for ever, and 0 stores nothing."""
    if ttl is None:
        return math.inf
    if isinstance(ttl, timedelta):
        ttl = ttl.total_seconds()
    if isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl >= 0:
        raise OptionError(f"a TTL is a number of seconds, 0 or more, or a timedelta, not {ttl!r}")
    return float(ttl)
