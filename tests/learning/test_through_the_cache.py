"""The public API, with the real embedder, guards and store."""

import itertools
import random
import re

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
