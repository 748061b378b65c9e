import json

import pytest

from semcache_core import OptionError, Reply
from semcache_core.models import equal_answers
from semcache_core.tools import replay
from semcache_core.tools.outcome import Latencies, Outcome

ASKED, REWORDED = "How do I reset my password?", "how do I reset my password"


def outcome(log, **options):
    return replay(log, **options).outcomes["cache"]


def test_entries_expire_by_the_logs_clock(write):
    log = write("l.jsonl", [{"time": time, "prompt": ASKED} for time in (0, 50, 120, 130)])
    assert outcome(log, embedder=None, ttl=100).layers == {"miss": 2, "exact": 2}
    assert outcome(log, embedder=None, ttl=1000).layers == {"miss": 1, "exact": 3}


def test_the_cap_holds_however_fast_the_log_is_replayed(write):
    log = write("l.txt", "\n".join(f"Why {number % 6}?" for number in range(18)))
    assert [outcome(log, embedder=None, max_entries=cap).hits for cap in (5, 6)] == [0, 12]


def test_only_calls_of_one_context_share_an_answer(write):
    user = {"role": "user", "content": ASKED}
    picture = {"role": "user", "content": [{"type": "text", "text": ASKED}, {"image_url": {"url": "a.png"}}]}
    base = {"model": "gpt-4o", "messages": [user]}
    others = [
        {"model": "gpt-4o-mini"},
        {"temperature": 1},
        {"tenant": "acme"},
        {"messages": [{"role": "system", "content": "Shout."}, user]},
        {"messages": [user, {"role": "assistant", "content": "Like so."}, user]},
        {"messages": [picture]},
    ]
    log = write("l.jsonl", [base, *(base | other for other in others), base | {"request_id": "7"}])
    assert outcome(log, embedder=None).layers == {"miss": 7, "exact": 1}


def test_text_cut_inside_a_character_is_replayed(write):
    row = dict.fromkeys(["prompt", "answer", "model", "tenant", "user", "route", "group"], "Why \ud83d")
    assert outcome(write("l.jsonl", [row] * 2), embedder=None, max_entries=5).hits == 1


def test_a_truncated_answer_is_not_served_again(write):
    cut = {"choices": [{"message": {"content": "First,"}, "finish_reason": "length"}]}
    log = write("l.jsonl", [{"model": "m", "prompt": ASKED, "response": cut}] * 2)
    assert outcome(log, embedder=None).hits == 0


def test_money_and_latency_follow_from_the_log(write):
    call = {
        "prompt": ASKED,
        "model": "mine",
        "input_tokens": 1000,
        "output_tokens": 500,
        "latency_ms": 20_000,
    }
    found = outcome(write("l.jsonl", [call] * 4), embedder=None, prices={"mine": (1, 2)})
    assert (found.cost, found.money_saved) == pytest.approx((0.008, 0.006))
    assert found.without_cache.summary()["mean"] == 20
    assert found.with_cache.summary()["mean"] == pytest.approx(5 + found.lookups.summary()["mean"])


def test_what_the_log_cannot_support_is_unknown(write):
    result = replay(write("l.txt", f"{ASKED}\n{REWORDED}"))
    figures = result.outcomes["cache"].figures()
    assert figures["reworded hits"] == "1"
    assert {figures[name] for name in ("false hits", "money saved", "p95 latency")} == {"unknown"}
    assert "nothing expired" in str(result)


def test_false_hits_are_counted_by_group_for_each_variation(write):
    rows = [(ASKED, 1), (REWORDED, 2), ("Where is my card?", 0), ("where is my card", 0)]
    log = write("l.jsonl", [{"prompt": prompt, "group": group} for prompt, group in rows])
    found = replay(log, {"semantic": {}, "exact": {"mode": "exact"}}).outcomes
    assert (found["semantic"].checked, found["semantic"].wrong, found["exact"].hits) == (2, 1, 0)
    assert found["semantic"].wrong_examples == [(REWORDED, ASKED)]


def test_one_match_repeated_is_no_proof_of_a_low_false_hit_rate(write):
    found = outcome(
        write("l.jsonl", [{"prompt": prompt, "group": 1} for prompt in [ASKED] + [REWORDED] * 300])
    )
    assert (found.checked, found.wrong) == (300, 0)
    assert found.false_hits.high > 0.5


def test_a_judge_checks_hits_against_logged_answers(write, semcache, provider):
    log = write("l.csv", f"question,answer\n{ASKED},Use the link.\n{REWORDED},Call us.")
    provider.script("no")
    run = semcache("replay", log, "--judge", "judge-model", "--base-url", provider.url, "--json")
    (found,) = json.loads(run.out)["outcomes"]
    assert (found["checked"], found["wrong"]) == (1, 1)
    assert "Use the link." in provider.requests[0].body["messages"][1]["content"]


def test_the_caches_own_log_replays_to_the_same_decisions(make_core, tmp_path):
    core = make_core(log="own.jsonl", log_text=True)
    reply = Reply("Use the link.", input_tokens=100, output_tokens=10)
    for question, scope in [
        (ASKED, {}),
        (ASKED, {}),
        (REWORDED, {}),
        (ASKED, {"user": 1}),
        (ASKED, {"bypass": 1}),
    ]:
        core.get_or_create(question, lambda: reply, model="gpt-4o", **scope)
    for text in ASKED, REWORDED:
        core.get_or_create(text, lambda: reply, model="gpt-4o", system="Translate the message into French.")
    live = core.stats()
    core.close()
    with (tmp_path / "own.jsonl").open("a") as log:
        log.write('{"semcache":1,"time":17')  # as a crash leaves it
    found = outcome("own.jsonl", judge=lambda *_: True)
    assert +found.layers == {layer: count for layer, count in live.by_layer.items() if count}
    assert found.money_saved == pytest.approx(live.money_saved) != 0
    assert found.checked == 0, "a hit's logged answer is the cached one, and proves nothing"


def test_a_settings_file_cannot_lead_a_replay_to_the_real_cache(write, tmp_path):
    settings = write("s.json", [{"path": "real", "log": "real.jsonl", "mode": "shadow", "embedder": None}])
    assert outcome(write("l.txt", "Why?\nWhy?"), settings=settings).hits == 1
    assert {path.name for path in tmp_path.iterdir()} == {"s.json", "l.txt"}


def test_the_incident_switch_is_not_allowed_to_skew_a_replay(write, monkeypatch):
    monkeypatch.setenv("SEMCACHE_MODE", "off")
    with pytest.raises(OptionError, match="SEMCACHE_MODE"):
        replay(write("l.txt", "Why?"))


def test_learning_is_simulated_from_the_groups(write):
    topics = {"card": "Where is my {} card", "password": "Help me to reset the {} password"}
    words = [
        f"{a} {b}"
        for a in ["new", "old", "red", "blue", "own", "main", "usual", "spare", "work", "home"]
        for b in "ABCDEFGHJKLMNPQ"
    ]
    log = [{"prompt": text.format(word), "group": group} for word in words for group, text in topics.items()]
    found = outcome(write("l.jsonl", log), max_false_hit_rate=0.2, verifier=None)
    assert (found.reworded_hits > 30, found.wrong) == (True, 0)
    with pytest.raises(OptionError, match="no answer or group"):
        replay(write("l.txt", "Why?"), max_false_hit_rate=0.2)


@pytest.mark.parametrize(
    ("answer", "options"),
    [("I'm sorry, but I can't help with that.", {}), ("No.", {"admit": lambda _, text: text != "No."})],
)
def test_learning_from_groups_still_refuses_what_admission_would(write, answer, options):
    rows = [{"prompt": ASKED, "answer": answer, "group": 1}, {"prompt": "Why?", "answer": "So.", "group": 2}]
    found = outcome(write("l.jsonl", rows * 3), max_false_hit_rate=0.1, verifier=None, **options)
    assert found.hits == 2


def test_learning_says_what_held_it_back(write):
    rows = [{"prompt": ASKED, "answer": "reset"}, {"prompt": REWORDED, "answer": "reset"}, {"prompt": "Why?"}]
    notes = " ".join(replay(write("l.jsonl", rows), max_false_hit_rate=0.1, judge=equal_answers).notes)
    assert "1 requests have neither" in notes
    assert "1 requests missed before" in notes
    assert "charge" not in notes


@pytest.mark.parametrize(
    ("miss", "exact", "verified", "checked", "wrong", "verdict"),
    [
        (5, 5, 0, 0, 0, "Too little traffic"),
        (990, 5, 5, 5, 0, "Not worth it: only 1.0%"),
        (500, 0, 500, 500, 50, "Not worth it as set: 10.0%"),
        (500, 499, 1, 0, 0, "Worth it for exact repeats alone"),
        (500, 0, 500, 0, 0, "Worth it if the hits are right"),
        (950, 0, 60, 60, 0, "Probably worth it"),
        (500, 0, 500, 500, 1, "Worth it: 50.0%"),
    ],
)
def test_the_verdict_claims_no_more_than_the_counts_show(miss, exact, verified, checked, wrong, verdict):
    found = Outcome(name="", tolerance=0.02, checked=checked, wrong=wrong)
    found.layers.update(miss=miss, exact=exact, verified=verified)
    assert found.verdict.startswith(verdict)


def test_a_model_quicker_than_the_cache_is_called_out(write):
    log = write("l.txt", "\n".join(f"Why {number % 50}?" for number in range(100)))
    assert outcome(log, embedder=None, call_seconds=0).verdict.startswith("Not worth it for speed")


def test_percentiles_are_close_to_the_exact_ones():
    latencies = Latencies()
    for milliseconds in range(1, 1001):
        latencies.add(milliseconds / 1000)
    assert latencies.summary() == pytest.approx({"mean": 0.5005, "p50": 0.5, "p95": 0.95}, rel=0.001)
