"""The public API, with the real embedder, guards and store."""

import itertools
import random
import re

import pytest

from tests.support.qdrant_standin import QdrantStandIn

WISHES = {
    "refund": ["get my money back", "be refunded", "get a refund", "have the payment returned"],
    "password": ["reset my password", "get a new password", "recover my login", "change my password"],
    "delivery": ["track my parcel", "find my package", "follow my shipment", "locate my delivery"],
}
OPENERS = ["I want to", "I need to", "Help me", "How can I", "Is there a way to", "I would like to", "Let me"]
CLOSERS = ["", " please", " quickly", " online", " in the app", " again", " on the website"]
TRAFFIC = [
    (f"{opener} {wish}{closer}", intent)
    for intent, wishes in WISHES.items()
    for opener, wish, closer in itertools.product(OPENERS, wishes, CLOSERS)
]
random.Random(0).shuffle(TRAFFIC)
BUDGET = {"max_false_hit_rate": 0.1, "seed": 0}


def route(core, traffic, **scope):
    """Returns the number of hits, all of which must be right."""
    hits = 0
    for number, (question, answer) in enumerate(traffic):
        result = core.get_or_create(question, lambda answer=answer: answer, model="router", **scope)
        assert result.value == answer
        hits += result.layer in ("semantic", "verified")
        if number % 20 == 19:
            core.flush()
    core.flush()
    return hits


def test_it_learns_and_follows_restart_tenants_invalidation_and_clear(make_core, tmp_path):
    core = make_core(path=tmp_path / "kept", **BUDGET)
    assert route(core, TRAFFIC[:20]) == 0
    hits = route(core, TRAFFIC[20:240])
    [budget] = core.stats().budgets
    assert (budget.status, budget.hits) == ("measured", hits)
    assert budget.low <= budget.estimate <= min(budget.high, budget.budget)
    core.close()

    core = make_core(path=tmp_path / "kept", **BUDGET)
    assert route(core, TRAFFIC[240:260]) >= 14
    assert route(core, TRAFFIC[260:285], tenant="newcomer") == 0
    core.invalidate(model="router")
    route(core, [(question, intent.upper() + "_2") for question, intent in TRAFFIC[285:310]])
    core.clear()
    assert core.stats().budgets == []
    assert route(core, TRAFFIC[310:335]) == 0


def test_a_trusting_cache_never_gives_one_order_another_s_extraction(make_core):
    core = make_core(**BUDGET)
    assert route(core, TRAFFIC[:200]) > 50
    questions = [f"{opener} track order {n}" for n in range(120, 140) for opener in OPENERS[:3]]
    route(core, [(question, {"order": re.findall(r"\d+", question)}) for question in questions])


def test_structured_answers_are_served_once_numbers_prove_irrelevant(make_core):
    wishes = {"cancel order": "cancel", "get the invoice for order": "invoice"}
    traffic = [
        (f"{OPENERS[n % 3]} {wish} {n}", {"intent": intent})
        for n in range(1000, 1100)
        for wish, intent in wishes.items()
    ]
    assert route(make_core(**BUDGET), traffic) > 50


def test_free_text_without_a_judge_uses_the_strict_preset(make_core):
    core, answer = make_core(**BUDGET), "Open Settings and choose a new one."
    assert (
        route(core, [("How do I reset my password?", answer), ("How can I reset my password?", answer)]) == 1
    )
    [budget] = core.stats().budgets
    assert (budget.status, budget.unmeasured_hits, budget.estimate) == ("unmeasured", 1, None)


def test_a_second_worker_on_the_server_starts_with_what_the_first_learned(make_core):
    with QdrantStandIn() as qdrant:
        options = {"url": qdrant.url, "timeout": 30, **BUDGET}
        with make_core(**options) as first:
            route(first, TRAFFIC[:160])
            with make_core(**options) as second:
                assert route(second, TRAFFIC[160:180]) >= 10


def test_explain_shows_the_learned_decision_and_judging_is_counted(make_core):
    calls = []
    core = make_core(judge=lambda question, a, b: calls.append(question) or a == b, **BUDGET)
    stored, answer = TRAFFIC[0]
    route(core, TRAFFIC[:1])
    alike = [question for question, intent in TRAFFIC[240:] if intent == answer][:20]
    assert not any(core.explain(stored, question).hit for question in alike)
    route(core, TRAFFIC[1:240])
    learned = [core.explain(stored, question) for question in alike]
    assert sum(each.hit and "estimated risk" in str(each) for each in learned) > 10
    assert not any(core.explain(stored, q).hit for q, intent in TRAFFIC[240:260] if intent != answer)
    assert core.stats().judge_calls == len(calls) > 0


def wrong_hits_once_answers_change(core, answer, **scope):
    wrong = 0
    for question, _ in TRAFFIC[200:]:
        wrong += core.get_or_create(question, lambda: answer, model="router", **scope).layer == "semantic"
        core.flush()
    return wrong


@pytest.mark.parametrize(
    ("answer", "scope"), [("I'm sorry, but I can't help with that.", {}), ("moved", {"no_store": True})]
)
def test_answers_that_are_not_stored_still_stop_wrong_hits(make_core, answer, scope):
    core = make_core(**BUDGET)
    assert route(core, TRAFFIC[:200]) > 50
    assert wrong_hits_once_answers_change(core, answer, **scope) < 100


def test_hits_stop_while_the_judge_fails_and_come_back_with_it(make_core):
    broken = []
    core = make_core(judge=lambda _, a, b: 1 / 0 if broken else a == b, fail_open=True, **BUDGET)
    assert route(core, TRAFFIC[:200]) > 50
    broken.append(True)
    assert wrong_hits_once_answers_change(core, "moved", no_store=True) < 100
    broken.clear()
    core.get_or_create(TRAFFIC[200][0], lambda: "moved", model="router", no_store=True)
    core.flush()
    assert route(core, TRAFFIC[200:220]) > 10


def test_a_clear_reaches_a_running_worker_which_does_not_save_its_labels_back(make_core, tmp_path):
    worker = make_core(path=tmp_path / "shared", **BUDGET)
    route(worker, TRAFFIC[:100])
    make_core(path=tmp_path / "shared", **BUDGET).clear()
    route(worker, TRAFFIC[100:105])
    route(worker, TRAFFIC[105:110])
    for core in (worker, make_core(path=tmp_path / "shared", **BUDGET)):
        assert sum(budget.labels for budget in core.stats().budgets) <= 10


def test_a_threshold_holds_under_a_budget(make_core):
    core = make_core(threshold=0.95, **BUDGET)
    results = []
    for question, answer in TRAFFIC[:300]:
        results.append(core.get_or_create(question, lambda answer=answer: answer, model="router"))
        core.flush()
    assert min(result.similarity for result in results if result.layer != "miss") >= 0.95
