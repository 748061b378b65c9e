import pytest
from llama_index.core import (
    MockEmbedding,
    PromptHelper,
    PromptTemplate,
    Settings,
    SimpleDirectoryReader,
    VectorStoreIndex,
    get_response_synthesizer,
)
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import LLMRerank
from llama_index.core.query_engine import CitationQueryEngine, RetrieverQueryEngine

from llamaindex_semcache import CachedLLM
from tests.llamaindex_adapter.support import (
    EMAIL,
    EXPIRY,
    OTHER,
    PARAPHRASE,
    QUESTION,
    RESET,
    Fixed,
    Step,
    finished,
    layer,
    node,
)
from tests.support.provider import Answer

ONE_STEP = ["compact", "tree_summarize", "simple_summarize", "compact_accumulate"]
MODES = [*ONE_STEP, "refine", "accumulate", "generation"]
STREAMING_MODES = ["compact", "refine", "tree_summarize", "simple_summarize"]
LONG = [
    node(f"{name}.md", " ".join(f"The {name} page explains step {n}." for n in range(40)))
    for name in ("first", "second", "third")
]


def engine(llm, *nodes, **options):
    return RetrieverQueryEngine.from_args(Fixed(*nodes or (RESET, EMAIL)), llm=llm, **options)


def cramped(llm, mode, **options):
    """An engine whose context does not fit one prompt."""
    helper = PromptHelper(context_window=650 if mode == "tree_summarize" else 1200, num_output=10)
    synthesizer = get_response_synthesizer(llm, prompt_helper=helper, response_mode=mode, **options)
    return RetrieverQueryEngine(Fixed(*LONG), synthesizer)


async def read(response):
    response = await finished(response)
    tokens = getattr(response, "response_gen", None)
    return str(response) if tokens is None else "".join(await finished(tokens))


@pytest.fixture
def versioned(openai, core):
    return CachedLLM(openai(), core, route="public", corpus_version="1")


@pytest.mark.parametrize("method", ["query", "aquery"])
@pytest.mark.parametrize(
    ("mode", "streaming"), [(mode, False) for mode in MODES] + [(mode, True) for mode in STREAMING_MODES]
)
async def test_every_mode_matches_the_question_by_meaning(mode, streaming, method, openai, llm, provider):
    def ask(model, question):
        return read(getattr(engine(model, response_mode=mode, streaming=streaming), method)(question))

    provider.respond = lambda body: f"Answer {len(str(body['messages']))}."
    expected = await ask(openai(), QUESTION)
    steps = provider.calls
    assert [await ask(llm, QUESTION), await ask(llm, PARAPHRASE)] == [expected] * 2
    sent = [str(request) for request in provider.requests]
    assert sorted(sent[steps:]) == sorted(sent[:steps])
    await ask(llm, OTHER)
    assert provider.calls == 3 * steps


@pytest.mark.parametrize("mode", ONE_STEP)
def test_passages_match_exactly_in_any_order(mode, llm, provider):
    engine(llm, RESET, EMAIL, EXPIRY, response_mode=mode).query(QUESTION)
    engine(llm, EXPIRY, RESET, EMAIL, response_mode=mode).query(PARAPHRASE)
    assert provider.calls == 1
    engine(llm, RESET, EMAIL, response_mode=mode).query(QUESTION)
    engine(llm, RESET, EMAIL, node("expiry.md", "A link expires after a day."), response_mode=mode).query(
        QUESTION
    )
    engine(llm, RESET, EMAIL, node("renamed.md", EXPIRY.text), response_mode=mode).query(QUESTION)
    assert provider.calls == 4


def test_a_passage_that_quotes_the_question_does_not_hide_it(llm, provider):
    faq = node("faq.md", f"Query: {QUESTION}\nAnswer: Open Settings.")
    for question in (QUESTION, PARAPHRASE, OTHER):
        engine(llm, faq, EMAIL).query(question)
    assert provider.calls == 2


def test_a_completion_model_matches_likewise(core):
    llm = CachedLLM(MockLLM(), core)  # it answers with its prompt
    first = engine(llm, RESET, EMAIL).query(QUESTION)
    assert str(engine(llm, EMAIL, RESET).query(PARAPHRASE)) == str(first)


@pytest.mark.parametrize(
    "build",
    [
        lambda llm: engine(llm, output_cls=Step),
        lambda llm: engine(llm.as_structured_llm(Step)),
        lambda llm: engine(llm, structured_answer_filtering=True),
    ],
    ids=["output_cls", "as_structured_llm", "filtering"],
)
def test_structured_engines(build, llm, provider):
    miss, hit = (build(llm).query(QUESTION) for _ in range(2))
    assert (str(hit), provider.calls) == (str(miss), 1)
    llm.invalidate(document="email.md")
    build(llm).query(QUESTION)
    assert provider.calls == 2


CHAT_ENGINES = {
    "context": lambda llm, *nodes: ContextChatEngine.from_defaults(Fixed(*nodes), llm=llm),
    "condense_plus_context": lambda llm, *nodes: CondensePlusContextChatEngine.from_defaults(
        Fixed(*nodes), llm=llm
    ),
    "condense_question": lambda llm, *nodes: CondenseQuestionChatEngine.from_defaults(
        engine(llm, *nodes), llm=llm
    ),
}


@pytest.mark.parametrize("method", ["chat", "achat", "stream_chat", "astream_chat"])
@pytest.mark.parametrize("kind", CHAT_ENGINES)
async def test_chat_engines(kind, method, llm, provider):
    async def converse(question, *nodes):
        chat, answers = CHAT_ENGINES[kind](llm, *nodes), []
        for text in (question, "How long does the link last?"):
            response = await finished(getattr(chat, method)(text))
            if method == "astream_chat":
                answers.append("".join(await finished(response.async_response_gen())))
            else:
                answers.append(await read(response) if method == "stream_chat" else response.response)
        return [answer.strip() for answer in answers]

    first = await converse(QUESTION, RESET, EMAIL)
    calls = provider.calls
    assert await converse(QUESTION, EMAIL, RESET) == first
    assert provider.calls == calls
    assert (await converse(PARAPHRASE, EMAIL, RESET))[0] == first[0]
    llm.invalidate(document="reset.md")
    assert not set(await converse(QUESTION, RESET, EMAIL)) & set(first)


@pytest.mark.parametrize("mode", ONE_STEP)
def test_a_corpus_version_can_stand_for_the_passages(mode, versioned, provider):
    engine(versioned, RESET, EMAIL, response_mode=mode).query(QUESTION)
    engine(versioned, EXPIRY, response_mode=mode).query(PARAPHRASE)
    assert provider.calls == 1
    newer = CachedLLM(versioned.llm, versioned.core, route="public", corpus_version="2")
    engine(newer, RESET, EMAIL, response_mode=mode).query(QUESTION)
    assert provider.calls == 2


def test_two_pages_of_a_file_are_not_two_versions_of_it(versioned, provider):
    for page in ("Open Settings.", "Choose Reset."):
        engine(versioned, node("manual.pdf", page, id_=page)).query(QUESTION)
    assert provider.calls == 1


def test_a_corpus_version_works_in_a_chat_engines_system_message(versioned, provider):
    CHAT_ENGINES["context"](versioned, RESET, EMAIL).chat(QUESTION)
    CHAT_ENGINES["context"](versioned, EXPIRY).chat(PARAPHRASE)
    assert provider.calls == 1


def test_a_corpus_version_needs_someone_to_vouch_for_access(openai, make_core, provider):
    llm = CachedLLM(openai(), make_core(match_corpus_version=True), corpus_version="1")
    for role, calls in ((None, 2), ("staff", 3), ("guest", 4)):
        with llm.scope(role=role):
            engine(llm, RESET).query(QUESTION)
            engine(llm, EMAIL).query(QUESTION)
        assert provider.calls == calls


@pytest.mark.parametrize("mode", ["compact", "refine", "accumulate", "tree_summarize"])
def test_a_corpus_version_never_merges_the_steps_of_one_query(mode, openai, versioned, provider):
    provider.respond = lambda body: "Open Settings."
    cramped(openai(), mode).query(QUESTION)
    steps = provider.calls
    cramped(versioned, mode).query(QUESTION)
    assert provider.calls == 2 * steps > 2


def test_a_corpus_version_never_moves_citations_or_rankings(versioned, provider):
    provider.respond = lambda body: "Doc: 1, Relevance: 9"
    for nodes in ((RESET, EMAIL), (EMAIL, RESET)):
        CitationQueryEngine(Fixed(*nodes), llm=versioned).query(QUESTION)
        LLMRerank(llm=versioned).postprocess_nodes(Fixed(*nodes).retrieve(QUESTION), query_str=QUESTION)
    assert provider.calls == 4


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("mode", ["compact", "refine", "tree_summarize"])
async def test_invalidation_reaches_every_step(mode, streaming, llm, provider):
    provider.respond = lambda body: "Open Settings."  # so that later steps repeat themselves exactly
    query = cramped(llm, mode, streaming=streaming).query
    await read(query(QUESTION))
    steps = provider.calls
    llm.invalidate(document="unrelated.md")
    await read(query(QUESTION))
    assert provider.calls == steps > 1
    llm.invalidate(document="first.md")
    await read(query(QUESTION))
    assert provider.calls == 2 * steps


def test_a_file_is_invalidated_by_any_of_its_names(llm, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    (path := tmp_path / "docs" / "faq.md").write_text("Open Settings to reset a password.")
    (document,) = SimpleDirectoryReader("docs").load_data()
    Settings.llm, Settings.embed_model = llm, MockEmbedding(embed_dim=4)
    query = VectorStoreIndex.from_documents([document]).as_query_engine().query
    query(QUESTION)
    llm.invalidate(document=document.doc_id, keep_version=document.hash)
    query(QUESTION)
    assert provider.calls == 1
    for calls, name in enumerate(["faq.md", "docs/faq.md", str(path), document.doc_id], 2):
        llm.invalidate(document=name)
        query(QUESTION)
        assert provider.calls == calls


def test_a_prompt_of_ones_own_is_credited_only_with_the_nodes_it_quotes(llm):
    Fixed(RESET, EMAIL).retrieve(QUESTION)
    prompts = [f"Context: {RESET.text}\nQuestion: {QUESTION}", OTHER]
    for prompt in prompts:
        llm.complete(prompt)
    llm.invalidate(document="email.md")
    assert [layer(llm.complete(prompt)) for prompt in prompts] == ["exact", "exact"]
    llm.invalidate(document="reset.md")
    assert [layer(llm.complete(prompt)) for prompt in prompts] == ["miss", "exact"]


def test_passages_and_documents_can_be_named_by_hand(llm, provider):
    def ask(question, *passages):
        with llm.scope(passages=passages, documents=["manual"]):
            template = PromptTemplate("{context_str}\n{query_str}")
            llm.predict(template, context_str="\n".join(passages), query_str=question)
        return provider.calls

    assert [ask(QUESTION, RESET.text, EMAIL.text), ask(PARAPHRASE, EMAIL.text, RESET.text)] == [1, 1]
    llm.invalidate(document="manual")
    assert ask(QUESTION, RESET.text, EMAIL.text) == 2


@pytest.mark.parametrize("method", ["query", "aquery"])
async def test_streaming_queries_keep_their_tenants_after_the_block(method, llm, provider):
    query, pending = getattr(engine(llm, streaming=True), method), []
    for tenant in ("acme", "globex", "acme", None):
        with llm.scope(tenant=tenant):
            pending.append(await finished(query(QUESTION)))
    assert provider.calls == 0
    answers = [await read(response) for response in pending]
    assert answers == [f"This is answer {number}." for number in (1, 2, 1, 3)]


async def test_a_stream_read_in_another_tenants_block_is_cached_for_neither(llm, provider):
    query = engine(llm, streaming=True).query
    with llm.scope(tenant="acme"):
        response = query(QUESTION)
    with llm.scope(tenant="globex"):
        await read(response)
    for tenant in ("acme", "globex", None):
        with llm.scope(tenant=tenant):
            await read(query(QUESTION))
    assert provider.calls == 4


def test_a_stream_that_cannot_carry_its_tenant_is_not_shared(llm, provider):
    synthesizer, question = get_response_synthesizer(llm, streaming=True), "Where is the reset link?"
    with llm.scope(tenant="acme"):
        tokens = synthesizer.get_response(question, [EMAIL.text])
    assert "".join(tokens) != "".join(synthesizer.get_response(question, [EMAIL.text]))
    with llm.scope(tenant="acme"):
        assert len({"".join(synthesizer.get_response(question, [EMAIL.text])) for _ in range(2)}) == 1


def test_a_failed_query_leaves_no_sources_behind(llm, provider):
    provider.script(Answer(status=500))
    with pytest.raises(Exception, match="scripted failure"):
        engine(llm).query(QUESTION)
    llm.complete(OTHER)
    llm.invalidate(document="reset.md")
    assert layer(llm.complete(OTHER)) == "exact"


def test_a_failing_cache_does_not_become_an_empty_response(openai, make_core):
    def broken(question, answer):
        raise ValueError("the synthesizer would swallow this")

    llm = CachedLLM(openai(), make_core(admit=broken, fail_open=True))
    assert str(engine(llm).query(QUESTION)) == "This is answer 1."
    assert llm.stats().errors == 1


def test_warm_goes_through_a_query_engine(llm, provider):
    llm.warm({QUESTION: "Open Settings."}, engine(llm).query)
    assert (str(engine(llm).query(PARAPHRASE)), provider.calls) == ("Open Settings.", 0)
    llm.invalidate(document="reset.md")
    assert str(engine(llm).query(QUESTION)) == "This is answer 1."
