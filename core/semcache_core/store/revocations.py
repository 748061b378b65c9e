"""Invalidations as rules, and the in-memory index that every read is checked against."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

from semcache_core.entry import Entry
from semcache_core.store.schema import DOCUMENT, TAGGED, Where, tag, tagged, version_tag, within

MAX_RULES = 50_000


class Rule(NamedTuple):
    """Revokes the entries started by `before` that have all of `tags` and lack `spared`."""

    tags: tuple[str, ...]
    spared: str
    before: float

    @property
    def key(self) -> str:
        """Shared by the rules that differ only in time, of which the latest is enough."""
        return f"{' '.join(self.tags)}/{self.spared}"

    @classmethod
    def parse(cls, key: str, before: float) -> "Rule":
        tags, spared = key.split("/")
        return cls(tuple(tags.split()), spared, before)

    def where(self) -> Where:
        where = tagged(self.tags, self.spared)
        where["must"].append(within("started_at", lte=self.before))
        return where


class Revocations:
    """A check takes one lookup for each combination of fields in use, however many rules there are."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._floor = -inf  # everything started by then is revoked
        self._latest = -inf
        self._shapes: frozenset[str] = frozenset()
        self._times: dict[str, float] = {}
        # Of the rules on the same tags, two decide: the latest, and the latest that spares another version.
        self._deciding: dict[str, tuple[float, str, float]] = {}

    def add(self, rules: Iterable[Rule]) -> None:
        with self.lock:
            floor = self._floor
            for rule in rules:
                if rule.before > max(self._floor, self._times.get(rule.key, -inf)):
                    self._add(rule)
            if self._floor > floor:
                self._times = {key: at for key, at in self._times.items() if at > self._floor}
                self._deciding = {key: two for key, two in self._deciding.items() if two[0] > self._floor}

    def _add(self, rule: Rule) -> None:
        self._latest = max(self._latest, rule.before)
        if not rule.tags:
            self._floor = rule.before
            return
        self._times[rule.key] = rule.before
        self._shapes |= {"".join(each[0] for each in rule.tags)}
        key = "".join(rule.tags)
        latest, spared, other = self._deciding.get(key, (-inf, rule.spared, -inf))
        if rule.spared == spared:
            self._deciding[key] = max(latest, rule.before), spared, other
        elif rule.before > latest:
            self._deciding[key] = rule.before, rule.spared, latest
        else:
            self._deciding[key] = latest, spared, max(other, rule.before)

    def cover(self, entry: Entry, changes: Mapping[str, Any] | None = None) -> bool:
        if entry.started_at > self._latest:
            return False
        entry = replace(entry, **changes) if changes else entry
        for shape in self._shapes:
            key = "".join([tag(kind, getattr(entry, TAGGED[kind])) for kind in shape if kind != DOCUMENT])
            if shape[-1] == DOCUMENT:
                if self._cover_a_document(key, entry):
                    return True
            elif (rule := self._deciding.get(key)) and entry.started_at <= rule[0]:
                return True
        # Read last: another thread may just have folded the entry's rule into the floor.
        return entry.started_at <= self._floor

    def _cover_a_document(self, key: str, entry: Entry) -> bool:
        for document, version in entry.documents.items():
            if rule := self._deciding.get(key + tag(DOCUMENT, document)):
                latest, spared, other = rule
                if entry.started_at <= (other if spared == version_tag(document, version) else latest):
                    return True
        return False

    def compaction(self) -> Rule | None:
        """Past the limit, one rule to replace the oldest quarter. It revokes more, never less."""
        with self.lock:
            if len(self._times) <= MAX_RULES:
                return None
            return Rule((), "", sorted(self._times.values())[-(MAX_RULES * 3 // 4) - 1])

    def rules(self) -> list[Rule]:
        with self.lock:
            floor = [Rule((), "", self._floor)] if self._floor > -inf else []
            return floor + [Rule.parse(key, before) for key, before in self._times.items()]
