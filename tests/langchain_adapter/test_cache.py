"""Scopes, concurrency, failures and the cache's own methods."""

import asyncio
import copy
import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from langchain_core.globals import set_llm_cache
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import Generation
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda

from langchain_semcache import SemanticQdrantCache, caller
from langchain_semcache.cache import MAX_BARE_MISSES
from semcache_core import OptionError
from semcache_core.lookup import Lookup
from tests.langchain_adapter.helpers import City, layer, mark
from tests.support.model import OTHER, QUESTION, REWORDED, CountingEmbedder
from tests.support.provider import Answer

PROMPT = ChatPromptTemplate([("system", "You work for a bank."), ("user", "{question}")])


def of(tenant):
    return {"metadata": {"semcache_tenant": tenant}}


@pytest.fixture
def settled(cache, monkeypatch):
    """Every lookup that has been settled."""
    lookups = []
    monkeypatch.setattr(cache.core._pipeline.observer, "lookup", lookups.append)
    return lookups


async def test_a_scope_reaches_every_way_of_calling(cache, cached, chat, provider):
    model, answers = cached(chat()), {}
    for tenant in "ab":
        with cache.scope(tenant=tenant):
            replies = [model.invoke(QUESTION), await model.ainvoke(QUESTION)]
            replies += model.batch([QUESTION] * 2) + await model.abatch([QUESTION] * 2)
        answers[tenant] = {reply.content for reply in replies}
    assert answers == {"a": {"This is answer 1."}, "b": {"This is answer 2."}}


async def test_metadata_names_the_tenant_of_each_call(cache, cached, chat, provider):
    model = cached(chat(metadata={"semcache_tenant": "the model's"}))
    with cache.scope(tenant="a"):
        expected = [cached(chat()).invoke(QUESTION).content, model.invoke(QUESTION, of("b")).content]
    chain = model.with_config(metadata={"semcache_ttl": 60}) | StrOutputParser()
    nested = RunnableLambda(lambda question: model.invoke(question, of("b")).content)
    assert chain.batch([QUESTION] * 2, [of("a"), of("b")]) == expected
    assert await chain.abatch([QUESTION] * 2, [of("a"), of("b")]) == expected
    assert nested.invoke(QUESTION, of("a")) == expected[1] != expected[0]
    assert provider.calls == 2


async def test_a_legacy_batch_keeps_tenants_and_duplicates_straight(cache, chat, provider, settled):
    model, prompts = chat("legacy"), [QUESTION, QUESTION, OTHER, OTHER]
    configs = [of("a"), of("b"), of("a"), of("a")]
    first = model.batch(prompts, configs)
    again = await model.abatch(prompts, configs)
    assert again[:2] == first[:2]
    assert set(again[2:]) <= set(first[2:])
    assert (provider.calls, len(settled)) == (1, 8)


def test_metadata_in_the_wrong_form_is_not_cached(cached, chat):
    assert layer(cached(chat()).invoke(QUESTION, {"metadata": {"semcache": {"tenant": "a"}}})) == "skipped"


def test_require_tenant_skips_a_thread_that_lost_its_scope(make_cache, chat):
    with make_cache(require_tenant=True).scope(tenant="a"), ThreadPoolExecutor(1) as pool:
        assert layer(chat().invoke(QUESTION)) == "miss"
        assert mark(pool.submit(chat().invoke, QUESTION).result())["reason"] == "no tenant"


async def test_a_miss_embeds_once(make_cache, chat):
    embedder = CountingEmbedder()
    make_cache(embedder=embedder)
    embedder.texts.clear()
    chat().invoke(QUESTION)
    await chat().ainvoke(OTHER)
    chat("legacy").batch(["Why is the sky blue?", "Who wrote Emma?"])
    assert len(embedder.texts) == 4


async def test_identical_calls_at_once_make_one_request(cached, chat, provider, settled):
    model = cached(chat())
    assert len({reply.content for reply in model.batch([QUESTION] * 6)}) == 1
    assert len({reply.content for reply in await model.abatch([OTHER] * 6)}) == 1
    assert (provider.calls, len(settled)) == (2, 12)


@pytest.mark.parametrize("kind", ["openai", "legacy"])
async def test_a_model_error_settles_the_lookup_at_once(cache, chat, kind, provider, settled):
    provider.script(Answer(status=500), Answer(status=500))
    with pytest.raises(openai.InternalServerError) as held:  # its frames keep the run alive
        chat(kind).invoke(QUESTION)
    assert [lookup.refusal for lookup in settled] == ["no answer"]
    with pytest.raises(held.type) as held:
        await chat(kind).ainvoke(QUESTION)
    assert [lookup.refusal for lookup in settled] == ["no answer"] * 2


async def test_a_failure_frees_a_duplicate_in_the_same_generate(make_cache, chat, provider):
    make_cache(coalesce_timeout=600)
    provider.script(Answer(status=500))
    with pytest.raises((openai.InternalServerError, AttributeError)):
        await asyncio.wait_for(chat().agenerate([[HumanMessage(QUESTION)]] * 2), 20)
    assert provider.calls == 2


@pytest.mark.parametrize("kind", ["openai", "legacy"])
async def test_cancelling_the_first_caller_frees_the_second(make_cache, chat, kind, provider):
    make_cache(coalesce_timeout=600)
    provider.script(Answer(hold_after=0))
    first = asyncio.create_task(chat(kind).ainvoke(QUESTION))
    await asyncio.to_thread(provider.wait_for, 1)
    second = asyncio.create_task(chat(kind).ainvoke(QUESTION))
    await asyncio.sleep(0)
    first.cancel()
    assert "This is answer 2." in str(await asyncio.wait_for(second, 10))


def test_lookups_without_updates_hold_bounded_memory(cache, settled):
    for number in range(MAX_BARE_MISSES + 10):
        cache.lookup(f"Question {number}", "model")
    assert len(settled) == 10
    cache.close()
    assert len(settled) == MAX_BARE_MISSES + 10


def test_a_finished_call_leaves_no_lookup_behind(cached, chat):
    cached(chat()).invoke("A question that no other test asks?")
    gc.collect()
    assert not [x for x in gc.get_objects() if type(x) is Lookup and "no other test" in x.request.message]


def test_nothing_is_cached_if_the_calling_frame_is_not_understood(cache, chat, provider, monkeypatch):
    monkeypatch.setattr(caller, "_CHAT", ("renamed",))
    assert [layer(chat("ollama").invoke(QUESTION)) for _ in range(2)] == ["skipped"] * 2


def test_langchains_own_model_string_is_never_trusted(cache, chat):
    described = chat("ollama")._get_llm_string()
    cache.update(QUESTION, described, [Generation(text="From some model.")])
    assert cache.lookup(QUESTION, described) is None


def test_a_fault_in_the_cache_never_loses_the_answer(make_cache, chat, monkeypatch):
    def broken(*args):
        raise RuntimeError("broken")

    make_cache(fail_open=True, admit=broken)
    assert chat().invoke(QUESTION).content == "This is answer 1."
    monkeypatch.setattr("langchain_semcache.call.turns", broken)
    assert mark(chat().invoke(QUESTION))["reason"] == "error"


def test_refresh_feedback_invalidate_and_clear_each_bring_a_new_answer(cache, cached, chat, provider):
    model = cached(chat())
    model.invoke(QUESTION)
    with cache.scope(refresh=True):
        model.invoke(QUESTION)
    hit = model.invoke(QUESTION)
    assert hit.content == "This is answer 2."
    cache.feedback(mark(hit)["entry_id"], good=False)
    assert layer(model.invoke(QUESTION)) == "miss"
    cache.invalidate(model="gpt-4o-mini")
    assert layer(model.invoke(QUESTION)) == "miss"
    cache.clear()
    assert layer(model.invoke(QUESTION)) == "miss"


async def test_clear_returns_what_could_not_be_erased(cache, monkeypatch):
    assert cache.clear() == []
    monkeypatch.setattr(cache.core.store, "clear", lambda: ["a folder in use"])
    assert cache.clear() == await cache.aclear() == ["a folder in use"]


def test_warm_preloads_models_chains_and_functions(semantic_cache, chat, provider):
    chain, structured = PROMPT | chat() | StrOutputParser(), chat().with_structured_output(City)
    set_llm_cache(None)
    assert semantic_cache.warm(chain, {QUESTION: "By chain."}) == 1
    semantic_cache.warm(chat(), [(QUESTION, "By model.")], tenant="a")
    semantic_cache.warm(chat("legacy"), [(QUESTION, "By legacy model.")])
    semantic_cache.warm(structured, [(QUESTION, '{"name": "Oslo"}')])
    set_llm_cache(semantic_cache)
    semantic_cache.warm(lambda question: chat("ollama").invoke(question), [(QUESTION, "By function.")])
    assert chain.invoke({"question": REWORDED}) == "By chain."
    assert [c.content for c in semantic_cache.wrap(chat()).stream(QUESTION, of("a"))] == ["By model."]
    assert chat("legacy").invoke(QUESTION) == "By legacy model."
    assert structured.invoke(QUESTION) == City(name="Oslo")
    assert chat("ollama").invoke(QUESTION).content == "By function."
    assert provider.calls == 0


def test_a_models_own_cache_is_shared_by_its_copies(core):
    from tests.langchain_adapter.test_own_models import Remembering

    model = Remembering(cache=SemanticQdrantCache(core))
    twin = copy.deepcopy(model)
    assert (layer(model.invoke(QUESTION)), layer(twin.invoke(QUESTION))) == ("miss", "exact")


def test_mistakes_are_named(cache, chat):
    for mistake, message in [
        (lambda: SemanticQdrantCache("folder"), "path="),
        (lambda: SemanticQdrantCache(cache.core, ttl=5), "not both"),
        (lambda: SemanticQdrantCache(tll=5), "did you mean ttl"),
        (lambda: cache.wrap(chat("legacy")), "needs a chat model"),
        (lambda: cache.wrap(chat(), tenant=object()), "tenant must be"),
        (lambda: cache.clear(tenant="a"), "invalidate"),
        (lambda: cache.warm("gpt-4o", {}), "needs a model"),
    ]:
        with pytest.raises(OptionError, match=message):
            mistake()


def test_a_missing_langchain_names_the_extra():
    script = "import sys; sys.modules['langchain_core'] = None; import langchain_semcache"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "semcache-qdrant[langchain]" in result.stderr


def test_the_wrapper_and_model_classes_are_imported_only_when_needed():
    script = """
import sys, langchain_semcache
assert not {"langchain_semcache.wrapper", "langchain_core.language_models.llms"} & sys.modules.keys()
from langchain_semcache import CachedChatModel
"""
    subprocess.run([sys.executable, "-c", script], check=True)
