import itertools

import pytest

from semcache_core import SemanticCache
from tests.support.provider import Provider


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(autouse=True)
def _no_mode_override(monkeypatch):
    monkeypatch.delenv("SEMCACHE_MODE", raising=False)


@pytest.fixture
def make_core(tmp_path):
    """Makes caches with the real models, each in a folder of its own, and with swallowing off."""
    made, numbers = [], itertools.count()

    def make(**options):
        if not options.keys() & {"path", "url", "client", "store"}:
            options["path"] = tmp_path / f"cache-{next(numbers)}"
        made.append(SemanticCache(**{"fail_open": False, **options}))
        return made[-1]

    yield make
    for core in made:
        core.close()


@pytest.fixture
def core(make_core):
    return make_core()
