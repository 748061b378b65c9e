"""What is known of one word or phrase, and how close in meaning two of them are."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from rapidfuzz.distance import OSA

from semcache_core.matching.english import Relation, english
from semcache_core.matching.quantities import NUMBER
from semcache_core.models.lexicon import RAREST, Word, base_forms, look_up

_BRITISH = re.compile(r"(?<=..)(?:our|[iy]s(?=e|ing|ation)|re(?=s?$)|ence(?=s?$)|ae|oe)")
_AMERICAN = {"our": "or", "is": "iz", "ys": "yz", "re": "er", "ence": "ense", "ae": "e", "oe": "e"}
_POLARITY_PREFIXES = ("un", "non", "dis", "in", "im", "il", "ir", "de", "anti", "mis")


class Link(IntEnum):
    NONE = 0
    LOOSE = 1
    """They share a lesser sense, or one is a kind of the other."""
    AKIN = 2
    """They share a main sense in WordNet."""
    NEAR = 3
    """Listed as standing for each other in some contexts."""
    SYNONYM = 4
    DERIVED = 5
    SAME = 6


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    text: str
    kind: str
    """One of number, identifier, negation, date, format, decisive, light, name and word."""
    rarity: int
    part: str
    """Its commonest part of speech, or "" if it is not in the dictionary."""
    is_person: bool
    root: str
    forms: frozenset[str]
    family: frozenset[str]
    """Its forms, and the words derived from them."""
    synonyms: frozenset[str]
    near_synonyms: frozenset[str]
    opposites: frozenset[str]
    main_senses: frozenset[str]
    senses: frozenset[str]
    broader_senses: frozenset[str]
    phrases: tuple[str, ...]


@lru_cache(maxsize=8192)
def term(text: str) -> Term:
    tables = english()
    bases = base_forms(american(text))
    entries = [entry for entry in map(look_up, bases) if entry]
    forms = frozenset({text, *bases, text.removesuffix("s") if not bases and len(text) > 3 else text})
    if len(text) > 1 and text in tables.units:
        forms |= {tables.units[text]}

    def listed(relation: Relation) -> frozenset[str]:
        return frozenset().union(*(relation.get(form, ()) for form in forms))

    def gathered(*fields: str) -> frozenset[str]:
        return frozenset(item for entry in entries for field in fields for item in getattr(entry, field))

    written, kind, root = look_up(text), _kind(text, forms, entries), bases[0] if bases else min(forms)
    phrases = (phrase.replace("_", " ") for phrase in sorted(gathered("phrases")))
    return Term(
        text=text,
        kind=kind,
        rarity=min((entry.rarity for entry in [*entries, written] if entry), default=RAREST),
        part=entries[0].parts[:1] if entries else "",
        is_person=bool(entries) and entries[0].sort == "person",
        root=root,
        forms=forms,
        family=forms | gathered("derived"),
        synonyms=listed(tables.synonyms),
        near_synonyms=listed(tables.near_synonyms),
        opposites=listed(tables.contrasts)
        | gathered("opposites")
        | {p + f for p in _POLARITY_PREFIXES for f in forms},
        main_senses=gathered("main_senses"),
        senses=gathered("main_senses", "other_senses"),
        broader_senses=gathered("broader_senses"),
        # A name's phrases describe it: "the capital of France" is not a way to spell Paris.
        phrases=() if kind == "name" else tuple(phrase for phrase in phrases if root not in phrase),
    )


@lru_cache(maxsize=8192)
def american(word: str) -> str:
    """The American spelling, if the dictionary has both as one word."""
    other = _BRITISH.sub(lambda found: _AMERICAN[found[0]], word)
    if other == word:
        return word
    ours, theirs = (
        {sense for entry in map(look_up, base_forms(w)) if entry for sense in entry.main_senses}
        for w in (word, other)
    )
    return other if theirs and (ours & theirs or not ours) else word


def _kind(text: str, forms: frozenset[str], entries: list[Word]) -> str:
    tables = english()
    if NUMBER.fullmatch(text):
        return "number"
    if not text.replace(" ", "").isalpha():
        return "identifier"
    if text in tables.negations:
        return "negation"
    if text in tables.decisive:
        return "decisive"
    for kind, table in (("date", tables.dates), ("format", tables.formats), ("light", tables.light)):
        if forms & table:
            return kind
    is_ordinary = forms & tables.listed or any(entry.parts and entry.sort != "name" for entry in entries)
    return "word" if is_ordinary else "name"


def are_opposed(a: Term, b: Term) -> bool:
    return not (a.opposites.isdisjoint(b.forms) and b.opposites.isdisjoint(a.forms))


def is_another_noun(plural: str, singular: str) -> bool:
    """As "glasses", "customs" and "arms" are: the dictionary lists them apart from their singulars."""
    entry = look_up(plural) if plural in (f"{singular}s", f"{singular}es") else None
    is_plain = singular in english().units or singular in english().light
    return entry is not None and "n" in entry.parts and not is_plain


def is_a(narrow: Term, broad: Term) -> bool:
    return broad.part == "n" and bool(
        narrow.broader_senses & broad.main_senses or narrow.near_synonyms & broad.forms
    )


@lru_cache(maxsize=32768)
def link(a: Term, b: Term) -> Link:
    if a.forms & b.forms:
        return Link.SAME
    if are_opposed(a, b):
        return Link.NONE
    if a.synonyms & b.forms:
        return Link.SYNONYM
    if {a.kind, b.kind} & {"number", "identifier", "negation", "date"}:
        return Link.NONE
    if a.senses & b.senses and OSA.distance(a.text, b.text) == 1 and len(a.text) > 3:  # colour, color
        return Link.SAME
    if a.family & b.forms or b.family & a.forms or f"{a.root}ly" == b.text or f"{b.root}ly" == a.text:
        return Link.DERIVED
    if a.near_synonyms & b.forms:
        return Link.NEAR
    if a.main_senses & b.main_senses or a.synonyms & b.family or b.synonyms & a.family:
        return Link.AKIN
    if a.kind == "name" or b.kind == "name":
        return Link.NONE
    related = (
        a.senses & b.senses
        or a.family & b.family
        or a.broader_senses & b.main_senses
        or b.broader_senses & a.main_senses
    )
    return Link.LOOSE if related else Link.NONE
