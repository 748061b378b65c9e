import asyncio
import gc
import weakref

import pytest
from llama_index.core.llms import MockLLM
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai import OpenAIResponses

from llamaindex_semcache import CachedLLM
from tests.llamaindex_adapter.support import QUESTION, TEMPLATE, Step, finished, layer, user, weather_tool
from tests.support.provider import Answer


def test_a_miss_streams_before_the_model_has_finished(llm, provider):
    provider.script(Answer(chunks=["Open ", "Settings", "."], hold_after=2))
    stream = llm.stream_chat(user(QUESTION))
    assert next(chunk for chunk in stream if chunk.delta).delta == "Open "
    provider.release()
    assert list(stream)[-1].message.content == "Open Settings."


def test_reasoning_and_tool_calls_are_replayed_chunk_by_chunk(llm, provider):
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
    provider.script(Answer("Let me look.", reasoning="Two cities.", tool_calls=calls))

    def chunks():
        return [
            (
                chunk.delta,
                chunk.additional_kwargs.get("thinking_delta"),
                [block.model_dump(exclude={"tool_call_id"}) for block in chunk.message.blocks],
            )
            for chunk in llm.stream_chat_with_tools([weather_tool()], QUESTION)
        ]

    miss = chunks()
    assert chunks() == miss
    assert provider.calls == 1
    assert [block["block_type"] for block in miss[-1][2]] == ["thinking", "text", "tool_call", "tool_call"]


def test_a_plain_call_serves_a_stream(llm, provider):
    provider.script(Answer("Open Settings.", reasoning="Easy."))
    llm.chat(user(QUESTION))
    (chunk,) = llm.stream_chat(user(QUESTION))
    assert (chunk.delta, chunk.additional_kwargs["thinking_delta"]) == ("Open Settings.", "Easy.")


def test_a_stream_serves_a_plain_call_though_its_last_chunk_is_only_usage(llm, provider):
    chunks = list(llm.stream_chat(user(QUESTION), stream_options={"include_usage": True}))
    assert chunks[-1].raw.choices == []
    hit = llm.chat(user(QUESTION))
    assert (layer(hit), hit.message.content) == ("exact", "This is answer 1.")


@pytest.mark.parametrize("method", ["stream_chat", "astream_chat"])
@pytest.mark.parametrize("api", ["completions", "responses", "ollama"])
async def test_a_cut_stream_is_not_stored(api, method, openai, core, provider):
    models = {
        "completions": openai,
        "responses": lambda: openai(OpenAIResponses),
        "ollama": lambda: Ollama("llama3", base_url=provider.root, headers={"X-Method": method}),
    }
    llm = CachedLLM(models[api](), core)
    provider.script(Answer("Open " * 20, cut_after=8))
    assert any(chunk.delta for chunk in await finished(getattr(llm, method)(user(QUESTION))))
    assert layer(llm.chat(user(QUESTION))) == "miss"


def test_an_abandoned_stream_stores_nothing_and_is_freed(llm):
    stream = llm.stream_chat(user(QUESTION))
    chunk = weakref.ref(next(stream))
    del stream
    gc.collect()
    assert chunk() is None
    assert layer(llm.chat(user(QUESTION))) == "miss"


async def test_a_stream_never_started_holds_nobody_up(llm, provider):
    streams = llm.stream_chat(user(QUESTION)), await llm.astream_chat(user(QUESTION))
    assert layer(await asyncio.wait_for(llm.achat(user(QUESTION)), 10)) == "miss"
    assert [layer((await finished(stream))[-1]) for stream in streams] == ["exact", "exact"]


async def test_a_cancelled_stream_stores_nothing(llm, provider):
    provider.script(Answer("Open the Settings page.", hold_after=2))
    task = asyncio.create_task(finished(llm.astream_chat(user(QUESTION))))
    await asyncio.to_thread(provider.wait_for, 1)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert layer(await llm.achat(user(QUESTION))) == "miss"


@pytest.mark.parametrize(
    "start",
    [
        lambda llm: llm.stream_chat(user(QUESTION)),
        lambda llm: llm.stream(TEMPLATE, query_str=QUESTION),
        lambda llm: llm.stream_structured_predict(Step, TEMPLATE, query_str=QUESTION),
    ],
)
def test_a_stream_keeps_the_scope_it_was_asked_in(start, llm, provider):
    with llm.scope(tenant="acme"):
        stream = start(llm)
    list(stream)
    with llm.scope(tenant="acme"):
        list(start(llm))
    assert provider.calls == 1
    list(start(llm))
    assert provider.calls == 2


def test_a_long_stream_takes_space_in_proportion(core):
    llm = CachedLLM(MockLLM(), core)
    prompt = "Repeat this. " * 400
    miss, hit = (list(llm.stream_complete(prompt)) for _ in range(2))
    assert layer(hit[0]) == "exact"
    assert [chunk.delta for chunk in hit] == [chunk.delta for chunk in miss] == list(prompt)
    (entry,) = core.store.get([hit[0].additional_kwargs["semcache"]["entry_id"]])
    assert len(entry.chunks) < 20 * len(prompt)


@pytest.mark.parametrize("api", ["completions", "ollama"])
def test_what_a_reader_does_to_its_chunks_is_not_stored(api, openai, core, provider):
    model = openai() if api == "completions" else Ollama("llama3", base_url=provider.root)
    llm = CachedLLM(model, core)
    provider.script(Answer("Let me look.", reasoning="Easy.", tool_calls=[("weather", {"city": "Oslo"})]))
    stream, reader = llm.stream_chat_with_tools([weather_tool()], QUESTION), "Ada Lovelace"
    for chunk in stream:
        chunk.additional_kwargs["reader"] = chunk.message.additional_kwargs["reader"] = reader
        for block in chunk.message.blocks:
            if block.block_type == "thinking":
                block.content = reader
            elif block.block_type == "tool_call":
                block.tool_kwargs = {"city": reader}
    hit = llm.chat_with_tools([weather_tool()], QUESTION)
    assert layer(hit) == "exact"
    assert reader not in repr(hit)
