import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache_core import OptionError
from semcache_core.admission import max_size, min_confidence, second_sight, skip_long_one_offs


def test_max_size_counts_question_and_reply(draft):
    made = draft("12345", question="12345")
    assert (max_size(10)(made), max_size(9)(made)) == (None, "oversized")


def test_min_confidence(draft):
    rule = min_confidence(0.8)
    assert rule(draft(logprob=math.log(0.9))) is None
    assert rule(draft(logprob=math.log(0.7))) == "low confidence"
    assert rule(draft(logprob=math.nan)) == "low confidence"
    assert rule(draft()) == "no logprobs"


def test_second_sight_forgets_the_least_recent(draft):
    rule = second_sight(remember=2)
    admitted = [rule(draft(question=question)) is None for question in "abacab"]
    assert admitted == [False, False, True, False, True, False]


def test_second_sight_loses_nothing_under_threads(draft):
    rule, drafts = second_sight(), [draft(question=str(number)) for number in range(2_000)]
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(rule, drafts)) == {"first sight"}
        assert set(pool.map(rule, drafts)) == {None}


def test_only_long_questions_wait_for_a_repeat(draft):
    rule, long = skip_long_one_offs(10), draft(question="x" * 11)
    assert [rule(draft(question="x" * 10)), rule(long), rule(long)] == [None, "long one-off", None]


@pytest.mark.parametrize("factory", [max_size, min_confidence, second_sight, skip_long_one_offs])
@pytest.mark.parametrize("setting", [0, -0.5, 1.5, "1", None, math.nan])
def test_a_wrong_setting_raises_at_once(factory, setting):
    with pytest.raises(OptionError, match=factory.__name__):
        factory(setting)
