import numpy as np
import pytest
from pydantic import ValidationError

from semcache_core.entry import Entry, Neighbour
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.settings import PRESETS, MatchSettings

REWORDED = [
    ("How do I reset my password?", "reset password steps"),
    ("What is the capital of France?", "Which city is the capital of France?"),
    ("How do I delete my account?", "What's the best way to remove my account?"),
    ("Who wrote Dracula?", "Who is the author of Dracula?"),
    ("How much does shipping cost?", "What is the price of shipping?"),
    ("Do I need a permit to fish?", "Is a permit required for fishing?"),
    ("How do I parse a date in Ruby?", "In Ruby, how can I parse a date?"),
]
DIFFERENT = [
    ("cancel my order", "cancel my subscription"),
    ("how do I cancel my Pro plan", "how do I cancel my Free plan"),
    ("flights to Paris in May", "flights to Paris in March"),
    ("2023 revenue", "2024 revenue"),
    ("flights from London to Paris", "flights from Paris to London"),
    ("What is 5!", "What is 5"),
    ("Should I take this with food?", "Should I take this without food?"),
    ("What is a ladder for?", "What is a hammer for?"),
    ("How do I bake bread?", "What is the tallest tree?"),
    ("How do I get a refund?", "How do I make soup?"),
]


def near(*questions, similarity=0.9):
    return [Neighbour(Entry(id=text, scope="", question=text, value=""), similarity) for text in questions]


@pytest.mark.parametrize(("a", "b"), REWORDED)
def test_a_rewording_hits_either_way_round(explain, a, b):
    for explanation in (explain(a, b), explain(b, a)):
        assert explanation.hit, str(explanation)


def test_generous_serves_a_looser_rewording_that_strict_refuses(explain):
    pair = "Where is my order?", "what's my order status?"
    assert explain(*pair, preset="generous").hit
    assert not explain(*pair, preset="strict").hit


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("a", "b"), DIFFERENT)
def test_different_questions_miss_under_every_preset(explain, preset, a, b):
    assert not explain(a, b, preset=preset).hit


def test_an_embedder_that_finds_everything_alike_gives_no_wrong_hit(make_core):
    core = make_core(embedder=lambda text: np.r_[np.ones(15), 1 + len(text) / 1000])
    for number, (a, b) in enumerate(DIFFERENT):
        core.get_or_create(a, lambda: "first", model="m", context=number)
        core.flush()
        assert core.get_or_create(b, lambda: "second", model="m", context=number).value == "second"
    assert core.explain(*REWORDED[0]).hit


def test_a_vetoed_neighbour_does_not_hide_the_right_one(matcher):
    neighbours = near("Can I bring 3 bags?", "can i bring 2 bags")
    assert matcher.decide("Can I bring two bags?", neighbours, MatchSettings()).neighbour is neighbours[1]


def test_a_miss_names_the_nearest_refusal(matcher):
    neighbours = near("Can I bring 3 bags?", "Can I bring 2 dogs?")
    verdict = matcher.decide("Can I bring two bags?", neighbours, MatchSettings())
    assert (verdict.layer, verdict.reason, verdict.neighbour) == ("miss", "numbers", neighbours[0])
    assert matcher.decide("Anything?", [], MatchSettings()).reason == "below threshold"


def test_without_a_verifier_a_rewording_needs_the_accept_threshold(embedder):
    matcher, (a, b) = Matcher(embedder, None), REWORDED[2]
    assert matcher.decide(a, near(b), MatchSettings()).reason == "no verifier"
    assert matcher.decide(a, near(b), MatchSettings(accept_threshold=0.85)).layer == "semantic"


@pytest.mark.parametrize(("score", "layer"), [(1.0, "verified"), (0.0, "miss")])
def test_another_verifier_decides_and_is_asked_once(embedder, score, layer):
    asked = []
    matcher = Matcher(embedder, lambda a, b: asked.append(b) or score, local_verifier=False)
    neighbours = near("How can I remove my account?", "What is the way to erase my account?")
    assert matcher.decide("How do I delete my account?", neighbours, MatchSettings()).layer == layer
    assert asked == [neighbours[0].entry.question]


@pytest.mark.parametrize("score", [float("nan"), 85, -1])
def test_a_score_that_is_no_probability_is_an_error(embedder, score):
    matcher, (a, b) = Matcher(embedder, lambda a, b: score, local_verifier=False), REWORDED[2]
    with pytest.raises(ValueError, match="from 0 to 1"):
        matcher.decide(a, near(b), MatchSettings())


def test_an_explanation_shows_every_signal_and_the_deciding_one(explain):
    shown = str(explain("Can I bring two bags?", "Can I bring 3 bags?"))
    assert "miss: numbers: '2' against '3'" in shown
    assert all(label in shown for label in ("similarity", "guards", "unmatched", "verifier", "confidence"))
    assert explain(*REWORDED[0]).confidence >= MatchSettings().lowest_confidence


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"threshold": 0.1}, "distance: write 0.9"),
        ({"threshold": 85}, "percentage: write 0.85"),
        ({"threshold": 0}, "cosine similarity"),
        ({"threshold": float("nan")}, "cosine similarity"),
        ({"confidence": 0}, "probability"),
        ({"threshold": 0.9, "accept_threshold": 0.8}, "at least threshold"),
    ],
)
def test_implausible_settings_are_refused_with_the_reason(given, reason):
    with pytest.raises(ValidationError, match=reason):
        MatchSettings(**given)
