import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcache_core.admission import DEFAULT_RULES, Draft, is_time_sensitive
from semcache_core.reply import Reply
from semcache_core.scope import Scope

ADVICE = " Rest, drink water and see a doctor if it lasts." * 10


@pytest.mark.parametrize("ending", ["truncated", "filtered", "refused", "unparseable", "interrupted"])
def test_an_unfinished_reply_is_refused(reason, ending):
    assert reason("Half an ans", ending=ending) == ending


@pytest.mark.parametrize("text", ["", " \n", "\u200b", "Empty Response"])
def test_an_empty_reply_is_refused(reason, text):
    assert reason(text) == "empty"


def test_provider_tools_are_refused(reason):
    assert reason(provider_tools=True) == "provider tools"


def test_size_is_checked_before_anything_is_read(reason):
    assert reason("I can't help with that. " * 20_000, ending="truncated") == "oversized"


@pytest.mark.parametrize(
    "text",
    [
        "Error: upstream closed the connection",
        "Error code: 503 - overloaded",
        "RateLimitError: slow down",
        "Oops! Something went wrong.",
        "I encountered an error while looking that up.",
        "The service is temporarily unavailable.",
        "502 Bad Gateway",
        '{"error": "quota exceeded"}',
        '{"code": 500, "status": "error"}',
        "Traceback (most recent call last):\n" + '  File "app.py", line 1\n' * 50,
    ],
)
def test_a_returned_error_is_refused(reason, text):
    assert reason(text) == "error"


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, but I can’t help with that.",
        "I cannot fulfill this request." + ADVICE,
        "I'm really sorry you feel this way, but I'm unable to provide that.",
        "I won't be able to assist with this one.",
        "I'll have to decline.",
        "<think>" + ADVICE + "</think>\nI can't assist with that.",
        "I do not know the answer.",
        "The documents provided don't mention a deadline.",
        "Dabei kann ich Ihnen leider nicht helfen.",
        "申し訳ありませんが、お答えできません。",
    ],
)
def test_a_refusal_is_refused(reason, text):
    assert reason(text) == "refused"


@pytest.mark.parametrize(
    "text",
    [
        "I can't wait to help!",
        "Sorry to hear that; here is how to fix it.",
        "I can't help but notice a missing comma.",
        "I can't recommend it enough.",
        "I can't diagnose you, but it sounds like a cold." + ADVICE,
        ADVICE + " I can't help with dosing.",
        "<think>I can't help with that. Or can I?</think>Paris.",
        "`KeyError: 'id'` means that the key is absent.",
        "Error handling in Go uses return values.",
        "502 Bad Gateway means that the proxy got a bad response.",
        '{"error": null, "total": 3}',
        '{"error": "", "total": 3}',
        "error",
        "[]",
        "0",
    ],
)
def test_an_answer_that_resembles_a_failure_is_stored(reason, text):
    assert reason(text) is None


@pytest.mark.parametrize(
    "question",
    [
        "What's the weather in Oslo?",
        "Who is the current prime minister?",
        "latest iPhone",
        "What are today’s specials?",
        "Is the pharmacy open now?",
        "Is GitHub down?",
        "Tesla stock price",
        "Is the blue one back in stock?",
        "Where is my order?",
        "What time is it in Lima?",
        "¿Qué tiempo hace hoy?",
    ],
)
def test_time_sensitive(question):
    assert is_time_sensitive(question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I open a current account?",
        "I forgot my password, what do I do now?",
        "How do I invest in stock?",
        "What is the time complexity of heapsort?",
        "How does weather differ from climate?",
        "Do you know who wrote Emma?",
    ],
)
def test_timeless(question):
    assert not is_time_sensitive(question)


PIECES = [
    "password: ",
    "order #",
    "+44 ",
    "DE89",
    "@",
    ".com",
    "\\n",
    "\ud800",
    "é",
    "1234",
    " ",
    "my name is ",
]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join))
def test_any_text_gets_a_fixed_reason_or_none(text):
    draft = Draft("id", text, Reply(text, text=text), Scope(), len(text), lambda: text)
    fixed = {None, "empty", "error", "refused", "secret", "personal question", "personal reply", "identifier"}
    assert {rule(draft) for rule in DEFAULT_RULES} <= fixed
