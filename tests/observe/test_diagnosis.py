import json

import pytest

from semcache_core.observe.notes import PREFIX, RECENT
from semcache_core.observe.summary import saved_stats
from tests.observe.traffic import ask


@pytest.fixture
def cache(make_core):
    return make_core(embedder=None)


@pytest.mark.parametrize(
    ("changing", "named"),
    [
        (lambda n: {"system": f"It is 12:00:{n:02}."}, "the system prompt"),
        (lambda n: {"context": {"request": n}}, "the context was"),
        (lambda n: {"session": n}, "the scope field 'session'"),
        (lambda n: {"history": [("user", f"I am number {n}."), ("assistant", "Hello.")]}, "the history"),
    ],
)
def test_the_changing_part_is_named_and_no_other(cache, changing, named):
    for number in range(10):
        ask(cache, **{"system": "Be brief.", "tenant": number % 2, **changing(number)})
    diagnosis = cache.stats().diagnosis
    assert named in diagnosis and diagnosis.count("was new") == 1


def test_one_cold_route_is_found_among_warm_ones(cache):
    for number in range(10):
        ask(cache, route="faq")
        ask(cache, route="chat", system=f"It is 12:00:{number:02}.")
    cache.flush()
    diagnosis = saved_stats(cache.store).diagnosis
    assert "'chat'" in diagnosis and "faq" not in diagnosis
    assert "12:00" not in json.dumps(cache.store.read_notes(""))


def test_a_steady_context_is_not_blamed(make_core):
    cache = make_core()
    for question in "Who wrote Hamlet?", "How tall is Everest?", "What is a verb?", "Why is the sky blue?":
        ask(cache, question, system="Be brief.")
    assert cache.stats().diagnosis == ""
    for number in range(20):
        ask(cache, f"Who won race {number}?", system="Be brief.")
    diagnosis = cache.stats().diagnosis
    assert diagnosis and "was new" not in diagnosis


def test_earlier_runs_do_not_hide_a_new_cause(make_core, tmp_path):
    with make_core(embedder=None, path=tmp_path / "shared") as earlier:
        for _ in range(50):
            ask(earlier)
    cache = make_core(embedder=None, path=tmp_path / "shared")
    for name, note in cache.store.read_notes(PREFIX).items():
        cache.store.write_note(name, {**note, "saved_at": note["saved_at"] - 2 * RECENT})
    for number in range(10):
        ask(cache, system=f"It is 12:00:{number:02}.")
    stats = cache.stats(all_processes=True)
    assert stats.hits == 49 and "the system prompt" in stats.diagnosis


@pytest.mark.parametrize("switch", ["bypass", "no_store"])
def test_a_reason_that_most_calls_share_is_named(cache, switch):
    for _ in range(5):
        ask(cache, **{switch: True})
    assert cache.stats().diagnosis.endswith(f": {switch}.")


def test_nothing_is_said_when_calls_hit(cache):
    for number in range(12):
        ask(cache, system=f"Variant {number % 4}")
    assert cache.stats().diagnosis == ""
