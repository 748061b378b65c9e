"""The server store, through the real client, against the stand-in."""

import json
import os

import httpx
import pytest
from qdrant_client import QdrantClient

from semcache_core.entry import Selector
from semcache_core.errors import IncompatibleStore, OptionError, Unavailable
from semcache_core.store import ServerStore, Usage, remote, schema
from tests.store.entries import OTHER_SPACE, entry, id_of, nearest, numbers, settle, stored
from tests.support.qdrant_standin import QdrantStandIn


@pytest.fixture
def store(qdrant, opened):
    return opened(ServerStore(qdrant.url, timeout=1))


def once(qdrant, route, action):
    def before(current, _):
        if current == route:
            qdrant.before = lambda *_: None
            action()

    qdrant.before = before


def test_the_collection_has_the_layout_asked_for(qdrant, opened):
    store = ServerStore(qdrant.url, collection="answers", shards=3, replicas=2)
    assert qdrant.requests == []
    assert not store.exists()
    assert qdrant.collections == {}
    opened(store)
    made = qdrant.collections["answers"]
    assert (made.request.shard_number, made.request.replication_factor, made.request.hnsw_config.m) == (
        3,
        2,
        0,
    )
    assert made.indexes == schema.INDEXES


def test_each_read_is_one_request_on_one_connection(qdrant, store):
    store.invalidate(Selector(tenant="a"))
    store.put([entry(1)])
    del qdrant.requests[:]
    assert numbers(store.get([id_of(1)])) == nearest(store, 1) == [1]
    assert [route for route, _ in qdrant.requests] == ["retrieve", "query"]
    assert len({port for _, port in qdrant.requests}) == 1


def test_the_loser_of_the_creation_race_joins_in_or_is_refused(qdrant, opened):
    once(qdrant, "create", lambda: opened(ServerStore(qdrant.url)).put([entry(1)]))
    assert nearest(opened(ServerStore(qdrant.url)), 1) == [1]
    qdrant.drop_collection()
    once(qdrant, "create", lambda: opened(ServerStore(qdrant.url), OTHER_SPACE))
    with pytest.raises(IncompatibleStore):
        opened(ServerStore(qdrant.url))


def test_indexes_that_a_dead_creator_left_out_are_made(qdrant, store):
    qdrant.collections["semcache"].indexes.clear()
    with pytest.raises(Unavailable, match="Index required"):
        nearest(store, 1)
    assert nearest(store, 1) == []


@pytest.mark.parametrize(
    ("metadata", "fix"), [(None, "of its own"), ({"semcache": {"format": 2}}, "Upgrade")]
)
def test_a_foreign_or_newer_collection_is_left_alone(qdrant, opened, metadata, fix):
    QdrantClient(qdrant.url, check_compatibility=False).create_collection("semcache", {}, metadata=metadata)
    del qdrant.requests[:]
    store = ServerStore(qdrant.url)
    with pytest.raises(IncompatibleStore, match=fix):
        opened(store)
    with pytest.raises(IncompatibleStore):
        store.clear()
    assert {route for route, _ in qdrant.requests} == {"exists", "info"}


def test_nothing_reaches_another_collection(qdrant, store, opened):
    other = opened(ServerStore(qdrant.url, collection="other"))
    other.put([entry(1)])
    assert "compacts" in store.clear()[0]
    assert stored(other) == [1]


@pytest.mark.parametrize("fault", ["refuse", "hang", 429, 503])
def test_a_fault_raises_and_the_store_recovers(qdrant, store, fault):
    store.put([entry(1)])
    qdrant.fault = fault
    with pytest.raises(Unavailable):
        store.invalidate(Selector())
    qdrant.fault = None
    assert nearest(store, 1) == [1]


def test_a_server_that_is_down_at_first_or_loses_the_collection(qdrant, opened):
    store, qdrant.fault = ServerStore(qdrant.url), "refuse"
    with pytest.raises(Unavailable):
        opened(store)
    qdrant.fault = None
    late = entry(1, tenant="a")
    store.invalidate(Selector(tenant="a"))
    qdrant.drop_collection()
    with pytest.raises(Unavailable, match="404"):
        store.get([late.id])
    store.put([late, entry(2)])
    assert nearest(store, 2, threshold=-1) == [2]


def test_a_write_that_lands_just_after_an_invalidation_is_never_served(qdrant, store, opened):
    other, reader, seen = opened(ServerStore(qdrant.url)), opened(ServerStore(qdrant.url)), []

    def invalidate():
        other.invalidate(Selector(tenant="a"))
        once(qdrant, "retrieve", lambda: seen.extend([reader.count(), nearest(reader, 1), stored(reader)]))

    once(qdrant, "upsert", invalidate)
    store.put([entry(1, tenant="a")])
    assert seen == [1, [], []]
    assert store.count() == 0


def test_the_journal_keeps_one_digest_for_a_repeated_invalidation(qdrant, store):
    for _ in range(5):
        store.invalidate(Selector(question="my secret"))
    payloads = [point.payload for point in qdrant.collections["semcache"].local.scroll("c", limit=99)[0]]
    assert sum("rules" in payload["tags"] for payload in payloads) == 1
    assert "secret" not in json.dumps(payloads)


def test_touching_an_entry_that_has_just_gone_is_harmless(qdrant, store, opened):
    store.put([entry(1), entry(2)])
    once(qdrant, "batch", lambda: opened(ServerStore(qdrant.url)).invalidate(Selector(entry=id_of(1))))
    store.touch({id_of(1): Usage(1, 1.0)})
    assert stored(store) == [2]


def test_an_operators_limits_are_respected(opened):
    with QdrantStandIn(max_query_limit=7, upsert_max_batchsize=5, search_allow_exact=False) as qdrant:
        store = opened(ServerStore(qdrant.url))
        store.put([entry(n, used_at=float(n)) for n in range(30)])
        assert settle(store, max_entries=12, eviction="lfu") == (0, 18)
        assert (stored(store), nearest(store, 20, limit=16)) == (list(range(18, 30)), [20])


def test_large_entries_are_split_to_fit_a_request(store):
    store.put([entry(n, value="x" * 2**20) for n in range(34)])
    assert store.count() == 34


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
def test_the_key_is_sent_and_stays_out_of_errors(opened):
    with QdrantStandIn(api_key="right-key") as qdrant:
        assert opened(ServerStore(qdrant.url, api_key="right-key")).count() == 0
        with pytest.raises(Unavailable, match="403") as caught:
            opened(ServerStore(qdrant.url, api_key="wrong-key"))
        assert "wrong-key" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("http://localhost", "http://localhost:6333"),
        ("https://localhost/", "https://localhost"),
        ("https://localhost:6333/qdrant", "https://localhost:6333/qdrant"),
    ],
)
def test_an_address_without_a_port(url, meant):
    assert remote.connect(url, None, 1)._client.rest_uri == meant


@pytest.mark.parametrize(
    "options",
    [
        {"url": None},
        {"url": "localhost:6333"},
        {"url": "http://localhost:abc"},
        {"url": "http://localhost:99999"},
        {"url": "http://[::1"},
        {"api_key": "secret\n"},
        {"api_key": "clé"},
        {"client": object()},
        {"url": None, "client": object()},
        {"collection": "a/b"},
        {"shards": 0},
    ],
)
def test_wrong_options_raise_at_construction(options):
    with pytest.raises(OptionError):
        ServerStore(**{"url": "http://localhost", **options})


def test_a_client_in_local_mode_works_and_stays_open(opened):
    client = QdrantClient(":memory:")
    store = opened(ServerStore(client=client))
    store.put([entry(1), entry(2, tenant="a")])
    store.invalidate(Selector(tenant="a"))
    assert nearest(store, 1, threshold=-1) == [1]
    store.close()
    assert client.collection_exists("semcache")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_a_connection_of_its_own(qdrant, store, start):
    del qdrant.requests[:]
    start(qdrant.url, """
        from semcache_core.store import remote
        stores = ServerStore(place), ServerStore(client=remote.connect(place, None, 5))
        for store in stores: store.open(SPACE)
        if not os.fork():
            for number, store in enumerate(stores): store.put([entry(number)])
            sys.exit(0)
        assert os.wait()[1] == 0
        assert all(stored(store) == [0, 1] for store in stores)
    """).finish()  # fmt: skip
    child, parent = (
        {port for route, port in qdrant.requests if route == name} for name in ("upsert", "scroll")
    )
    assert (len(child), len(parent), child & parent) == (2, 2, set())


@pytest.mark.parametrize(
    "body",
    [
        {"filter": {"must": "nonsense"}},
        {"limt": 5},
        {"limit": "5"},
        {"filter": {"must": [{"key": "tags", "match": {"value": "a"}, "rang": {}}]}},
        {"filter": {"should": [{"must": [{"key": "question", "match": {"value": "a"}}]}]}},
        {"order_by": {"key": "hits"}},
    ],
)
def test_the_stand_in_refuses_what_a_strict_server_would(qdrant, store, body):
    url = f"{qdrant.url}/collections/semcache/points/scroll"
    assert [httpx.post(url, json=each, trust_env=False).status_code for each in ({"limit": 5}, body)] == [
        200,
        400,
    ]
