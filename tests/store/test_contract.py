"""What every store must do."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from semcache_core.entry import Selector, VectorSpace
from semcache_core.errors import IncompatibleStore, Unavailable
from semcache_core.store import Store, Usage, base, revocations
from tests.store.entries import (
    OTHER_SPACE,
    SIZE,
    SPACE,
    entry,
    id_of,
    nearest,
    numbers,
    settle,
    stored,
    vector,
)


@pytest.fixture
def store(new_store, opened):
    return opened(new_store())


def test_an_entry_comes_back_whole_after_a_restart(store, new_store, opened):
    full = entry(
        1, question="Wie spät? 😀\0", text="t", chunks="[]", structured=True, model="m", tenant="a", user="u",
        route="r", documents={"a.b[0]": "1", "": ""}, input_tokens=1, output_tokens=2, model_seconds=0.5,
        started_at=3.0, created_at=4.0, expires_at=5.0, used_at=6.0, hits=7, value="x" * 300_000,
    )  # fmt: skip
    store.put([full])
    store.close()
    store.close()
    with pytest.raises(Unavailable, match="not open"):
        store.get([full.id])
    again = opened(new_store())
    assert isinstance(again, Store)
    assert again.get([full.id, id_of(2)]) == [full]
    assert next(again.scan(Selector())).vector is None
    assert np.allclose(next(again.scan(Selector(), vectors=True)).vector, full.vector, atol=1e-6)


def test_put_replaces_everything_under_the_id(store):
    store.put([entry(1, tenant="a")])
    store.put([entry(1, value="2", vector=None)])
    store.put([])
    assert [(found.value, found.tenant) for found in store.get([id_of(1)])] == [("2", "")]
    assert (store.count(), nearest(store, 1), store.get([])) == (1, [], [])


def test_search_ranks_the_scopes_live_entries(store):
    store.put([entry(n) for n in range(20)])
    store.put([entry(30, scope="other", vector=vector(3)), entry(31, vector=None)])
    store.put([entry(n, vector=vector(3), expires_at=100.0) for n in range(40, 50)])
    found = store.search("s", vector(3), limit=4, threshold=-1, now=100.0, vectors=True)
    best = sorted(range(20), key=lambda n: -vector(n) @ vector(3))[:4]
    assert [each.entry.id for each in found] == [id_of(n) for n in best]
    assert [each.similarity for each in found] == pytest.approx(
        [vector(n) @ vector(3) for n in best], abs=1e-5
    )
    assert np.allclose(found[1].entry.vector, vector(best[1]), atol=1e-6)
    assert nearest(store, 3, now=100.0) == [3]
    assert nearest(store, 3, now=99.0, limit=16) == [3, *range(40, 50)]
    assert nearest(store, 3, scope="nobody") == []


@pytest.mark.parametrize("bad", [np.full(SIZE, np.nan), np.zeros(SIZE), np.ones(SIZE + 1)])
def test_a_bad_vector_is_refused_and_costs_nothing(store, bad):
    store.put([entry(1)])
    with pytest.raises(ValueError, match="16 finite numbers"):
        store.put([entry(2), entry(3, vector=bad)])
    with pytest.raises(ValueError, match="16 finite numbers"):
        store.search("s", bad, limit=5, threshold=0, now=0)
    assert stored(store) == [1]


def test_touch_adds_hits(store):
    store.put([entry(1, hits=2, used_at=50.0), entry(2), entry(3)])
    store.touch({id_of(1): Usage(3, 10.0), id_of(2): Usage(1, 60.0), id_of(9): Usage(1, 1.0)})
    assert [(each.hits, each.used_at) for each in store.most_hit(5)] == [(5, 50.0), (1, 60.0)]
    assert (store.count(), store.count_hit(), numbers(store.most_hit(1))) == (3, 2, [1])
    assert nearest(store, 1) == [1]


def test_another_embedder_is_refused_and_nothing_is_lost(store, new_store, opened):
    store.put([entry(1)])
    for space in OTHER_SPACE, VectorSpace(SPACE.name, OTHER_SPACE.probe), VectorSpace(SPACE.name, (1.0,)):
        other = new_store()
        with pytest.raises(IncompatibleStore, match=r"'test-embedder'.*another folder or collection"):
            opened(other, space)
        with pytest.raises(IncompatibleStore):
            other.put([entry(2)])
    assert stored(store) == [1]


def test_a_tool_opens_a_store_without_its_embedder(store, new_store, opened):
    store.close()
    tool = opened(new_store(), None)
    assert tool.space.same_as(SPACE)
    tool.put([entry(1)])
    assert nearest(tool, 1) == [1]


def test_a_store_takes_its_embedder_late(new_store, opened):
    store = opened(new_store(), None)
    store.put([entry(1, vector=None)])
    assert store.space is None
    store.open(SPACE)
    store.put([entry(2)])
    assert (stored(store), nearest(store, 2)) == ([1, 2], [2])
    with pytest.raises(IncompatibleStore):
        opened(new_store(), OTHER_SPACE)


SELECTED = [
    (Selector(), [0, 1, 2, 3]),
    (Selector(entry=id_of(1)), [1]),
    (Selector(question="question 2"), [2]),
    (Selector(tenant="a"), [0, 1]),
    (Selector(tenant="a", user="u"), [1]),
    (Selector(user="a"), []),
    (Selector(model="m", route="r"), [2]),
    (Selector(document="faq"), [0, 1, 2]),
    (Selector(document="faq", keep_version="2"), [0, 2]),
    (Selector(document="faq", keep_version="2", tenant="b"), [2]),
]


@pytest.mark.parametrize(("selector", "selected"), SELECTED)
def test_invalidation_covers_what_was_started_before_it(store, new_store, opened, selector, selected):
    other = opened(new_store())
    entries = [
        entry(0, tenant="a", documents={"faq": "1", "terms": "2"}),
        entry(1, tenant="a", user="u", documents={"faq": "2"}),
        entry(2, tenant="b", user="u", model="m", route="r", documents={"faq": ""}),
        entry(3, model="m"),
    ]
    spared = [n for n in range(4) if n not in selected]
    store.put(entries)
    assert numbers(store.scan(selector)) == selected
    other.invalidate(selector)
    assert stored(store) == spared
    store.put(entries)  # a slow writer
    assert numbers(store.get([each.id for each in entries])) == spared
    assert nearest(store, 0, threshold=-1) == spared
    assert numbers(filter(store.revoked, entries)) == selected
    assert store.count() == len(spared)
    store.put([replace(each, started_at=time.time() + 0.1) for each in entries])
    assert stored(other) == [0, 1, 2, 3]


def test_invalidation_outlasts_a_restart_and_covers_a_question_never_stored(store, new_store, opened):
    kept = entry(1)
    store.put([kept])
    store.invalidate(Selector(question="a rewording"))
    store.close()
    again = opened(new_store())
    assert again.get([kept.id])
    assert again.revoked(replace(kept, question="a rewording"))


def test_invalidation_erases_an_entry_from_a_writer_whose_clock_is_ahead(store):
    store.put([entry(1, tenant="a", started_at=time.time() + 3600)])
    store.invalidate(Selector(tenant="a"))
    assert stored(store) == []


def test_a_late_revoked_write_leaves_the_fresh_entry_alone(store):
    late = entry(1, value="old")
    store.invalidate(Selector(entry=late.id))
    store.put([entry(1, value="new", started_at=time.time() + 0.1)])
    store.put([late])
    assert [found.value for found in store.get([late.id])] == ["new"]


def test_concurrent_invalidations_all_hold_through_compaction(store, new_store, opened, monkeypatch):
    monkeypatch.setattr(revocations, "MAX_RULES", 8)
    writers, entries = [opened(new_store()) for _ in range(3)], [entry(n, user=str(n)) for n in range(24)]

    def invalidate(number):
        writers[number % 3].invalidate(Selector(user=str(number)))
        store.get([])
        return store.revoked(entries[number])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(invalidate, range(24)))
    for each in store, *writers:
        each.close()
    again = opened(new_store())
    again.put([*entries, entry(99, started_at=time.time() + 0.1)])
    assert stored(again) == [99]
    assert len(again._revocations.rules()) <= 9


def test_maintenance_purges_in_bounded_steps(store, monkeypatch):
    monkeypatch.setattr(base, "TRIM_STEP", 100)
    store.put([entry(n, expires_at=10.0 if n > 2 else 11.0, vector=None) for n in range(600)])
    assert len(stored(store)) == 600
    first = store.maintain(10.0, 10**6, "lru")
    assert first.unfinished
    assert first.expired < 597
    assert settle(store, now=10.0) == (597 - first.expired, 0)
    assert stored(store) == [0, 1, 2]


@pytest.mark.parametrize(("eviction", "kept"), [("lru", [0, 3, 4]), ("lfu", [0, 1, 4])])
def test_eviction_order(store, eviction, kept):
    store.write_note("kept", {})
    store.invalidate(Selector(tenant="nobody"))
    store.put([entry(n, used_at=float(n), hits=hits) for n, hits in enumerate([0, 9, 1, 1, 0])])
    store.touch({id_of(0): Usage(1, 3.5)})
    assert settle(store, max_entries=3, eviction=eviction) == (0, 2)
    assert (stored(store), store.read_notes("")) == (kept, {"kept": {}})


def test_lfu_gives_newcomers_a_chance(store):
    store.put([entry(n, hits=5, used_at=float(n)) for n in range(30)])
    for number in range(30, 40):
        store.put([entry(number, used_at=float(number))])
        settle(store, max_entries=30, eviction="lfu")
    assert stored(store) == [*range(3, 30), 37, 38, 39]


def test_notes_are_shared_until_cleared(store, new_store, opened):
    other = opened(new_store())
    for name in "stats/1", "stats/2", "stats_3", "STATS/4":
        store.write_note(name, {"name": name, "big": 2**70})
    store.write_note("stats/2", None)
    assert other.read_notes("stats/") == {"stats/1": {"name": "stats/1", "big": 2**70}}
    late = entry(2)
    store.put([entry(1)])
    other.clear()
    store.put([late, entry(3, started_at=time.time() + 0.1)])
    assert (stored(store), store.count(), store.read_notes("")) == ([3], 1, {})
    assert store.space.same_as(SPACE)


def test_threads_share_a_store(store):
    def work(number):
        store.put([entry(number, scope=str(number % 4))])
        store.touch({id_of(number): Usage(1, 1.0)})
        store.maintain(0.0, 1000, "lfu")
        return nearest(store, number, scope=str(number % 4))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(40))) == [[n] for n in range(40)]
