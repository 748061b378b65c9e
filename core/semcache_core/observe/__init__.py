"""Events, statistics and metrics: what the cache did, what it saved, and whether it was right."""
