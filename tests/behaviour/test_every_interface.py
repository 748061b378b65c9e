"""One suite for the core, both LangChain forms and LlamaIndex: plain and streamed, sync and async."""

import asyncio

import openai
import pytest

from semcache_core import equal_answers
from tests.support.model import OTHER, QUESTION, REWORDED
from tests.support.provider import Answer


def test_repeats_and_rewordings_hit_and_say_so(core, ask, provider):
    first, repeat, reworded, other = (ask(core, q) for q in (QUESTION, QUESTION, REWORDED, OTHER))
    assert first.text == repeat.text == reworded.text != other.text
    assert provider.calls == core.stats().hits == 2
    assert [heard.mark["layer"] for heard in (first, repeat, other)] == ["miss", "exact", "miss"]
    assert reworded.mark["layer"] in ("semantic", "verified")
    assert reworded.mark["matched_question"] == QUESTION
    assert reworded.mark["entry_id"] == first.mark["entry_id"]


def test_an_opposite_or_another_subject_misses(core, ask, provider):
    ask(core, "Should I take this with food?")
    ask(core, "Should I take this without food?")
    ask(core, "What is a ladder for?")
    ask(core, "What is a hammer for?")
    assert provider.calls == 4


def test_the_threshold_is_the_same_on_every_path(core, ask):
    ask(core)
    similarity = ask(core, REWORDED).mark["similarity"]
    for threshold, hits in ((similarity - 0.001, True), (similarity + 0.001, False)):
        with core.scope(threshold=threshold):
            assert (ask(core, REWORDED).mark["layer"] != "miss") is hits


def test_nothing_crosses_a_tenant_model_system_prompt_or_history(core, ask, provider):
    ask(core)
    ask(core, model="gpt-4o")
    ask(core, earlier=[("system", "Be brief.")])
    ask(core, earlier=[("user", OTHER), ("assistant", "Lima.")])
    for tenant in ("acme", "globex", "acme"):
        with core.scope(tenant=tenant):
            ask(core)
    assert provider.calls == 6


def test_over_one_long_context_only_the_question_varies(core, ask):
    template = (
        "Answer from the context.\n\nContext:\n" + "Passwords are reset online. " * 300 + "\n\nQuestion: {}"
    )
    first, other, reworded = (ask(core, template.format(q)).text for q in (QUESTION, OTHER, REWORDED))
    assert first == reworded != other


def test_a_conversation_that_began_reworded_goes_on_hitting(core, ask, provider):
    for opening in (QUESTION, REWORDED):
        ask(core, "How long does that take?", [("user", opening), ("assistant", ask(core, opening).text)])
    assert provider.calls == 2


def test_failed_and_truncated_replies_are_not_stored(core, ask, provider):
    provider.script(Answer(status=400), Answer("Go to", finish="length"), "Use the link.")
    with pytest.raises(openai.BadRequestError):
        ask(core)
    assert [ask(core).text for _ in range(3)] == ["Go to", "Use the link.", "Use the link."]
    assert (provider.calls, core.stats().requests) == (3, 4)


def test_expiry_refresh_invalidation_and_feedback_each_bring_a_new_answer(make_core, ask, clock):
    core = make_core(ttl=10, clock=clock)
    heard = [ask(core)]
    clock.advance(6)
    assert ask(core).text == heard[0].text
    clock.advance(6)
    heard.append(ask(core))
    with core.scope(refresh=True):
        heard.append(ask(core))
    assert ask(core).text == heard[-1].text
    core.invalidate(model="gpt-4o-mini")
    heard.append(ask(core))
    core.feedback(heard[-1].mark["entry_id"], good=False)
    heard.append(ask(core))
    assert len({each.text for each in heard}) == 5


def test_entries_survive_a_restart(make_core, ask, tmp_path):
    with make_core(path=tmp_path / "c") as core:
        first = ask(core)
    assert ask(make_core(path=tmp_path / "c"), REWORDED).text == first.text


def test_an_audit_gets_a_fresh_answer_and_stops_a_bad_match(make_core, ask):
    core = make_core(audit_rate=1, judge=equal_answers)
    first, audited = ask(core), ask(core, REWORDED)
    core.flush()
    assert (audited.mark["reason"], audited.text != first.text) == ("audit", True)
    assert ask(core).text not in (first.text, audited.text)
    assert ask(core, REWORDED).text == audited.text


async def test_identical_concurrent_misses_make_one_call(core, interface, provider):
    caller = interface(core, provider.url, "gpt-4o-mini")
    heard = await asyncio.gather(*(caller.acall([("user", QUESTION)]) for _ in range(50)))
    assert (len({each.text for each in heard}), provider.calls) == (1, 1)
