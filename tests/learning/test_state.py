import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.learning import Learner, answers, learner, segment
from tests.learning.simulation import NoVetoes, Simulation, refuse


def saved(source):
    return json.loads(json.dumps(source.state()))


def test_a_restart_keeps_decisions_and_figures_and_notes_hold_no_text():
    simulation, numbers = Simulation(judge=lambda _, a, b: a.split()[-1] == b.split()[-1]), itertools.count()
    simulation.run(900, lambda topic: f"secret reply {next(numbers)} on {topic}")
    notes = saved(simulation.learner)
    restarted = Learner(0.05, NoVetoes(), lambda *_: False)
    restarted.restore(notes)
    [before], [after] = simulation.learner.report(), restarted.report()
    assert "secret" not in json.dumps(notes)
    assert (after.hits, after.labels) == (before.hits, before.labels)
    assert simulation.would_serve(restarted) > 0.8 * simulation.would_serve() > 0.3


def test_processes_pool_labels_and_hits_without_counting_any_twice():
    workers, notes, hits = [Simulation(seed=seed) for seed in (1, 2)], {}, 0
    alone = Simulation(seed=1)
    alone.run(300)
    for worker in workers * 4:
        hits += worker.run(150)[0]
        worker.learner.restore(notes)
        notes |= saved(worker.learner)
    for worker in workers * 2:
        worker.learner.restore(notes)
    first, second = (worker.learner.report()[0] for worker in workers)
    assert first.hits == second.hits == hits > 0
    assert alone.learner.report()[0].labels < first.labels == second.labels <= 1200 - hits
    assert [worker.learner.state() for worker in workers] == [{}, {}]


def test_labels_lost_to_a_race_between_writers_are_saved_again():
    first, second = Simulation(seed=1), Simulation(seed=2)
    first.run(50)
    second.run(50)
    first.learner.state()
    first.learner.restore(saved(second.learner))
    second.learner.restore(saved(first.learner))
    assert first.learner.report()[0].labels == second.learner.report()[0].labels > 50


def test_notes_of_another_format_are_ignored():
    fresh = Learner(0.05, NoVetoes(), None)
    fresh.restore({Learner.NOTES + "s": {"format": 0}, "stats/1": {"hits": 3}})
    assert [(report.segment, report.labels) for report in fresh.report()] == [("s", 0)]


def test_segments_and_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(learner, "_MOST_SEGMENTS", 3)
    monkeypatch.setattr(segment, "_MOST_LABELS", 40)
    simulation = Simulation()
    for name in "abcd":
        simulation.run(200, segment=name)
    assert [(r.segment, r.labels) for r in simulation.learner.report()] == [("b", 40), ("c", 40), ("d", 40)]


def test_stored_notes_are_bounded_however_many_processes_come_and_go(monkeypatch):
    monkeypatch.setattr(learner, "_MOST_SEGMENTS", 3)
    notes = {}
    for names in ("ab", "cd", "ef", ""):
        worker = Simulation()
        for name in names:
            worker.run(20, segment=name)
        worker.learner.restore(notes)
        notes = {title: note for title, note in (notes | saved(worker.learner)).items() if note}
    assert len(notes) == 3
    assert {Learner.NOTES + "e", Learner.NOTES + "f"} < notes.keys()


def test_links_are_bounded_and_lapse_when_an_entry_is_rewritten(monkeypatch):
    monkeypatch.setattr(answers, "_MOST_LINKS", 2)
    known = answers.Answers()
    entries = [Entry(id=name, scope="", question="", value="", text="old") for name in "abc"]
    for entry in entries:
        known.link(entry.id, entry.text, 7)
    found = known.of([Neighbour(entry, 1) for entry in (*entries, replace(entries[2], text="new"))])
    assert [answer == 7 for answer in found] == [False, True, True, False]


def test_explain_changes_nothing_and_forget_drops_everything():
    simulation = Simulation()
    simulation.run(600)
    simulation.learner.state()
    before = simulation.learner.report()
    assert simulation.would_serve() > simulation.would_serve(segment="unknown")
    assert (simulation.learner.report(), simulation.learner.state()) == (before, {})
    simulation.learner.forget()
    assert (simulation.learner.report(), simulation.would_serve()) == ([], 0)


def test_threads_lose_no_hits_or_labels():
    simulation = Simulation()
    simulation.run(600)
    shared, requests = simulation.learner, [simulation.request() for _ in range(400)]
    [before] = shared.report()

    def ask(number):
        topic, _, neighbours = requests[number]
        verdict, trial = shared.decide("s", f"secret question {number}!", neighbours, refuse)
        shared.observe(trial, f"new {number}", str(topic)) if verdict.layer == "miss" else shared.served(
            trial
        )
        if number % 20 == 0:
            shared.restore(shared.state())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(400)))
    [after] = shared.report()
    assert after.hits + after.labels == before.hits + before.labels + 400
