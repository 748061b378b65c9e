"""One question, taken apart once for every comparison that it will be in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from semcache_core.matching.asks import split_ask, without_courtesies
from semcache_core.matching.english import english, words_of
from semcache_core.matching.terms import Term, term
from semcache_core.matching.tokens import BREAK, Tokens, tokenize

ROLES = words_of("of to in into onto on at for from by with about as than and or via")
_OWNERS = {"my": "my", "our": "my", "your": "your", "a": "a", "an": "a", "the": "the"}
_TRANSPARENT = frozenset({*_OWNERS, "some", "any", "this", "that", "their", "its", "'s"})
_PARTICLES = frozenset({"on", "off", "in", "out", "up", "down", "back"})
_GOVERNING = words_of("under over near without before after during")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r" the us ", " the usa "),
        (r" (?:fails?|failed|refuses?|refused) to | no longer ", " not "),
        (r" keep ((?:\S+ ){1,3}from \w+ing) ", r" prevent \1 "),
        (r" unable to ", " can not "),
        (r" or (?:not|no(?= ,)) ", " "),
        (r" (in|list|name|me) one (?!of |, )", r" \1 1 "),
        (r" miles? (?:per|an) hour ", " mph "),
        (r" (?:the )?first of (?=(?:jan|febr)uary|march|april|june|july|august|\w+[mo]ber)(\w+) ", r" \1 1 "),
        (r" both (?=(?:\S+ ){1,3}and )", " "),
        (r" at the time of ", " during "),
        (r" (?:a|so) (?:lot|much) (?=,)", " "),
        (r" (?:every|each) time | whenever ", " when "),
        (r" (?:because of|due to) ", " for "),
        (r" (?:a )?good idea ", " advisable "),
        (r" as (\w+) as possible ", r" \1 "),
        (r" (?:are|is) (?:there )?(?:my|the) options ", " can i do "),
        (
            r" (?:what is|give me) (?:the |an? )?(?:meaning|definition|explanation) of | what is meant by ",
            " what is ",
        ),
        (r" what (?:does|do) ((?:\S+ ){1,6})mean (?=,|in )", r" what is \1"),
        (r" (?<= , )(?:meaning|definition) of |^ (?:meaning|definition) of ", " what is "),
        (r" in (?:terms|regards?) (?:of|to) | when it comes to ", " about "),
        (r" in what way ", " how "),
        (r" (?:what|who) (is|are|was|were) (?:the )?(?:names?|title) of ", r" what \1 "),
        (r"^ (?:the )?names? of ", " what "),
        (r" (?<= what )((?:is|are|was|were) .+ )(?:called|named) (?=, $)", r" \1"),
        (r" date of birth | birth ?dates? ", " birthday "),
        (r" with no ", " without "),
        (r" noon | midday ", " 12:00 "),
        (r" midnight ", " 0:00 "),
        (r" this (?=(?:week|month|year|quarter|morning|evening|weekend) )", " present "),
        (r" (the|my|a|to|is|in|of|do|i) \1 ", r" \1 "),
        (r" (hepatitis|vitamin|influenza|type|grade|class|part|series|schedule) a (?=\w+ ,)", r" \1 A "),
        (r" a (?=, |(?:is|in|and|or|for|do) )", " A "),
        (r"(?<! ,)(?<=\S) may (?!(?:i|we|you|be|have|not|a|an|the|my) )", " May "),
    )
]
_TENSES = {"was": "past", "were": "past", "did": "past", "will": "future"}
_TENSES |= dict.fromkeys(("is", "are", "am", "do", "does"), "present")
_TENSES |= dict.fromkeys(("has", "have"), "perfect")
_MODALS = {"can": "can", "could": "can", "may": "can", "should": "should", "must": "should"}


class Mention(NamedTuple):
    """A term where it stands in the question."""

    term: Term
    kind: str
    """The term's kind, unless its capital letters or its phrase say otherwise."""
    role: str
    """The preposition or conjunction that governs it."""
    owner: str
    joined: bool
    """It follows the previous term with no grammar word between."""
    place: int


def texts(mentions: Iterable[Mention], *kinds: str) -> list[str]:
    """Of the mentions of these kinds, or of all."""
    return [mention.term.text for mention in mentions if not kinds or mention.kind in kinds]


class Phrase(NamedTuple):
    term: Term
    mentions: tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    tokens: Tokens
    asks: frozenset[str]
    words: tuple[str, ...]
    """What is left without courtesies and the words that ask."""
    mentions: tuple[Mention, ...]
    phrases: tuple[Phrase, ...]
    tense: str
    modal: str


@lru_cache(maxsize=8192)
def read(question: str) -> Reading:
    return read_tokens(tokenize(question))


def read_tokens(tokens: Tokens) -> Reading:
    text = without_courtesies(f" {' '.join(tokens.words).removesuffix(' ,')} , ")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    asks, rest = split_ask(text)
    words = (*rest.removesuffix(", ").split(), BREAK)
    mentions = _mentions(words, tokens.names)
    phrases = _phrases(words, mentions)
    for phrase in phrases:
        for index in phrase.mentions if phrase.term.kind in ("light", "format") else ():
            mentions[index] = mentions[index]._replace(kind=phrase.term.kind)
    tense = next((_TENSES[word] for word in words if word in _TENSES), "")
    modal = next((_MODALS[word] for word in words if word in _MODALS), "")
    return Reading(tokens, asks, words, tuple(mentions), phrases, tense, modal)


def _mentions(words: tuple[str, ...], names: frozenset[str]) -> list[Mention]:
    grammar = english().grammar
    mentions: list[Mention] = []
    role = owner = ""
    for place, word in enumerate(words):
        is_noun = word in ("will", "can", "mine") and place and words[place - 1] in _OWNERS
        if word in _TRANSPARENT:
            owner = _OWNERS.get(word, owner)
        elif (word in grammar and not is_noun) or word == BREAK:
            role, owner = word if word in ROLES else "", ""
        else:
            found = term(word)
            kind = "name" if word in names and found.kind in ("word", "light") else found.kind
            if word == "new" and not (place and words[place - 1] in ("a", "my", "our", "your")):
                kind = "word"  # New Mexico
            role = word if word in _GOVERNING else role
            joined = bool(mentions) and mentions[-1].place == place - 1
            mentions.append(Mention(found, "date" if word == "May" else kind, role, owner, joined, place))
    return mentions


def _phrases(words: tuple[str, ...], mentions: list[Mention]) -> tuple[Phrase, ...]:
    index_at = {mention.place: index for index, mention in enumerate(mentions)}
    found = []
    for start, word in enumerate(words):
        for first in term(word).forms:
            for rest in english().phrases.get(first, ()):
                places = _places(words, start, rest)
                if covered := tuple(index_at[place] for place in places if place in index_at):
                    found.append(Phrase(term(" ".join([first, *rest])), covered))
    return tuple(sorted(found, key=lambda phrase: (phrase.mentions, phrase.term.text)))


def _places(words: tuple[str, ...], start: int, rest: list[str]) -> list[int]:
    """Where the phrase stands, if it does. A particle may come after the object: "turn the alarm off"."""
    following = words[start + 1 : start + 1 + len(rest)]
    if len(following) == len(rest) and all(w in term(f).forms for w, f in zip(rest, following, strict=True)):
        return list(range(start, start + 1 + len(rest)))
    if len(rest) == 1 and rest[0] in _PARTICLES:
        for place in range(start + 2, min(start + 6, len(words) - 1)):
            is_particle = rest[0] not in ROLES or words[place + 1] in ROLES or words[place + 1] == BREAK
            if words[place] == rest[0] and is_particle:
                return [start, place]
    return []
