"""Whether a text is in English, the one language that the default models and the guards read."""

import re
from functools import lru_cache

from semcache_core.models.lexicon import base_forms, look_up

_WORD = re.compile(r"[^\W\d_]{2,}")
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00aa-\u024f\uff21-\uff5a]")
_ENGLISH = re.compile(
    "the|and|whats?|how|why|when|where|who|which|does|did|can|could|should|would|my|your?|with|from|this|"
    "that|it|not|there|have|about|please"
)
# The commonest words of other languages in Latin script, leaving out those that English shares.
_FOREIGN = re.compile(
    "ich|wie|ist|und|der|das|nicht|meine?[nmr]?|eine?[nmr]?|kann|wo|wann|warum|mit|für|von|zu|auf|"
    "je|est|les|une|mon|mes|pas|quel(?:le)?s?|où|pourquoi|avec|pour|dans|du|le|et|"
    "que|qué|como|cómo|cuál|dónde|puedo|mi|una|por|para|el|es|del|"
    "não|meu|minha|posso|uma|onde|qual|il|mio|mia|che|della|di|"
    "ik|hoe|het|een|mijn|niet|jag|hur|och|hvordan|jeg|jak|nie|czy|się|bir|nasıl|saya|apa|bagaimana"
)


@lru_cache(maxsize=4096)
def is_english(text: str) -> bool:
    """A text that slips through is still safe: the guards make every unknown word match exactly."""
    if not text.isascii() and _OTHER_SCRIPT.search(text):
        return False
    words = _WORD.findall(text.lower())
    english = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
    foreign = sum(bool(_FOREIGN.fullmatch(word)) for word in words)
    if english:
        return foreign <= english + 1
    unknown = sum(not _is_common(word) for word in words)
    return unknown <= (0.3 if foreign else 0.7) * len(words) or len(words) == 1


@lru_cache(maxsize=20_000)
def _is_common(word: str) -> bool:
    entries = filter(None, map(look_up, base_forms(word)))
    # Short dictionary words are mostly abbreviations, and other languages' grammar words.
    return any(entry.rarity <= 4 or (entry.parts and len(word) > 3) for entry in entries)
