import json
import multiprocessing
import stat

import pytest

from semcache_core import OptionError
from semcache_core.observe.event import Event
from semcache_core.observe.log import EventLog
from semcache_core.observe.prices import Prices
from tests.observe.traffic import COST, PRICES, SAME, ask
from tests.support.model import QUESTION


def log_files(path):
    """Oldest first."""
    rotated = sorted(path.parent.glob(f"{path.name}.[0-9]*"), key=lambda file: -int(file.suffix[1:]))
    return [*rotated, path]


def lines(path):
    return [json.loads(line) for file in log_files(path) for line in file.read_text().splitlines()]


def test_each_lookup_gives_one_event(make_core, clock):
    events = []
    cache = make_core(on_event=events.append, prices=PRICES, clock=clock)
    with cache.scope(tenant="acme", route="faq"):
        first = ask(cache)
        clock.advance(90)
        ask(cache)
        ask(cache, SAME)
        ask(cache, bypass=True)
    miss, exact, near, skipped = events
    assert [event.hit for event in events] == [False, True, True, False]
    assert {(event.tenant, event.route, event.model) for event in events} == {("acme", "faq", "m")}
    assert miss.scope == exact.scope == near.scope
    assert miss.entry_id == exact.entry_id == near.entry_id == first.entry_id
    assert (miss.cost, miss.money_saved, miss.tokens_saved) == (COST, 0, 0)
    assert (exact.money_saved, exact.tokens_saved, exact.entry_age) == (COST, 1500, 90)
    assert exact.model_seconds == miss.seconds["model"]
    assert near.similarity > 0.8 and {"embed", "search", "decide"} <= near.seconds.keys()
    assert (skipped.layer, skipped.reason) == ("skipped", "bypass")


async def test_async_calls_and_failed_calls_give_events(make_core):
    events = []
    cache = make_core(on_event=events.append, embedder=None)
    with pytest.raises(ZeroDivisionError):
        await cache.aget_or_create(QUESTION, lambda: 1 / 0, model="m")
    assert [(event.layer, event.not_stored, event.entry_id) for event in events] == [
        ("miss", "no answer", None)
    ]


def test_a_listener_that_raises_stops_nothing(make_core, tmp_path):
    events = []
    listeners = [lambda event: 1 / 0, events.append]
    cache = make_core(on_event=listeners, log=tmp_path / "log", fail_open=True, embedder=None)
    assert [ask(cache).layer, ask(cache).layer] == ["miss", "exact"]
    stats = cache.stats()
    assert len(events) == len(lines(tmp_path / "log")) == stats.requests == 2
    assert stats.errors_by_part == {"observer": 2}


async def unawaited(event):
    pass


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on_event": unawaited}, "async"),
        ({"on_event": EventLog}, "instance"),
        ({"on_event": "print"}, "callable"),
        ({"prices": {"m": 3}}, "pair"),
        ({"prices": {"m": (-1, 2)}}, "greater than"),
        ({"log": "."}, "cannot write"),
    ],
)
def test_wrong_options_are_named(make_core, options, words):
    with pytest.raises(OptionError, match=words):
        make_core(embedder=None, **options)


def test_the_log_is_private_and_holds_no_text_by_default(make_core, tmp_path):
    path = tmp_path / "logs" / "events.jsonl"
    cache = make_core(log=path)
    for question in QUESTION, SAME, "How do I reset my password 2 times?":
        ask(cache, question, system="Be brief.")
    assert len(lines(path)) == 3
    assert not any(word in path.read_text() for word in ("password", "link", "brief"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_text_is_logged_on_request_but_never_for_no_store(make_core, tmp_path):
    cache = make_core(log=tmp_path / "log", log_text=True)
    ask(cache)
    ask(cache, SAME)
    ask(cache, "Où est\nla gare \udc80?")
    ask(cache, "A private matter", no_store=True)
    _, near, odd, private = lines(tmp_path / "log")
    assert (near["question"], near["matched_question"], near["answer"]) == (SAME, QUESTION, "Use the link.")
    assert odd["question"].startswith("Où est\nla gare")
    assert not {"question", "answer"} & private.keys()


def write_events(path, worker):
    log = EventLog(path, max_bytes=8000, backups=40)
    for number in range(200):
        log(Event(time=number, layer="miss", tenant=str(worker)))


def test_workers_share_a_rotating_log_without_losing_a_line(tmp_path):
    path, fork = tmp_path / "log", multiprocessing.get_context("fork")
    workers = [fork.Process(target=write_events, args=(path, worker)) for worker in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(log_files(path)) > 2
    for worker in range(4):
        assert [line["time"] for line in lines(path) if line["tenant"] == str(worker)] == list(range(200))


def test_the_oldest_lines_go_first(tmp_path):
    log = EventLog(tmp_path / "log", max_bytes=1000, backups=2)
    for number in range(100):
        log(Event(time=number, layer="miss"))
    times = [line["time"] for line in lines(log.path)]
    assert len(log_files(log.path)) == 3
    assert times[0] > 0 and times == list(range(times[0], 100))


@pytest.mark.parametrize("model", ["gpt-4o-mini", "openai:gpt-4o-mini", "openai/gpt-4o-mini-2024-07-18"])
def test_listed_prices(model):
    assert Prices().cost(model, 2e6, 1e6) == pytest.approx(2 * 0.15 + 0.6)


@pytest.mark.parametrize("model", ["", "my-model", "deepseek-r1:8b"])
def test_unknown_and_local_models_have_no_price(model):
    assert Prices().cost(model, 1, 1) is None


def test_an_override_wins_even_if_it_is_zero(make_core):
    cache = make_core(prices={"gpt-4o": {"input": 0, "output": 0}}, embedder=None)
    ask(cache, model="gpt-4o")
    ask(cache, model="gpt-4o")
    assert (cache.stats().money_saved, cache.stats().unpriced_models) == (0, [])
