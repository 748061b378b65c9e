"""The semantic cache for LangChain: `set_llm_cache(SemanticQdrantCache())`."""

from semcache_core.errors import require

require("langchain_core", "langchain")

from langchain_semcache.cache import SemanticQdrantCache  # noqa: E402
from langchain_semcache.wrapper import CachedChatModel  # noqa: E402

__all__ = ["CachedChatModel", "SemanticQdrantCache"]
