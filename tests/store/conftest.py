import os
import uuid
from contextlib import ExitStack, closing

import pytest

from semcache_core.store import EmbeddedStore, ServerStore, remote
from tests.store.entries import SPACE, Process
from tests.support.qdrant_standin import QdrantStandIn


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def opened():
    """Opens a store, and closes it after the test."""
    with ExitStack() as cleanup:

        def open_(store, space=SPACE):
            cleanup.enter_context(closing(store)).open(space)
            return store

        yield open_


@pytest.fixture
def qdrant():
    with QdrantStandIn() as standin:
        yield standin


@pytest.fixture
def start():
    with ExitStack() as cleanup:

        def start_(place, script):
            process = Process(place, script)
            cleanup.callback(process.kill)
            return process

        yield start_


@pytest.fixture(params=["embedded", "stand-in", "real server"])
def new_store(request, folder):
    """Makes unopened stores that all share one folder or collection."""
    if request.param == "embedded":
        yield lambda: EmbeddedStore(folder)
    elif request.param == "stand-in":
        url = request.getfixturevalue("qdrant").url
        yield lambda: ServerStore(url)
    elif url := os.environ.get("SEMCACHE_TEST_QDRANT_URL"):
        key, name = os.environ.get("SEMCACHE_TEST_QDRANT_API_KEY"), f"semcache-test-{uuid.uuid4().hex}"
        yield lambda: ServerStore(url, api_key=key, collection=name)
        remote.connect(url, key, 30).delete_collection(name)
    else:
        pytest.skip("SEMCACHE_TEST_QDRANT_URL names no server")
