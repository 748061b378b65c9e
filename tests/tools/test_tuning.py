import json
import math
import random
from datetime import timedelta

import pytest

from semcache_core import SemcacheError
from semcache_core.tools import InputError, Pair, draw_pairs, read_pairs, tune, write_pairs
from semcache_core.tools.bounds import GRID, RISK, hits_needed, upper_bound
from semcache_core.tools.tuning import RouteTuning, Score

THINGS = [
    "password",
    "card",
    "account",
    "order",
    "plan",
    "address",
    "invoice",
    "profile",
    "phone",
    "email",
    "name",
    "photo",
    "language",
    "subscription",
    "booking",
    "ticket",
    "username",
    "signature",
    "calendar",
    "playlist",
]
SAME = [Pair(f"How do I change my {thing}?", f"how do I change my {thing}", True) for thing in THINGS]
DIFFERENT = [Pair(f"Is {thing} 12 valid?", f"Is {thing} 21 valid?", False) for thing in THINGS]


def on(route, pairs):
    return [pair._replace(route=route) for pair in pairs]


@pytest.mark.parametrize(("wrong", "hits"), [(0, 10), (3, 200), (40, 900)])
def test_the_bound_is_where_the_binomial_tail_meets_the_risk(wrong, hits):
    rate = upper_bound(wrong, hits)
    tail = sum(math.comb(hits, k) * rate**k * (1 - rate) ** (hits - k) for k in range(wrong + 1))
    assert tail == pytest.approx(RISK, rel=0.01)


def test_the_number_of_hits_said_to_be_needed_is_just_enough():
    needed = hits_needed(0, 0.01)
    assert upper_bound(0, needed) <= 0.01 < upper_bound(0, needed - 1)
    assert hits_needed(0.02, 0.01) is None


def test_sweeping_many_settings_rarely_passes_one_that_misses_the_target():
    """The worst case: every setting is just over the target, and each gets its own luck."""
    chance, passed = random.Random(0), 0
    for _ in range(100):
        errors = [sum(chance.random() < 0.101 for _ in range(200)) for _ in GRID]
        scores = [Score(setting, 200 - wrong, wrong) for setting, wrong in zip(GRID, errors, strict=True)]
        passed += RouteTuning("", 0.1, 400, 200, scores[0], scores).chosen is not None
    assert passed <= 5


def test_the_settings_written_do_in_a_cache_what_tuning_said(semcache, make_core, tmp_path):
    reworded = [Pair(f"How can I update my {t}?", f"How do I change my {t}?", True) for t in THINGS[:6]]
    pairs = on("faq", SAME + reworded + DIFFERENT)
    write_pairs(pairs, "pairs.csv")
    run = semcache("tune", "pairs.csv", "--target", 0.3, "--plot", "plot.png")
    assert run.code == 0, run.err
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "semcache-settings.json").read_text())["routes"]["faq"].keys() == {
        "threshold",
        "confidence",
    }
    core = make_core(settings="semcache-settings.json")
    served = 0
    for number, pair in enumerate(pairs):
        for question in pair.a, pair.b:
            result = core.get_or_create(question, lambda: "Like so.", model="m", route="faq", context=number)
        served += result.layer != "miss"
    chosen = next(line for line in run.out.splitlines() if " chosen " in line)
    assert f"{served} of 26" in chosen
    assert chosen.endswith(f"0 of {served}")


def test_too_few_pairs_write_nothing_and_say_how_many_are_needed(semcache, tmp_path):
    write_pairs(SAME * 50 + DIFFERENT, "pairs.csv")  # repeats are no evidence
    run = semcache("tune", "pairs.csv", "--target", 0.01)
    assert run.code == 1
    assert f"About {2 * hits_needed(0, 0.01):,} like these are needed, and there are 40" in run.out
    assert not (tmp_path / "semcache-settings.json").exists()


def test_an_unproven_route_does_not_inherit_what_was_tuned_for_the_rest():
    tuning = tune(SAME + on("legal", SAME[:2]), 0.3, threshold=0.7, confidence=0.8, verifier=None)
    assert tuning.settings["routes"] == {"legal": {"threshold": 0.7, "confidence": 0.8}}
    assert tuning.settings["threshold"] == tuning.routes[""].chosen.setting.threshold != 0.7
    assert tuning.settings["verifier"] is None


def test_a_routes_other_options_are_saved_with_its_tuning(make_core):
    tuning = tune(
        on("faq", SAME), 0.3, routes={"faq": {"ttl": timedelta(hours=1)}}, guards=[lambda a, b: None]
    )
    tuning.save("settings.json")
    route = make_core(settings="settings.json", embedder=None).options.for_route("faq")
    assert (route.ttl, route.confidence) == (3600, tuning.routes["faq"].chosen.setting.confidence)


def test_pairs_that_no_setting_gets_right_are_called_hopeless():
    tuning = tune([pair._replace(same=False) for pair in SAME], 0.3, verifier=None)
    assert "no setting meets the target" in str(tuning)
    with pytest.raises(SemcacheError, match="none was written"):
        tuning.save("settings.json")


def test_contradictory_labels_are_refused():
    with pytest.raises(InputError, match="both same and different"):
        tune([("Up?", "Down?", True), ("Down?", "Up?", False)])


@pytest.fixture
def log(write):
    return write("log.txt", "\n".join(question for pair in SAME[:4] for question in (pair.a, pair.b, pair.b)))


def test_drawn_pairs_are_a_sample_of_the_matches_labelled_by_group(write):
    rows = [{"prompt": q, "group": pair.a, "user": pair.a} for pair in SAME for q in (pair.a, pair.b, pair.b)]
    drawn = draw_pairs(write("log.jsonl", rows), 8, verifier=None)
    assert len(set(drawn)) == 8
    assert set(drawn) <= set(SAME)
    assert set(drawn) != set(SAME[:8])


def test_labels_made_before_the_judge_fails_are_kept(semcache, provider, log):
    provider.script("yes", "no", "I cannot say")
    run = semcache("tune", "pairs.csv", "--from-log", log, "--judge", "m", "--base-url", provider.url)
    assert (run.code, run.err.count("\n")) == (1, 1)
    assert [pair.same for pair in read_pairs("pairs.csv")][:4] == [True, False, None, None]


def test_drawing_never_overwrites_a_file_of_labels(semcache, log):
    assert "Fill in 'same'" in semcache("tune", "pairs.csv", "--from-log", log).out
    assert "may hold labels" in semcache("tune", "pairs.csv", "--from-log", log).err
