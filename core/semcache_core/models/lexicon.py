"""English words and how they relate, from WordNet. `scripts/build_lexicon.py` writes the file."""

import gzip
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

LEXICON_FILE = Path(__file__).parent / "data" / "lexicon.tsv.gz"
RAREST = 9
_ENDINGS = (
    ("s", "", "nv"),
    ("es", "", "nv"),
    ("ies", "y", "nv"),
    ("men", "man", "n"),
    ("ed", "e", "v"),
    ("ed", "", "v"),
    ("ing", "e", "v"),
    ("ing", "", "v"),
    ("er", "e", "a"),
    ("er", "", "a"),
    ("est", "e", "a"),
    ("est", "", "a"),
)


class Word(NamedTuple):
    rarity: int
    """From 0 to RAREST; each step halves the frequency."""
    parts: str
    """Noun, verb, adjective and adverb as "n", "v", "a" and "r", commonest first."""
    sort: str
    """Empty, "name" if it is always capitalised, or "person" if it is chiefly a kind of person."""
    irregular_of: list[str]
    main_senses: list[str]
    other_senses: list[str]
    broader_senses: list[str]
    derived: list[str]
    opposites: list[str]
    phrases: list[str]
    """Synonyms of several words, joined by underscores."""


@cache
def lines() -> dict[str, str]:
    """Every word's line, unparsed: few are ever needed."""
    with gzip.open(LEXICON_FILE, "rt", encoding="ascii") as file:
        return dict(line.split("\t", 1) for line in file)


def look_up(word: str) -> Word | None:
    if word not in lines():
        return None
    rarity, parts, sort, *lists = lines()[word].split("\t")
    return Word(int(rarity), parts, sort, *map(str.split, lists))


@lru_cache(maxsize=20_000)
def base_forms(word: str) -> tuple[str, ...]:
    """The dictionary words that a lower-case word may be a form of. Empty for an unknown word."""
    entry = look_up(word)
    forms = [base for base in entry.irregular_of if base in lines()] if entry else []
    for ending, restored, parts in _ENDINGS if not forms else ():
        if word.endswith(ending) and not word.endswith("ss") and len(word) > len(ending) + 1:
            base = look_up(stem := word.removesuffix(ending) + restored)
            if base and set(base.parts) & set(parts):
                forms.append(stem)
                break
    if entry and (entry.parts or not forms):
        forms.append(word)
    return tuple(forms)
