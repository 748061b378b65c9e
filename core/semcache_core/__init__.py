"""A semantic cache for LLM calls, on Qdrant. It imports neither LangChain nor LlamaIndex."""

from semcache_core.cache import SemanticCache
from semcache_core.errors import IncompatibleStore, OptionError, SemcacheError, Unavailable
from semcache_core.lookup import Result
from semcache_core.reply import Reply
from semcache_core.request import Turn
from semcache_core.store.protocol import Store

__all__ = [
    "IncompatibleStore",
    "OptionError",
    "Reply",
    "Result",
    "SemanticCache",
    "SemcacheError",
    "Store",
    "Turn",
    "Unavailable",
]
