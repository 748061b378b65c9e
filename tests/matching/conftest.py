import pytest

from semcache_core.matching.matcher import Matcher
from semcache_core.matching.settings import MatchSettings
from semcache_core.models import LocalVerifier, OnnxEmbedder


@pytest.fixture(scope="session")
def embedder():
    return OnnxEmbedder()


@pytest.fixture(scope="session")
def matcher(embedder):
    return Matcher(embedder, LocalVerifier().verify)


@pytest.fixture(scope="session")
def explain(matcher, embedder):
    def explained(a, b, **settings):
        return matcher.explain(a, b, float(embedder.embed(a) @ embedder.embed(b)), MatchSettings(**settings))

    return explained
