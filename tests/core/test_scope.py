import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from semcache_core import OptionError
from tests.support.model import QUESTION, REWORDED

FIELDS = ["tenant", "user", "route", "role", "locale", "prompt_version", "corpus_version", "region"]


@pytest.mark.parametrize("field", [*FIELDS, "model", "system", "context"])
def test_nothing_crosses_a_scope(core, ask, field):
    first = ask(core, **{field: "a"})
    assert ask(core, REWORDED, **{field: "b"}).layer == "miss"
    assert ask(core, QUESTION).layer == "miss"
    assert ask(core, REWORDED, **{field: "a"}).value == first.value


def test_fields_cannot_run_together(core, model):
    model.ask(core, tenant="ab", user="c")
    assert model.ask(core, tenant="a", user="bc").layer == "miss"


def test_scopes_nest_and_unwind(core, model):
    with core.scope(tenant="acme", locale="en"):
        outer = model.ask(core)
        with core.scope(user=0, tenant=None):
            inner = model.ask(core)
        assert model.ask(core).value == outer.value != inner.value
    assert model.ask(core, locale="en", user="0", tenant="acme").value == inner.value
    assert model.ask(core).layer == "miss"


def test_an_object_cannot_name_a_tenant(core):
    with pytest.raises(OptionError, match="tenant must be a string"):
        core.scope(tenant=object())


def test_each_thread_keeps_its_scope(core):
    def as_tenant(number):
        with core.scope(tenant=number % 5):
            return core.get_or_create(QUESTION, lambda: f"For {number % 5}.", model="m").value

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(as_tenant, range(100))) == [f"For {n % 5}." for n in range(100)]


async def test_each_task_keeps_its_scope(core):
    async def as_tenant(number):
        with core.scope(tenant=number % 5):
            await asyncio.sleep(0)
            return (await core.aget_or_create(QUESTION, lambda: f"For {number % 5}.", model="m")).value

    assert await asyncio.gather(*map(as_tenant, range(100))) == [f"For {n % 5}." for n in range(100)]


def test_require_tenant(make_core, ask):
    core = make_core(require_tenant=True)
    assert {ask(core).reason, ask(core).reason, ask(core, tenant="").reason} == {"no tenant"}
    assert [ask(core, tenant="acme").layer for _ in range(2)] == ["miss", "exact"]


def test_only_routes(make_core, ask):
    core = make_core(only_routes=["faq"])
    assert [ask(core, route=r).layer for r in ("faq", "faq", "chat", None)] == [
        "miss",
        "exact",
        *["skipped"] * 2,
    ]


def test_share_across_models(make_core, ask):
    core = make_core(share_across_models=True)
    assert ask(core, model="a").value == ask(core, model="b").value


def test_namespaces_share_a_store_but_no_entries(make_core, model, tmp_path):
    blue, green = (make_core(path=tmp_path / "c", namespace=name) for name in ("blue", "green"))
    model.ask(blue)
    blue.flush()
    assert model.ask(green).layer == "miss"


def test_an_ignored_system_prompt_keeps_its_retrieved_text(make_core, model):
    core = make_core(ignore_system_prompt=True)
    assert model.ask(core, system="Be brief.").value == model.ask(core, system="Be kind.").value
    prompt = "Answer from the context.\n\nContext:\nResets take {} days."
    assert model.ask(core, system=prompt.format(2)).value != model.ask(core, system=prompt.format(3)).value
    named = [
        model.ask(core, system=f"Use this. {fact}", passages=[fact]) for fact in ("It is red.", "It is not.")
    ]
    assert named[0].value != named[1].value


def test_bypass_neither_reads_nor_writes(core, ask):
    first = ask(core)
    assert ask(core, bypass=True).layer == "skipped"
    assert ask(core).value == first.value


def test_no_store_reads_but_does_not_write(core, ask):
    assert [ask(core, no_store=flag).layer for flag in (True, False, True)] == ["miss", "miss", "exact"]


def test_exact_only_ignores_neighbours_and_aliases(core, ask):
    first = ask(core)
    assert ask(core, REWORDED).value == first.value
    assert ask(core, REWORDED, exact_only=True).layer == "miss"


@pytest.mark.parametrize("question", [QUESTION, REWORDED])
def test_refresh_replaces_the_answer(core, ask, question):
    ask(core)
    old, fresh = ask(core, question), ask(core, question, refresh=True)
    assert old.value != fresh.value == ask(core, question).value


def test_a_threshold_holds_for_one_call(core, ask):
    ask(core)
    similarity = ask(core, REWORDED).similarity
    assert ask(core, REWORDED, threshold=(similarity + 1) / 2, no_store=True).layer == "miss"
    assert ask(core, REWORDED).layer != "miss"


def test_zero_and_false_are_values(core, ask):
    assert ask(core, ttl=0).reason == "not stored: ttl is 0"
    with core.scope(bypass=True):
        assert ask(core, bypass=False).layer == "miss"
    with pytest.raises(OptionError, match="threshold"):
        ask(core, threshold=0)


def test_a_block_nests_in_the_scope_where_it_is_entered(core, model):
    faq = core.scope(route="faq")
    for tenant in ("acme", "globex"):
        with core.scope(tenant=tenant), faq:
            assert model.ask(core).layer == "miss"


def test_a_thread_that_has_lost_its_tenant_is_not_cached(core, model):
    def shared_on_purpose():
        with core.scope():
            return model.ask(core)

    with ThreadPoolExecutor(1) as pool:
        for tenant in ("acme", "globex"):
            with core.scope(tenant=tenant):
                assert pool.submit(model.ask, core).result().layer == "skipped"
        with core.scope(tenant="acme"):
            assert pool.submit(shared_on_purpose).result().layer == "miss"
        assert pool.submit(model.ask, core).result().layer == "exact"


def test_a_block_split_across_contexts_leaks_nothing(core, model):
    """As FastAPI runs a sync dependency that yields."""
    for tenant in ("acme", "globex"):
        block = core.scope(tenant=tenant)
        contextvars.copy_context().run(block.__enter__)
        assert model.ask(core).layer == "skipped"
        contextvars.copy_context().run(block.__exit__, None, None, None)
    assert model.ask(core).layer == "miss"


@pytest.mark.parametrize("slip", ["document", "nostore", "tennant", "Tenant", "exactonly"])
def test_a_slip_of_a_keyword_is_refused(core, slip):
    with pytest.raises(OptionError, match="did you mean"):
        core.scope(**{slip: "x"})


def test_the_old_answer_is_gone_even_if_its_replacement_is_not_stored(core, model):
    model.ask(core)
    core.get_or_create(QUESTION, lambda: "", model="m", refresh=True)
    assert model.ask(core).layer == "miss"


def test_what_a_call_adds_to_its_context_does_not_count_as_shared(core):
    messages = [QUESTION]

    def agent():
        messages.append("tool result: ann.lee@gmail.com")
        return "We wrote to ann.lee@gmail.com."

    assert core.get_or_create(QUESTION, agent, model="m", context=messages).entry_id is None
