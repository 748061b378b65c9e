"""Which models and messages may share an answer, and what the wrapper gives away."""

import copy
import pickle
import subprocess
import sys
from typing import Any

import httpx
import ollama
import openai as sdk
import pytest
from llama_index.core.base.llms.types import ImageBlock, TextBlock
from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    CustomLLM,
    LLMMetadata,
    MockLLM,
)
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai import OpenAIResponses
from pydantic import PrivateAttr

from llamaindex_semcache import CachedLLM
from semcache_core import OptionError
from tests.llamaindex_adapter.support import QUESTION, TEMPLATE, Step, layer, reason, user, weather_tool


class Own(CustomLLM):
    word: str = "yes"
    calls: int = 0
    _hidden: Any = PrivateAttr(default=None)

    def __init__(self, hidden=None, **fields):
        super().__init__(**fields)
        self._hidden = hidden

    @property
    def metadata(self):
        return LLMMetadata()

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        self.calls += 1
        return CompletionResponse(text=self.word)

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield CompletionResponse(text=self.word, delta=self.word)


def closed_over(word):
    class Local(Own):
        @llm_completion_callback()
        def complete(self, prompt, formatted=False, **kwargs):
            return CompletionResponse(text=word)

    return Local()


def edited(word):
    source = f"class Edited(Own):\n def complete(self, prompt, **_): return CompletionResponse(text={word!r})"
    exec(source, namespace := dict(globals()))
    return namespace["Edited"]()


def with_own_hook(word):
    model = Own(hidden=word)
    model.completion_to_prompt, model.messages_to_prompt = model.complete, lambda _: model.word
    return model


def layers(core, *models):
    return [layer(CachedLLM(model, core).complete(QUESTION)) for model in models]


@pytest.mark.parametrize(
    "change",
    [
        {"model": "gpt-4o"},
        {"temperature": 0},
        {"max_tokens": 5},
        {"api_key": "sk-another"},
        {"system_prompt": "Be kind."},
        {"default_headers": {"X-Customer": "acme"}},
        {"additional_kwargs": {"seed": 0}},
        {"additional_kwargs": {"extra_headers": {"X-Customer": "acme"}}},
    ],
    ids=str,
)
def test_settings_are_part_of_the_key(change, openai, core):
    assert layers(core, openai(), openai(**change), openai(**change)) == ["miss", "miss", "exact"]


def test_the_endpoint_is_part_of_the_key(openai, core, provider):
    assert layers(core, openai(), openai(api_base=f"{provider.root}/other/v1")) == ["miss", "miss"]


def test_transport_settings_and_tracing_headers_are_not(openai, core):
    traced = [openai(timeout=n, max_retries=n, default_headers={"traceparent": str(n)}) for n in (5, 6)]
    assert layers(core, *traced) == ["miss", "exact"]


def test_headers_of_a_call_count_unless_they_trace(llm):
    headers = [{"X-Customer": "a"}, {"X-Customer": "b"}, {"x-customer": "a", "X-Request-Id": "1"}]
    assert [layer(llm.complete(QUESTION, extra_headers=h)) for h in headers] == ["miss", "miss", "exact"]


def test_a_client_of_ones_own_is_part_of_the_key(openai, core, provider):
    def with_key(key):
        return openai(openai_client=sdk.OpenAI(base_url=provider.url, api_key=key))

    def with_header(value):
        return Ollama(
            "llama3", context_window=99, client=ollama.Client(provider.root, headers={"X-Customer": value})
        )

    assert layers(core, with_key("a"), with_key("b"), with_key("a")) == ["miss", "miss", "exact"]
    assert layers(core, with_header("a"), with_header("b"), with_header("a")) == ["miss", "miss", "exact"]


def test_an_http_client_of_ones_own_is_part_of_the_key(core):
    models = [Own(httpx.Client(auth=("me", password), verify=False)) for password in "aba"]
    assert layers(core, *models) == ["miss", "miss", "exact"]


async def test_clients_built_on_first_use_leave_the_key_alone(openai, core, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    llm = CachedLLM(openai(default_headers={"X-Team": "a"}), core)
    llm.complete(QUESTION)
    await llm.acomplete("What is a ladder for?")
    assert layer(llm.complete(QUESTION)) == "exact"


def test_a_setting_changed_later_changes_the_key_and_the_request(llm, provider):
    llm.complete(QUESTION)
    llm.llm.temperature = 0.5
    llm.complete(QUESTION)
    llm.temperature, llm.system_prompt = 0.9, "Be kind."
    llm.predict(TEMPLATE, query_str=QUESTION)
    assert [request.body["temperature"] for request in provider.requests] == [0.1, 0.5, 0.9]
    assert provider.requests[-1].body["messages"][0]["content"] == "Be kind."


def test_sharing_across_models_keeps_parameters_apart(openai, make_core):
    models = openai(), openai(model="gpt-4o", api_key="sk-other"), openai(model="gpt-4o", max_tokens=5)
    assert layers(make_core(share_across_models=True), *models) == ["miss", "exact", "miss"]


def test_the_models_system_prompt_can_be_ignored(openai, make_core, provider):
    core = make_core(ignore_system_prompt=True)
    for prompt in ("Be kind.", "Be brief."):
        CachedLLM(openai(system_prompt=prompt), core).predict(TEMPLATE, query_str=QUESTION)
    assert provider.calls == 1


def test_wrapping_does_not_need_a_model_name_that_llamaindex_knows(openai, core):
    assert CachedLLM(openai(model="my-fine-tune"), core).to_dict()["wraps"] == "my-fine-tune"


def test_a_model_that_remembers_the_conversation_is_not_cached(openai, core, provider):
    llm = CachedLLM(openai(OpenAIResponses, track_previous_responses=True), core)
    assert [reason(llm.chat(user(QUESTION))) for _ in range(2)] == ["stateful model"] * 2
    llm.predict(TEMPLATE, query_str=QUESTION)
    assert len({request.body["previous_response_id"] for request in provider.requests}) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda word: MockLLM(max_tokens=len(word)),
        lambda word: MockLLM(messages_to_prompt=lambda messages: word),
        lambda word: Own(word=word),
        lambda word: Own(hidden={"weights": word}),
        closed_over,
        edited,
        with_own_hook,
    ],
    ids=["mock", "hook", "field", "private", "closure", "code", "own hook"],
)
def test_custom_models_are_cached_and_never_confused(make, core):
    assert layers(core, make("yes"), make("no"), make("yes")) == ["miss", "miss", "exact"]


def test_an_integrations_private_configuration_counts(openai, core):
    class Configured(OpenAIResponses):
        _generation_config: Any = PrivateAttr(default=None)
        _session: Any = PrivateAttr(default_factory=object)

    models = [openai(Configured) for _ in range(3)]
    for model, seed in zip(models, (1, 2, 1), strict=True):
        model._generation_config = {"seed": seed}
    assert layers(core, *models) == ["miss", "miss", "exact"]


def test_a_key_kept_only_in_an_unknown_client_is_not_shared(openai, core):
    class Opaque(OpenAIResponses):
        _vendor_client: Any = PrivateAttr(default_factory=object)

    one, other = openai(Opaque), openai(Opaque)
    assert layers(core, one, other, one) == ["miss", "miss", "exact"]


def test_a_custom_model_that_counts_its_calls_is_cached(core):
    llm = CachedLLM(Own(), core)
    assert [llm.predict(TEMPLATE, query_str=QUESTION) for _ in range(2)] == ["yes", "yes"]
    assert llm.calls == 1


def test_a_mock_stream_serves_the_text_of_its_deltas(core):
    llm = CachedLLM(MockLLM(max_tokens=3), core)
    list(llm.stream_complete(QUESTION))
    hit = llm.complete(QUESTION)
    assert (layer(hit), hit.text) == ("exact", llm.llm.complete(QUESTION).text)


def test_the_mock_that_calls_tools_is_cached(core):
    llm = CachedLLM(MockFunctionCallingLLM(is_chat_model=True), core)
    assert [layer(llm.chat_with_tools([weather_tool()], QUESTION)) for _ in range(2)] == ["miss", "exact"]


def test_a_model_with_unreadable_state_needs_a_declared_identity(core):
    assert reason(CachedLLM(Own(object()), core).complete(QUESTION)) == "unidentifiable model"
    named = [CachedLLM(Own(object()), core, identity=name) for name in ("v1", "v2", "v1")]
    assert [layer(llm.complete(QUESTION)) for llm in named] == ["miss", "miss", "exact"]


def test_attachments_count_by_content(llm, tmp_path):
    path = tmp_path / "photo.png"

    def ask(content):
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + content)
        return layer(llm.chat([ChatMessage(blocks=[TextBlock(text="What is it?"), ImageBlock(path=path)])]))

    assert [ask(b"cat"), ask(b"dog"), ask(b"cat")] == ["miss", "miss", "exact"]


def test_an_attachment_behind_a_url_is_not_cached(llm, provider):
    message = ChatMessage(blocks=[TextBlock(text="What is it?"), ImageBlock(url=f"{provider.root}/a.png")])
    assert reason(llm.chat([message])) == "remote attachment"


def test_a_reply_with_media_is_not_stored(core):
    class Painter(Own):
        def chat(self, messages, **kwargs):
            blocks = [TextBlock(text="Here."), ImageBlock(path=__file__)]
            return ChatResponse(message=ChatMessage(role="assistant", blocks=blocks))

    assert reason(CachedLLM(Painter(), core).chat(user(QUESTION))) == "not stored: unsupported reply"


def test_no_secret_shows(openai, make_core, tmp_path):
    core = make_core(path=tmp_path / "store")
    llm = CachedLLM(openai(default_headers={"X-Token": "secret-header"}), core)
    llm.complete(QUESTION)
    core.close()
    shown = [repr(llm), str(llm), llm.to_json(), str(llm.to_payload()), llm.as_structured_llm(Step).to_json()]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())
    assert QUESTION.encode() in stored
    assert not any(secret in text for text in shown for secret in ("secret-key", "secret-header"))
    assert not any(secret in stored for secret in (b"secret-key", b"secret-header"))


def test_copies_share_the_cache_but_not_their_settings(llm):
    llm.complete(QUESTION)
    twin, warmer = copy.deepcopy(llm), llm.model_copy(update={"temperature": 1.0})
    copy.copy(llm).temperature = 0.5
    assert [layer(each.complete(QUESTION)) for each in (twin, warmer, llm)] == ["exact", "miss", "exact"]


def test_the_bare_model_can_still_be_dumped_and_pickled(llm):
    before = llm.llm.to_dict()
    llm.complete(QUESTION)
    assert llm.llm.to_dict() == pickle.loads(pickle.dumps(llm.llm)).to_dict() == before


def test_pickling_is_refused_and_harms_nothing(llm):
    llm.complete(QUESTION)
    with pytest.raises(pickle.PicklingError, match="each process"):
        pickle.dumps(llm)
    assert layer(llm.complete(QUESTION)) == "exact"


def test_a_bound_tenant_shares_only_with_itself(openai, llm, core):
    acme = CachedLLM(openai(), core, tenant="acme")
    assert [layer(each.complete(QUESTION)) for each in (acme, llm)] == ["miss", "miss"]
    with core.scope(tenant="acme"):
        assert llm.complete(QUESTION).text == acme.complete(QUESTION).text == "This is answer 1."
    with core.scope(user="ann"):
        assert layer(acme.complete(QUESTION)) == "miss"


def test_a_bound_tenant_in_another_tenants_scope_reads_and_writes_nothing(openai, llm, core):
    acme = CachedLLM(openai(), core, tenant="acme")
    acme.complete(QUESTION)
    with core.scope(tenant="globex"):
        assert reason(acme.complete(QUESTION)) == "conflicting scopes"
        assert layer(llm.complete(QUESTION)) == "miss"
        assert reason(acme.complete(QUESTION)) == "conflicting scopes"
    assert acme.complete(QUESTION).text == "This is answer 1."


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda core: CachedLLM("gpt-4o", core), "wraps a LlamaIndex LLM"),
        (lambda core: CachedLLM(MockLLM(), "folder"), "must be a SemanticCache"),
        (lambda core: CachedLLM(MockLLM(), core, path="folder"), r"SemanticCache\(path="),
        (lambda core: CachedLLM(MockLLM(), core, tenant=object()), "tenant must be"),
        (lambda core: CachedLLM(MockLLM().as_structured_llm(Step), core), "wrap the model first"),
        (lambda core: CachedLLM(CachedLLM(MockLLM(), core), core), "cached already"),
    ],
)
def test_wrong_arguments_say_what_to_do(wrap, message, core):
    with pytest.raises(OptionError, match=message):
        wrap(core)


def run(script, folder):
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)


def test_a_new_process_hits_in_the_default_folder(make_core, tmp_path):
    with make_core(path=tmp_path / ".semcache") as core:
        CachedLLM(MockLLM(max_tokens=2), core).complete(QUESTION)
    script = f"""
import sys
from llama_index.core.llms import MockLLM
from llamaindex_semcache import CachedLLM
mark = CachedLLM(MockLLM(max_tokens=2)).complete({QUESTION!r}).additional_kwargs["semcache"]
print(mark["layer"], "langchain_core" in sys.modules)
"""
    assert run(script, tmp_path).stdout.split() == ["exact", "False"]


def test_a_missing_framework_names_the_extra(tmp_path):
    script = "import sys; sys.modules['llama_index'] = None; import llamaindex_semcache"
    assert "semcache-qdrant[llamaindex]" in run(script, tmp_path).stderr
