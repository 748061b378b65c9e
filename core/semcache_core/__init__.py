"""A semantic cache for LLM calls, on Qdrant. It imports neither LangChain nor LlamaIndex."""

from semcache_core.cache import SemanticCache
from semcache_core.errors import IncompatibleStore, OptionError, SemcacheError, Unavailable
from semcache_core.lookup import Result
from semcache_core.models import LLMJudge, LLMVerifier, OnnxEmbedder, OpenAIEmbedder, equal_answers
from semcache_core.observe.event import Event
from semcache_core.observe.log import EventLog
from semcache_core.observe.prometheus import PrometheusMetrics
from semcache_core.observe.stats import Stats
from semcache_core.reply import Reply
from semcache_core.request import Turn
from semcache_core.store.protocol import Store

__all__ = [
    "Event",
    "EventLog",
    "IncompatibleStore",
    "LLMJudge",
    "LLMVerifier",
    "OnnxEmbedder",
    "OpenAIEmbedder",
    "OptionError",
    "PrometheusMetrics",
    "Reply",
    "Result",
    "SemanticCache",
    "SemcacheError",
    "Stats",
    "Store",
    "Turn",
    "Unavailable",
    "equal_answers",
]
