"""The wrapper: streams are recorded and replayed, and the inner model behaves as it does bare."""

import asyncio

import pytest
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough

from tests.langchain_adapter.helpers import City, layer, mark, weather, whole
from tests.support.model import OTHER, QUESTION, REWORDED
from tests.support.provider import Answer

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")

WORDS = ["This", " is", " answer", " 1."]


def texts(chunks):
    return [chunk.text for chunk in chunks if chunk.text]


async def collect(stream):
    return [item async for item in stream]


async def test_a_stream_is_replayed_chunk_for_chunk(cache, chat, kind, provider):
    model = cache.wrap(chat(kind))
    miss, hit = list(model.stream(QUESTION)), list(model.stream(QUESTION))
    assert texts(miss) == texts(hit) == texts(await collect(model.astream(QUESTION))) == WORDS
    assert [chunk.content for chunk in hit] == [chunk.content for chunk in miss]
    miss, hit = whole(miss), whole(hit)
    assert (layer(miss), layer(hit), mark(hit)["entry_id"]) == ("miss", "exact", mark(miss)["entry_id"])
    assert (miss.usage_metadata["total_tokens"], hit.usage_metadata["total_tokens"]) == (15, 0)
    assert hit.id != miss.id
    assert provider.calls == 1


def test_a_reworded_question_streams_from_the_cache(semantic_cache, chat):
    model = semantic_cache.wrap(chat())
    assert texts(model.stream(QUESTION)) == texts(model.stream(REWORDED)) == WORDS


@pytest.mark.parametrize("output_version", [None, "v1"])
@pytest.mark.parametrize("first", ["stream", "wrapped", "global"])
async def test_reasoning_and_tool_calls_survive_every_route(
    cache, chat, kind, provider, first, output_version
):
    settings = {"ollama": {"reasoning": True}, "anthropic": {"thinking": {"type": "adaptive"}}}.get(kind, {})
    inner = chat(kind, output_version=output_version, **settings)
    bare, model = inner.bind_tools([weather]), cache.wrap(inner).bind_tools([weather])
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
    provider.script(Answer("Let me look.", reasoning="Think.", tool_calls=calls))
    ways = {"stream": lambda q: whole(model.stream(q)), "wrapped": model.invoke, "global": bare.invoke}
    replies = [ways[first](QUESTION), *(way(QUESTION) for way in ways.values())]
    replies.append(await (await model.astream_events(QUESTION, version="v3")).output)
    assert provider.calls == 1
    for reply in replies:
        assert reply.text == "Let me look."
        assert [(call["name"], call["args"]) for call in reply.tool_calls] == calls
        reasoning = [block["reasoning"] for block in reply.content_blocks if block["type"] == "reasoning"]
        assert reasoning == ([] if kind == "openai" else ["Think."])
    assert len({call["id"] for reply in replies for call in reply.tool_calls}) == 10


def test_a_miss_streams_before_the_model_has_finished(cache, chat, provider):
    provider.script(Answer(hold_after=2))
    stream = cache.wrap(chat()).stream(QUESTION)
    assert next(chunk.text for chunk in stream if chunk.text) == "This"
    provider.release()
    assert texts(stream) == WORDS[1:]


async def test_an_unfinished_stream_stores_nothing(make_cache, chat, provider):
    model = make_cache(coalesce_timeout=600).wrap(chat())
    provider.script(Answer(), Answer(cut_after=3), Answer(finish="length"), Answer(hold_after=2))
    abandoned = model.stream(QUESTION)
    next(abandoned)
    abandoned.close()
    assert texts(model.stream(QUESTION)) == WORDS[:2]
    list(model.stream(QUESTION))
    cancelled = asyncio.create_task(collect(model.astream(QUESTION)))
    await asyncio.to_thread(provider.wait_for, 4)
    cancelled.cancel()
    assert (await asyncio.wait_for(model.ainvoke(QUESTION), 10)).content == "This is answer 5."


def test_the_inner_models_check_for_a_cut_stream_still_raises(cache, chat, provider):
    model = cache.wrap(chat(require_finish_signal=True))
    provider.script(Answer(cut_after=3))
    with pytest.raises(Exception, match="without a finish signal"):
        list(model.stream(QUESTION))
    assert texts(model.stream(QUESTION)) == texts(model.stream(QUESTION))


@pytest.mark.parametrize(
    "dress",
    [
        lambda m: m,
        lambda m: m.bind_tools([weather]),
        lambda m: m.with_config(),
        lambda m: m.with_types(input_type=str),
        lambda m: m.with_listeners(on_end=lambda run: None),
    ],
)
async def test_a_stream_belongs_to_the_scope_it_was_made_in(cache, chat, provider, dress):
    model = dress(cache.wrap(chat()))
    with cache.scope(tenant="b"):
        model.invoke(QUESTION)
    with cache.scope(tenant="a"):
        stream, astream, events = (
            model.stream(QUESTION),
            model.astream(QUESTION),
            model.astream_events(QUESTION),
        )
    with cache.scope(tenant="b"):
        answers = [
            whole(stream),
            whole(await collect(astream)),
            (await collect(events))[-1]["data"]["output"],
        ]
    assert [answer.content for answer in answers] == ["This is answer 2."] * 3


def test_a_chains_stream_takes_its_tenant_from_metadata_or_the_wrapper(cache, chat, provider):
    prompt = ChatPromptTemplate([("user", "{question}")])
    shared, bound = (prompt | cache.wrap(chat(), tenant=tenant) | StrOutputParser() for tenant in (None, "a"))
    streams = [shared.stream(QUESTION, {"metadata": {"semcache_tenant": tenant}}) for tenant in "ab"]
    with cache.scope(tenant="b"):
        assert ["".join(stream)[-2] for stream in [*streams, bound.stream(QUESTION)]] == ["1", "2", "1"]


async def test_a_wrapped_chains_tenant_reaches_the_models_that_it_hides(cache, chat):
    hidden = chat(temperature=1)
    chain = chat() | RunnableLambda(lambda _: hidden.invoke(QUESTION))
    a, b = (cache.wrap(chain, tenant=tenant) for tenant in "ab")
    as_a = {"metadata": {"semcache_tenant": "a"}}
    replies = [a.invoke(OTHER), b.invoke(OTHER, as_a), await a.ainvoke(OTHER), whole(b.stream(OTHER))]
    assert [reply.content[-2] for reply in replies] == ["2", "4", "2", "4"]
    assert layer(hidden.invoke(QUESTION)) == "miss"


def test_models_in_assignments_and_branches_stream_from_the_cache(cache, chat, provider):
    answer = ChatPromptTemplate([("user", "{question}")]) | chat() | StrOutputParser()
    for chain in (
        RunnablePassthrough.assign(answer=answer).pick("answer"),
        RunnableBranch((lambda _: True, answer), answer),
    ):
        assert list(filter(None, cache.wrap(chain).stream({"question": QUESTION}))) == WORDS
    assert provider.calls == 1


async def test_events_carry_each_token_once(cache, chat, provider):
    model = cache.wrap(chat())
    for _ in range(2):
        events = await collect((model | StrOutputParser()).astream_events(QUESTION))
        assert texts(e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream") == WORDS
        assert [e["event"] for e in events].count("on_chat_model_start") == 1
    for expected in ("miss", "exact"):
        stream = model.stream_events(OTHER, version="v3")
        assert [text for text in stream.text if text] == [*WORDS[:3], " 2."]
        assert layer(stream.output) == expected
    assert provider.calls == 2


def test_token_callbacks_fire_on_a_hit_and_usage_counts_once(cache, chat):
    tokens, usage = [], UsageMetadataCallbackHandler()

    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **kwargs):
            tokens.extend(filter(None, [token]))

    model = cache.wrap(chat(streaming=True, callbacks=[Listener(), usage]))
    model.invoke(QUESTION)
    model.invoke(QUESTION)
    list(model.stream(QUESTION))
    assert tokens == WORDS * 3
    assert usage.usage_metadata["gpt-4o-mini"]["total_tokens"] == 15


async def test_only_misses_pass_the_rate_limiter(cache, chat):
    class Limiter(BaseRateLimiter):
        passed = 0

        def acquire(self, *, blocking=True):
            self.passed += 1

        async def aacquire(self, *, blocking=True):
            self.passed += 1

    limiter = Limiter()
    model = cache.wrap(chat(rate_limiter=limiter))
    for _ in range(2):
        model.invoke("One?")
        await model.ainvoke("Two?")
        list(model.stream("Three?"))
        await collect(model.astream("Four?"))
    assert limiter.passed == 4


def test_the_provider_gets_what_the_bare_model_sends(cache, chat, kind, provider):
    for model in (cache.wrap(chat(kind)), chat(kind, cache=False)):
        model.invoke(QUESTION, stop=["x"])
        list(model.bind_tools([weather]).stream(QUESTION))
        model.with_structured_output(City).invoke(QUESTION)
    bodies = [request.body for request in provider.requests]
    assert bodies[:3] == bodies[3:]


def test_structured_output_streams_on_a_hit(cache, chat, kind, provider):
    model = cache.wrap(chat(kind)).with_structured_output(City)
    miss, hit = list(model.stream(QUESTION)), list(model.stream(QUESTION))
    assert miss[-1] == hit[-1] == model.invoke(QUESTION) == City(name="This is answer 1.")
    assert provider.calls == 1


def test_the_wrapper_stands_in_for_its_model(cache, chat):
    inner = chat()
    model = cache.wrap(cache.wrap(inner))
    assert (model.inner, model.model_name, model.profile) == (inner, "gpt-4o-mini", inner.profile)
    assert texts(cache.wrap(inner.bind_tools([weather])).stream(QUESTION)) == WORDS
    assert layer(model.bind_tools([weather]).invoke(QUESTION)) == "exact"
    model.temperature = 0.5
    assert (inner.temperature, layer(model.bind_tools([weather]).invoke(QUESTION))) == (0.5, "miss")


def test_a_model_that_does_not_stream_gives_one_message(cached, chat):
    model = cached(chat(disable_streaming=True))
    assert [layer(message) for _ in range(2) for message in model.stream(QUESTION)] == ["miss", "exact"]


def test_one_of_several_streamed_choices_is_not_stored(cache, chat):
    model = cache.wrap(chat(n=2))
    list(model.stream(QUESTION))
    assert layer(model.invoke(QUESTION)) == "miss"


def test_a_long_stream_is_replayed_whole(cache):
    model = cache.wrap(FakeListChatModel(responses=["word " * 1000, "Other."]))
    assert texts(model.stream(QUESTION)) == texts(model.stream(QUESTION)) == list("word " * 1000)


def test_a_chains_stream_read_after_its_tenants_block_is_not_shared(cache, chat, provider):
    chain = cache.wrap(chat()) | StrOutputParser()
    for tenant in ("acme", "globex"):
        with cache.scope(tenant=tenant):
            unread = chain.stream("Which plan am I on?")
        list(unread)
    assert provider.calls == 2
    with cache.scope():  # shared on purpose
        assert list(chain.stream("Which plan am I on?")) == list(chain.stream("Which plan am I on?"))
    assert provider.calls == 3


def test_what_a_reader_adds_to_a_chunks_metadata_is_not_stored(cache):
    class Citing(GenericFakeChatModel):
        def _stream(self, *_, **__):
            yield ChatGenerationChunk(
                message=AIMessageChunk("Open Settings.", response_metadata={"cited": []})
            )

    model = cache.wrap(Citing(messages=iter(())))
    for chunk in model.stream(QUESTION):
        chunk.response_metadata.get("cited", []).append("Ada's notes")
    hit = model.invoke(QUESTION)
    assert (layer(hit), hit.response_metadata["cited"]) == ("exact", [])
