"""The tables in data/english.toml, indexed for lookup."""

import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path

Relation = dict[str, frozenset[str]]


class English:
    def __init__(self, tables: dict[str, str]) -> None:
        self.openers = _items(tables["openers"])
        self.chatter = _items(tables["chatter"])
        self.chatter_company = _items(tables["chatter_company"])
        self.asides = _items(tables["asides"])
        self.grammar = _items(tables["grammar"])
        self.light = _items(tables["light"])
        self.decisive = _items(tables["decisive"])
        self.negations = _items(tables["negations"])
        self.dates = _items(tables["dates"])
        self.formats = _items(tables["formats"])
        self.units = {name: line[0] for line in _lines(tables["units"]) for name in line}
        self.spellings = {other: line[0] for line in _lines(tables["spellings"]) for other in line[1:]}
        self.slips = {other: line[0] for line in _lines(tables["slips"]) for other in line[1:]}
        self.asks = _headed(tables["asks"])
        self.prepositions = _grouped(tables["prepositions"])
        self.contrasts = _grouped(tables["contrasts"])
        self.synonyms = _grouped(tables["synonyms"])
        self.near_synonyms = _headed(tables["synonyms"])
        self.listed = frozenset().union(
            self.light, self.formats, self.contrasts, self.synonyms, self.near_synonyms
        )
        self.phrases: dict[str, list[list[str]]] = defaultdict(list)
        """The listed phrases of several words, by their first word."""
        for first, *rest in map(str.split, sorted(self.listed)):
            if rest:
                self.phrases[first].append(rest)


def words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def english() -> English:
    with (Path(__file__).parent / "data" / "english.toml").open("rb") as file:
        return English(tomllib.load(file))


def _items(table: str) -> frozenset[str]:
    return frozenset(item.strip() for item in table.split(","))


def _lines(table: str) -> list[list[str]]:
    return [line.split(", ") for line in table.splitlines() if ":" not in line]


def _grouped(table: str) -> Relation:
    related: Relation = {}
    for line in _lines(table):
        for item in line:
            related[item] = related.get(item, frozenset()) | (set(line) - {item})
    return related


def _headed(table: str) -> Relation:
    related: Relation = {}
    for head, _, rest in (line.partition(": ") for line in table.splitlines() if ":" in line):
        for item in rest.split(", "):
            related[head] = related.get(head, frozenset()) | {item}
            related[item] = related.get(item, frozenset()) | {head}
    return related
