"""Expiry, invalidation and eviction, on the embedded store and on a server."""

import uuid
from datetime import timedelta

import pytest

from semcache_core import OptionError, SemcacheError
from tests.support.model import OTHER, QUESTION, REWORDED, eventually
from tests.support.qdrant_standin import QdrantStandIn


@pytest.fixture(scope="module")
def server():
    with QdrantStandIn() as standin:
        yield standin


@pytest.fixture(params=["embedded", "server"])
def make(request, make_core, tmp_path):
    """Makes caches that share one store."""
    if request.param == "embedded":
        place = {"path": tmp_path / "shared"}
    else:
        place = {"url": request.getfixturevalue("server").url, "collection": uuid.uuid4().hex, "timeout": 20}
    return lambda **options: make_core(**place, **options)


@pytest.mark.parametrize("written", [False, True])
def test_expiry_counts_from_generation(make, model, clock, written):
    core = make(ttl=timedelta(minutes=1), clock=clock)
    first = model.ask(core)
    for _ in range(2):
        clock.advance(29)
        if written:
            core.flush()
        assert model.ask(core).value == first.value
    clock.advance(2)
    assert model.ask(core, REWORDED, no_store=True).layer == "miss"
    assert model.ask(core).layer == "miss"


@pytest.mark.parametrize(
    ("options", "call", "question", "lifetime"),
    [
        ({}, {}, QUESTION, 24 * 3600),
        ({"routes": {"faq": {"ttl": 50}}}, {"route": "faq"}, QUESTION, 50),
        ({"ttl": 50}, {"ttl": 500}, QUESTION, 500),
        ({}, {}, "What is the weather today?", 300),
        ({}, {"ttl": 900}, "What is the weather today?", 900),
    ],
)
def test_which_ttl_applies(make_core, model, clock, options, call, question, lifetime):
    core = make_core(clock=clock, **options)
    model.ask(core, question, **call)
    clock.advance(lifetime - 1)
    assert model.ask(core, question, **call).layer == "exact"
    clock.advance(2)
    assert model.ask(core, question, **call).layer == "miss"


def test_no_ttl_is_for_ever(make, model, clock):
    core = make(ttl=None, clock=clock)
    model.ask(core)
    clock.advance(1e9)
    core.flush()
    assert model.ask(core).layer == "exact"


def test_the_cache_purges_expired_entries_by_itself(make_core, model, clock):
    core = make_core(ttl=10, clock=clock)
    model.ask(core)
    assert core.store.count() == 1
    clock.advance(3600)
    eventually(lambda: core.store.count() == 0)


MINE = {"tenant": "t", "user": "u", "route": "r", "documents": {"faq.md": 1}}
THEIRS = {"tenant": "t2", "user": "u2", "route": "r2", "documents": {"faq.md": 2, "b": 1}, "model": "m2"}


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize(
    "condition",
    [
        {"entry": ...},
        {"question": QUESTION + " "},
        {"tenant": "t"},
        {"user": "u"},
        {"model": "m"},
        {"route": "r"},
        {"document": "faq.md", "tenant": "t"},
        {"document": "faq.md", "keep_version": 2},
    ],
    ids=" ".join,
)
def test_invalidation_covers_what_it_names_and_no_more(make, model, condition, written):
    core = make()
    mine, theirs = model.ask(core, **MINE), model.ask(core, OTHER, **THEIRS)
    assert model.ask(core, REWORDED, **MINE).value == mine.value
    if written:
        core.flush()
    core.invalidate(**({"entry": mine.entry_id} if "entry" in condition else condition))
    assert model.ask(core, REWORDED, no_store=True, **MINE).layer == "miss"
    assert model.ask(core, OTHER, **THEIRS).value == theirs.value
    assert [model.ask(core, **MINE).layer for _ in range(2)] == ["miss", "exact"]


def test_invalidating_a_rewording_stops_its_hits(make, model):
    core, other = make(), make()
    first = model.ask(core)
    assert model.ask(core, REWORDED).value == first.value
    other.invalidate(question=REWORDED)
    assert model.ask(core, REWORDED).layer == "miss"


def test_an_entry_does_not_answer_for_another_version_of_its_document(core, model):
    first = model.ask(core, documents={"faq.md": 1})
    assert model.ask(core, REWORDED, documents={"faq.md": 1, "terms.md": 4}).value == first.value
    for question in (QUESTION, REWORDED):
        assert model.ask(core, question, documents={"faq.md": 2}, no_store=True).layer == "miss"


def test_invalidating_a_document_stops_older_entries_from_answering_for_it(core, model):
    model.ask(core)
    core.invalidate(document="faq.md")
    assert [model.ask(core, documents=["faq.md"]).layer for _ in range(2)] == ["miss", "exact"]


def test_an_answer_in_flight_when_invalidated_is_never_served(make, model):
    core, other = make(), make()

    def generate():
        other.invalidate(document="faq.md")
        return "From the old text."

    core.get_or_create(QUESTION, generate, model="m", documents=["faq.md"])
    assert model.ask(core, no_store=True).layer == "miss"
    core.flush()
    assert model.ask(other).layer == "miss"


def test_caches_on_one_store_share_entries_and_a_clear(make, model):
    core, other = make(), make()
    first = model.ask(core)
    core.flush()
    assert model.ask(other, REWORDED).value == first.value
    model.ask(other, OTHER)
    core.clear()
    assert [model.ask(other, q).layer for q in (REWORDED, OTHER)] == ["miss", "miss"]


@pytest.mark.parametrize("condition", [{}, {"tenant": None}, {"tenant": ""}, {"keep_version": "2"}])
def test_an_invalidation_that_names_nothing_is_refused(core, condition):
    with pytest.raises(OptionError):
        core.invalidate(**condition)


def test_a_closed_cache_lets_calls_through_but_cannot_invalidate(core, model):
    model.ask(core)
    core.close()
    assert model.ask(core).reason == "closed"
    with pytest.raises(SemcacheError, match="closed"):
        core.invalidate(tenant="t")


@pytest.mark.parametrize("eviction", ["lru", "lfu"])
def test_eviction_keeps_what_is_used(make, model, clock, eviction):
    core = make(max_entries=20, eviction=eviction, embedder=None, clock=clock)
    model.ask(core)
    for number in range(60):
        clock.advance(60)
        model.ask(core, f"Question {number}?")
        assert model.ask(core).layer == "exact"
        if number % 10 == 9:
            core.flush()
    assert 10 <= core.store.count() <= 20


def test_a_question_is_invalidated_by_the_message_that_held_it(core, model):
    message = f"Context:\nResets are free.\n\nQuestion: {QUESTION}"
    model.ask(core, message)
    core.invalidate(question=message)
    assert model.ask(core, message).layer == "miss"
