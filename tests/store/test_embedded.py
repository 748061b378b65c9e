"""The embedded store's folder: whose it is, and what happens when the disk misbehaves."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from semcache_core.entry import Selector
from semcache_core.errors import IncompatibleStore, Unavailable
from semcache_core.store import EmbeddedStore, WholeFolder
from tests.store.entries import (
    OTHER_SPACE,
    SPACE,
    entry,
    files_holding,
    id_of,
    nearest,
    numbers,
    settle,
    stored,
)

SECRET = "zQx7PlumVortex"


@pytest.fixture
def closed(folder, opened):
    store = opened(EmbeddedStore(folder))
    store.put([entry(n, question=SECRET) for n in range(3)])
    store.close()
    return store


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}, folder.stat().st_mode


def test_nothing_happens_until_open_and_the_client_is_never_imported(folder, start):
    script = """
        store = EmbeddedStore(place)
        assert not os.path.exists(place)
        store.open(SPACE)
        print("qdrant_client" in sys.modules)
    """
    assert start(folder, script).finish() == "False"


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("git"), reason="needs file modes and git")
def test_the_folder_is_private_and_ignores_itself(closed, folder):
    subprocess.run(["git", "init", "-q"], cwd=folder.parent, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=folder.parent) == b""
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_cell_run_twice_shares_its_entries(folder, opened):
    first, second = opened(EmbeddedStore(folder)), opened(EmbeddedStore(folder / ".." / folder.name))
    first.put([entry(1)])
    first.close()
    assert nearest(second, 1) == [1]
    assert [path.name for path in folder.glob("shard-*")] == ["shard-0"]


def test_someone_elses_folder_or_file_is_left_alone(tmp_path, opened):
    (tmp_path / "thesis.txt").write_text("mine")
    before = listing(tmp_path)
    for path in tmp_path, tmp_path / "thesis.txt":
        store = EmbeddedStore(path)
        with pytest.raises(IncompatibleStore, match="of its own"):
            opened(store)
        with pytest.raises(IncompatibleStore):
            store.clear()
    assert listing(tmp_path) == before


@pytest.mark.parametrize(("marker", "fix"), [(json.dumps({"format": 2}), "Upgrade"), ("", "Restore")])
def test_a_newer_or_unreadable_format_is_left_alone(closed, folder, marker, fix):
    (folder / "semcache.json").write_text(marker)
    before = listing(folder)
    with pytest.raises(IncompatibleStore, match=fix):
        closed.open(None)
    assert listing(folder) == before


def empty_json(shard):
    for path in shard.rglob("*.json"):
        path.write_bytes(b"")


DAMAGE = {
    "emptied settings": empty_json,
    "lost log": lambda shard: shutil.rmtree(next(shard.glob("data-*/wal"))),
    "lost pointer": lambda shard: (shard / "current").unlink(),
    "garbled pointer": lambda shard: (shard / "current").write_bytes(b"\xff"),
    "cut page": lambda shard: next(shard.rglob("payload_storage/page*")).write_bytes(b"\xff" * 4096),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_is_set_aside_until_cleared(closed, folder, damage, caplog):
    DAMAGE[damage](folder / "shard-0")
    closed.open(SPACE)
    assert closed.get([id_of(n) for n in range(3)]) == []
    closed.put([entry(5)])
    assert nearest(closed, 5) == [5]
    (aside,) = folder.glob("damaged-*")
    assert any(aside.glob("data-*/segments/*"))
    assert str(aside) in caplog.text
    assert closed.clear() == []
    assert not aside.exists()


def test_a_callers_mistake_is_not_taken_for_damage(closed):
    closed.open(SPACE)
    with pytest.raises(ValueError, match="UUID"):
        closed.get(["not an id"])
    assert stored(closed) == [0, 1, 2]


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"rubbish" * 999)])
def test_a_lost_journal_revokes_everything_it_might_have_covered(closed, folder, damage, running, caplog):
    if running:
        closed.open(SPACE)
    damage(folder / "journal.sqlite")
    closed.open(SPACE)
    if running and damage is not Path.unlink:  # found out at the next use
        with pytest.raises(Unavailable, match="journal"):
            closed.invalidate(Selector(tenant="a"))
    settle(closed)
    closed.put([entry(5), entry(6, tenant="a")])
    closed.invalidate(Selector(tenant="a"))
    assert stored(closed) == [5]
    assert "stored entries are revoked" in caplog.text


def test_the_journal_holds_no_text(folder, opened):
    store = opened(EmbeddedStore(folder))
    store.invalidate(Selector(question=SECRET, user=SECRET, document=SECRET, keep_version=SECRET))
    assert files_holding(folder, SECRET) == []


def test_clear_leaves_no_text_and_spares_files_that_are_not_ours(closed, folder):
    (folder / "shard-notes.txt").write_text("mine")
    (folder / "damaged-goods").mkdir()
    closed.open(SPACE)
    closed.write_note("note", {"text": SECRET})
    assert len(files_holding(folder, SECRET)) > 1
    assert closed.clear() == []
    assert files_holding(folder, SECRET) == []
    assert (folder / "shard-notes.txt").exists()
    assert (folder / "damaged-goods").exists()


def test_a_deleted_folder_is_made_again(closed, folder):
    closed.open(SPACE)
    shutil.rmtree(folder)
    closed.put([entry(5)])
    closed.close()
    closed.open(SPACE)
    assert nearest(closed, 5, threshold=-1) == [5]


def test_a_folder_remade_with_another_embedder_is_not_mistaken_for_ours(closed, folder, opened):
    closed.open(SPACE)
    shutil.rmtree(folder)
    opened(EmbeddedStore(folder), OTHER_SPACE).put([entry(1)])
    with pytest.raises(IncompatibleStore):
        nearest(closed, 1)


def test_a_full_disk_stops_writes_but_not_hits_or_invalidation(closed, monkeypatch):
    closed.open(SPACE)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
        with pytest.raises(Unavailable, match="nearly full"):
            closed.put([entry(5)])
        closed.invalidate(Selector(entry=id_of(0)))
        assert nearest(closed, 1, threshold=-1) == [1, 2]
    closed.put([entry(5)])
    assert (stored(closed), closed.count()) == ([1, 2, 5], 3)


def test_a_read_only_disk_raises_and_later_recovers(closed, monkeypatch):
    real_open = Path.open

    def read_only(path, mode="r", *arguments, **options):
        if mode not in ("r", "rb"):
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", read_only)
        with pytest.raises(Unavailable, match="Read-only"):
            closed.open(SPACE)
        with pytest.raises(Unavailable, match="Read-only"):
            closed.invalidate(Selector())
    assert numbers(closed.get([id_of(1)])) == [1]


def test_a_tool_creates_nothing_at_a_mistyped_path(folder):
    with pytest.raises(Unavailable, match="no cache"):
        WholeFolder(folder).open()
    assert not folder.exists()


def test_a_tool_names_the_shard_it_cannot_read(closed, folder, opened):
    empty_json(folder / "shard-0")
    tool = opened(WholeFolder(folder), None)
    assert stored(tool) == []
    assert "shard-0" in tool.unread[0]
    assert len(list(folder.glob("shard-0/data-*"))) == 1
