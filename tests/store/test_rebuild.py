"""Building the graph and reclaiming disk, in a helper process."""

import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from semcache_core.entry import Selector
from semcache_core.store import EmbeddedStore, Usage, edge, optimizer, schema, shard
from tests.store.entries import SPACE, entry, id_of, nearest, settle, stored, vector


@pytest.fixture
def store(folder, opened, monkeypatch):
    monkeypatch.setattr(shard, "FIRST_REST", 0.0)
    monkeypatch.setitem(schema.HNSW, "full_scan_threshold", 10)  # so that small scopes get a graph
    store = opened(EmbeddedStore(folder))
    store.put([entry(n) for n in range(2000)])
    return store


def helper(store):
    rebuild = store._folder.shard._rebuild
    return rebuild and rebuild._helper


def indexed(store):
    return store._folder.shard.points._shard.info().indexed_vectors_count


def test_maintenance_builds_the_graph_and_keeps_what_changed_meanwhile(store, folder):
    settle(store)
    store.put([entry(5, value="new"), entry(2000)])
    store.touch({id_of(6): Usage(3, 1.0)})
    store.invalidate(Selector(entry=id_of(7)))
    helper(store).wait()
    assert indexed(store) == 0
    settle(store)
    assert indexed(store) > 1900
    assert [(found.value, found.hits) for found in store.get([id_of(5), id_of(6)])] == [
        ("new", 0),
        ('"answer"', 3),
    ]
    assert (store.count(), nearest(store, 2000), nearest(store, 7)) == (2000, [2000], [])
    (found, second) = store.search("s", vector(9), limit=2, threshold=0, now=0, vectors=True)
    assert (found.entry.id, second.similarity) == (
        id_of(9),
        pytest.approx(second.entry.vector @ vector(9), abs=1e-5),
    )
    settle(store)
    assert helper(store) is None
    assert len(list(folder.glob("shard-0/data-*"))) == 1


def test_reads_go_on_through_a_switch(store):
    worker = threading.Thread(target=store.optimize)
    worker.start()
    while worker.is_alive():
        assert nearest(store, 3) == [3]
    assert indexed(store) == 2000


def test_a_switch_waits_for_a_reader_that_is_inside_the_engine(store, folder, monkeypatch):
    inside, may_leave, found = threading.Event(), threading.Event(), []

    class SlowIds(list):
        def __iter__(self):
            if sys._getframe(1).f_code is edge._call.__code__:
                inside.set()
                may_leave.wait(60)
            return super().__iter__()

    reader = threading.Thread(target=lambda: found.extend(store.get(SlowIds([id_of(3)]))))
    reader.start()
    inside.wait(60)
    monkeypatch.setattr(edge, "time", SimpleNamespace(sleep=lambda _: may_leave.set()))
    store.optimize()
    assert may_leave.is_set()
    reader.join()
    assert (len(found), len(list(folder.glob("shard-0/data-*")))) == (1, 1)


def test_a_read_that_a_write_overtakes_is_not_remembered(store, monkeypatch):
    retrieve = edge.EdgePoints.retrieve

    def overtaken(points, *arguments):
        old = retrieve(points, *arguments)
        monkeypatch.undo()
        store.put([entry(3, value="new")])
        return old

    monkeypatch.setattr(edge.EdgePoints, "retrieve", overtaken)
    assert [store.get([id_of(3)])[0].value == "new" for _ in range(3)] == [False, True, True]


def test_recall_holds_when_most_of_a_graph_has_expired(store):
    store.put([entry(n, expires_at=1.0) for n in range(4000) if n % 11])
    store.optimize()
    live = range(0, 2000, 11)
    assert sum(n in nearest(store, n, now=2.0, threshold=-1) for n in live) >= 0.99 * len(live)


def test_disk_is_given_back(store, folder):
    store.put(
        [entry(n, value=np.random.default_rng(n).bytes(4000).hex(), used_at=float(n)) for n in range(2000)]
    )
    settle(store, max_entries=100)
    before = optimizer.allocated(next(folder.glob("shard-0/data-*/segments")))
    store.optimize()
    assert optimizer.allocated(next(folder.glob("shard-0/data-*/segments"))) < before / 2
    assert stored(store) == list(range(1900, 2000))
    assert indexed(store) <= 100


def test_short_runs_add_up_to_a_rebuild(store):
    store.close()
    store.open(SPACE)
    settle(store)
    assert helper(store)


@pytest.mark.parametrize("end", [EmbeddedStore.close, EmbeddedStore.clear])
def test_no_helper_or_copy_is_left_behind(store, folder, end):
    settle(store)
    process = helper(store)
    end(store)
    assert process.poll() is not None
    assert len(list(folder.glob("shard-0/data-*"))) == (end is EmbeddedStore.close)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it finishes its work first")
def test_the_helper_dies_when_its_host_does(store):
    store.put([entry(n) for n in range(2000, 6000)])
    settle(store)
    helper(store).stdin.close()  # as the host's death would
    assert helper(store).wait() == -signal.SIGIO


@pytest.mark.parametrize("failure", ["killed", "missing"])
def test_the_shard_serves_on_when_the_helper_fails(store, folder, failure, monkeypatch, caplog):
    if failure == "missing":
        monkeypatch.setattr(sys, "executable", str(folder / "no-python"))
    settle(store)
    if failure == "killed":
        helper(store).kill()
        helper(store).wait()
    settle(store)
    settle(store)
    assert (caplog.text.count("Could not rebuild"), helper(store)) == (1, None)
    assert (nearest(store, 3), len(list(folder.glob("shard-0/data-*")))) == ([3], 1)


@pytest.mark.parametrize("step", ["shard.Rebuild.finish", "shard.Place.point_at", "shard.files.remove"])
def test_a_crash_at_any_step_loses_nothing(folder, opened, start, step):
    start(folder, f"""
        from semcache_core.store import shard
        shard.FIRST_REST, shard.MIN_CHURN = 0, 10
        store = EmbeddedStore(place); store.open(SPACE)
        store.put([entry(n) for n in range(50)]); settle(store)
        store.put([entry(50)]); store.invalidate(Selector(entry=id_of(0)))
        store._folder.shard._rebuild._helper.wait()
        {step} = lambda *_: os._exit(0)
        settle(store)
        sys.exit("the step was never reached")
    """).finish()  # fmt: skip
    assert len(list(folder.glob("shard-0/data-*"))) == 2
    store = opened(EmbeddedStore(folder))
    assert (stored(store), nearest(store, 50)) == (list(range(1, 51)), [50])
    assert len(list(folder.glob("shard-0/data-*"))) == 1
