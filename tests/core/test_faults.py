"""The cache never fails a model call, and comes back by itself."""

import logging
import threading
import uuid

import pytest

from semcache_core import Unavailable
from semcache_core.engine import faults, write_behind
from semcache_core.engine.faults import FAILURES_TO_OPEN
from semcache_core.models import OnnxEmbedder
from semcache_core.store import EmbeddedStore
from tests.support.model import OTHER, QUESTION, REWORDED, eventually
from tests.support.qdrant_standin import QdrantStandIn

BORDERLINE = "What is the way to get my password reset?"


class Fault:
    """Call it at the start of a method that should fail or hang on demand."""

    def __init__(self):
        self.kind, self.calls = None, 0
        self.ended = threading.Event()

    def __call__(self):
        self.calls += threading.current_thread().name != "semcache-retry"
        if self.kind == "hang":
            self.ended.wait()
        if self.kind:
            raise OSError("it broke")


@pytest.fixture
def fault():
    made = Fault()
    yield made
    made.ended.set()


@pytest.fixture
def make(make_core, clock):
    return lambda **options: make_core(**{"fail_open": True, "clock": clock, "timeout": 1, **options})


@pytest.fixture
def qdrant():
    with QdrantStandIn() as standin:
        yield standin


@pytest.fixture
def recovers(model, clock):
    def wait_until_a_rewording_hits(core):
        def hits():
            clock.advance(faults.LONGEST_RETRY)
            tenant = uuid.uuid4()
            return model.ask(core, tenant=tenant).value == model.ask(core, REWORDED, tenant=tenant).value

        eventually(hits, patience=60)

    return wait_until_a_rewording_hits


def flaky_embedder(fault):
    real = OnnxEmbedder()

    def embed(text):
        fault()
        return real.embed(text)

    return embed


@pytest.mark.parametrize("kind", ["refuse", "hang", 429, 503])
def test_a_server_outage_costs_only_misses(make, qdrant, ask, recovers, kind, monkeypatch):
    core = make(url=qdrant.url)
    qdrant.fault = kind
    for _ in range(FAILURES_TO_OPEN):
        assert ask(core).reason == "store unavailable"
    with monkeypatch.context() as patch:
        patch.setattr(core._pipeline.backends.store, "get", lambda ids: pytest.fail("the breaker is open"))
        assert ask(core).value.startswith("Answer")
    assert core.stats().errors
    qdrant.fault = None
    recovers(core)


@pytest.mark.parametrize("kind", ["refuse", "hang", 503])
def test_a_server_that_is_down_at_start_up(make, qdrant, model, recovers, kind, monkeypatch):
    monkeypatch.setattr(faults, "START_DEADLINE", 1)
    qdrant.fault = kind
    core = make(url=qdrant.url)
    assert model.ask(core).reason == "store unavailable"
    qdrant.fault = None
    recovers(core)


def test_a_lost_collection_is_made_again(make, qdrant, model, recovers):
    core = make(url=qdrant.url)
    model.ask(core)
    core.flush()
    qdrant.drop_collection()
    assert model.ask(core).value == "Answer 2."
    recovers(core)


def test_invalidating_during_an_outage_raises(make, qdrant):
    core = make(url=qdrant.url)
    qdrant.fault = 503
    with pytest.raises(Unavailable):
        core.invalidate(tenant="acme")


def test_a_full_queue_to_a_server_refuses_writes_and_keeps_answering(make, qdrant, model, monkeypatch):
    monkeypatch.setattr(write_behind, "MAX_QUEUED", 2)
    core = make(url=qdrant.url, embedder=None, timeout=20)
    with core._pipeline.housekeeper.working:
        reasons = [model.ask(core, f"Question {number}?").reason for number in range(3)]
    assert reasons[1] != reasons[2] == "not stored: queue full"


@pytest.mark.parametrize("kind", ["fail", "hang"])
def test_an_embedder_outage_leaves_exact_hits(make, fault, ask, recovers, kind):
    core = make(embedder=flaky_embedder(fault))
    fault.kind, fault.calls = kind, 0
    reasons = {ask(core, tenant=number).reason for number in range(10)}
    assert (reasons, fault.calls) == ({"embedder unavailable"}, FAILURES_TO_OPEN)
    assert ask(core, tenant=0).layer == "exact"
    fault.kind = None
    recovers(core)


def test_an_embedder_that_comes_up_late(make, fault, model, recovers):
    fault.kind = "fail"
    core = make(embedder=flaky_embedder(fault))
    assert [model.ask(core).layer for _ in range(2)] == ["miss", "exact"]
    fault.kind = None
    recovers(core)


def test_a_late_embedder_never_searches_the_vectors_of_another(make, fault, model, clock, tmp_path):
    def same_name(vector):
        def embed(text):
            fault()
            return vector if "password" not in text else [1.0, 1.0]

        return embed

    with make(path=tmp_path / "c", embedder=same_name([1.0, 0.0])) as core:
        model.ask(core)
    fault.kind = "fail"
    core = make(path=tmp_path / "c", embedder=same_name([0.0, 1.0]))
    fault.kind = None
    clock.advance(faults.LONGEST_RETRY)
    eventually(lambda: core._pipeline.backends.semantic_outage() is None)
    assert model.ask(core, REWORDED).reason == "store unavailable"


@pytest.mark.parametrize("kind", ["fail", "hang"])
def test_a_verifier_outage_is_a_miss(make, fault, model, kind):
    core = make(verifier=lambda a, b: fault() or 1.0)
    model.ask(core)
    fault.kind = kind
    assert model.ask(core, BORDERLINE, no_store=True).layer == "miss"
    assert fault.calls == 1
    fault.kind = None
    assert model.ask(core, BORDERLINE).layer == "verified"


def test_with_no_models_and_no_network_it_is_exact_only_and_says_so_once(
    make, model, clock, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("SEMCACHE_MODELS", str(tmp_path / "no-models"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    core = make()
    layers = []
    for question in (QUESTION, QUESTION, REWORDED):
        layers.append(model.ask(core, question).layer)
        clock.advance(faults.LONGEST_RETRY)
    assert layers == ["miss", "exact", "miss"]
    (warning,) = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "only exact repeats hit" in warning


def test_a_store_that_cannot_write_still_serves(make, fault, model, tmp_path):
    class FullDisk(EmbeddedStore):
        def put(self, entries):
            fault()
            super().put(entries)

    core = make(store=FullDisk(tmp_path / "c"))
    model.ask(core)
    core.flush()
    fault.kind = "fail"
    for number in range(5):
        model.ask(core, OTHER, tenant=number)
        core.flush()
    assert model.ask(core).layer == "exact"


def explode(*_):
    raise RuntimeError("a bug in the user's hook")


@pytest.mark.parametrize(
    "hook",
    [{"guards": [explode]}, {"extract_question": explode}, {"admit": explode}, {"on_event": explode}],
    ids="".join,
)
def test_a_hook_that_raises_is_counted_or_with_swallowing_off_raised(make, model, hook):
    core = make(**hook)
    assert all(model.ask(core, question).value for question in (QUESTION, REWORDED))
    assert core.stats().errors
    strict = make(fail_open=False, **hook)
    with pytest.raises(RuntimeError, match="user's hook"):
        for question in (QUESTION, REWORDED):
            model.ask(strict, question)


def test_with_swallowing_off_a_background_error_reaches_flush(make, model):
    core = make(fail_open=False, audit_rate=1, judge=explode)
    model.ask(core)
    model.ask(core, REWORDED)
    with pytest.raises(RuntimeError, match="user's hook"):
        core.flush()


def test_a_store_that_only_fails_to_search_is_soon_not_searched(make, fault, model, recovers, tmp_path):
    class NoSearch(EmbeddedStore):
        def search(self, *args, **kwargs):
            fault()
            return super().search(*args, **kwargs)

    core = make(store=NoSearch(tmp_path / "c"))
    fault.kind = "fail"
    assert {model.ask(core, tenant=number).reason for number in range(10)} == {"search unavailable"}
    assert fault.calls == FAILURES_TO_OPEN
    fault.kind = None
    recovers(core)


def test_a_dead_verifier_is_tried_less_and_less(make, fault, model, clock):
    core = make(verifier=lambda a, b: fault())
    model.ask(core)
    fault.kind = "fail"
    for _ in range(120):
        clock.advance(0.5)
        model.ask(core, BORDERLINE, no_store=True)
    assert FAILURES_TO_OPEN < fault.calls < 12


def test_a_verifier_that_calls_a_cached_model_bypasses_the_cache(make_core, model):
    inner = []
    core = make_core(verifier=lambda a, b: inner.append(model.ask(core, a).layer) or 1.0)
    model.ask(core)
    model.ask(core, BORDERLINE)
    assert inner == ["skipped"]
