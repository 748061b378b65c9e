"""Totals over processes and restarts."""

import multiprocessing

import pytest

from semcache_core.observe.notes import ABANDONED_AFTER, BATCH, PREFIX, Counts, Ledger, fold, live
from semcache_core.observe.summary import saved_stats
from semcache_core.observe.tally import Tally
from tests.observe.traffic import COST, PRICES, SAME, ask
from tests.support.qdrant_standin import QdrantStandIn

CELL = ("errors", "store", "", "count")


class Notes(dict):
    def read(self, prefix):
        return dict(self)

    def apply(self, changes):
        for name, note in changes.items():
            self.pop(name, None)
            self.update({name: note} if note else {})

    def total(self):
        return Counts.total(live(self).values()).tally.cells[CELL]


def counts(amount):
    return Counts(1.0, Tally([(*CELL, amount)]))


@pytest.fixture(params=["folder", "server"])
def place(request, tmp_path):
    if request.param == "folder":
        yield {"path": tmp_path / "shared"}
    else:
        with QdrantStandIn() as server:
            yield {"url": server.url}


def test_totals_cover_earlier_runs_and_unsaved_calls(place, make_core):
    with make_core(embedder=None, prices=PRICES, **place) as earlier:
        ask(earlier)
        ask(earlier)
    cache = make_core(embedder=None, **place)
    assert cache.stats().requests == 0
    ask(cache)
    cache.flush()
    ask(cache)
    assert (cache.stats().hits, cache.stats(all_processes=True).hits) == (2, 3)
    cache.flush()
    saved = saved_stats(cache.store)
    assert (saved.requests, saved.money_saved) == (4, pytest.approx(3 * COST))


def test_a_forked_worker_starts_from_zero_and_adds_to_the_total(make_core):
    cache = make_core(embedder=None)
    ask(cache)
    cache.flush()

    def work():
        assert cache.stats().requests == 0
        ask(cache)
        ask(cache)

    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    assert (cache.stats().requests, cache.stats(all_processes=True).requests) == (1, 5)


def test_restarts_leave_few_notes_and_lose_nothing(make_core, tmp_path):
    for _ in range(3 * BATCH):
        with make_core(embedder=None, path=tmp_path / "shared") as cache:
            ask(cache)
    store = make_core(embedder=None, path=tmp_path / "shared").store
    assert saved_stats(store).requests == 3 * BATCH
    assert len(store.read_notes(PREFIX)) <= 2 * BATCH + 1


def test_budgets_are_saved_too(make_core):
    cache = make_core(max_false_hit_rate=0.02)
    ask(cache, route="faq")
    ask(cache, SAME, route="faq")
    cache.flush()
    assert [row.route for row in saved_stats(cache.store).budgets] == ["faq"]


def test_notes_of_crashed_processes_are_folded():
    notes = Notes()
    for run in range(100):
        notes.apply(Ledger().save(counts(1), notes.read, run * ABANDONED_AFTER, final=False))
    assert notes.total() == 100 and len(notes) <= 2 * BATCH + 2


def test_two_folds_at_once_or_half_a_fold_count_nothing_twice():
    notes = Notes()
    for run in range(2 * BATCH):
        notes.apply(Ledger().save(counts(1), Notes().read, run, final=True))
    first = fold(notes.read(PREFIX), 100)
    notes.apply(Ledger().save(counts(1), Notes().read, 100, final=True))
    second = fold(notes.read(PREFIX), 101)
    for name, note in [*second.items(), *first.items()]:
        notes.apply({name: note})
        assert notes.total() == 2 * BATCH + 1
    assert len(notes) == BATCH + 2


def test_a_process_that_wakes_after_its_note_was_folded_counts_once():
    notes, sleeper, later = Notes(), Ledger(), 2 * ABANDONED_AFTER
    notes.apply(sleeper.save(counts(5), notes.read, 1, final=False))
    for run in range(4 * BATCH):
        notes.apply(Ledger().save(counts(1), notes.read, later + run, final=True))
    assert sleeper.total(counts(7), notes, later + 100).tally.cells[CELL] == 4 * BATCH + 7
    notes.apply(sleeper.save(counts(7), notes.read, later + 100, final=False))
    assert notes.total() == 4 * BATCH + 7
