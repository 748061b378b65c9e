import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache_core import Reply
from semcache_core.lookup import Lookup
from semcache_core.models import LLMJudge, OpenAIEmbedder
from semcache_core.observe.notes import PREFIX
from semcache_core.observe.observer import Observer
from semcache_core.observe.options import ObserveOptions
from semcache_core.observe.tally import MOST_NAMES, OTHER
from semcache_core.request import Request
from semcache_core.scope import Scope
from tests.observe.traffic import COST, PRICES, SAME, ask
from tests.support.model import OTHER as UNRELATED
from tests.support.model import QUESTION
from tests.support.qdrant_standin import QdrantStandIn


@pytest.fixture
def observer():
    return Observer(ObserveOptions(), embedder=None, verifier=None, judge=None)


def test_a_fresh_cache_starts_at_zero(core):
    stats = core.stats()
    assert (stats.requests, stats.hits, stats.hit_rate, stats.errors, stats.entries) == (0, 0, 0, 0, 0)
    assert (stats.money_saved, stats.audit.rate, stats.warnings) == (0, None, [])


def test_hits_by_layer_tenant_route_and_cost(make_core):
    cache = make_core(prices={**PRICES, "dear": (70, 140)})
    for question in QUESTION, QUESTION, SAME:
        ask(cache, question, tenant="acme", route="faq")
    ask(cache, tenant="zeta", model="dear")
    ask(cache, bypass=True)
    stats = cache.stats()
    assert (stats.requests, stats.hits, stats.misses, stats.skipped, stats.hit_rate) == (5, 2, 2, 1, 0.4)
    assert stats.by_layer["exact"] == stats.by_layer["semantic"] + stats.by_layer["verified"] == 1
    assert stats.by_tenant["acme"] == stats.by_route["faq"]
    assert (stats.by_route["faq"].hit_rate, stats.by_tenant["zeta"].hits) == (2 / 3, 0)
    assert (stats.tokens_saved, stats.money_saved) == (3000, pytest.approx(2 * COST))
    assert stats.cost_hit_rate == pytest.approx(2 / (2 + 1 + 7))
    assert (stats.skip_reasons, stats.written) == ({"bypass": 1}, 2)
    assert [(each.matched, each.refused) for each in stats.similarity] == [(1, 0)]
    assert (stats.latency["hit"].count, stats.latency["miss"].count) == (2, 2)
    assert json.loads(json.dumps(stats.to_dict(), allow_nan=False))["by_route"]["faq"]["hits"] == 2


def test_an_unknown_price_is_shown_as_unknown(make_core):
    cache = make_core(embedder=None)
    ask(cache)
    ask(cache)
    stats = cache.stats()
    assert (stats.money_saved, stats.net_saved, stats.unpriced_models) == (None, None, ["m"])
    assert "unknown" in str(stats) and stats.tokens_saved == 1500
    ask(cache, model="gpt-4o-mini")
    ask(cache, model="gpt-4o-mini")
    stats = cache.stats()
    assert (stats.money_saved, stats.by_model["m"].money_saved) == (pytest.approx(0.00045), None)


def test_answers_without_token_counts_save_an_unknown_sum(make_core):
    cache = make_core(embedder=None)
    for _ in range(2):
        cache.get_or_create(QUESTION, lambda: "Use the link.", model="gpt-4o")
    assert cache.stats().money_saved is None


def test_savings_are_net_of_judging(make_core, provider):
    provider.script("yes")
    judge = LLMJudge("judge", base_url=provider.url)
    cache = make_core(judge=judge, audit_rate=1, prices={**PRICES, "judge": (1e6, 1e6)})
    for question in QUESTION, QUESTION, SAME:
        ask(cache, question)
    cache.flush()
    stats = cache.stats()
    assert stats.overhead == judge.input_tokens + judge.output_tokens > 0
    assert stats.net_saved == pytest.approx(COST - stats.overhead)
    assert any("cost more" in warning for warning in stats.warnings)


def test_savings_are_net_of_remote_embedding(make_core, provider):
    cache = make_core(embedder=OpenAIEmbedder("text-embedding-3-small", base_url=provider.url), verifier=None)
    ask(cache)
    ask(cache)
    assert cache.stats().overhead == pytest.approx(7 * 0.02 / 1e6)


def test_most_asked_questions_forget_what_is_invalidated(core):
    for question in [QUESTION] * 4 + [UNRELATED] * 2 + ["Who wrote Hamlet?"]:
        ask(core, question)
    stats = core.stats()
    assert [(top.question, top.hits) for top in stats.top_questions] == [(QUESTION, 3), (UNRELATED, 1)]
    assert (stats.written, stats.entries, stats.entries_hit) == (3, 3, 2)
    core.invalidate(question=QUESTION)
    core.flush()
    assert "password" not in json.dumps([core.stats().to_dict(), core.store.read_notes(PREFIX)])


def test_evictions_expiries_and_refusals_are_counted(make_core, clock):
    cache = make_core(embedder=None, max_entries=2, ttl=60, clock=clock)
    for number in range(5):
        ask(cache, context=number)
    cache.get_or_create(QUESTION, lambda: Reply("Use", ending="truncated"), model="m")
    cache.flush()
    clock.advance(61)
    cache.flush()
    stats = cache.stats()
    assert (stats.written, stats.evicted, stats.expired, stats.entries) == (5, 3, 2, 0)
    assert sum(stats.not_stored_reasons.values()) == 1


def test_stats_work_when_off_or_closed(make_core, tmp_path):
    off = make_core(mode="off", path=tmp_path / "unused")
    ask(off)
    assert off.stats(all_processes=True).skip_reasons == {"off": 1}
    assert not (tmp_path / "unused").exists()
    closed = make_core(embedder=None)
    ask(closed)
    closed.close()
    assert (closed.stats().misses, closed.stats().entries) == (1, None)


def test_stats_work_when_the_store_is_down(make_core):
    with QdrantStandIn() as server:
        cache = make_core(url=server.url, embedder=None, fail_open=True)
        ask(cache)
        ask(cache)
        assert cache.stats().entries_hit == 1
        server.fault = "refuse"
        ask(cache)
        stats = cache.stats(all_processes=True)
    assert (stats.requests, stats.hits, stats.entries) == (3, 1, None)
    assert stats.errors_by_part["store"] >= 1 and "could not be read" in str(stats)


def test_clear_starts_the_counts_again(core):
    ask(core)
    core.flush()
    core.clear()
    ask(core)
    assert core.stats().requests == core.stats(all_processes=True).requests == 1


def test_the_learners_budgets_are_named(make_core):
    cache = make_core(max_false_hit_rate=0.02)
    for scope in {"tenant": "acme", "route": "faq"}, {}:
        ask(cache, **scope)
        ask(cache, SAME, **scope)
    cache.flush()
    stats = cache.stats()
    assert {(row.tenant, row.route, row.budget) for row in stats.budgets} == {
        ("acme", "faq", 0.02),
        ("", "", 0.02),
    }
    assert "acme / faq" in str(stats)


def test_counters_are_bounded_and_exact_under_threads(observer):
    def look_up(number):
        name = str(number)
        request = Request(model=name, scope=Scope(fields={"tenant": name, "route": name}))
        observer.lookup(Lookup(request, 0, 0, reason=name))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(look_up, range(5000)))
    stats = observer.stats(None, 0, [], False)
    assert stats.requests == sum(traffic.requests for traffic in stats.by_tenant.values()) == 5000
    assert len(stats.by_tenant) == len(stats.by_route) == len(stats.miss_reasons) == MOST_NAMES + 1
    assert stats.by_tenant[OTHER].requests == 5000 - MOST_NAMES
    assert len(json.dumps(observer.notes(lambda prefix: {}, [], final=False))) < 50_000


def test_percentiles_are_within_three_percent(observer):
    draw = random.Random(1)
    times = sorted(draw.lognormvariate(-6, 1.5) for _ in range(2000))
    for seconds in times:
        observer.lookup(Lookup(Request(), 0, 0, seconds={"embed": seconds, "model": 5.0}))
    found = observer.stats(None, 0, [], False).latency["miss"]
    assert [found.p50, found.p95, found.p99] == pytest.approx(
        [times[999], times[1899], times[1979]], rel=0.03
    )


def test_prices_are_not_loaded_until_needed(tmp_path):
    script = (
        "import sys, semcache_core\n"
        "with semcache_core.SemanticCache(embedder=None) as cache:\n"
        "    cache.get_or_create('Why?', lambda: semcache_core.Reply('So.', input_tokens=5), model='o3')\n"
        "assert not {'genai_prices', 'prometheus_client'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
