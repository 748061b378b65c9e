"""Only the last user text may be reworded. The rest of the conversation matches exactly."""

import pytest
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.content import create_image_block, create_text_block

from tests.langchain_adapter.helpers import LOOK_UP_OSLO, layer, mark, stored, weather, whole
from tests.support.model import OTHER, QUESTION, REWORDED


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def after_tool(result="Sunny", id_="call_1", city="Oslo", **more):
    call = {"name": "weather", "args": {"city": city}, "id": id_}
    return [
        HumanMessage(QUESTION),
        AIMessage("", tool_calls=[call]),
        ToolMessage(result, tool_call_id=id_, **more),
    ]


def test_a_reworded_question_hits_however_it_is_written(semantic_cache, chat):
    model = chat()
    first = model.invoke(QUESTION)
    for message in (REWORDED, [ChatMessage(REWORDED, role="user")], [HumanMessage([text(REWORDED)])]):
        reply = model.invoke(message)
        assert (reply.content, mark(reply)["matched_question"]) == (first.content, QUESTION)
        assert 0.8 < mark(reply)["similarity"] <= 1
    assert layer(model.invoke(OTHER)) == "miss"


def test_everything_around_the_question_counts(semantic_cache, chat):
    asked = HumanMessage(QUESTION)
    first, second = image("data:image/png;base64,AAAA"), image("data:image/png;base64,BBBB")
    conversations = [
        [asked],
        [SystemMessage("Be brief."), asked],
        [SystemMessage("Be briefer."), asked],
        [("developer", "Be brief."), asked],
        [asked, SystemMessage("Be brief.")],
        [HumanMessage("Hello"), AIMessage("Hi"), asked],
        [HumanMessage("Hello"), AIMessage("Hey"), asked],
        [HumanMessage(QUESTION, name="ada")],
        [HumanMessage([first, text(QUESTION)])],
        [HumanMessage([second, text(QUESTION)])],
        [HumanMessage([text(QUESTION), first])],
        [HumanMessage([text("In French."), text(QUESTION)])],
        [HumanMessage(QUESTION, additional_kwargs={"lc": 1})],
        after_tool(),
        after_tool("Rainy"),
        after_tool(city="Rome"),
        after_tool(status="error"),
    ]
    model = chat()
    assert {layer(model.invoke(messages)) for messages in conversations} == {"miss"}
    assert {layer(model.invoke(messages)) for messages in conversations} == {"exact"}


def test_a_task_on_the_wording_is_seen_wherever_it_is_set(semantic_cache, chat):
    task = "Translate the user's message into French."
    for ask in (
        lambda q: chat().invoke([HumanMessage([text(task), text(q)])]),
        lambda q: chat().invoke([SystemMessage([text(task), text("Be brief.")]), HumanMessage(q)]),
        lambda q: chat("responses").invoke(q, instructions=task),
        lambda q: chat("anthropic", model_kwargs={"system": task}).invoke(q),
    ):
        assert [layer(ask(q)) for q in (QUESTION, REWORDED, QUESTION)] == ["miss", "miss", "exact"]
    plain = [chat().invoke([HumanMessage([text("Be brief."), text(q)])]) for q in (QUESTION, REWORDED)]
    assert plain[0].content == plain[1].content


def test_the_random_ids_of_new_blocks_do_not_count(cache, chat):
    def ask(data):
        picture = create_image_block(base64=data, mime_type="image/png")
        blocks = [create_text_block("Look."), picture, create_text_block(QUESTION)]
        return layer(chat().invoke([HumanMessage(content_blocks=blocks)]))

    assert [ask(data) for data in ("AAAA", "AAAA", "BBBB")] == ["miss", "exact", "miss"]


def test_a_citation_is_not_an_attachment(cache, chat):
    cited = {**text("Sunny"), "annotations": [{"type": "citation", "url": "https://example.com"}]}
    assert [layer(chat().invoke(after_tool([cited]))) for _ in range(2)] == ["miss", "exact"]


def test_an_attachment_given_by_url_is_not_cached(cached, chat, provider):
    reply = cached(chat()).invoke([HumanMessage([image(f"{provider.root}/camera.png"), text(QUESTION)])])
    assert (layer(reply), mark(reply)["reason"]) == ("skipped", "attachment given by URL")


def test_a_legacy_prompt_with_another_system_line_misses(semantic_cache, chat, provider):
    model = chat("legacy")
    for system in ("Answer briefly.", "Answer very briefly.", "Answer briefly."):
        model.invoke([SystemMessage(system), HumanMessage(QUESTION)])
    assert provider.calls == 2


@pytest.mark.filterwarnings("ignore:Received unexpected tool content block")
@pytest.mark.parametrize("streamed_first", [False, True])
def test_a_repeated_conversation_hits_on_every_turn(cache, chat, kind, provider, streamed_first):
    model = cache.wrap(chat(kind)).bind_tools([weather])

    def converse(ask):
        messages = [HumanMessage("How is Oslo?")]
        messages += [ask(messages)]
        messages += [weather.invoke(messages[-1].tool_calls[0])]
        messages += [ask(messages), HumanMessage("And in winter?")]
        return [message.text for message in [*messages, ask(messages)]]

    provider.script(LOOK_UP_OSLO)
    first = converse((lambda messages: whole(model.stream(messages))) if streamed_first else model.invoke)
    assert converse(model.invoke) == converse(lambda messages: whole(model.stream(messages))) == first
    assert provider.calls == 3


def test_artifacts_and_call_ids_neither_count_nor_are_stored(cache, cached, chat):
    model = cached(chat())
    model.invoke(after_tool(artifact={"rows": "PRIVATE", "cursor": object()}))
    assert layer(model.invoke(after_tool(id_="call_2", artifact=object()))) == "exact"
    assert b"PRIVATE" not in stored(cache)


def test_swapped_tool_results_differ(cached, chat):
    calls = [{"name": "weather", "args": {"city": city}, "id": city} for city in ("Oslo", "Rome")]
    for ids in (["Oslo", "Rome"], ["Rome", "Oslo"]):
        results = [
            ToolMessage(said, tool_call_id=id_) for said, id_ in zip(["Cold", "Hot"], ids, strict=True)
        ]
        assert layer(cached(chat()).invoke([QUESTION, AIMessage("", tool_calls=calls), *results])) == "miss"


@pytest.mark.parametrize("prompt", ["", " ", "\ud800 why?", '[{"lc": 1', "x " * 500_000], ids=len)
def test_odd_prompts_never_raise(semantic_cache, prompt):
    from tests.langchain_adapter.test_own_models import Own

    assert semantic_cache.lookup(prompt, "model") is None
    assert Own().invoke(prompt).content
