"""Fake models and users' own subclasses, which is what people try first."""

import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import Any

import pytest
from langchain_core.language_models import (
    FakeListChatModel,
    FakeListLLM,
    FakeMessagesListChatModel,
    GenericFakeChatModel,
    SimpleChatModel,
)
from langchain_core.messages import AIMessage
from pydantic import Field, PrivateAttr

from tests.langchain_adapter.helpers import layer, mark, weather
from tests.support.model import QUESTION


class Own(SimpleChatModel):
    persona: str = "plain"
    level: int = 0
    backend: Any = None
    served: int = 0
    asked: list = Field(default_factory=list)
    _style: str = PrivateAttr("")
    _lock: Any = PrivateAttr(default_factory=threading.Lock)
    _llm_type = "own"

    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        self._count(messages)
        return f"{self.name} is {self.persona}{self._style} at {self.level}, {len(self.asked)}."

    def _count(self, messages):
        self.served += 1
        self.asked.append(messages)

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools)


class Remembering(SimpleChatModel):
    memory: list = Field(default_factory=list)
    _llm_type = "remembering"

    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        self.memory.append(messages[-1].content)
        return " ".join(self.memory)


def always(answer):
    class Fixed(SimpleChatModel):
        _llm_type = "fixed"

        def _call(self, messages, stop=None, run_manager=None, **kwargs):
            return answer

    return Fixed()


@pytest.mark.parametrize(
    "make",
    [
        lambda *texts: FakeListChatModel(responses=list(texts)),
        lambda *texts: GenericFakeChatModel(messages=iter(texts)),
        lambda *texts: FakeMessagesListChatModel(responses=[AIMessage(text) for text in texts]),
        lambda *texts: always(texts[0]),
    ],
)
def test_fakes_are_cached_and_kept_apart(cached, make):
    one, other = cached(make("One.", "Two.")), cached(make("Three.", "Four."))
    replies = [model.invoke(QUESTION) for model in (one, other, one, other)]
    assert [reply.content for reply in replies] == ["One.", "Three."] * 2
    assert [layer(reply) for reply in replies] == ["miss", "miss", "exact", "exact"]


def test_a_fake_legacy_model_is_cached(cache):
    model = FakeListLLM(responses=["One.", "Two."])
    assert [model.invoke(QUESTION), model.invoke(QUESTION), model.invoke("Why?")] == ["One.", "One.", "Two."]


def test_counters_and_logs_are_not_settings(cached):
    model, fresh = Own(), Own()
    for each in (model, model, fresh):
        cached(each).invoke(QUESTION)
        cached(each).bind_tools([weather]).invoke(QUESTION)
    assert (model.served, fresh.served) == (2, 0)


def test_where_a_counter_starts_is_a_setting(cached):
    models = [FakeListChatModel(responses=["One.", "Two."], i=start) for start in (0, 1)]
    assert [cached(model).invoke(QUESTION).content for model in models] == ["One.", "Two."]


@pytest.mark.parametrize(("name", "value"), [("persona", "x"), ("level", 1), ("_style", "x"), ("name", "x")])
def test_every_setting_counts_even_when_changed_later(cached, name, value):
    model = Own()
    cached(model).invoke(QUESTION)
    setattr(model, name, value)
    assert layer(cached(model).invoke(QUESTION)) == "miss"


def test_a_used_model_can_be_pickled_and_is_not_mistaken_for_its_copy(cached):
    model = FakeListChatModel(responses=["One.", "Two."])
    cached(model).invoke(QUESTION)
    assert cached(pickle.loads(pickle.dumps(model))).invoke(QUESTION).content == "Two."


def test_a_model_with_a_memory_never_repeats_itself(cached):
    model = cached(Remembering())
    assert [model.invoke("Hello").content for _ in range(2)] == ["Hello", "Hello Hello"]


def test_a_model_holding_an_unknown_object_is_skipped_with_the_reason(cached):
    reply = cached(Own(backend=object())).invoke(QUESTION)
    assert mark(reply)["reason"] == "the model holds an object that cannot be identified"


def test_own_clients_with_one_address_are_apart(cached):
    class Calling(Own):
        client: Any

    one, other = (Calling(client=SimpleNamespace(base_url="local", weights=name)) for name in "ab")
    assert [layer(cached(model).invoke(QUESTION)) for model in (one, other, one)] == ["miss", "miss", "exact"]


def test_a_model_holding_another_is_known_by_it(cached, chat):
    replies = [cached(Own(backend=chat(temperature=t))).invoke(QUESTION) for t in (0, 1, 0)]
    assert [layer(reply) for reply in replies] == ["miss", "miss", "exact"]


SCRIPT = """
import sys
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import SimpleChatModel
from langchain_openai import ChatOpenAI
from langchain_semcache import SemanticQdrantCache

class Own(SimpleChatModel):
    calls: int = 0
    _llm_type = "own"
    def _call(self, messages, stop=None, run_manager=None, **kwargs):
        self.calls += 1
        return "{answer}" if "a" in {{"a", "b"}} else ""

set_llm_cache(SemanticQdrantCache(path=sys.argv[1], embedder=None, fail_open=False))
for model in (Own(), ChatOpenAI(base_url=sys.argv[2], api_key="key")):
    print(model.invoke("Why?").response_metadata["semcache"]["layer"])
"""


def test_a_new_process_hits_until_the_class_is_edited(tmp_path, provider):
    def run(answer):
        command = [sys.executable, "-c", SCRIPT.format(answer=answer), tmp_path, provider.url]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert [run("One."), run("One."), run("Two.")] == [
        ["miss", "miss"],
        ["exact", "exact"],
        ["miss", "exact"],
    ]


def test_functions_among_the_arguments_are_not_known_by_their_signature(cached):
    reply = cached(Own()).invoke(QUESTION, processors=[lambda text: text.upper()])
    assert mark(reply)["reason"] == "unidentifiable context"
