"""Splits a question into lower-case words, numbers, identifiers and clause breaks."""

import re
import unicodedata
from typing import NamedTuple

from semcache_core.matching import quantities
from semcache_core.matching.english import english, words_of

BREAK = ","
_PLAIN_MARKS = str.maketrans(
    {"’": "'", "‘": "'", "´": "'", "“": '"', "”": '"', "—": " , ", "–": "-", "−": "-", "²": "^2", "³": "^3"}
)
_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
_QUOTED = re.compile(r"\"([^\"]+)\"|`([^`]+)`|(?<!\w)'(\S[^']*)'(?!\w)")
_SMILEY = re.compile(r"(?:(?<=[?.!])|(?<=thanks)|(?<=please)) ?(?:[:;]-?[)(D]|[☀-➿🌀-🫿\ufe0f]{1,6})$", re.I)
_GLUED = re.compile(r"(?<=[a-z]{2})(?:[,?!]|\.{2,})(?=[A-Za-z]+(?:\s|$))")
_WORDS = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*'?")
_CASED = re.compile(r"^-|[/_=%\\$]")
_OPERATOR = re.compile(r"[-+*/=<>^%&|×÷!~]+")
_CONTRACTIONS = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would", "s": "'s"}
_TAKES_IS = words_of("what where when who why how it that there here he she")


class Tokens(NamedTuple):
    words: tuple[str, ...]
    names: frozenset[str]
    """The words whose capital letters mark them as names."""
    quoted: frozenset[str]


def tokenize(text: str) -> Tokens:
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.translate(_PLAIN_MARKS)))
    quoted = frozenset("".join(groups) for groups in _QUOTED.findall(text))
    text = _GLUED.sub(", ", _SMILEY.sub("", text.strip())).replace("\n", " , ")
    chunks = quantities.standardise(text).split()
    is_formula = any(_OPERATOR.fullmatch(chunk) and chunk not in "-&" for chunk in chunks[:-1])
    case_tells = sum(chunk[0].islower() for chunk in chunks) > 0
    words: list[str] = []
    names: set[str] = set()
    for place, chunk in enumerate(chunks):
        core, ends_clause = _unwrapped(chunk, keep_brackets=is_formula)
        if not core and len(chunk) < 3 and chunk != BREAK and place < len(chunks) - 1:
            core = chunk  # As in "what does ? mean".
        if core == "-" and not any(len(near) == 1 or near[0].isdigit() for near in _around(chunks, place)):
            core, ends_clause = "", True
        opens_clause = not words or words[-1] == BREAK
        is_name = case_tells and core[opens_clause:] != core[opens_clause:].lower()
        found = _read(core, is_name)
        names.update(found if is_name else ())
        words += found
        if ends_clause and words and words[-1] != BREAK:
            words.append(BREAK)
    return Tokens(tuple(quantities.in_digits(words)), frozenset(names), quoted)


def _around(chunks: list[str], place: int) -> list[str]:
    return chunks[max(place - 1, 0) : place] + chunks[place + 1 : place + 2]


def _unwrapped(chunk: str, *, keep_brackets: bool) -> tuple[str, bool]:
    """The chunk without the sentence's own punctuation, and whether that ended a clause."""
    if chunk.isalpha():
        return chunk, False
    core = chunk.lstrip("\"'`¿¡").rstrip("\"'`?!.,;:…")
    if not keep_brackets and not any(bracket in core[1:-1] for bracket in "()[]"):
        core = core.removeprefix("(").removesuffix(")").rstrip("?!.,") if len(core) > 2 else core
    after = chunk[chunk.find(core) + len(core) :]
    if after.startswith("!") and (core[-1:].isdigit() or len(core) == 1):  # A factorial.
        core += "!" * (len(after) - len(after.lstrip("!")))
    abbreviated = after == "." and ("." in core or core.lower() in ("vs", "mt", "mr", "mrs", "dr", "st"))
    return core, bool(after.strip("\"'`")) and not abbreviated


def _read(core: str, is_name: bool) -> list[str]:
    tables, lower = english(), core.lower()
    if core == "US":
        return ["usa"]
    if is_name and core.isupper() and core not in ("I", "OK") and (lower in tables.grammar or len(core) == 1):
        return [core if lower in tables.grammar else lower]  # "IT", "vitamin A"
    if lower in tables.spellings:
        return tables.spellings[lower].split()
    if not _WORDS.fullmatch(core):
        return [core if _CASED.search(core) else lower.removesuffix("'s")] if core else []
    return [word for part in lower.rstrip("'").split("-") for word in _uncontracted(part)]


def _uncontracted(word: str) -> list[str]:
    stem, _, ending = word.rpartition("'")
    if word.endswith("n't"):
        return [word[:-3], "not"]
    if stem and ending in _CONTRACTIONS:
        return [stem, "is" if ending == "s" and stem in _TAKES_IS else _CONTRACTIONS[ending]]
    return [word.replace("'", "")]
