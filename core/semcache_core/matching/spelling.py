"""Mends one question's typos, split words and abbreviations by the other's spelling."""

import re
from functools import lru_cache

from rapidfuzz.distance import OSA

from semcache_core.matching.english import english
from semcache_core.matching.reading import Reading, read_tokens
from semcache_core.matching.terms import term
from semcache_core.models.lexicon import base_forms

_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"


def respelled(reading: Reading, other: Reading) -> Reading:
    mine, theirs = reading.tokens.words, other.tokens.words
    only_theirs = [word for word in theirs if word not in mine]
    if not only_theirs:
        return reading
    words = [word if word in theirs else _corrected(word, only_theirs) for word in mine]
    text = f" {' '.join(words)} "
    squeezed = text.replace(" ", "")
    for word in only_theirs:
        for phrase in _long_forms(word, words, squeezed, word in other.tokens.names):
            if f" {phrase} " not in f" {' '.join(theirs)} ":
                text = text.replace(f" {phrase} ", f" {word} ")
    mended = tuple(text.split())
    return reading if mended == mine else read_tokens(reading.tokens._replace(words=mended))


def _long_forms(word: str, words: list[str], squeezed: str, is_name: bool) -> list[str]:
    """Runs of words that mean `word`: "wi fi", "high blood pressure" or "annual percentage rate"."""
    # A name's phrases describe it: "the capital of France" is not a way to spell Paris.
    forms = [] if term(word).kind == "name" else [p for p in term(word).phrases if term(word).root not in p]
    if word == "1":
        forms.append("one")
    if word.replace("-", "") in squeezed and word[0].isalpha():
        pairs = zip(words, words[1:], strict=False)
        forms += [f"{a} {b}" for a, b in pairs if word in (a + b, f"{a}-{b}") and a not in english().grammar]
    if is_name and 3 <= len(word) <= 5:
        start = "".join(other[0] for other in words).find(word)
        run = words[start : start + len(word)] if start >= 0 else []
        forms += [" ".join(run)] if run and english().grammar.isdisjoint((run[0], run[-1])) else []
    return forms


def _corrected(word: str, candidates: list[str]) -> str:
    if _is_known(word):
        return word
    return next((meant for meant in candidates if is_typo(word, meant)), word)


@lru_cache(maxsize=8192)
def _is_known(word: str) -> bool:
    return len(word) < 3 or not word.isalpha() or bool(base_forms(word)) or word in english().listed


def is_typo(written: str, meant: str) -> bool:
    """One slip of the kinds that fingers make. Other small edits tell names apart: "numba", "preact"."""
    if not meant.isalpha() or OSA.distance(written, meant, score_cutoff=1) > 1:
        return False
    if len(written) < 4 and meant not in english().grammar:
        return False
    swapped = sorted(written) == sorted(meant)
    if not _is_known(meant) and not _is_known(meant.removesuffix("s")):
        return (swapped or _undoubled(written) == _undoubled(meant)) and len(meant) >= 6
    if swapped or _undoubled(written) == _undoubled(meant):
        return len(meant) >= 4 or meant in english().grammar
    place = next((i for i, (a, b) in enumerate(zip(written, meant, strict=False)) if a != b), None)
    if len(written) < len(meant):
        return (place != 0 and len(meant) >= (5 if place else 7)) or meant in english().grammar
    if not place or len(meant) < 6:
        return False
    slip = written[place] + meant[place]
    is_near = (
        slip in _KEYBOARD or slip[::-1] in _KEYBOARD or set(slip) <= set("aeiouy") or set(slip) <= set("csz")
    )
    return len(written) > len(meant) or (is_near and place < len(meant) - 1)


def _undoubled(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)
