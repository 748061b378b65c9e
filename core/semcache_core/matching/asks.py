"""What kind of thing a question asks for, and what is left of it without the asking."""

import re
from functools import cache

from semcache_core.matching.english import english

YES_OR_NO = frozenset({"whether", "can", "should", "must"})
OPEN = frozenset({"what", "statement"})
"""Kinds that leave it to a noun to say what is wanted: "what is the price", "opening hours"."""

_AUX = "(?:is|are|am|was|were|do|does|did|has|have|had|will|would|can|could|should|may|must|shall)"
_ME = "(?:i|we|you|one|someone|people)"
_OPENS = "(?:(?<=^ )|(?<= , )|(?<= and )|(?<= but )|(?<= so ))"
_CLAUSE = "(?:(?<=^ )|(?<= , ))"
_ENDS = "(?= ,| $)"
_TELL = "(?:tell (?:me|us)|explain(?: to me)?|show me|let me know|describe|clarify|remind me|teach me|say)"
_WH = "(?:how|what|why|when|where|who|which|if|whether)"
_WAY = "(?:ways?|steps|process|procedure|instructions|tips|guide|tutorial|directions|command)"
_THE_BEST = "(?:(?:the|a|some|your) )?(?:(?:best|right|proper|correct|good|recommended) )?"

_LEAD_IN = re.compile(
    rf"{_OPENS}(?:(?:(?:can|could|would|will) (?:you|someone|anyone|somebody) |"
    rf"i (?:want|need|would like) you to )(?:{_TELL}|help me understand|(?=give|list|recommend|suggest|help|walk|"
    rf"provide|define|name|compare|summar))|(?:do you|does anyone|would you|do you happen to) know|"
    rf"(?:i|we) (?:want|need|would like|would love|wanted|am trying) to (?:know|understand|find out|ask|learn(?= {_WH}))|"
    rf"(?:i (?:was|am) )?(?:wondering|curious)|i wonder|any ideas?(?= {_WH})|help me understand|{_TELL}(?<!say)|"
    rf"i (?:do not (?:know|understand)|am not sure)(?= {_WH}))(?: about)?(?: |(?<= ))"
)

# The first pattern that fits at a place wins. What it matches is taken out of the question.
_KINDS = (
    ("why", f"why|how come|(?:(?:what (?:is|are) )?(?:the )?{_OPENS}?reasons?) (?:for|that|behind|why)"),
    (
        "why",
        "what (?:is |are |was |were |could be |can )?(?:causing|cause(?:s|d)?|the (?:cause|reason)s?(?= of| ,| $| i| my))",
    ),
    ("why", f"what (?:makes|is making|leads to|led to|triggers)|{_CLAUSE}causes of"),
    (
        "what if",
        "what (?:(?:will|would) happen|happens|occurs|becomes)(?= (?:if|when|to|of|,) )|what(?= if )",
    ),
    ("what if", "what (?:is|are) the consequences? of"),
    ("how long", "how long|how much time"),
    ("how much", "how (?:much|many)"),
    (
        "how to",
        f"how (?:(?:do|can|could|should|would|might|does) {_ME}(?: go about)?|to|(?:i|we) (?:can|do))",
    ),
    (
        "how to",
        "what (?:do|can|should|must) (?:i|we) (?:(?:need|have) to )?do(?: about)?|what to do|what now",
    ),
    ("how to", f"(?:what (?:is|are) |{_CLAUSE}|give me ){_THE_BEST}{_WAY} (?:to|for|of|on)|ways? to"),
    ("how to", f"what steps (?:do|should) i take|(?:steps|instructions|tutorial|how){_ENDS}|walk me through"),
    ("any way", "is there (?:a|any|some) way (?:to|i can|for me to)"),
    ("where to", "where (?:(?:do|can|should) (?:i|we|you)|to)"),
    ("how", "how"),
    ("where", f"{_OPENS}where|where(?= {_AUX}| ,| $)"),
    (
        "when",
        f"when(?= {_AUX} | to | ,| $| and wh)|{_CLAUSE}when(?! [^,]*(?:, [^,]|{_WH}|{_AUX} (?:i|we|you) ))",
    ),
    ("who", f"{_OPENS}whom?|(?:(?<= by )|(?<= to )|(?<= with )|(?<= for ))whom?|whom?{_ENDS}"),
    ("what", "(?<= and )(?:what|which)|what(?=[^,]* and (?:how|why|when|where|who) )"),
    ("can", f"{_OPENS}(?:(?:can|could|may)(?! not)|is it possible(?: to)?|(?:am i|are we|are you) able to)"),
    ("should", f"{_CLAUSE}(?:should|shall)"),
    ("must", f"{_CLAUSE}(?:must|(?:do|will) {_ME} (?:have|need) to)"),
    ("whether", f"{_CLAUSE}(?={_AUX} (?!not ))"),
)
_ASK = re.compile("(?<= )(?:" + "|".join(f"({pattern})" for _, pattern in _KINDS) + r")(?:(?<= )|(?= ))")
_WISH = re.compile(
    rf"{_OPENS}(?:(?:(?:i|we) )?(?:want|need|would like|wish|am trying|am looking) to|(?:i need )?help(?: me)?(?: to| with)?) "
)
_WHAT = re.compile(rf"(?<= )(?:what|which) |{_CLAUSE}(?:define|list|name|give me|show) ")
_ASKS_IF = re.compile(r"(?:if|whether) (?:(?:i|we|you) (can|should|must) )?")


@cache
def _courtesy() -> re.Pattern[str]:
    """Each is dropped only where it cannot be the subject, as it is in "who sang hello"."""
    tables = english()
    courtesies, asides, grammar = (
        "|".join(sorted(items, key=len, reverse=True))
        for items in (tables.courtesies, tables.asides, tables.grammar)
    )
    not_named = "".join(f"(?<! {word} )" for word in ("a", "the", "to", "for", "of", "word", "say"))
    return re.compile(
        f"(?<= )(?:{_CLAUSE}(?:(?:{courtesies}|{asides}) )+(?=(?:,|{grammar}|tell|explain) )(?!(?:with|me|to|of) )"
        f"|{not_named}(?:(?:{asides}) (?!means? |\\d|cause )|(?:thanks|thank you|thx) (?=, $)))"
    )


def without_courtesies(text: str) -> str:
    """Takes and gives tokens joined by spaces, with a space before them and a clause break after."""
    return re.sub(
        "(?<= , )(?:, )+|^ (?:, )+", lambda found: " " * (found[0][0] == " "), _courtesy().sub("", text)
    )


def split_ask(text: str) -> tuple[frozenset[str], str]:
    """The kinds of thing asked for, and the rest of the text."""
    kinds: set[str] = set()

    def take(found: re.Match[str]) -> str:
        kinds.add(_KINDS[(found.lastindex or 1) - 1][0])
        return ""

    lead_in = _LEAD_IN.search(text)
    if lead_in:
        asks_if = _ASKS_IF.match(text, lead_in.end())
        kinds.update([asks_if[1] or "whether"] if asks_if else [])
        text = text[: lead_in.start()] + text[(asks_if or lead_in).end() :]
    text, wishes = _WISH.subn("", _ASK.sub(take, text))
    if kinds - YES_OR_NO and " and " not in text and " or " not in text and text.count(",") == 1:
        kinds -= YES_OR_NO
    text, whats = _WHAT.subn("", text)
    if not kinds:
        kinds.add("what" if lead_in or whats else "how to" if wishes else "statement")
    return frozenset(kinds), text
