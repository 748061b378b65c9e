"""The semantic cache for LlamaIndex: `Settings.llm = CachedLLM(llm, core)`."""

from semcache_core.errors import require

require("llama_index.core", "llamaindex")

from llamaindex_semcache.llm import CachedLLM  # noqa: E402
from llamaindex_semcache.replies import CacheHitEvent  # noqa: E402

__all__ = ["CacheHitEvent", "CachedLLM"]
