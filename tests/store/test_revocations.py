import random

from semcache_core.entry import Selector
from semcache_core.store import revocations
from semcache_core.store.revocations import Revocations, Rule
from semcache_core.store.schema import selector_tags
from tests.store.entries import entry

FIELDS = "question", "tenant", "user", "model", "route"


def covers(selector, before, found):
    if any(getattr(selector, name) not in (None, getattr(found, name)) for name in FIELDS):
        return False
    version = found.documents.get(selector.document)
    return found.started_at <= before and (
        not selector.document or version not in (None, selector.keep_version)
    )


def random_case(rng):
    given = []
    for _ in range(rng.randrange(12)):
        fields = {name: rng.choice("ab") for name in FIELDS if rng.random() < 0.15}
        if rng.random() < 0.7:
            fields |= {"document": rng.choice("xy"), "keep_version": rng.choice([None, "1", "2", "3"])}
        given.append((Selector(**fields), float(rng.randrange(20))))
    entries = [
        entry(
            0,
            started_at=float(rng.randrange(20)),
            documents={name: rng.choice("123") for name in "xy" if rng.random() < 0.7},
            **{name: rng.choice("ab") for name in FIELDS},
        )
        for _ in range(20)
    ]
    known = Revocations()
    for selector, before in given:
        known.add([Rule(*selector_tags(selector), before)])
    return known, [(each, any(covers(*rule, each) for rule in given)) for each in entries]


def test_the_index_agrees_with_checking_every_rule_whatever_their_order():
    rng = random.Random(0)
    for _ in range(400):
        known, cases = random_case(rng)
        assert [known.cover(each) for each, _ in cases] == [covered for _, covered in cases]


def test_compaction_never_revives_an_entry(monkeypatch):
    monkeypatch.setattr(revocations, "MAX_RULES", 4)
    rng, compacted = random.Random(1), 0
    for _ in range(200):
        known, cases = random_case(rng)
        if rule := known.compaction():
            known.add([rule])
            compacted += 1
        assert len(known.rules()) <= 5
        assert all(known.cover(each) for each, covered in cases if covered)
    assert compacted > 20
