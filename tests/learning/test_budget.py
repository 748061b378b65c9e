import itertools

import numpy as np
import pytest

from semcache_core.matching.learning.calibration import BANDS, NOMINAL_RISK, Calibration
from semcache_core.matching.learning.drift import DriftWatch
from semcache_core.matching.verdict import Verdict
from tests.learning.simulation import Simulation


@pytest.fixture
def trained():
    simulation = Simulation()
    simulation.run(800)
    return simulation


def prose(numbers):
    return lambda topic: f"Reply {next(numbers)} is about {topic}"


@pytest.mark.parametrize("budget", [0.02, 0.05, 0.1])
def test_finds_hits_within_the_budget_and_does_not_understate_its_rate(budget):
    simulation = Simulation(budget)
    hits, wrong = simulation.run(2500)
    [report] = simulation.learner.report()
    assert hits > 800
    assert 0 < wrong / hits <= budget
    assert (report.status, report.hits) == ("measured", hits)
    assert wrong / hits <= report.interval[1] < 1.5 * budget


def test_serves_nothing_before_it_has_evidence():
    simulation = Simulation()
    assert simulation.run(30) == (0, 0)
    [report] = simulation.learner.report()
    assert (report.status, report.estimated_rate) == ("learning", None)


def test_serves_nothing_when_answers_are_a_coin_toss():
    simulation = Simulation()
    assert simulation.run(1000, lambda _: str(simulation.draw.integers(2))) == (0, 0)


def test_serves_next_to_nothing_when_the_model_is_less_consistent_than_the_budget():
    simulation = Simulation(budget=0.01)
    hits, _ = simulation.run(2000, lambda topic: "other" if simulation.draw.random() < 0.05 else str(topic))
    assert hits < 20


def test_tightens_when_the_answers_change(trained):
    assert trained.would_serve() > 0.5
    _, wrong = trained.run(600, lambda topic: f"new-{topic}")
    assert wrong < 60


def test_samples_would_be_hits_less_as_evidence_grows():
    simulation, rates = Simulation(budget=0.02), []
    for _ in range(50):
        simulation.run(30)
        rates.append(simulation.learner.report()[0].sampling_rate)
    assert max(rates) > min(filter(None, rates)) >= 0.02


def test_a_popular_question_goes_to_the_model_by_its_third_match(trained):
    requests = (trained.request()[2] for _ in itertools.count())
    neighbours = next(n for n in requests if trained.learner.explain("s", "q", n).layer != "miss")
    reasons = [
        trained.learner.decide("s", "q", neighbours, lambda: Verdict("miss", ""))[0].reason for _ in "abc"
    ]
    assert set(reasons) == {"within budget", "sampled"}


def test_confident_neighbourhoods_skip_the_verifier(trained):
    calls = []
    hits, _ = trained.run(200, default=lambda: calls.append(1) or Verdict("miss", "verifier"))
    assert hits > 100
    assert len(calls) < 5


def test_one_segment_earns_no_trust_for_another(trained):
    assert trained.would_serve(segment="s") > 0.5
    assert trained.would_serve(segment="other tenant") == 0


def test_complaints_tighten_and_praise_does_nothing(trained):
    trials = [trained.last_hit for _ in range(60) if trained.run(1)[0]]
    before = trained.would_serve()
    for trial in trials:
        trained.learner.feedback(trial, good=True)
    assert trained.would_serve() == before
    for trial in trials * 2:
        trained.learner.feedback(trial, good=False)
    [report] = trained.learner.report()
    assert trained.would_serve() < before / 2
    assert report.estimated_rate == pytest.approx(len(trials) / report.hits)


def test_free_text_without_a_judge_follows_the_default_and_is_unmeasured():
    simulation = Simulation()
    assert simulation.run(200, prose(itertools.count())) == (0, 0)
    hits, _ = simulation.run(
        20, prose(itertools.count(1000)), default=lambda: Verdict("verified", "", simulation.request()[2][0])
    )
    [report] = simulation.learner.report()
    assert hits > 10
    assert (report.status, report.estimated_rate, report.unmeasured_hits) == ("unmeasured", None, hits)


def test_fixed_prose_answers_are_measured():
    simulation = Simulation()
    hits, _ = simulation.run(800, lambda topic: f"Our standard reply to {topic}")
    assert hits > 200
    assert simulation.learner.report()[0].status == "measured"


def test_a_judge_labels_free_text_with_two_calls_a_miss_at_most():
    calls = []

    def judge(question, cached, fresh):
        calls.append(question)
        return cached.split()[-1] == fresh.split()[-1]

    hits, wrong = Simulation(judge=judge).run(1500, prose(itertools.count()))
    assert hits > 500
    assert wrong / hits <= 0.05
    assert max(np.unique(calls, return_counts=True)[1]) == 2


@pytest.mark.parametrize("floor", [0, 0.005, 0.03])
def test_the_estimate_is_right_however_unevenly_bands_are_sampled(floor):
    truth = floor + (1 - floor) * np.array(NOMINAL_RISK)
    labels = np.where(np.arange(BANDS) < 28, 40.0, 800.0)
    served = np.where(np.arange(BANDS) < 28, 1000.0, 0.0)
    draw = np.random.default_rng(0)
    estimates = [
        Calibration(labels, draw.binomial(labels.astype(int), truth)).estimate(served) for _ in range(30)
    ]
    rate = truth[:28].mean()
    assert sum(estimate.low <= rate <= estimate.high for estimate in estimates) >= 27
    assert np.mean([estimate.rate for estimate in estimates]) == pytest.approx(rate, rel=0.25)


def test_the_drift_alarm_is_quiet_until_errors_rise_and_dates_the_change():
    watch, draw = DriftWatch(), np.random.default_rng(0)
    assert not any(watch.add(at, 0.05, draw.random() < 0.05) for at in range(1, 5000))
    began = next(filter(None, (watch.add(at, 0.05, draw.random() < 0.3) for at in range(5000, 5200))))
    assert 4900 < began < 5050
