"""Audits, shadow mode and feedback, as users see them."""

import random
import threading

import pytest

from semcache_core.models import equal_answers
from semcache_core.observe.stats import Rate
from tests.observe.traffic import COST, PRICES, SAME, ask


def test_the_audit_recovers_a_planted_false_hit_rate(make_core):
    cache = make_core(judge=equal_answers, audit_rate=0.5, seed=1, verifier=lambda a, b: 1.0)
    wrong = set(random.Random(1).sample(range(800), 40))
    for number in range(800):
        ask(cache, answer="billing", context=number)
        ask(cache, SAME, answer="shipping" if number in wrong else "billing", context=number)
    cache.flush()
    stats = cache.stats()
    assert stats.audit.total + stats.hits == 800 and 350 < stats.audit.total < 450
    assert 0.02 < stats.audit.low < 0.05 < stats.audit.high < 0.1


@pytest.mark.parametrize("size", [50, 400])
def test_the_interval_covers_the_true_rate(size):
    draw = random.Random(2)
    rates = [Rate.of(sum(draw.random() < 0.05 for _ in range(size)), size) for _ in range(1000)]
    assert 930 <= sum(rate.low <= 0.05 <= rate.high for rate in rates) <= 980


def test_a_failed_audit_serves_the_fresh_answer_and_ends_the_match(make_core):
    threads = []

    def judge(question, cached, fresh):
        threads.append(threading.current_thread())
        return cached == fresh

    cache = make_core(judge=judge, audit_rate=1)
    ask(cache, answer="old", route="faq")
    assert ask(cache, answer="unused", route="faq").value == "old"  # exact hits are never audited
    audited = ask(cache, SAME, answer="new", route="faq")
    assert (audited.value, audited.layer, audited.reason) == ("new", "miss", "audit")
    cache.flush()
    assert len(threads) == 1 and threads[0] is not threading.current_thread()
    assert cache.stats().audit_by_route == {"faq": Rate.of(1, 1)}
    assert ask(cache, SAME, answer="unused", route="faq").value == "new"
    assert ask(cache, answer="newer", route="faq").value == "newer"


def test_a_judge_that_fails_gives_no_verdict(make_core):
    cache = make_core(judge=lambda *_: 1 / 0, audit_rate=1, fail_open=True)
    ask(cache)
    ask(cache, SAME)
    cache.flush()
    assert (cache.stats().audit.total, cache.stats().errors_by_part) == (0, {"judge": 1})


def test_shadow_mode_counts_apart_what_it_would_have_served(make_core):
    events = []
    cache = make_core(mode="shadow", prices=PRICES, judge=equal_answers, on_event=events.append)
    answers = [ask(cache, answer="a"), ask(cache, answer="b"), ask(cache, SAME, answer="c")]
    assert [answer.value for answer in answers] == ["a", "b", "c"]
    cache.flush()
    stats = cache.stats()
    assert (stats.hits, stats.misses, stats.money_saved, stats.diagnosis) == (0, 3, 0, "")
    assert (stats.shadow_hits, stats.shadow_money_saved) == (2, pytest.approx(2 * COST))
    assert stats.audit == Rate.of(1, 1) and "2 would have hit" in str(stats)
    assert (events[1].layer, events[1].reason, events[1].withheld) == ("miss", "shadow", "exact")


def test_bad_feedback_drops_the_entry_and_the_match(core):
    ask(core, answer="old")
    hit = ask(core, SAME)
    core.feedback(hit.entry_id, good=False)
    assert ask(core, answer="new").value == "new"
    assert ask(core, SAME, answer="its own").value == "its own"
    assert core.stats().feedback_on_hits == Rate.of(1, 1)


@pytest.mark.parametrize(("bad_hits", "alarm"), [(4, False), (15, True)])
def test_hits_rated_worse_than_misses_raise_a_warning(make_core, bad_hits, alarm):
    cache = make_core(embedder=None)
    for number in range(30):
        miss, hit = ask(cache, context=number), ask(cache, context=number)
        cache.feedback(miss.entry_id, good=number >= 3, layer=miss.layer)
        cache.feedback(hit.entry_id, good=number >= bad_hits)
    stats = cache.stats()
    assert (stats.feedback_on_hits, stats.feedback_on_misses) == (Rate.of(bad_hits, 30), Rate.of(3, 30))
    assert stats.hits_rated_worse == ("rate hits worse" in str(stats)) == alarm
