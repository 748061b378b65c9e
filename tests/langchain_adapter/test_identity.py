"""Two models that could answer differently never share an entry; two that could not, do."""

from contextvars import ContextVar

import httpx
import pytest
from langchain_core.runnables import ConfigurableField
from langchain_ollama import OllamaLLM
from langchain_openai import AzureChatOpenAI
from pydantic import create_model

from tests.langchain_adapter.helpers import layer, mark, stored, weather
from tests.support.model import QUESTION
from tests.support.provider import Provider


def assert_apart(*models):
    first = [model.invoke(QUESTION) for model in models]
    again = [model.invoke(QUESTION) for model in models]
    assert [layer(reply) for reply in first + again] == ["miss"] * len(models) + ["exact"] * len(models)
    assert [reply.text for reply in again] == [reply.text for reply in first]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("openai", [{"model": "gpt-4o"}, {"temperature": 0}, {"seed": 1}, {"stop": ["a---b"]}]),
        ("openai", [{"api_key": "sk-second"}, {"organization": "o"}, {"default_query": {"v": "2"}}]),
        ("openai", [{"default_headers": {"x-customer": "a"}}, {"default_headers": {"x-customer": "b"}}]),
        ("openai", [{"extra_body": {"top_k": 1}}, {"model_kwargs": {"user": "u"}}, {"output_version": "v1"}]),
        ("anthropic", [{"model": "claude-haiku-4-5"}, {"api_key": "other"}, {"max_tokens": 50}]),
        ("ollama", [{"model": "qwen"}, {"temperature": 0}, {"num_predict": 5}, {"num_ctx": 512}]),
        ("ollama", [{"client_kwargs": {"headers": {"authorization": "Bearer a"}}}]),
    ],
)
def test_settings_keep_models_apart(cached, chat, kind, settings):
    assert_apart(*(cached(chat(kind, **each)) for each in [{}, *settings]))


def test_call_arguments_keep_calls_apart(cached, chat):
    model = cached(chat())
    assert_apart(
        model,
        model.bind(stop=["x"]),
        model.bind(model="gpt-4o"),
        model.bind(temperature=0),
        model.bind(extra_headers={"x-customer": "a"}),
        model.bind_tools([weather]),
        model.bind_tools([weather], tool_choice="none"),
    )


def test_own_http_clients_with_other_credentials_are_apart(cached, chat):
    clients = [httpx.Client(headers={"x-customer": name}) for name in "ab"]
    clients += [httpx.Client(auth=(name, "password")) for name in "ab"]
    assert_apart(*(cached(chat(http_client=client)) for client in clients))


def test_azure_deployments_are_apart(cached, provider):
    account = {"azure_endpoint": provider.root, "api_version": "1", "api_key": "key"}
    assert_apart(*(cached(AzureChatOpenAI(azure_deployment=name, **account)) for name in "ab"))


@pytest.mark.parametrize(
    ("kind", "variable"),
    [("openai", "OPENAI_BASE_URL"), ("ollama", "OLLAMA_HOST"), ("anthropic", "ANTHROPIC_BASE_URL")],
)
def test_endpoints_from_the_environment_are_apart(cached, chat, provider, monkeypatch, kind, variable):
    with Provider() as other:
        for place in (provider, other):
            monkeypatch.setenv(variable, place.url if kind == "openai" else place.root)
            for _ in range(2):
                cached(chat(kind, base_url=None)).invoke(QUESTION)
        assert (provider.calls, other.calls) == (1, 1)


def test_transport_settings_and_tracing_headers_do_not_count(cached, chat, provider):
    cached(chat()).invoke(QUESTION, extra_body={"a": 1, "b": 2})
    model = chat(timeout=5, max_retries=3, name="bot", disable_streaming=True, tags=["x"], metadata={"y": 1})
    tracing = {"traceparent": "00-1-2-01", "X-Request-ID": "7"}
    assert (
        layer(cached(model).invoke(QUESTION, extra_body={"b": 2, "a": 1}, extra_headers=tracing)) == "exact"
    )
    assert (
        layer(cached(chat(default_headers=tracing)).invoke(QUESTION, extra_body={"a": 1, "b": 2})) == "exact"
    )


def test_a_changed_or_copied_model_gets_its_own_answer(cached, chat, provider):
    model = chat()
    behind_cache = cached(model)
    behind_cache.invoke(QUESTION)
    behind_cache.model_copy(update={"model_name": "gpt-4.1"}).invoke(QUESTION)
    model.model_name = "gpt-4o"
    behind_cache.invoke(QUESTION)
    model.model_kwargs["user"] = "u"
    behind_cache.invoke(QUESTION)
    assert [r.body["model"] for r in provider.requests] == ["gpt-4o-mini", "gpt-4.1", "gpt-4o", "gpt-4o"]


def test_a_change_inside_a_client_or_a_nested_setting_counts(cached, chat):
    client = httpx.Client()
    model = chat(http_client=client, extra_body={"options": {"stop": []}})
    changes = [
        lambda: client.headers.update({"x-customer": "a"}),
        lambda: setattr(model.root_client, "api_key", "sk-second"),
        lambda: model.extra_body["options"]["stop"].append("x"),
    ]
    for change in changes:
        cached(model).invoke(QUESTION)
        assert layer(cached(model).invoke(QUESTION)) == "exact"
        change()
        assert layer(cached(model).invoke(QUESTION)) == "miss"


def test_configurable_fields_count(cache, chat):
    model = chat().configurable_fields(temperature=ConfigurableField("temperature"))
    assert_apart(model, model.with_config(configurable={"temperature": 0.9}))


def test_schemas_with_one_name_are_apart(cached, chat, kind, provider):
    schemas = [create_model("Answer", city=(str, ...)), create_model("Answer", number=(int, ...))]
    for schema in schemas * 2:
        assert isinstance(cached(chat(kind)).with_structured_output(schema).invoke(QUESTION), schema)
    assert provider.calls == 2


def test_legacy_models_are_told_apart_by_arguments_and_endpoint(cache, chat, provider):
    model = chat("legacy")
    models = [model, model.bind(model="other"), model.bind(max_tokens=1), model.bind(temperature=2)]
    models += [chat("legacy", base_url=f"{provider.root}/other/v1")]
    models += [OllamaLLM(model=name, base_url=provider.root) for name in ("llama3", "qwen")]
    first = [each.invoke(QUESTION) for each in models]
    assert len(set(first)) == len(models)
    assert [each.invoke(QUESTION) for each in models] == first


def test_an_object_among_the_arguments_is_not_cached(cached, chat, provider, monkeypatch):
    model = chat(model_kwargs={"user": object()})
    plain = type(model)._get_request_payload
    monkeypatch.setattr(type(model), "_get_request_payload", lambda *a, **k: plain(*a, **k) | {"user": "u"})
    replies = [cached(model).invoke(QUESTION) for _ in range(2)]
    assert (layer(replies[1]), mark(replies[1])["reason"]) == ("skipped", "unidentifiable context")
    assert provider.calls == 2


def test_no_secret_is_stored_logged_or_shown(cache, cached, chat, provider, caplog):
    caplog.set_level("DEBUG", "semcache")
    model = chat(
        api_key="SECRET-1",
        base_url=provider.url.replace("//", "//user:SECRET-2@"),
        default_headers={"x-key": "SECRET-3"},
        default_query={"key": "SECRET-4"},
        extra_body={"key": "SECRET-5"},
    )
    cached(model).invoke(QUESTION, extra_headers={"x-other": "SECRET-6"})
    assert b"This is answer 1." in stored(cache)
    assert b"SECRET" not in stored(cache)
    assert "SECRET" not in caplog.text + repr(cache.wrap(model)) + cache.wrap(model).model_dump_json()


def test_sharing_across_models_keeps_parameters_apart(make_cache, chat):
    make_cache(share_across_models=True)
    chat(temperature=0).invoke(QUESTION)
    assert layer(chat(model="gpt-4o", api_key="sk-second", temperature=0).invoke(QUESTION)) == "exact"
    assert layer(chat("ollama", temperature=0).invoke(QUESTION)) == "exact"
    assert layer(chat(temperature=1).invoke(QUESTION)) == "miss"
    assert layer(chat(temperature=0).bind_tools([weather]).invoke(QUESTION)) == "miss"


def test_a_conversation_kept_by_the_provider_is_not_cached(cached, chat):
    assert layer(cached(chat("responses")).invoke(QUESTION, conversation="conv_1")) == "skipped"


def test_a_key_supplied_for_each_caller_keeps_callers_apart(cached, chat):
    key = ContextVar("key")
    model = cached(chat(api_key=lambda: key.get()))
    for value in ("sk-a", "sk-b", "sk-a", "sk-b"):
        key.set(value)
        replies = [model.invoke(QUESTION) for _ in range(2)]
        assert layer(replies[1]) == "exact"
        assert replies[1].text == f"This is answer {1 if value == 'sk-a' else 2}."


def test_hooks_that_sign_requests_keep_clients_apart(cached, chat):
    def signed(name):
        return httpx.Client(event_hooks={"request": [lambda request: request.headers.update({"x-as": name})]})

    assert_apart(*(cached(chat(http_client=signed(name))) for name in "ab"))
