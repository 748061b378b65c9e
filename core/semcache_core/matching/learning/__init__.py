"""Learns from the cache's own misses which hits are safe, within an error budget."""

from semcache_core.matching.learning.learner import Learner, Trial
from semcache_core.matching.learning.segment import BudgetReport

__all__ = ["BudgetReport", "Learner", "Trial"]
