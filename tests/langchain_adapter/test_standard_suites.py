import pytest
from langchain_tests.integration_tests import cache as standard

from langchain_semcache import SemanticQdrantCache


class TestSync(standard.SyncCacheTestSuite):
    @pytest.fixture
    def cache(self, core):
        return SemanticQdrantCache(core)


class TestAsync(standard.AsyncCacheTestSuite):
    @pytest.fixture
    async def cache(self, core):
        return SemanticQdrantCache(core)
