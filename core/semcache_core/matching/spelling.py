"""Mends one question's typos, split words and abbreviations by the other's spelling."""

import re
from functools import lru_cache
from itertools import pairwise

from rapidfuzz.distance import OSA

from semcache_core.matching.english import english
from semcache_core.matching.reading import Reading, read_tokens
from semcache_core.matching.terms import term
from semcache_core.models.lexicon import base_forms, is_rare_word

_JOINT = re.compile(r"(?<=[a-z])(?:-(?=\d)|\.(?=js$))")  # "W-2", "Node.js"
_KEYBOARD = "qwertyuiop asdfghjkl zxcvbnm"


def respelled(reading: Reading, other: Reading) -> Reading:
    mine, theirs = reading.tokens.words, other.tokens.words
    only_theirs = [word for word in theirs if word not in mine]
    if not only_theirs:
        return reading
    slips = english().slips if abs(len(mine) - len(theirs)) <= 1 else {}
    words = [word if word in theirs else _corrected(word, only_theirs, slips) for word in mine]
    text = f" {' '.join(words)} "
    squeezed = text.replace(" ", "")
    for word in only_theirs:
        for phrase in _long_forms(word, words, squeezed, word in other.tokens.names):
            if f" {phrase} " in text and f" {phrase} " not in f" {' '.join(theirs)} ":
                text = text.replace(f" {phrase} ", f" {word} ")
    mended = tuple(text.split())
    return reading if mended == mine else read_tokens(reading.tokens._replace(words=mended))


def _long_forms(word: str, words: list[str], squeezed: str, is_name: bool) -> list[str]:
    """Runs of words that mean `word`: "wi fi", "high blood pressure" or "annual percentage rate"."""
    forms = list(term(word).phrases)
    if word == "1":
        forms.append("one")
    if word.replace("-", "") in squeezed and word[0].isalpha():
        pairs = pairwise(words)
        forms += [f"{a} {b}" for a, b in pairs if word in (a + b, f"{a}-{b}") and a not in english().grammar]
    if is_name and 3 <= len(word) <= 5:
        start = "".join(other[0] for other in words).find(word)
        run = words[start : start + len(word)] if start >= 0 else []
        forms += [" ".join(run)] if run and english().grammar.isdisjoint((run[0], run[-1])) else []
    return forms


def _corrected(word: str, candidates: list[str], slips: dict[str, str]) -> str:
    if slips.get(word) in candidates:
        return slips[word]
    if not word.isalpha() and (joined := _JOINT.sub("", word)) in candidates:
        return joined
    if _is_known(word):
        return word
    meant = next((meant for meant in candidates if _is_typo(word, meant)), None)
    return word if meant is None or is_rare_word(word) else meant


@lru_cache(maxsize=8192)
def _is_known(word: str) -> bool:
    return len(word) < 3 or not word.isalpha() or bool(base_forms(word)) or word in english().listed


def _is_typo(written: str, meant: str) -> bool:
    """A slip of the kinds that fingers and ears make. Other small edits tell names apart: "preact"."""
    distance = OSA.distance(written, meant, score_cutoff=3)
    if distance > 3 or not meant.isalpha() or (len(written) < 4 and meant not in english().grammar):
        return False
    if written.endswith("r") and meant == written[:-1] + "er":  # Names are made so: "Flickr".
        return False
    is_plain_slip = distance == 1 and (
        sorted(written) == sorted(meant) or _undoubled(written) == _undoubled(meant)
    )
    if not _is_known(meant):
        return is_plain_slip and len(meant) >= 6
    sounds_alike = len(meant) >= 7 and written[-1] == meant[-1] and _sound(written) == _sound(meant)
    return is_plain_slip or sounds_alike or (distance == 1 and _is_wrong_key(written, meant))


def _is_wrong_key(written: str, meant: str) -> bool:
    """One letter dropped, added or mistyped, and not at an edge of the word, where it would make a name."""
    place = next((i for i, (a, b) in enumerate(zip(written, meant, strict=False)) if a != b), None)
    if len(written) < len(meant):
        return (place != 0 and len(meant) >= (5 if place else 7)) or meant in english().grammar
    if not place or len(meant) < 6:
        return False
    slip = written[place] + meant[place]
    is_near = slip in _KEYBOARD or slip[::-1] in _KEYBOARD or set(slip) <= set("aeiouy")
    return len(written) > len(meant) or (is_near and place < len(meant) - 1)


def _undoubled(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)


def _sound(word: str) -> str:
    hard = re.sub("c(?=[eiy])|z", "s", word.replace("ph", "f")).replace("c", "k")
    return hard[0] + re.sub("[aeiouy]", "", _undoubled(hard)[1:])
