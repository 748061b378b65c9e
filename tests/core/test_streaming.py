"""The streaming drivers, with a codec of plain strings. The adapters' own are in the behaviour suite."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache_core import Reply
from semcache_core.engine import calls, coalescing, streaming
from semcache_core.request import Request
from tests.support.model import QUESTION

WORDS = ["Use ", "the ", "link."]


class Words:
    def __init__(self):
        self.seen = []

    def record(self, chunk, mark):
        self.seen.append(chunk)
        return chunk

    def reply(self):
        return Reply("".join(self.seen), text="".join(self.seen))

    def replay(self, value, deltas, mark):
        return deltas or [value]


def stream(core, chunks=WORDS, codec=None):
    request = Request(message=QUESTION, format="json", model="m")
    return core.calls.stream(request, lambda: chunks, codec or Words())


def test_a_chunk_is_passed_on_before_the_next_is_asked_for(core):
    source = iter(WORDS)
    assert next(stream(core, source)) == WORDS[0]
    assert list(source) == WORDS[1:]


def test_streams_and_plain_calls_serve_each_other(core, model):
    list(stream(core))
    assert list(stream(core, ["unused"])) == WORDS
    assert model.ask(core).value == "".join(WORDS)
    fresh = model.ask(core, refresh=True)
    assert list(stream(core)) == [fresh.value]


def test_an_abandoned_stream_closes_its_source_and_leaves_nothing(core, model):
    source, codec = (word for word in WORDS), Words()
    chunks, recorder = stream(core, source, codec), weakref.ref(codec)
    next(chunks)
    del chunks, codec
    gc.collect()
    assert (recorder(), list(source)) == (None, [])
    assert model.ask(core).layer == "miss"


def test_a_stream_that_is_no_longer_read_holds_nobody_up(make_core, model, monkeypatch):
    monkeypatch.setattr(coalescing, "STALL", 0.01)
    core = make_core(coalesce_timeout=600)
    paused = stream(core)
    next(paused)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(model.ask, core).result(30).layer == "miss"


def test_an_endless_stream_passes_through_unrecorded(core, model, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_CHUNKS", 2)
    assert list(stream(core)) == WORDS
    assert model.ask(core).layer == "miss"


@pytest.mark.parametrize(("pace", "pauses"), [("instant", []), ("recorded", [0.25, 0.25])])
def test_replay_pace(make_core, monkeypatch, clock, pace, pauses):
    def slow():
        for word in WORDS:
            clock.advance(0.25)
            yield word

    core, slept = make_core(replay_pace=pace), []
    monkeypatch.setattr(streaming, "time", type("Time", (), {"perf_counter": clock}))
    monkeypatch.setattr(calls, "time", type("Time", (), {"sleep": slept.append}))
    list(stream(core, slow()))
    assert (list(stream(core)), slept) == (WORDS, pauses)


def test_a_stream_does_not_sit_out_a_long_identical_call(make_core, monkeypatch):
    monkeypatch.setattr(calls, "STREAM_PATIENCE", 0.01)
    core = make_core(coalesce_timeout=600)
    with ThreadPoolExecutor(1) as pool:
        streamed = core.get_or_create(QUESTION, lambda: pool.submit(list, stream(core)).result(30), model="m")
    assert streamed.value == WORDS
