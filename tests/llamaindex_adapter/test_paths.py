"""Every way of calling a model: a miss sends the bare model's request, and a repeat sends none."""

import json
from functools import partial

import pytest
from llama_index.core import PromptTemplate, Settings
from llama_index.core.base.llms.types import ChatResponse, CompletionResponse
from llama_index.core.callbacks import CallbackManager, TokenCountingHandler
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.llms import ChatMessage
from llama_index.core.output_parsers import PydanticOutputParser
from llama_index.core.program import FunctionCallingProgram, LLMTextCompletionProgram
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.types import PydanticProgramMode
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai import OpenAIResponses
from pydantic import ValidationError

from llamaindex_semcache import CachedLLM, CacheHitEvent
from tests.llamaindex_adapter.support import (
    OTHER,
    PARAPHRASE,
    QUESTION,
    TEMPLATE,
    Step,
    finished,
    layer,
    reason,
    user,
    weather_tool,
)
from tests.support.provider import Answer

PATHS = {
    **{
        name: lambda llm, name=name: getattr(llm, name)(user(QUESTION))
        for name in ("chat", "achat", "stream_chat", "astream_chat")
    },
    **{
        name: lambda llm, name=name: getattr(llm, name)(QUESTION)
        for name in ("complete", "acomplete", "stream_complete", "astream_complete")
    },
    **{
        name: lambda llm, name=name: getattr(llm, name)(TEMPLATE, query_str=QUESTION)
        for name in ("predict", "apredict", "stream", "astream")
    },
    **{
        f"{form}structured_predict": lambda llm, form=form: getattr(llm, f"{form}structured_predict")(
            Step, TEMPLATE, query_str=QUESTION
        )
        for form in ("", "a", "stream_", "astream_")
    },
    **{
        f"structured {name}": lambda llm, name=name: getattr(llm.as_structured_llm(Step), name)(
            user(QUESTION)
        )
        for name in ("chat", "achat", "stream_chat", "astream_chat")
    },
    **{
        f"{name}_with_tools": lambda llm, name=name: getattr(llm, f"{name}_with_tools")(
            [weather_tool()], QUESTION, tool_required=True
        )
        for name in ("chat", "achat", "stream_chat", "astream_chat")
    },
    **{
        name: lambda llm, name=name: getattr(llm, name)(
            [weather_tool()], QUESTION, tool_required=True, error_on_no_tool_call=False
        )
        for name in ("predict_and_call", "apredict_and_call")
    },
}


def seen(result):
    """What a caller reads of a result, leaving out ids and usage."""
    if isinstance(result, list):
        return [seen(item) for item in result]
    if isinstance(result, ChatResponse):
        calls = [(b.tool_name, b.tool_kwargs) for b in result.message.blocks if b.block_type == "tool_call"]
        return result.message.role, result.message.content or "", result.delta, calls
    if isinstance(result, CompletionResponse):
        return result.text, result.delta
    return result.model_dump() if hasattr(result, "model_dump") else str(result)


async def check(path, bare, cached, provider):
    await finished(PATHS[path](bare))
    miss = await finished(PATHS[path](cached))
    hit = await finished(PATHS[path](cached))
    expected, sent = provider.requests
    assert sent == expected
    assert seen(hit) == seen(miss)


@pytest.mark.parametrize("path", PATHS)
async def test_openai(path, openai, core, provider):
    bare, inner = (openai(system_prompt="Be kind.", temperature=0.3) for _ in range(2))
    await check(path, bare, CachedLLM(inner, core), provider)


@pytest.mark.parametrize("path", ["chat", "astream_chat", "chat_with_tools", "stream_chat_with_tools"])
async def test_the_responses_api(path, openai, core, provider):
    await finished(PATHS[path](openai(OpenAIResponses)))
    llm = CachedLLM(openai(OpenAIResponses), core)
    miss, hit = [await finished(PATHS[path](llm)) for _ in range(2)]
    assert [provider.requests[0]] * 2 == provider.requests
    assert seen(hit[-1] if "stream" in path else hit) == seen(miss[-1] if "stream" in path else miss)


@pytest.mark.parametrize("path", ["structured_predict", "astructured_predict"])
async def test_a_model_that_parses_with_its_own_sdk(path, openai, core, provider):
    await check(path, openai(OpenAIResponses), CachedLLM(openai(OpenAIResponses), core), provider)


@pytest.mark.parametrize("path", ["chat", "stream_chat", "apredict", "astream", "structured_predict"])
async def test_ollama(path, core, provider):
    bare, inner = (Ollama("llama3", base_url=provider.root, headers={"X-Team": "a"}) for _ in range(2))
    await check(path, bare, CachedLLM(inner, core), provider)


@pytest.mark.parametrize("path", ["predict", "astream", "chat"])
async def test_a_completion_model_keeps_its_prompt_hooks(path, openai, core, provider):
    hooks = {"completion_to_prompt": lambda text: f"<s>{text}", "system_prompt": "Be kind."}
    bare, inner = (openai(model="gpt-3.5-turbo-instruct", max_tokens=9, **hooks) for _ in range(2))
    bare.query_wrapper_prompt = inner.query_wrapper_prompt = PromptTemplate("[{query_str}]")
    await check(path, bare, CachedLLM(inner, core), provider)


@pytest.mark.parametrize("path", ["structured_predict", "astream_structured_predict"])
async def test_structured_prediction_through_tools(path, openai, core, provider):
    provider.respond = lambda body: Answer(tool_calls=[("Step", {"action": "Go", "minutes": 1})])
    bare, inner = (openai(pydantic_program_mode=PydanticProgramMode.FUNCTION) for _ in range(2))
    await check(path, bare, CachedLLM(inner, core), provider)
    assert provider.requests[1].body["tools"]


def test_structured_prediction_keeps_the_native_mode(llm, provider):
    llm.structured_predict(Step, TEMPLATE, query_str=QUESTION)
    assert provider.requests[0].body["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize("program", [FunctionCallingProgram, LLMTextCompletionProgram])
def test_programs(program, openai, core, provider):
    provider.respond = lambda body: Answer() if body.get("tools") else '{"action": "Go", "minutes": 1}'
    cached = CachedLLM(openai(system_prompt="Be kind."), core)
    _, miss, hit = (
        program.from_defaults(output_cls=Step, prompt=TEMPLATE.model_copy(), llm=llm)(query_str=QUESTION)
        for llm in (openai(system_prompt="Be kind."), cached, cached)
    )
    assert hit == miss
    assert [provider.requests[0]] * 2 == provider.requests


def test_a_reply_that_fails_its_schema_is_not_stored(llm, provider):
    provider.script('{"action": "Go"}')
    with pytest.raises(ValidationError):
        llm.structured_predict(Step, TEMPLATE, query_str=QUESTION)
    assert llm.structured_predict(Step, TEMPLATE, query_str=QUESTION).minutes == 1


def test_a_reply_that_fails_the_output_parser_is_not_stored(openai, core, provider):
    llm = CachedLLM(openai(output_parser=PydanticOutputParser(Step)), core)
    provider.script("Just go.", '{"action": "Go", "minutes": 2}')
    with pytest.raises(ValueError, match="Could not extract json"):
        llm.predict(TEMPLATE, query_str=QUESTION)
    answers = {llm.predict(TEMPLATE, query_str=QUESTION) for _ in range(2)}
    assert (answers, provider.calls) == ({"action='Go' minutes=2"}, 2)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("kind", ["selector", "text program", "tool program"])
async def test_a_reply_that_its_caller_cannot_parse_is_dropped(llm, provider, kind, asynchronous):
    if kind == "selector":
        provider.script("No idea.", '[{"choice": 1, "reason": "It fits."}]')
        selector = LLMSingleSelector.from_defaults(llm)
        ask = partial(selector.aselect if asynchronous else selector.select, ["a", "b"], QUESTION)
    else:
        steps = [{"action": "boil"}, {"action": "boil", "minutes": 3}]
        by_tool = kind == "tool program"
        provider.script(*(Answer(tool_calls=[("Step", s)]) if by_tool else json.dumps(s) for s in steps))
        cls = FunctionCallingProgram if by_tool else LLMTextCompletionProgram
        program = cls.from_defaults(output_cls=Step, prompt=TEMPLATE, llm=llm)
        ask = partial(program.acall if asynchronous else program, query_str=QUESTION)
    with pytest.raises(ValueError):
        await finished(ask())
    assert await finished(ask()) == await finished(ask())
    assert provider.calls == 2


def test_a_parser_that_fails_on_other_text_drops_nothing(llm):
    llm.complete(QUESTION)
    with pytest.raises(ValueError):
        PydanticOutputParser(Step).parse("Something else.")
    assert layer(llm.complete(QUESTION)) == "exact"


def test_a_task_on_the_wording_is_seen_in_a_models_instructions(openai, core):
    llm = CachedLLM(openai(OpenAIResponses, instructions="Translate the user's message into French."), core)
    assert [layer(llm.complete(q)) for q in (QUESTION, PARAPHRASE, QUESTION)] == ["miss", "miss", "exact"]


def test_a_paraphrase_hits_and_is_marked(llm):
    miss, hit, other = (llm.chat(user(text)) for text in (QUESTION, PARAPHRASE, OTHER))
    assert (layer(miss), layer(other)) == ("miss", "miss")
    assert hit.message.content == miss.message.content
    assert hit.additional_kwargs["semcache"]["matched_question"] == QUESTION
    assert (hit.raw, hit.additional_kwargs["total_tokens"]) == (None, 0)
    assert "semcache" not in hit.message.additional_kwargs  # some integrations send those to the provider


def test_a_hit_is_a_fresh_object(llm):
    text = llm.chat(user(QUESTION)).message.content
    llm.chat(user(QUESTION)).message.content = "Changed."
    assert llm.chat(user(QUESTION)).message.content == text


def test_a_template_without_a_question_matches_exactly(llm, provider):
    template = PromptTemplate("Summarise {text}")
    for text in (QUESTION, PARAPHRASE, QUESTION):
        llm.predict(template, text=text)
    assert provider.calls == 2


def test_the_user_can_name_the_question_of_a_template(llm, provider):
    for text in (QUESTION, PARAPHRASE):
        with llm.scope(question=text):
            llm.predict(PromptTemplate("A customer wrote in. {text} Be brief."), text=text)
    assert provider.calls == 1


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (Answer("Open", finish="length"), "truncated"),
        (Answer("Open", finish="content_filter"), "filtered"),
        (Answer(refusal="No."), "refused"),
        (Answer(""), "empty"),
    ],
)
def test_bad_replies_are_not_stored(answer, why, llm, provider):
    provider.script(answer, answer)
    assert reason(llm.chat(user(QUESTION))) == f"not stored: {why}"
    list(llm.stream_chat(user(QUESTION)))
    assert layer(llm.chat(user(QUESTION))) == "miss"


def test_logprobs_survive(openai, core):
    llm = CachedLLM(openai(logprobs=True, top_logprobs=1), core)
    miss, hit = llm.chat(user(QUESTION)), llm.chat(user(QUESTION))
    assert layer(hit) == "exact"
    assert hit.logprobs == (miss.logprobs or None)


@pytest.mark.parametrize("path", ["chat", "predict", "astream_complete"])
async def test_token_counters_count_a_miss_once_and_a_hit_as_zero(path, openai, core):
    counter = TokenCountingHandler()
    inner = openai(additional_kwargs={"stream_options": {"include_usage": True}})
    Settings.llm = CachedLLM(inner, core)
    Settings.callback_manager = CallbackManager([counter])
    for _ in range(2):
        await finished(PATHS[path](Settings.llm))
        assert counter.total_llm_token_count == 15


def test_a_hit_dispatches_an_event(llm, monkeypatch):
    events = []

    class Listener(BaseEventHandler):
        def handle(self, event, **_):
            events.append(event)

    monkeypatch.setattr(get_dispatcher(), "event_handlers", [Listener()])
    for _ in range(2):
        llm.complete(QUESTION)
    assert [event.mark["layer"] for event in events if isinstance(event, CacheHitEvent)] == ["exact"]


def test_a_repeated_conversation_hits_whether_or_not_it_streams(llm, provider):
    first, second = (SimpleChatEngine.from_defaults(llm=llm) for _ in range(2))
    streamed = ["".join(first.stream_chat(text).response_gen).strip() for text in (QUESTION, "And then?")]
    assert [second.chat(text).response for text in (QUESTION, "And then?")] == streamed
    assert provider.calls == 2


def test_history_and_roles_are_part_of_the_key(llm, provider):
    for role in ("system", "developer", "user", "assistant"):
        llm.chat([ChatMessage("Be brief.", role=role), *user(QUESTION)])
    assert provider.calls == 4


def test_warm_preloads_chat_and_complete(llm, provider):
    assert llm.warm(iter([(QUESTION, "Open Settings.")]), tenant="acme") == 1
    with llm.scope(tenant="acme"):
        assert llm.chat(user(PARAPHRASE)).message.content == "Open Settings."
        assert [chunk.delta for chunk in llm.stream_complete(QUESTION)] == ["Open Settings."]
    assert provider.calls == 0
    assert layer(llm.complete(QUESTION)) == "miss"


def test_json_mode_on_the_model_is_structured_output(core, provider):
    llm = CachedLLM(Ollama("llama3", base_url=provider.root, json_mode=True), core)
    provider.script(Answer('{"action": '), Answer('{"action": "Go"}'), Answer('{"action": "Stay"}'))
    asked = (QUESTION, QUESTION, QUESTION, PARAPHRASE)
    assert [layer(llm.complete(question)) for question in asked] == ["miss", "miss", "exact", "miss"]


@pytest.mark.parametrize("on_model", [False, True])
def test_the_answer_of_a_web_search_is_not_stored(on_model, openai, core, provider):
    search = {"web_search_options": {}}
    llm = CachedLLM(openai(additional_kwargs=search if on_model else {}), core)
    for _ in range(2):
        llm.complete(QUESTION, **({} if on_model else search))
    assert provider.calls == 2
