import pytest

from semcache_core.admission import DEFAULT_RULES, second_sight


@pytest.fixture
def core(make_core, clock):
    return make_core(embedder=None, clock=clock)


def ask(core, answer, question="How do I reach support?", **options):
    return core.get_or_create(question, lambda: answer, model="m", **options)


def is_stored(core, answer, **options):
    ask(core, answer, **options)
    return ask(core, answer, **options).layer == "exact"


def test_a_refused_answer_still_reaches_the_caller(core):
    assert ask(core, "I can't help with that.").value == "I can't help with that."
    assert ask(core, "Use the form.").value == "Use the form."


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({}, False),
        ({"tenant": "acme"}, False),
        ({"user": "ann"}, True),
        ({"system": "Support is at help@acme.com."}, True),
        ({"context": {"passages": ["Mail help@acme.com"]}}, True),
        ({"history": [("user", "Hello"), ("assistant", "Mail help@acme.com")]}, True),
    ],
)
def test_an_address_is_stored_only_for_those_who_may_see_it(core, options, stored):
    assert is_stored(core, "Write to help@acme.com.", **options) == stored


def test_structured_output_is_checked(core):
    assert not is_stored(core, {"order_id": 77120})
    assert is_stored(core, {"intent": "contact"})


def test_a_time_sensitive_answer_expires_early(core, clock):
    questions = ["What's the weather today?", "What is a cloud?"]
    for question in questions:
        assert is_stored(core, "Wet.", question=question)
    clock.advance(600)
    assert [ask(core, "Wet.", question).layer for question in questions] == ["miss", "exact"]


def test_rules_compose(make_core):
    def no_drafts(draft):
        return "draft" if "TODO" in draft.reply.text else None

    core = make_core(embedder=None, admission=[*DEFAULT_RULES, no_drafts, second_sight()])
    answers = ["TODO", "Use the form.", "Use the form.", "Use the form."]
    assert [ask(core, answer).layer == "exact" for answer in answers] == [False, False, False, True]
