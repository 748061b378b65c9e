import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from tests.langchain_adapter.helpers import LOOK_UP_OSLO, City, layer, weather

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|experimental)")

ASK = {"messages": [("user", "How is Oslo?")]}


def transcript(state):
    return [
        (m.type, m.text, [call["args"] for call in getattr(m, "tool_calls", [])]) for m in state["messages"]
    ]


async def test_a_repeated_run_is_the_same_and_still_runs_its_tools(cached, chat, kind, provider):
    forecasts = ["Sunny", "Sunny", "Sunny", "Rainy"]

    @tool
    def weather(city: str) -> str:
        """The weather in a city."""
        return forecasts.pop(0)

    provider.script(LOOK_UP_OSLO, "It is sunny.", "It is rainy.")
    agent = create_agent(cached(chat(kind)), [weather], system_prompt="Be brief.", name="forecaster")
    first = transcript(agent.invoke(ASK))
    assert transcript(agent.invoke(ASK)) == transcript(await agent.ainvoke(ASK)) == first
    assert provider.calls == 2
    assert agent.invoke(ASK)["messages"][-1].text == "It is rainy."
    assert forecasts == []


@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy, lambda schema: schema])
def test_a_structured_agent_ends_on_a_hit(cached, chat, provider, strategy):
    agent = create_agent(cached(chat()), response_format=strategy(City))
    assert [agent.invoke(ASK)["structured_response"] for _ in range(2)] == [
        City(name="This is answer 1.")
    ] * 2


def test_an_agent_sends_the_same_request_through_the_wrapper(cache, chat, provider):
    for model in (cache.wrap(chat()), chat(cache=False)):
        create_agent(model, [weather], response_format=City).invoke(ASK)
    assert provider.requests[0].body == provider.requests[1].body


def test_a_hit_does_not_overwrite_an_earlier_reply_in_a_thread(make_cache, chat):
    make_cache(history_limit=0)
    agent, thread = create_agent(chat(), checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    agent.invoke(ASK, thread)
    state = agent.invoke(ASK, thread)
    assert [message.type for message in state["messages"]] == ["human", "ai"] * 2
    assert layer(state["messages"][-1]) == "exact"


async def test_message_streaming_gives_each_token_once(cache, chat, provider):
    provider.script(LOOK_UP_OSLO, "It is sunny.")
    agent = create_agent(cache.wrap(chat()), [weather])
    runs = [list(agent.stream(ASK, stream_mode="messages")) for _ in range(2)]
    runs.append([item async for item in agent.astream(ASK, stream_mode="messages")])
    for run in runs:
        assert [message.text for message, _ in run if message.text] == ["Sunny", "It", " is", " sunny."]
    assert provider.calls == 2


def test_the_global_cache_streams_a_hit_as_one_message(cache, chat):
    agent = create_agent(chat())
    agent.invoke(ASK)
    assert [message.text for message, _ in agent.stream(ASK, stream_mode="messages")] == ["This is answer 1."]


def test_protocol_streams_hit_and_leave_plain_calls_their_strings(cached, chat, provider):
    provider.script(LOOK_UP_OSLO, "It is sunny.")
    agent = create_agent(cached(chat(stream_usage=False)), [weather])
    for _ in range(2):
        run = agent.stream_events(ASK, version="v3")
        assert ["".join(message.text) for message in run.messages] == ["", "It is sunny."]
    assert agent.invoke(ASK)["messages"][-1].content == "It is sunny."
    assert provider.calls == 2


def test_metadata_reaches_an_agents_model(cached, chat, provider):
    agent = create_agent(cached(chat()))
    for tenant in "aba":
        list(agent.stream(ASK, {"metadata": {"semcache_tenant": tenant}}, stream_mode="messages"))
    assert provider.calls == 2


def test_a_stream_read_after_its_tenants_block_is_not_shared(cache, cached, chat, provider):
    agent = create_agent(cached(chat()))
    for tenant in ("acme", "globex"):
        with cache.scope(tenant=tenant):
            steps = agent.stream(ASK)
        list(steps)
    assert provider.calls == 2
