"""Where entries live: embedded Qdrant in a folder, or a Qdrant server."""

from semcache_core.store.embedded import EmbeddedStore
from semcache_core.store.protocol import Eviction, Store, Upkeep, Usage
from semcache_core.store.server import ServerStore
from semcache_core.store.whole_folder import WholeFolder

__all__ = ["EmbeddedStore", "Eviction", "ServerStore", "Store", "Upkeep", "Usage", "WholeFolder"]
