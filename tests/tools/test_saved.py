import json
import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from semcache_core import IncompatibleStore
from semcache_core.entry import Entry, Selector
from semcache_core.store import optimizer
from semcache_core.tools import InputError, SavedCache
from tests.support.qdrant_standin import QdrantStandIn

ASKED, REWORDED = "How do I reset my password?", "how do I reset my password"
APPLICATION = """
import sys
from semcache_core import SemanticCache
with SemanticCache(path="cache", embedder=None, fail_open=False) as cache:
    for line in sys.stdin:
        print(cache.get_or_create(line.strip(), lambda: "Like so.", model="m").layer, end="")
        cache.flush()
        print(flush=True)
"""


def ask(core, question, **scope):
    return core.get_or_create(question, lambda: "Use the link.", model="m", **scope)


def letters(text):
    return [1 + text.lower().count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]


def stored(core):
    return {entry.question: entry for entry in core.store.scan(Selector(), vectors=True)}


@pytest.fixture
def qdrant():
    with QdrantStandIn() as server:
        yield server


@pytest.fixture
def filled(make_core):
    """A closed cache in ./cache, and the entries that it holds."""
    core = make_core(path="cache", verifier=None)
    for _ in range(3):
        ask(core, ASKED, tenant="acme", documents={"faq.md": "2"})
    ask(core, "Where is my card?", exact_only=True)
    marker = Entry(id="6d1c3b1e-52f7-4f0b-9a53-7b0e5d6c8a41", scope="s", question="", value="", started_at=1)
    core.store.put([marker])
    entries = stored(core)
    core.close()
    return entries


@pytest.fixture
def exported(filled, semcache, tmp_path):
    assert "Exported 2 answers" in semcache("export", "out.jsonl", "cache").out
    return tmp_path / "out.jsonl"


@pytest.fixture
def start_application():
    started = []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(process := subprocess.Popen([sys.executable, "-c", APPLICATION], **pipes))

        def ask(question):
            print(question, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return ask

    yield start
    for process in started:
        process.communicate()


def test_answers_are_listed_and_markers_are_not(filled, semcache, tmp_path):
    top = json.loads(semcache("top", "cache", "--json").out)
    assert [(entry["question"], entry["hits"]) for entry in top] == [(ASKED, 2), ("Where is my card?", 0)]
    shown = semcache("show", "cache", "--tenant", "acme").out
    assert ("Use the link." in shown, "faq.md 2" in shown, "my card" in shown) == (True, True, False)
    assert json.loads(semcache("stats", "cache", "--json").out)["hits"] == 2
    semcache("report", "cache")
    assert ASKED in (tmp_path / "semcache-report.html").read_text()


def test_statistics_copy_a_shard_once(filled, monkeypatch):
    monkeypatch.setattr(optimizer, "copy_shard", copy := Mock(wraps=optimizer.copy_shard))
    with SavedCache("cache") as cache:
        stats = cache.stats()
    assert (stats.entries, stats.entries_hit, copy.call_count) == (3, 1, 1)
    assert [(top.question, top.hits, top.tenant) for top in stats.top_questions] == [(ASKED, 2, "acme")]


def test_a_question_is_found_inside_its_label(filled, semcache):
    assert "Use the link." in semcache("show", "cache", "--question", f"Question: {ASKED}").out
    assert "found: 1" in semcache("invalidate", "cache", "--question", f"Question: {ASKED}").out
    assert ASKED not in semcache("top", "cache").out


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_root_leaves_no_files_of_its_own_in_anothers_cache(exported, semcache, tmp_path):
    for path in (tmp_path / "cache").rglob("*"):
        os.chown(path, 4242, 4242)
    assert "found: 1" in semcache("invalidate", "cache", "--tenant", "acme").out
    assert ASKED not in semcache("top", "cache").out
    assert "as the owner" in semcache("import", exported, "cache").err
    assert {path.stat().st_uid for path in (tmp_path / "cache").rglob("*")} == {4242}


def test_users_text_cannot_drive_the_terminal(make_core, semcache):
    core, text = make_core(path="cache", embedder=None), "\x1b]0;title\x07 \x9b2J \u202e hello"
    for _ in range(2):
        core.get_or_create(text, lambda: text, model=text, tenant=text)
    core.close()
    for command in "top", "show", "stats":
        out = semcache(command, "cache").out
        assert "hello" in out
        assert out.replace("\n", "").isprintable()


def test_a_folder_in_use_is_read_and_invalidated_across_its_shards(start_application, semcache):
    first, second = start_application(), start_application()
    assert [app(ASKED) for app in (first, second) for _ in range(2)] == ["miss", "exact"] * 2
    second("Where is my card?")
    with SavedCache("cache") as cache:
        assert [(entry.question, entry.hits) for entry in cache.top()] == [
            (ASKED, 2),
            ("Where is my card?", 0),
        ]
        assert (cache.stats().requests, cache.export_to("out.jsonl")) == (5, 2)
        assert [(each.question, each.hits) for each in cache.stats().top_questions] == [(ASKED, 2)]
    assert "Imported 2 answers." in semcache("import", "out.jsonl", "moved", "--create").out
    assert "found: 1" in semcache("invalidate", "cache", "--question", ASKED).out
    assert (first(ASKED), second(ASKED), second("Where is my card?")) == ("miss", "miss", "exact")
    assert "3 shards" in semcache("import", "out.jsonl", "cache").err


@pytest.mark.parametrize(
    "command", ["stats", "top", "show", "report", "invalidate --user 1", "export o", "import o"]
)
def test_no_cache_is_made_at_a_mistyped_place(semcache, tmp_path, qdrant, command):
    for place in ["typo"], [], ["--url", qdrant.url]:
        run = semcache(*command.split(), *place)
        assert (run.code, "there is no cache" in run.err) == (1, True)
    assert not list(tmp_path.iterdir())


def test_an_export_moves_to_a_server_unchanged(filled, exported, semcache, qdrant, make_core):
    assert exported.stat().st_mode & 0o077 == 0
    assert "Imported 2 answers." in semcache("import", exported, "--url", qdrant.url, "--create").out
    assert "Imported 0 answers; 2 already here" in semcache("import", exported, "--url", qdrant.url).out
    core = make_core(url=qdrant.url, verifier=None)
    assert stored(core) == filled
    assert ask(core, REWORDED, tenant="acme").layer == "semantic"
    semcache("invalidate", "--url", qdrant.url, "--document", "faq.md")
    assert ask(core, ASKED, tenant="acme").layer == "miss"
    core.close()


def test_an_export_moves_to_another_embedder(filled, exported, make_core):
    with SavedCache("other") as cache:
        cache.import_from(exported, embedder=letters, create=True)
        with pytest.raises(IncompatibleStore, match="--embedder"):
            cache.import_from(exported)
    moved = stored(make_core(path="other", embedder=letters, verifier=None))
    assert moved == filled
    assert (len(moved[ASKED].vector), moved["Where is my card?"].vector) == (26, None)


def test_expired_entries_are_left_behind(make_core, clock):
    clock.now = 1000.0
    core = make_core(path="cache", embedder=None, clock=clock)
    ask(core, ASKED)
    ask(core, "For ever?", ttl=1e12)
    core.close()
    with SavedCache("cache") as cache:
        assert cache.export_to("out.jsonl") == 1


def test_an_import_does_not_bring_back_what_was_invalidated(exported, semcache):
    semcache("invalidate", "cache", "--tenant", "acme")
    assert "1 invalidated here" in semcache("import", exported, "cache").out
    assert ASKED not in semcache("top", "cache").out


def changed(index, **fields):
    return lambda lines: [line | fields if number == index else line for number, line in enumerate(lines)]


def test_a_bad_export_changes_nothing(exported, write, tmp_path):
    lines = list(map(json.loads, exported.read_text().splitlines()))
    for damage, cause in [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: lines[:2] + lines[3:], "added or removed"),
        (lambda lines: lines[1:], "not a file written by"),
        (changed(0, semcache_export=2), "upgrade"),
        (changed(0, probe=[]), "embedder is damaged"),
        (changed(3, id="7"), "line 4: id"),
        (changed(3, hits="many"), "line 4: hits"),
        (changed(3, expires_at=float("nan")), "line 4: expires_at"),
        (changed(3, question="\ud800"), "line 4: question"),
        (changed(3, value="{"), "line 4: value"),
        (changed(3, vector="AAAA"), "line 4: vector"),
    ]:
        with SavedCache("new") as cache, pytest.raises(InputError, match=cause):
            cache.import_from(write("bad.jsonl", damage(lines)), create=True)
    assert not (tmp_path / "new").exists()


def test_an_export_that_misses_a_shard_keeps_the_earlier_file(exported, semcache, monkeypatch):
    before = exported.read_bytes()
    monkeypatch.setattr("semcache_core.store.files.RESERVE", 2**60)
    run = semcache("export", exported, "cache")
    assert (run.code, "free disk" in run.err, exported.read_bytes()) == (1, True, before)


def test_a_failed_export_keeps_the_earlier_file(exported, semcache, monkeypatch, tmp_path):
    def full_disk(_):
        raise OSError("No space left on device")

    before = exported.read_bytes(), set(tmp_path.iterdir())
    monkeypatch.setattr("semcache_core.tools.transfer.as_dict", full_disk)
    assert semcache("export", exported, "cache").code == 1
    assert (exported.read_bytes(), set(tmp_path.iterdir())) == before
