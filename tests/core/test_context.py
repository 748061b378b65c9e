"""Templates, retrieved text, conversations and aliases."""

import pytest

from tests.support.model import OTHER, QUESTION, REWORDED, CountingEmbedder

A, B, C = "Passwords are reset under Settings.", "Lima is the capital of Peru.", "We close on Sundays."
FOLLOW_UP = "How long does that take?"


def prompt(question, *passages):
    return "Answer from the context.\n\nContext:\n{}\n\nQuestion: {}\nAnswer:".format(
        "\n\n".join(passages), question
    )


def test_over_one_long_context_only_the_question_varies(core, ask):
    context = [A, B, C] * 200
    first = ask(core, prompt(QUESTION, *context))
    assert ask(core, prompt(OTHER, *context)).layer == "miss"
    assert ask(core, prompt(REWORDED, *context)).value == first.value
    assert ask(core, prompt(QUESTION, *context[:-1], "We close on Mondays.")).layer == "miss"


@pytest.mark.parametrize("how", ["scope", "extractor"])
def test_the_user_can_name_the_question(make_core, model, how):
    core = make_core(extract_question=(lambda text: text.split("|")[1]) if how == "extractor" else None)

    def ask(question, fact):
        with core.scope(question=question if how == "scope" else None):
            return model.ask(core, f"{fact}|{question}|{C}")

    first = ask(QUESTION, A)
    assert ask(REWORDED, A).matched_question == QUESTION
    assert ask(QUESTION, B).value != first.value


def test_a_named_question_that_is_not_there_means_exact_matching(core, model):
    with core.scope(question="Something else entirely?"):
        assert [model.ask(core, q).layer for q in (QUESTION, REWORDED, QUESTION)] == ["miss", "miss", "exact"]


def test_named_passages_match_in_any_order(core, model):
    def ask(*passages):
        return model.ask(core, prompt(QUESTION, *passages), passages=passages).layer

    assert [ask(A, B), ask(B, A), ask(A, C), ask(A), ask(A, B, B)] == [
        "miss",
        "exact",
        "miss",
        "miss",
        "miss",
    ]


def test_numbered_passages_keep_their_order(core, model):
    def ask(a, b):
        return model.ask(core, prompt(QUESTION, f"[1] {a}", f"[2] {b}"), passages=[a, b]).layer

    assert [ask(A, B), ask(B, A), ask(A, B)] == ["miss", "miss", "exact"]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("options", "scope", "shares"),
    [
        ({}, {"corpus_version": 1}, False),
        ({}, {"role": "staff"}, False),
        ({}, {"corpus_version": 1, "role": "staff"}, True),
        ({}, {"corpus_version": 1, "user": "u"}, True),
        ({"public_corpus": True}, {"corpus_version": 1}, True),
    ],
)
def test_a_corpus_version_stands_for_passages_only_where_permissions_allow(
    make_core, model, options, scope, shares, named
):
    core = make_core(match_corpus_version=True, **options)
    first, second = (
        model.ask(core, prompt(QUESTION, *found), passages=found if named else None, **scope)
        for found in ([A, B], [A, C, B])
    )
    assert (first.value == second.value) is shares


def test_a_follow_up_never_crosses_histories(core, ask):
    resets, capitals = [("user", QUESTION), ("assistant", A)], [("user", OTHER), ("assistant", A)]
    first = ask(core, FOLLOW_UP, history=resets)
    assert ask(core, FOLLOW_UP, history=capitals).layer == "miss"
    assert ask(core, FOLLOW_UP).layer == "miss"
    assert ask(core, FOLLOW_UP, history=resets).value == first.value


def test_a_chat_that_began_with_a_semantic_hit_goes_on_hitting(core, ask):
    def chat(*questions):
        history = []
        for question in questions:
            history += [("user", question), ("assistant", ask(core, question, history=history).value)]
        return [text for role, text in history if role == "assistant"]

    assert chat(QUESTION, FOLLOW_UP, OTHER) == chat(REWORDED, "how long does that take", OTHER)


def test_a_reworded_turn_that_the_cache_did_not_answer_is_another_history(core, model):
    answer = model.ask(core).value
    model.ask(core, FOLLOW_UP, history=[("user", QUESTION), ("assistant", answer)])
    assert model.ask(core, FOLLOW_UP, history=[("user", REWORDED), ("assistant", answer)]).layer == "miss"


@pytest.mark.parametrize(("limit", "shared"), [(0, True), (2, True), (3, False), (None, False)])
def test_history_limit(make_core, model, limit, shared):
    core = make_core(history_limit=limit)
    recent = [("user", QUESTION), ("assistant", A)]
    one, two = (model.ask(core, FOLLOW_UP, history=[("assistant", old), *recent]) for old in (B, C))
    assert (one.value == two.value) is shared


@pytest.mark.parametrize(
    "option",
    [
        {"history_limit": 0},
        {"summarize_history": lambda turns: "a chat"},
        {"rewrite_question": lambda turns, q: q},
    ],
)
def test_tool_results_and_instructions_outlast_any_history_option(make_core, model, option):
    core = make_core(**option)
    assert len({model.ask(core, "", history=[("tool", result)]).value for result in "12"}) == 2
    assert len({model.ask(core, history=[("system", rule)]).value for rule in (B, C)}) == 2


def test_a_standalone_rewrite_replaces_the_history(make_core, model):
    def rewrite(history, question):
        assert model.ask(core, "Rewrite it").layer == "skipped"
        return question.replace("it", history[0].text)

    core = make_core(rewrite_question=rewrite)
    first = model.ask(core)
    assert model.ask(core, "How do I reset it?", history=[("user", "my password")]).value == first.value


def test_a_summary_stands_for_the_history(make_core, ask):
    core = make_core(summarize_history=lambda turns: turns[0].text)
    values = [
        ask(core, FOLLOW_UP, history=[("user", a), ("assistant", b)]).value for a, b in ("xy", "xz", "wy")
    ]
    assert values[0] == values[1] != values[2]


def test_a_repeated_paraphrase_needs_no_model_and_keeps_its_layer(make_core, ask):
    embedder = CountingEmbedder()
    core = make_core(embedder=embedder)
    ask(core)
    first = ask(core, "reset password steps")
    embedder.texts.clear()
    again = ask(core, "reset password steps")
    assert first.layer == again.layer != "miss"
    assert (again.similarity, again.reason, embedder.texts) == (first.similarity, "alias", [])
    assert core.store.count() == 1


def test_an_alias_lapses_with_its_entry(make_core, ask, clock):
    core = make_core(ttl=10, clock=clock)
    ask(core)
    ask(core, REWORDED)
    fresh = ask(core, refresh=True)
    after_refresh = ask(core, REWORDED)
    assert (after_refresh.value, after_refresh.reason != "alias") == (fresh.value, True)
    clock.advance(11)
    assert ask(core, REWORDED).layer == "miss"


def test_a_rejected_match_no_longer_joins_two_chats(core, model):
    first = model.ask(core)
    model.ask(core, REWORDED)
    model.ask(core, FOLLOW_UP, history=[("user", QUESTION), ("assistant", first.value)])
    core.feedback(first.entry_id, good=False)
    assert (
        model.ask(core, FOLLOW_UP, history=[("user", REWORDED), ("assistant", first.value)]).layer == "miss"
    )


@pytest.mark.parametrize(
    "order",
    ["Translate my next message into French.", "Proofread each of my messages.", "Translate 'hello' for me."],
)
def test_a_wording_task_set_in_an_earlier_turn_is_matched_exactly(core, model, order):
    history = [("user", order), ("assistant", "Sure.")]
    model.ask(core, "How do I reset my password?", history=history)
    assert model.ask(core, "how can I reset my password", history=history).reason == "wording task"
