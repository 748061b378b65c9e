"""Every version must open a store of format 1, and find its entries by the same keys."""

import tarfile
from pathlib import Path

from tests.fixtures.make_format_1 import FIRST, INVALIDATED, RECENT, ask, open_cache
from tests.store.entries import entry


def test_a_store_of_format_1_still_answers(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with open_cache(tmp_path / "format-1") as cache:
        exact, reworded = ask(cache, RECENT, "fresh"), ask(cache, FIRST.lower().strip("?"), "fresh")
        assert (exact.layer, exact.value) == ("exact", {"page": "billing"})
        assert reworded.value == "Use the link on the sign-in page."
        assert cache.store.revoked(entry(0, question=INVALIDATED, started_at=0.0))
        assert ask(cache, INVALIDATED, "fresh").value == "fresh"
        assert cache.store.count() >= 3
