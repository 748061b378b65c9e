"""The semantic cache for LangChain: `set_llm_cache(SemanticQdrantCache())`."""

from typing import TYPE_CHECKING, Any

from semcache_core.errors import require

require("langchain_core", "langchain")

from langchain_semcache.cache import SemanticQdrantCache  # noqa: E402

if TYPE_CHECKING:
    from langchain_semcache.wrapper import CachedChatModel

__all__ = ["CachedChatModel", "SemanticQdrantCache"]


def __getattr__(name: str) -> Any:
    """The wrapper is slow to import, and `set_llm_cache` does not need it."""
    if name != "CachedChatModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from langchain_semcache.wrapper import CachedChatModel

    return CachedChatModel
