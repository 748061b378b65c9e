"""English words and how they relate, from WordNet and SCOWL. `scripts/build_lexicon.py` writes the files."""

import gzip
from bisect import bisect
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

LEXICON_FILE = Path(__file__).parent / "data" / "lexicon.tsv.gz"
RARE_WORDS_FILE = LEXICON_FILE.with_name("rare-words.txt.gz")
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
def _lines() -> list[str]:
    """In alphabetical order, and unparsed: few are ever needed."""
    return gzip.decompress(LEXICON_FILE.read_bytes()).decode().split("\n")


def look_up(word: str) -> Word | None:
    lines = _lines()
    found, rarity, parts, sort, *lists = lines[bisect(lines, word, hi=len(lines) - 1)].split("\t")
    return Word(int(rarity), parts, sort, *map(str.split, lists)) if found == word else None


@lru_cache(maxsize=20_000)
def base_forms(word: str) -> tuple[str, ...]:
    """The dictionary words that a lower-case word may be a form of. Empty for an unknown word."""
    entry = look_up(word)
    forms = [base for base in entry.irregular_of if look_up(base)] if entry else []
    for ending, restored, parts in _ENDINGS if not forms else ():
        if word.endswith(ending) and not word.endswith("ss") and len(word) > len(ending) + 1:
            base = look_up(stem := word.removesuffix(ending) + restored)
            if base and set(base.parts) & set(parts):
                forms.append(stem)
                break
    if entry and (entry.parts or not forms):
        forms.append(word)
    return tuple(forms)


@cache
def _rare_words() -> bytes:
    """As a set they would take ten times the memory, and they are seldom searched."""
    return gzip.decompress(RARE_WORDS_FILE.read_bytes())


def is_rare_word(word: str) -> bool:
    """Whether a word that the lexicon lacks is a word all the same, or is regularly formed from one."""
    stems = (word.removesuffix(ending) for ending in ("ing", "ed", "er", "ers") if word.endswith(ending))
    return any(len(stem) > 3 and look_up(stem) for stem in stems) or f"\n{word}\n".encode() in _rare_words()
