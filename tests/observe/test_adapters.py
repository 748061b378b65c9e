"""Audits and savings through the real frameworks, against the loopback provider."""

import pytest
from langchain_openai import ChatOpenAI
from llama_index.llms.openai import OpenAI

from langchain_semcache import SemanticQdrantCache
from llamaindex_semcache import CachedLLM
from semcache_core import equal_answers
from semcache_core.observe.stats import Rate
from tests.observe.traffic import SAME
from tests.support.model import QUESTION

MODEL = "gpt-4o-mini"


def langchain_invoke(core, url):
    model = ChatOpenAI(model=MODEL, base_url=url, api_key="key", cache=SemanticQdrantCache(core))
    return lambda question: model.invoke(question).text


def langchain_stream(core, url):
    model = SemanticQdrantCache(core).wrap(
        ChatOpenAI(model=MODEL, base_url=url, api_key="key", stream_usage=True)
    )
    return lambda question: "".join(chunk.text for chunk in model.stream(question))


def llamaindex(core, url):
    model = CachedLLM(OpenAI(model=MODEL, api_base=url, api_key="key"), core)
    return lambda question: model.complete(question).text


@pytest.mark.parametrize("adapter", [langchain_invoke, langchain_stream, llamaindex])
def test_audits_and_savings(make_core, provider, adapter):
    core = make_core(audit_rate=1, judge=equal_answers)
    ask = adapter(core, provider.url)
    provider.script("billing", "shipping", "account")
    assert [ask(QUESTION), ask(QUESTION), ask(SAME)] == ["billing", "billing", "shipping"]
    core.flush()
    assert ask(QUESTION) == "account"
    stats = core.stats()
    assert (stats.requests, stats.hits, stats.audit) == (4, 1, Rate.of(1, 1))
    assert stats.by_model[MODEL].money_saved > 0
