"""Which stored answers say the same thing. Only digests are kept."""

from collections.abc import Sequence
from itertools import islice

from xxhash import xxh3_64_intdigest

from semcache_core.entry import Entry, Neighbour

_MOST_LINKS = 20_000
_PROSE_WORDS = 4


def digest(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"), seed)


def is_prose(entry: Entry) -> bool:
    """Whether two right answers would probably be worded differently."""
    if entry.structured or entry.text.lstrip().startswith(("{", "[", "```json")):
        return False
    return len(entry.text.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS


class Answers:
    """An answer is known by the digest of its text, unless a judge linked its entry to another answer.

    A link is reached only through a live entry with the very text that was judged, so an entry that is
    invalidated, evicted or rewritten stops counting at once.
    """

    def __init__(self) -> None:
        self.links: dict[int, int] = {}

    def of(self, neighbours: Sequence[Neighbour]) -> list[int]:
        own = [digest(n.entry.text) for n in neighbours]
        if not self.links:
            return own
        return [self.links.get(digest(n.entry.id, d), d) for n, d in zip(neighbours, own, strict=True)]

    def link(self, entry_id: str, text: str, answer: int | None) -> None:
        """Records that the entry gives this answer or, with None, an answer of its own."""
        own = digest(text)
        key = digest(entry_id, own)
        self.links.pop(key, None)
        if answer not in (None, own):
            self.links[key] = answer
            self._trim()

    def merge(self, links: dict[int, int]) -> None:
        self.links = links | self.links
        self._trim()

    def _trim(self) -> None:
        for key in list(islice(self.links, max(0, len(self.links) - _MOST_LINKS))):
            del self.links[key]
