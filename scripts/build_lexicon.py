"""Builds the shipped English lexicon from WordNet 3.0, SCOWL and the default embedder's vocabulary.

    apt-get install wordnet-base wamerican-huge
    python scripts/build_lexicon.py [WORDNET_FOLDER [WORD_LIST]]

Each line of the lexicon is a word, then the fields of `semcache_core.models.lexicon.Word`.
"""

import gzip
import json
import math
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from semcache_core.models.files import EMBEDDER, ModelFiles
from semcache_core.models.lexicon import LEXICON_FILE, RARE_WORDS_FILE, RAREST, base_forms

PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
PEOPLE = "18"  # WordNet's noun.person
SENSES_KEPT = 5
MAIN_SENSE_SHARE = 0.2


@dataclass
class Synset:
    topic: str
    words: list[str]
    links: list[tuple[str, str, int, int]]
    """Symbol, target synset, and the numbers of the words at each end (0 for all)."""


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.synsets: dict[str, Synset] = {}
        self.senses: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self.irregular: dict[str, set[str]] = defaultdict(set)
        self.counts: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for part, name in PARTS.items():
            for fields in rows(folder / f"data.{name}"):
                self.synsets[part + fields[0]] = parse_synset(fields)
            for fields in rows(folder / f"index.{name}"):
                self.senses[fields[0]][part] = [part + offset for offset in fields[-int(fields[2]) :]]
            for form, *bases in rows(folder / f"{name}.exc"):
                self.irregular[form].update(bases)
        for key, number, count in rows(folder / "cntlist.rev"):
            word, _, code = key.partition("%")
            self.counts[word, "nvara"[int(code[0]) - 1]][int(number) - 1] += int(count)
        self.ids = {key: np.base_repr(number, 36) for number, key in enumerate(self.synsets)}

    def parts(self, word: str) -> str:
        """Parts of speech, commonest first."""
        return "".join(sorted(self.senses[word], key=lambda part: -self.counts[word, part].total()))

    def main_senses(self, word: str) -> list[str]:
        main = []
        for part in self.parts(word):
            counts = self.counts[word, part]
            often = max(2, MAIN_SENSE_SHARE * counts.total())
            main += [s for rank, s in enumerate(self.senses[word][part]) if not rank or counts[rank] >= often]
        return main

    def linked_synsets(self, senses: list[str], *symbols: str) -> list[str]:
        return [link[1] for sense in senses for link in self.synsets[sense].links if link[0] in symbols]

    def linked_words(self, word: str | None, senses: list[str], *symbols: str) -> set[str]:
        found = set()
        for synset in map(self.synsets.__getitem__, senses):
            for symbol, target, source, number in synset.links:
                if symbol in symbols and (not source or word in (None, synset.words[source - 1].lower())):
                    found.add(self.synsets[target].words[max(number - 1, 0)].lower())
        return {other for other in found if other.isalpha() and other != word}

    def fields(self, word: str) -> list[str]:
        main = self.main_senses(word)
        kept = [sense for senses in self.senses[word].values() for sense in senses[:SENSES_KEPT]]
        is_name = bool(kept) and not any(word in self.synsets[sense].words for sense in kept)
        is_person = bool(main) and self.synsets[main[0]].topic == PEOPLE
        sort = "name" if is_name else "person" * is_person
        opposites = self.linked_words(word, kept, "!")
        opposites |= self.linked_words(None, [*main, *self.linked_synsets(main, "&")], "!") - {word}
        first = self.synsets[main[0]].words if main else []
        lists = [
            self.irregular.get(word, set()),
            {self.ids[sense] for sense in main},
            {self.ids[sense] for sense in kept if sense not in main and len(self.synsets[sense].words) > 1},
            {self.ids[sense] for sense in self.linked_synsets(main, "@", "&", "$")},
            self.linked_words(word, kept, "+", "\\", "<", "="),
            opposites,
            {phrase.lower() for phrase in first if re.fullmatch(r"[A-Za-z]+(_[A-Za-z]+){1,3}", phrase)},
        ]
        return [self.parts(word), sort, *(" ".join(sorted(items)) for items in lists)]


def rows(file: Path) -> list[list[str]]:
    lines = file.read_text().splitlines()
    return [line.partition("|")[0].split() for line in lines if not line.startswith(" ")]


def parse_synset(fields: list[str]) -> Synset:
    end = 4 + 2 * int(fields[3], 16)
    starts = range(end + 1, end + 1 + 4 * int(fields[end]), 4)
    links = [
        (symbol, part.replace("s", "a") + offset, int(ends[:2], 16), int(ends[2:], 16))
        for symbol, offset, part, ends in (fields[start : start + 4] for start in starts)
    ]
    return Synset(fields[1], [word.partition("(")[0] for word in fields[4:end:2]], links)


def rarities() -> dict[str, int]:
    """The embedder's vocabulary is in order of frequency."""
    vocabulary = json.loads(ModelFiles.of(EMBEDDER).get("tokenizer.json").read_bytes())["model"]["vocab"]
    words = [word for word in sorted(vocabulary, key=vocabulary.get) if re.fullmatch("[a-z]{2,}", word)]
    return {word: min(RAREST - 1, int(math.log2(1 + rank / 60))) for rank, word in enumerate(words)}


def write_rare_words(word_list: Path) -> None:
    listed = {
        word for word in word_list.read_text("utf-8").lower().split() if re.fullmatch("[a-z]{3,}", word)
    }
    rare = sorted(word for word in listed if not base_forms(word))
    RARE_WORDS_FILE.write_bytes(gzip.compress("\n".join(["", *rare, ""]).encode(), mtime=0))


def main(
    folder: str = "/usr/share/wordnet", word_list: str = "/usr/share/dict/american-english-huge"
) -> None:
    wordnet, rarity = WordNet(Path(folder)), rarities()
    words = sorted(w for w in {*wordnet.senses, *wordnet.irregular, *rarity} if re.fullmatch("[a-z]{2,}", w))
    lines = ["\t".join([word, str(rarity.get(word, RAREST)), *wordnet.fields(word)]) for word in words]
    LEXICON_FILE.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    write_rare_words(Path(word_list))
    print(f"{len(lines)} words, {LEXICON_FILE.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
