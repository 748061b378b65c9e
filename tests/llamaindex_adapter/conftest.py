import uuid

import pytest
from llama_index.core import Settings
from llama_index.llms.openai import OpenAI

from llamaindex_semcache import CachedLLM
from semcache_core import SemanticCache
from tests.llamaindex_adapter.support import TEMPLATE


@pytest.fixture(scope="session")
def _long_lived_core(tmp_path_factory):
    routes = {"public": {"match_corpus_version": True, "public_corpus": True}}
    with SemanticCache(path=tmp_path_factory.mktemp("llamaindex"), routes=routes, fail_open=False) as core:
        yield core


@pytest.fixture
def core(_long_lived_core, request):
    """Opening or emptying a cache waits for the disk. Tests that use `openai` are kept apart by its key."""
    if "openai" not in request.fixturenames:
        _long_lived_core.clear()
    return _long_lived_core


@pytest.fixture(autouse=True)
def _fresh_settings():
    before = dict(vars(Settings))
    yield
    vars(Settings).clear()
    vars(Settings).update(before)
    TEMPLATE.output_parser = None  # a text program leaves its own on the template


@pytest.fixture
def openai(provider):
    key = f"sk-secret-key-{uuid.uuid4()}"

    def make(kind=OpenAI, **settings):
        defaults = {"model": "gpt-4o-mini", "api_key": key, "api_base": provider.url}
        return kind(**{**defaults, "max_retries": 0, **settings})

    return make


@pytest.fixture
def llm(openai, core):
    return CachedLLM(openai(), core)
