"""What is stored. A rule looks at a draft and returns why to refuse it, or None."""

from semcache_core.admission.draft import Draft, Rule
from semcache_core.admission.freshness import is_time_sensitive
from semcache_core.admission.non_answers import no_empty, no_errors, no_provider_tools, no_unfinished
from semcache_core.admission.privacy import no_personal_data
from semcache_core.admission.refusals import no_refusals
from semcache_core.admission.secrets import no_secrets
from semcache_core.admission.thrift import max_size, min_confidence, second_sight, skip_long_one_offs

# Size comes first, so that no other rule reads an oversized entry.
DEFAULT_RULES: tuple[Rule, ...] = (
    max_size(256_000),
    no_unfinished,
    no_empty,
    no_provider_tools,
    no_errors,
    no_refusals,
    no_secrets,
    no_personal_data,
)

__all__ = [
    "DEFAULT_RULES",
    "Draft",
    "Rule",
    "is_time_sensitive",
    "max_size",
    "min_confidence",
    "no_empty",
    "no_errors",
    "no_personal_data",
    "no_provider_tools",
    "no_refusals",
    "no_secrets",
    "no_unfinished",
    "second_sight",
    "skip_long_one_offs",
]
