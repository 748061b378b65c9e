import dataclasses
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from semcache_core import IncompatibleStore, Reply
from semcache_core.engine import keyer
from semcache_core.keys import entry_id, normalise
from tests.support.model import OTHER, QUESTION, REWORDED, CountingEmbedder


def test_repeats_and_rewordings_hit(core, ask, model):
    first, repeat, reworded, other = (ask(core, q) for q in (QUESTION, QUESTION, REWORDED, OTHER))
    assert (first.layer, repeat.layer, other.layer) == ("miss", "exact", "miss")
    assert reworded.layer in ("semantic", "verified")
    assert first.value == repeat.value == reworded.value != other.value
    assert first.entry_id == repeat.entry_id == reworded.entry_id != other.entry_id
    assert reworded.matched_question == QUESTION
    assert 0.8 < reworded.similarity < repeat.similarity == 1.0
    assert model.calls == 2


def test_a_new_process_hits_what_an_unclosed_one_wrote(tmp_path):
    program = (
        "import sys; from semcache_core import SemanticCache;"
        "print(SemanticCache(path=sys.argv[1]).get_or_create("
        "sys.argv[2], lambda: 'Use the link.', model='m', context={'tags': {'a', 'b', 'c'}}).layer)"
    )

    def run(question):
        command = [sys.executable, "-c", program, tmp_path / "cache", question]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    assert [run(QUESTION), run(QUESTION)] == ["miss", "exact"]
    assert run(REWORDED) in ("semantic", "verified")


def test_a_miss_embeds_once_and_an_exact_hit_never(make_core, ask):
    embedder = CountingEmbedder()
    core = make_core(embedder=embedder)
    embedder.texts.clear()
    ask(core)
    core.flush()
    ask(core)
    assert embedder.texts == [QUESTION]


def test_without_an_embedder_only_repeats_hit(make_core, ask):
    core = make_core(embedder=None)
    assert [ask(core, q).layer for q in (QUESTION, QUESTION, REWORDED)] == ["miss", "exact", "miss"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Tell US about it", "Tell us about it"),
        ("What is 5!", "What is 5"),
        ("if x:\n    y()\nz()", "if x:\n    y()\n    z()"),
        ("    return x", "return x"),
        ('Is "a  b" valid?', 'Is "a b" valid?'),
        ("x² + 1", "x2 + 1"),
        ("bad \ud800", "bad \ud801"),
        ("bad \ud800", "bad \\ud800"),
    ],
)
def test_the_exact_layer_keeps_different_requests_apart(make_core, model, a, b):
    core = make_core(embedder=None)
    model.ask(core, a)
    assert model.ask(core, b).layer == "miss"
    assert model.ask(core, a).layer == "exact"


def test_outer_whitespace_and_unicode_composition_do_not_matter(make_core, model):
    core = make_core(embedder=None)
    model.ask(core, "Where is the caf\u00e9?")
    assert model.ask(core, "  Where is the cafe\u0301? \n").layer == "exact"


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.text(st.characters(exclude_categories=())))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


def test_a_hash_collision_is_a_miss(make_core, model, monkeypatch):
    monkeypatch.setattr(keyer, "entry_id", lambda scope, question: entry_id("", ""))
    core = make_core(embedder=None)
    model.ask(core, QUESTION)
    assert model.ask(core, OTHER).layer == "miss"
    assert model.ask(core, OTHER, tenant="acme").layer == "miss"


@pytest.mark.parametrize(
    "question", ["", " ", "\x00", "\ud800 why?", "{not json", "word " * 400_000], ids=range(6)
)
def test_odd_questions_get_their_answer(core, ask, model, question):
    assert ask(core, question).value == "Answer 1."
    core.flush()


@pytest.mark.parametrize("value", ["Café \ud83d", {"a": [1, 2.5, None]}, [1], 0, False, 2**70])
def test_a_hit_equals_the_miss(core, value):
    core.get_or_create(QUESTION, lambda: value, model="m")
    core.flush()
    hit = core.get_or_create(QUESTION, lambda: "unused", model="m")
    assert (hit.layer, hit.value, type(hit.value)) == ("exact", value, type(value))


@pytest.mark.parametrize("value", [(1, 2), {1: "a"}, object(), b"bytes", float("nan")])
def test_what_json_would_change_is_not_stored(core, value):
    result = core.get_or_create(QUESTION, lambda: value, model="m")
    assert (result.reason, result.entry_id) == ("not stored: not JSON", None)
    assert result.value is value


def test_editing_a_result_does_not_reach_the_cache(core):
    for _ in range(3):
        result = core.get_or_create(QUESTION, lambda: {"steps": []}, model="m")
        assert result.value == {"steps": []}
        result.value["steps"].append("mine")


@pytest.mark.parametrize("value", [{"intent": "reset"}, '{"intent": "reset"}', '```json\n["reset"]\n```'])
@pytest.mark.parametrize("opted_in", [False, True])
def test_structured_replies_match_exactly_unless_opted_in(make_core, model, value, opted_in):
    core = make_core(match_structured=opted_in)
    core.get_or_create(QUESTION, lambda: value, model="m")
    assert (model.ask(core, REWORDED).value == value) is opted_in


def test_a_reply_can_say_how_it_ended(core):
    result = core.get_or_create(QUESTION, lambda: Reply("Go to", ending="truncated"), model="m")
    assert (result.value, result.reason) == ("Go to", "not stored: truncated")


def test_a_failed_call_raises_and_stores_nothing(core, model):
    with pytest.raises(ZeroDivisionError):
        core.get_or_create(QUESTION, lambda: 1 / 0, model="m")
    assert model.ask(core).layer == "miss"


class Login(BaseModel):
    key: SecretStr


@dataclasses.dataclass
class Page:
    number: int


@pytest.mark.parametrize(
    ("a", "b"),
    [(1, "1"), (0, False), (None, ""), (b"a", b"b"), (Page(1), Page(2)), (Login(key="a"), Login(key="b"))],
)
def test_context_matches_exactly(core, model, a, b):
    layers = [model.ask(core, context=context).layer for context in (a, b, a)]
    assert layers == ["miss", "miss", "exact"]


def test_context_that_cannot_be_identified_is_not_cached(core, ask):
    result = ask(core, context={"handle": object()})
    assert (result.layer, result.reason) == ("skipped", "unidentifiable context")


def test_context_is_never_stored(make_core, model, tmp_path):
    with make_core(path=tmp_path / "c") as core:
        model.ask(core, system="zebra-instructions", context="zebra-context")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "c").rglob("*") if file.is_file())
    assert b"reset my password" in stored
    assert b"zebra" not in stored


def test_another_embedder_is_refused_and_nothing_is_lost(make_core, model, tmp_path):
    def embedder(vector):
        return lambda text: vector

    with make_core(path=tmp_path / "c", embedder=embedder([1.0, 0.0])) as core:
        model.ask(core)
    with pytest.raises(IncompatibleStore, match="embedder"):
        make_core(path=tmp_path / "c", embedder=embedder([0.0, 1.0]), fail_open=True)
    assert model.ask(make_core(path=tmp_path / "c", embedder=embedder([1.0, 0.0]))).layer == "exact"


def test_warming_stores_answers_without_a_model(core, model):
    assert core.warm("m", {QUESTION: "Write to help@acme.io."}, route="faq") == 1
    assert model.ask(core, REWORDED, route="faq").value == "Write to help@acme.io."
    assert model.calls == 0


def test_warming_refuses_a_function_that_does_not_make_one_call(core, model):
    with pytest.raises(Exception, match="made 2"):
        core.warm(lambda q: [model.ask(core, q), model.ask(core, q, model="n")], {QUESTION: "A"})
    assert model.ask(core).layer == "miss"
