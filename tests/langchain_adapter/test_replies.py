"""What is stored, and what a hit looks like."""

import pytest
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import PydanticOutputParser
from pydantic import BaseModel, Field

from tests.langchain_adapter.helpers import LOOK_UP_OSLO, City, layer, mark, stored, weather
from tests.support.model import QUESTION, REWORDED
from tests.support.provider import Answer


def test_a_hit_is_new_free_and_marked(cached, chat, kind, provider):
    model, usage = cached(chat(kind)), UsageMetadataCallbackHandler()
    provider.script(Answer("Use the link.", reasoning="Think."))
    miss, hit, again = (model.invoke(QUESTION, {"callbacks": [usage]}) for _ in range(3))
    assert (hit.content, hit.content_blocks) == (miss.content, miss.content_blocks)
    assert len({miss.id, hit.id, again.id} - {None}) == 3
    assert [hit.usage_metadata[f"{name}_tokens"] for name in ("input", "output", "total")] == [0, 0, 0]
    assert sum(each["total_tokens"] for each in usage.usage_metadata.values()) == 15
    assert (layer(miss), layer(hit), mark(hit)["matched_question"]) == ("miss", "exact", QUESTION)
    assert mark(miss)["entry_id"] == mark(hit)["entry_id"] is not None
    AIMessage.model_validate(hit.model_dump())


def test_usage_in_metadata_is_zero_on_a_hit(cached, chat):
    model = cached(chat())
    totals = [model.invoke(QUESTION).response_metadata["token_usage"]["total_tokens"] for _ in range(2)]
    assert totals == [15, 0]


def test_editing_a_reply_does_not_change_later_hits(cached, chat):
    model = cached(chat())
    for _ in range(3):
        reply = model.invoke(QUESTION)
        assert (reply.content, reply.name, "note" in reply.response_metadata) == (
            "This is answer 1.",
            None,
            False,
        )
        reply.content, reply.name, reply.response_metadata["note"] = "Edited.", "agent", 1


def test_every_choice_is_kept(cached, chat, provider):
    model = cached(chat(n=2))
    miss, hit = (model.generate([[HumanMessage(QUESTION)]]).generations[0] for _ in range(2))
    assert [g.text for g in hit] == [g.text for g in miss] == ["This is answer 1.", "This is answer 1. (1)"]
    assert hit[0].generation_info["finish_reason"] == "stop"


def test_logprobs_survive(cached, chat):
    model = cached(chat(logprobs=True))
    miss, hit = model.invoke(QUESTION), model.invoke(QUESTION)
    assert (layer(hit), hit.response_metadata["logprobs"]) == ("exact", miss.response_metadata["logprobs"])


def test_tool_calls_survive_with_new_ids(cached, chat, kind, provider):
    provider.script(LOOK_UP_OSLO)
    model = cached(chat(kind)).bind_tools([weather])
    replies = [model.invoke("How is Oslo?") for _ in range(3)]
    assert [reply.tool_calls[0]["args"] for reply in replies] == [{"city": "Oslo"}] * 3
    assert len({reply.tool_calls[0]["id"] for reply in replies}) == 3
    model.invoke(["How is Oslo?", replies[1], weather.invoke(replies[1].tool_calls[0])])
    assert f"'{replies[0].tool_calls[0]['id']}'" not in str(provider.requests[-1].body)


class Aliased(BaseModel):
    """A city."""

    name: str = Field(alias="cityName")


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("schema", [City, Aliased, City.model_json_schema()])
def test_structured_output_parses_on_a_hit(cached, chat, kind, provider, method, schema):
    if kind == "ollama" and method == "function_calling":
        pytest.skip("Ollama cannot be made to call a tool")
    model = cached(chat(kind)).with_structured_output(schema, method=method, include_raw=True)
    miss, hit = model.invoke(QUESTION), model.invoke(QUESTION)
    assert (layer(hit["raw"]), hit["parsing_error"]) == ("exact", None)
    assert hit["parsed"] == miss["parsed"] is not None


def test_tool_calls_and_structured_output_match_exactly_only(semantic_cache, chat, provider):
    for model in (chat().bind_tools([weather], tool_choice="any"), chat().with_structured_output(City)):
        model.invoke(QUESTION)
        model.invoke(REWORDED)
    assert provider.calls == 4


def test_only_an_answer_asked_for_as_json_has_to_parse(cached, chat, provider):
    provider.script("Plain words.", "Plain words.")
    replies = [cached(chat()).invoke(QUESTION, response_format={"type": t}) for t in ("text", "json_object")]
    assert mark(replies[0])["entry_id"]
    assert mark(replies[1])["reason"] == "not stored: unparseable"


def test_a_hit_does_not_continue_the_first_callers_session(cache, cached, chat, provider):
    model = cached(chat("responses", use_previous_response_id=True, include_response_headers=True))
    provider.script(Answer(headers={"set-cookie": "session=PRIVATE"}))
    miss, hit = model.invoke(QUESTION), model.invoke(QUESTION)
    assert "PRIVATE" in str(miss.response_metadata["headers"])
    model.invoke([QUESTION, hit, "And then?"])
    assert "previous_response_id" not in provider.requests[-1].body
    assert b"PRIVATE" not in stored(cache)


def test_sessions_that_look_alike_but_continue_other_responses_are_apart(cached, chat):
    model = cached(chat("responses", use_previous_response_id=True))
    for id_ in ("resp_a", "resp_b"):
        assert layer(model.invoke([AIMessage("Done.", response_metadata={"id": id_}), QUESTION])) == "miss"


@pytest.mark.parametrize(
    ("kind", "answer", "reason"),
    [
        ("openai", Answer(finish="length"), "truncated"),
        ("openai", Answer(finish="content_filter"), "filtered"),
        ("openai", Answer(refusal="No."), "refused"),
        ("openai", Answer(""), "empty"),
        ("responses", Answer(finish="max_output_tokens"), "truncated"),
        ("anthropic", Answer(finish="max_tokens"), "truncated"),
        ("anthropic", Answer(finish="pause_turn"), "interrupted"),
        ("ollama", Answer(finish="length"), "truncated"),
    ],
)
def test_a_bad_answer_is_not_stored(cached, chat, provider, kind, answer, reason):
    provider.script(answer)
    model = cached(chat(kind))
    assert mark(model.invoke(QUESTION))["reason"] == f"not stored: {reason}"
    assert model.invoke(QUESTION).text == "This is answer 2."


def test_a_cut_stream_under_invoke_is_not_stored(cached, chat, provider):
    provider.script(Answer(cut_after=3))
    model = cached(chat(streaming=True))
    assert [model.invoke(QUESTION).content for _ in range(3)] == ["This is", *["This is answer 2."] * 2]


def test_a_truncated_legacy_answer_is_not_stored(cache, chat, provider):
    provider.script(Answer(finish="length"))
    assert [chat("legacy").invoke(QUESTION)[-2] for _ in range(3)] == ["1", "2", "2"]


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_an_answer_the_parser_rejects_is_not_served_to_the_retry(cached, chat, provider, asynchronous):
    provider.script("Not JSON.", '{"other": 1}', '{"name": "Oslo"}')
    chain = (cached(chat()) | PydanticOutputParser(pydantic_object=City)).with_retry(
        wait_exponential_jitter=False
    )
    for _ in range(2):
        assert (await chain.ainvoke(QUESTION) if asynchronous else chain.invoke(QUESTION)) == City(
            name="Oslo"
        )
    assert provider.calls == 3


@pytest.mark.parametrize(
    "nest", [lambda m: m.with_retry(), lambda m: ((lambda q: q) | m).with_config(run_name="ask")]
)
def test_a_parser_rejects_the_answer_of_a_model_in_an_inner_chain(cached, chat, provider, nest):
    provider.script("Not JSON.", '{"name": "Oslo"}')
    chain = nest(cached(chat())) | PydanticOutputParser(pydantic_object=City)
    assert chain.with_retry(wait_exponential_jitter=False).invoke(QUESTION) == City(name="Oslo")


def test_an_answer_whose_parsing_error_is_swallowed_is_dropped_too(cached, chat, provider):
    provider.script(
        Answer(tool_calls=[("City", {"other": 1})]), Answer(tool_calls=[("City", {"name": "Oslo"})])
    )
    chain = cached(chat()).with_structured_output(City, method="function_calling", include_raw=True)
    assert chain.invoke(QUESTION)["parsing_error"]
    assert chain.invoke(QUESTION)["parsed"] == City(name="Oslo")


def test_a_streamed_answer_the_parser_rejects_is_dropped(cache, chat, provider):
    provider.script(Answer(tool_calls=[("City", {"other": 1})]), "Not JSON.")
    model = cache.wrap(chat())

    def parse(message):
        raise OutputParserException(message.text)

    for _ in range(2):
        with pytest.raises(OutputParserException):
            list((model | parse).stream(QUESTION))
    assert provider.calls == 2


def test_an_answer_with_bytes_is_returned_but_not_stored(cached):
    model = FakeMessagesListChatModel(responses=[AIMessage("A sound.", additional_kwargs={"audio": b"\xff"})])
    assert mark(cached(model).invoke(QUESTION))["reason"] == "not stored: not JSON"


def test_a_hit_fires_start_and_end_callbacks_once(cached, chat):
    events = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *args, metadata, **kwargs):
            events.append(metadata["ls_model_name"])

        def on_llm_end(self, response, **kwargs):
            events.append(layer(response.generations[0][0].message))

    model = cached(chat(callbacks=[Listener()]))
    model.invoke(QUESTION)
    model.invoke(QUESTION)
    assert events == ["gpt-4o-mini", "miss", "gpt-4o-mini", "exact"]
