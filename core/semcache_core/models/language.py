"""Whether a text is in English, the one language that the default models and the guards read."""

import re
from functools import lru_cache

from semcache_core.models.lexicon import base_forms, look_up

_WORD = re.compile(r"[^\W\d_]{2,}")
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f\uff21-\uff5a]")
# Only words that neighbouring languages do not share: "in", "is", "was", "to" and "do" prove nothing.
_ENGLISH = frozenset(
    ["the", "and", "what", "whats", "how", "why", "when", "where", "who", "which", "does", "did", "can", "could", "should", "would", "are", "my", "you", "your", "with", "from", "this", "that", "it", "not", "there", "have", "has", "about", "please"]
)


@lru_cache(maxsize=4096)
def is_english(text: str) -> bool:
    """True when English grammar words outweigh unknown words, or most words are English ones."""
    if not text.isascii() and _OTHER_SCRIPT.search(text):
        return False
    words = _WORD.findall(text.lower())
    grammar = sum(word in _ENGLISH for word in words)
    unknown = sum(word not in _ENGLISH and not _is_common(word) for word in words)
    return unknown <= 3 * grammar or 2 * unknown < len(words) or len(words) == 1


@lru_cache(maxsize=20_000)
def _is_common(word: str) -> bool:
    entries = filter(None, map(look_up, base_forms(word)))
    # Short dictionary words are mostly abbreviations, and other languages' grammar words.
    return any(entry.rarity <= 4 or (entry.parts and len(word) > 3) for entry in entries)
