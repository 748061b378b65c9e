import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache_core import SemanticCache
from semcache_core.engine import write_behind
from tests.support.model import OTHER, QUESTION, REWORDED, eventually

CALLERS = 50
PATIENCE = 30


@pytest.fixture
def core(make_core):
    """Waiting for a lease to run out would outlast every time-out below."""
    return make_core(coalesce_timeout=600)


@pytest.fixture
def waiting(core, monkeypatch):
    """The leases that callers were told to wait for."""
    leases, claim = [], core._pipeline.leases.claim

    def spy(*args):
        if lease := claim(*args):
            leases.append(lease)
        return lease

    monkeypatch.setattr(core._pipeline.leases, "claim", spy)
    return leases


def test_identical_misses_on_threads_make_one_call(core, model, waiting):
    def slow():
        eventually(lambda: len(waiting) == CALLERS - 1)
        return model(QUESTION)

    with ThreadPoolExecutor(CALLERS) as pool:
        results = list(pool.map(lambda _: core.get_or_create(QUESTION, slow, model="m"), range(CALLERS)))
    assert sorted(result.layer for result in results) == ["exact"] * (CALLERS - 1) + ["miss"]
    assert model.calls == 1


def test_callers_that_arrive_as_the_leader_finishes_do_not_call_again(make_core, model):
    core = make_core(embedder=None)
    questions = [f"Question {number // 8}?" for number in range(1600)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda question: model.ask(core, question), questions))
    assert model.calls == 200


async def test_identical_misses_on_a_loop_make_one_call(core, model):
    async def slow():
        await asyncio.sleep(0)
        return model(QUESTION)

    results = await asyncio.gather(*(core.aget_or_create(QUESTION, slow, model="m") for _ in range(CALLERS)))
    assert ({result.value for result in results}, model.calls) == ({"Answer 1."}, 1)


def test_a_failed_leader_releases_the_rest(core, model, waiting):
    started = threading.Event()

    def fail():
        started.set()
        eventually(lambda: len(waiting) == 3)
        raise ConnectionError

    with ThreadPoolExecutor(4) as pool:
        leader = pool.submit(core.get_or_create, QUESTION, fail, model="m")
        started.wait(PATIENCE)
        followers = [pool.submit(model.ask, core) for _ in range(3)]
        assert isinstance(leader.exception(PATIENCE), ConnectionError)
        assert all(follower.result(PATIENCE).value.startswith("Answer") for follower in followers)


@pytest.mark.parametrize("cancelled", ["leader", "follower"])
async def test_a_cancelled_caller_holds_nobody_up(core, model, waiting, cancelled):
    started, finish = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await finish.wait()
        return "From the leader."

    leader = asyncio.create_task(core.aget_or_create(QUESTION, slow, model="m"))
    await started.wait()
    follower, last = (asyncio.create_task(core.aget_or_create(QUESTION, model, model="m")) for _ in range(2))
    await asyncio.sleep(0)
    assert len(waiting) == 2
    (leader if cancelled == "leader" else follower).cancel()
    if cancelled == "follower":
        finish.set()
    result = await asyncio.wait_for(last, PATIENCE)
    assert (result.value == "From the leader.") is (cancelled == "follower")


async def test_nothing_waits_on_itself(core, model, waiting):
    async def nested():
        model.ask(core, ttl=0)
        await asyncio.to_thread(model.ask, core, ttl=0)
        return (await asyncio.create_task(core.aget_or_create(QUESTION, model, model="m", ttl=0))).value

    await asyncio.wait_for(core.aget_or_create(QUESTION, nested, model="m"), PATIENCE)
    assert (model.calls, waiting) == (3, [])


def test_a_follower_stops_waiting_at_the_deadline(make_core, model):
    core = make_core(coalesce_timeout=0.01)
    with ThreadPoolExecutor(1) as pool:
        result = core.get_or_create(
            QUESTION, lambda: pool.submit(model.ask, core).result(PATIENCE).value, model="m"
        )
    assert result.value == "Answer 1."


async def test_models_never_run_on_the_event_loop(make_core, model):
    threads = set()

    def embed(text):
        threads.add(threading.current_thread())
        return [1.0, 0.0]

    core = make_core(embedder=embed)
    threads.clear()
    await core.aget_or_create(QUESTION, model, model="m")
    assert threads
    assert threading.current_thread() not in threads


def test_queued_writes_are_read_before_they_reach_the_store(core, model):
    with core._pipeline.housekeeper.working:
        first = model.ask(core)
        assert core._pipeline.backends.store.count() == 0
        assert model.ask(core).value == model.ask(core, REWORDED).value == first.value


def test_a_burst_of_local_writes_loses_none(make_core, model, monkeypatch):
    monkeypatch.setattr(write_behind, "MAX_QUEUED", 10)
    core = make_core(embedder=None)
    with core._pipeline.housekeeper.working:
        for number in range(100):
            model.ask(core, f"Question {number}?")
            assert len(core._pipeline.entries._queued) <= 10
    assert core.store.count() == 100


def test_a_dropped_cache_writes_its_queue_and_stops_its_thread(tmp_path, make_core, model):
    cache = SemanticCache(path=tmp_path / "c", embedder=None)
    model.ask(cache)
    thread = cache._pipeline.housekeeper._thread
    del cache
    thread.join(PATIENCE)
    assert not thread.is_alive()
    assert model.ask(make_core(path=tmp_path / "c", embedder=None)).layer == "exact"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_has_a_working_cache_and_drains_it(make_core, model, tmp_path):
    core = make_core(path=tmp_path / "c")
    model.ask(core, OTHER)

    def work(expected):
        assert model.ask(core).layer == expected
        assert model.ask(core, REWORDED).layer in ("semantic", "verified")

    for expected in ("miss", "exact"):
        worker = multiprocessing.get_context("fork").Process(target=work, args=[expected])
        worker.start()
        worker.join(PATIENCE)
        assert worker.exitcode == 0
    assert model.ask(core, OTHER).layer == "exact"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_forked_after_warming_serve_the_warmed_answers(core, model):
    core.warm("m", {QUESTION: "Use the link."})
    fork = multiprocessing.get_context("fork")
    together = fork.Barrier(2)

    def work():
        assert model.ask(core, REWORDED).value == "Use the link."
        together.wait(PATIENCE)

    workers = [fork.Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(PATIENCE)
    assert [worker.exitcode for worker in workers] == [0, 0]
