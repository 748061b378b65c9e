import json

import pytest
from llama_index.core.agent.workflow import AgentStream, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.llms.openai import OpenAIResponses

from llamaindex_semcache import CachedLLM
from tests.llamaindex_adapter.support import layer, user, weather_tool
from tests.support.provider import Answer

ASK = "What is the weather in Oslo?"
CALL = Answer(tool_calls=[("weather", {"city": "Oslo"})])


def function_model(body):
    last = body["messages"][-1]
    return f"The report says: {last['content']}" if last["role"] == "tool" else CALL


def react_model(body):
    last = body["messages"][-1]["content"]
    if last.startswith("Observation:"):
        return f"Thought: I know now.\nAnswer: The report says: {last.removeprefix('Observation: ')}"
    return f"Thought: I need a tool.\nAction: weather\nAction Input: {json.dumps({'city': 'Oslo'})}"


@pytest.fixture(
    params=[(FunctionAgent, function_model), (ReActAgent, react_model)], ids=["function", "react"]
)
def run(request, provider):
    kind, provider.respond = request.param

    async def run(llm, report, streaming=True):
        cities = []
        tool = weather_tool(lambda city: cities.append(city) or report)
        handler = kind(tools=[tool], llm=llm, streaming=streaming).run(ASK)
        deltas = [event.delta async for event in handler.stream_events() if isinstance(event, AgentStream)]
        return str(await handler), cities, deltas

    return run


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_repeated_run_gives_the_same_transcript_and_still_runs_tools(run, streaming, llm, provider):
    first = await run(llm, "It is sunny.", streaming)
    assert first[:2] == ("The report says: It is sunny.", ["Oslo"])
    assert await run(llm, "It is sunny.", streaming) == first
    assert provider.calls == 2


async def test_a_streamed_run_serves_a_plain_one(run, llm, provider):
    assert (await run(llm, "It is sunny."))[:2] == (await run(llm, "It is sunny.", streaming=False))[:2]
    assert provider.calls == 2


async def test_the_provider_gets_the_bare_agents_requests(run, openai, llm, provider):
    for model in (openai(), llm):
        await run(model, "It is sunny.")
    bodies = [json.dumps(request.body) for request in provider.requests]
    assert [body.replace("call_3", "call_1") for body in bodies[2:]] == bodies[:2]


async def test_a_tool_result_is_never_matched_by_meaning(run, openai, make_core, provider):
    llm = CachedLLM(openai(), make_core(history_limit=0))
    for report in ("How do I reset my password?", "How can I reset my password?"):
        assert (await run(llm, report))[:2] == (f"The report says: {report}", ["Oslo"])
    assert provider.calls == 3


async def test_an_agent_on_the_responses_api(openai, core, provider):
    llm = CachedLLM(openai(OpenAIResponses), core)
    provider.script(CALL, "It is sunny.")
    answers = [str(await FunctionAgent(tools=[weather_tool()], llm=llm).run(ASK)) for _ in range(2)]
    assert (answers, provider.calls) == (["It is sunny."] * 2, 2)


async def test_the_scope_reaches_an_agents_calls(run, llm, provider):
    for tenant in ("acme", "globex", "acme"):
        with llm.scope(tenant=tenant):
            await run(llm, "It is sunny.")
    assert provider.calls == 4


def test_a_hit_has_new_call_ids_in_both_places(llm, provider):
    provider.script(CALL)
    miss, hit = (llm.chat_with_tools([weather_tool()], ASK) for _ in range(2))
    (old,), (new,) = llm.get_tool_calls_from_response(miss), llm.get_tool_calls_from_response(hit)
    (legacy,) = hit.message.additional_kwargs["tool_calls"]
    assert old.tool_id != new.tool_id == legacy.id
    assert new.tool_kwargs == json.loads(legacy.function.arguments) == {"city": "Oslo"}


def test_tools_are_part_of_the_key(llm):
    llm.chat(user(ASK))
    assert layer(llm.chat_with_tools([weather_tool()], ASK)) == "miss"
    assert layer(llm.chat_with_tools([weather_tool()], ASK, tool_required=True)) == "miss"


def test_a_tool_call_is_not_served_for_a_paraphrase(llm, provider):
    provider.script(CALL)
    llm.chat_with_tools([weather_tool()], ASK)
    assert layer(llm.chat_with_tools([weather_tool()], "What's the weather in Oslo?")) == "miss"


def test_results_stay_with_their_calls_when_ids_are_renumbered(llm):
    def ask(first, second, answered):
        function = {"name": "weather", "arguments": "{}"}
        calls = [{"id": id_, "type": "function", "function": function} for id_ in (first, second)]
        asked = ChatMessage(role="assistant", additional_kwargs={"tool_calls": calls})
        result = ChatMessage("Sunny.", role="tool", additional_kwargs={"tool_call_id": answered})
        return layer(llm.chat([*user(ASK), asked, result]))

    assert [ask("a", "b", "a"), ask("c", "d", "c"), ask("c", "d", "d")] == ["miss", "exact", "miss"]


def test_another_providers_own_tool_calls_survive_with_new_ids(core):
    def answer(messages, **_):
        block = ToolCallBlock(tool_call_id="toolu_01", tool_name="weather", tool_kwargs={"city": "Oslo"})
        own = {"id": "toolu_01", "name": "weather", "input": {"city": "Oslo"}}
        return ChatMessage(role="assistant", blocks=[block], additional_kwargs={"tool_calls": [own]})

    llm = CachedLLM(MockFunctionCallingLLM(response_generator=answer), core, identity="scripted")
    llm.chat(user(ASK))
    hit = llm.chat(user(ASK)).message
    (own,) = hit.additional_kwargs["tool_calls"]
    assert own == {"id": hit.blocks[0].tool_call_id, "name": "weather", "input": {"city": "Oslo"}}
    assert own["id"].startswith("toolu_")
    assert own["id"] != "toolu_01"
