import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.globals import set_llm_cache
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI, OpenAI

from langchain_semcache import SemanticQdrantCache


@pytest.fixture
def make_cache(make_core):
    """Makes a cache and sets it as the global one. Unless told otherwise, it matches exactly."""

    def make(**options):
        cache = SemanticQdrantCache(make_core(**{"embedder": None, **options}))
        set_llm_cache(cache)
        return cache

    yield make
    set_llm_cache(None)


@pytest.fixture
def cache(make_cache):
    return make_cache()


@pytest.fixture
def semantic_cache(make_cache):
    return make_cache(embedder="default")


@pytest.fixture
def chat(provider):
    """Makes the real integrations, pointed at the stand-in."""
    openai = {"model": "gpt-4o-mini", "base_url": provider.url, "api_key": "sk-first", "max_retries": 0}
    kinds = {
        "openai": (ChatOpenAI, {**openai, "stream_usage": True}),
        "responses": (ChatOpenAI, {**openai, "use_responses_api": True}),
        "anthropic": (ChatAnthropic, {**openai, "model": "claude-sonnet-4-5", "base_url": provider.root}),
        "ollama": (ChatOllama, {"model": "llama3", "base_url": provider.root}),
        "legacy": (OpenAI, {**openai, "model": "gpt-3.5-turbo-instruct"}),
    }

    def make(kind="openai", **settings):
        cls, defaults = kinds[kind]
        return cls(**{**defaults, **settings})

    return make


@pytest.fixture(params=["global", "wrapped"])
def cached(request, cache):
    """Puts a model behind the cache in each of the two ways."""
    return cache.wrap if request.param == "wrapped" else lambda model: model


@pytest.fixture(params=["openai", "responses", "anthropic", "ollama"])
def kind(request):
    return request.param
