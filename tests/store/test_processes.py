"""The embedded store under several processes, forks and kills."""

import os

import pytest

from semcache_core.entry import Selector
from semcache_core.store import EmbeddedStore, WholeFolder
from tests.store.entries import entry, files_holding, id_of, nearest, numbers, stored

SECRET = "zQx7PlumVortex"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def shards(folder):
    return sorted(path.name for path in folder.glob("shard-*"))


def test_an_invalidation_reaches_another_process_and_its_late_write(folder, opened, start):
    store = opened(EmbeddedStore(folder))
    worker = start(folder, """
        store = EmbeddedStore(place); store.open(SPACE)
        late = entry(2, tenant="a")
        store.put([entry(0), entry(1, tenant="a")])
        pause(stored(store))
        pause(store.get([id_of(1)]), nearest(store, 1))
        store.put([late])
        pause(stored(store), store.count())
    """)  # fmt: skip
    assert worker.line() == "[0, 1]"
    assert (stored(store), shards(folder)) == ([], ["shard-0", "shard-1"])
    store.invalidate(Selector(tenant="a"))
    assert worker.resume() == "[] []"
    assert worker.resume() == "[0] 1"


def test_a_killed_process_loses_nothing_and_its_idle_shard_obeys_invalidations(folder, opened, start):
    worker = start(folder, """
        store = EmbeddedStore(place); store.open(SPACE)
        store.put([entry(0), entry(1, tenant="a"), entry(2, tenant="b")]); store.flush()
        store.invalidate(Selector(tenant="a")); store.put([entry(3)])
        pause()
    """)  # fmt: skip
    worker.line()
    store = opened(EmbeddedStore(folder))
    worker.kill()
    store.invalidate(Selector(tenant="b"))
    store.close()
    again = opened(EmbeddedStore(folder))
    assert (stored(again), again.count(), shards(folder)) == ([0, 3], 2, ["shard-0", "shard-1"])


def test_clear_erases_idle_shards_and_names_the_held_one(folder, opened, start):
    idle = opened(EmbeddedStore(folder))
    idle.put([entry(0, question=SECRET)])
    worker = start(folder, f"""
        store = EmbeddedStore(place); store.open(SPACE)
        store.put([entry(1, question={SECRET!r})])
        pause()
        pause(stored(store))
        store.put([entry(2)])
        pause(stored(store))
    """)  # fmt: skip
    worker.line()
    idle.close()
    (held,) = opened(WholeFolder(folder), None).clear()
    assert "shard-1" in held
    assert {path.relative_to(folder).parts[0] for path in files_holding(folder, SECRET)} == {"shard-1"}
    assert worker.resume() == "[]"
    assert worker.resume() == "[2]"
    assert files_holding(folder, SECRET) == []


def test_a_tool_works_across_idle_and_held_shards_and_adds_none(folder, opened, start):
    idle = opened(EmbeddedStore(folder))
    idle.put([entry(0, tenant="a"), entry(1, hits=1)])
    worker = start(folder, """
        store = EmbeddedStore(place); store.open(SPACE)
        store.put([entry(2, tenant="a"), entry(3, hits=2)]); store.write_note("n", {"x": 1})
        pause()
        pause(stored(store))
    """)  # fmt: skip
    worker.line()
    idle.close()
    tool = opened(WholeFolder(folder), None)
    assert (stored(tool), tool.unread, tool.read_notes("")) == ([0, 1, 2, 3], [], {"n": {"x": 1}})
    tool.invalidate(Selector(tenant="a"))
    assert (numbers(tool.get([id_of(0), id_of(3)])), numbers(tool.most_hit(1))) == ([3], [3])
    assert worker.resume() == "[3]"
    assert [path.parent.name for path in sorted(folder.glob("shard-*/data-*"))] == ["shard-0", "shard-1"]


def test_workers_that_start_and_invalidate_together_lose_nothing(folder, opened, start):
    early = [entry(n, user=str(n)) for n in range(30)]
    script = """
        pause()
        store = EmbeddedStore(place); store.open(SPACE)
        for user in range(%d, 30, 3): store.invalidate(Selector(user=str(user)))
        pause()
    """
    workers = [start(folder, script % number) for number in range(3)]
    for worker in workers:
        worker.line()
    for worker in workers:
        print(file=worker.popen.stdin, flush=True)
    for worker in workers:
        worker.line()
    assert shards(folder) == ["shard-0", "shard-1", "shard-2"]
    assert all(map(opened(EmbeddedStore(folder)).revoked, early))


@needs_fork
@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["python", "without hooks"])
@pytest.mark.parametrize("in_child", ["pass", "store.put([entry(999)]); assert nearest(store, 999) == [999]"])
def test_a_child_that_exits_normally_leaves_its_parents_shard_whole(folder, opened, start, fork, in_child):
    start(folder, f"""
        import ctypes
        store = EmbeddedStore(place); store.open(SPACE)
        store.put([entry(n, value="old" * 99) for n in range(200)])
        wait, go = os.pipe()
        if not {fork}():
            os.read(wait, 1)
            {in_child}
            sys.exit(0)
        store.put([entry(n, value="new" * n) for n in range(400)])
        store.close()
        store.open(SPACE)
        store.close()
        os.write(go, b"!")
        assert os.wait()[1] == 0
    """).finish()  # fmt: skip
    store = opened(EmbeddedStore(folder))
    assert [found.value for found in store.get([id_of(n) for n in range(400)])] == [
        "new" * n for n in range(400)
    ]
    assert nearest(store, 300) == [300]


@needs_fork
def test_a_child_does_not_keep_its_parents_shard_locked(folder, start):
    script = """
        store = EmbeddedStore(place); store.open(SPACE); store.put([entry(1)])
        started, say = os.pipe()
        if not os.fork():
            os.write(say, b"!"); sys.stdin.read(); sys.exit(0)
        os.read(started, 1)
        store.close(); store.open(SPACE)
        print(stored(store), flush=True)
    """
    assert start(folder, script).line() == "[1]"


@needs_fork
def test_preloaded_workers_find_their_entries_again_and_the_master_holds_none(folder, opened, start):
    script = """
        store = EmbeddedStore(place); store.open(SPACE); store.get([id_of(0)])
        ready, say = os.pipe()
        for worker in range(2):
            if not os.fork():
                before = nearest(store, worker)
                store.put([entry(worker)])
                os.write(say, repr(before).encode()); sys.stdin.read(); sys.exit(0)
            print(os.read(ready, 99).decode(), end="", flush=True)
        pause(); os.wait(); os.wait()
    """
    for expected in "[][]", "[0][1]":
        master = start(folder, script)
        assert master.line() == expected
        master.finish()
    assert shards(folder) == ["shard-0", "shard-1"]
