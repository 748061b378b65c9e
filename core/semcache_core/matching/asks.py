"""What kind of thing a question asks for, and what is left of it without the asking.

The text here is tokens joined by spaces, with a space before them and a clause break after.
"""

import re
from functools import cache

from semcache_core.matching.english import english

YES_OR_NO = frozenset({"whether", "can", "should", "must"})
OPEN = frozenset({"what", "statement"})
"""Kinds that leave it to a noun to say what is wanted: "what is the price", "opening hours"."""

_AUX = "(?:is|are|am|was|were|do|does|did|has|have|had|will|would|can|could|should|may|must|shall)"
_ME = "(?:i|we|you|one|someone|people)"
_WH = "(?:how|what|why|when|where|who|which|if|whether)"
_CLAUSE = "(?:(?<=^ )|(?<= , ))"
_OPENS = f"(?:{_CLAUSE}|(?<= and )|(?<= but )|(?<= so ))"
_ENDS = "(?= ,)"
_TELL = "(?:tell (?:me|us)|explain(?: to me)?|show me|let me know|describe|clarify|remind me|teach me)"
_WAY = "(?:ways?|steps|process|procedure|instructions|tips|guide|tutorial|command|methods?|approach|advice)"
_THE_BEST = "(?:(?:the|a|some|your) )?(?:(?:best|right|proper|correct|good|recommended) )?"
_WISHES = "(?:want|need|would like|would love|wanted|wish|am trying|am looking)"

_LEAD_INS = (
    f"(?:(?:can|could|would|will) (?:you|someone|anyone|somebody)|i {_WISHES} you to) "
    f"(?:{_TELL}|help me understand|(?=give|list|recommend|suggest|help|walk|provide|define|name|compare))",
    "would you (?:mind (?:telling me|explaining)|be (?:so kind as|kind enough|able) to (?:tell me|explain))",
    f"i (?:was hoping|hope) you (?:can|could) {_TELL}",
    "(?:do you|does anyone|would you|do you happen to) know",
    f"(?:i|we) {_WISHES} to (?:know|understand|find out|ask|learn(?= {_WH}))",
    f"(?:i (?:was|am) )?(?:wondering|curious)|i wonder|help me understand|{_TELL}",
    f"(?:any ideas?|i do not (?:know|understand)|(?:i am )?not sure)(?= {_WH})",
    f"(?:can|could|may) i (?:ask|know)(?= {_WH})",
)
_LEAD_IN = re.compile(f"{_OPENS}(?:{'|'.join(_LEAD_INS)})(?: about)?(?: |(?<= ))")

# The first pattern that fits at a place wins. What it matches is taken out of the question.
_KINDS = (
    ("why", f"why|how come|(?:what (?:is|are) |{_CLAUSE})(?:the )?reasons? (?:for|that|behind|why)"),
    ("why", "what (?:is|are|was|were|could be) the (?:cause|reason)s?(?= (?:of|,|i|my|the) )"),
    ("why", f"what (?:(?:is |could be )?causing|(?:can )?cause[sd]?)|{_CLAUSE}causes of"),
    ("why", "what (?:makes|is making|leads to|led to|triggers)"),
    ("what if", "what (?:(?:will|would) happen|happens|occurs|becomes)(?= (?:if|when|to|of|,) )"),
    ("what if", f"what(?= if )|(?:what (?:is|are) the |{_CLAUSE})consequences? of"),
    ("how long", "how long(?: (?:does|will|would) it take)?(?: (?:until|before))?|how much time"),
    ("how much", "how much"),
    ("how many", "how many"),
    ("how to", f"how (?:do|can|could|should|would|might|does) {_ME}(?: go about)?"),
    ("how to", "how to|how (?:i|we) (?:can|do)|what to do|what now|walk me through"),
    ("how to", "what (?:do|can|should|must) (?:i|we) (?:(?:need|have) to )?do(?: about)?"),
    ("how to", f"(?:what (?:is|are) |{_CLAUSE}|give me ){_THE_BEST}{_WAY} (?:to|for|of|on)|ways? to"),
    ("how to", "what steps (?:(?:do|should) i take|are needed)|what command|what is involved in"),
    ("how to", f"how{_ENDS}"),
    ("any way", "is there (?:a|any|some) way (?:to|i can|for me to)"),
    ("where to", "where (?:(?:do|can|should) (?:i|we|you)|to)"),
    ("how", "how"),
    ("where", f"{_OPENS}where|where(?= {_AUX} | ,)"),
    ("when", f"when(?= {_AUX} | to | ,| and wh)|{_CLAUSE}when(?! [^,]*(?:, [^,]|{_WH} |{_AUX} {_ME} ))"),
    ("who", f"(?:{_OPENS}|(?<= by )|(?<= to )|(?<= with )|(?<= for ))whom?|whom?{_ENDS}"),
    ("who", "who(?= (?:is|was|are|were) the )"),
    ("what", "(?<= and )(?:what|which)|what(?=[^,]* and (?:how|why|when|where|who) )"),
    ("can", f"{_OPENS}(?:(?:can|could|may)(?! not)|is it possible(?: to)?|(?:am i|are {_ME}) able to)"),
    ("should", f"{_CLAUSE}(?:should|shall)"),
    ("must", f"{_CLAUSE}(?:must|(?:do|will) {_ME} (?:have to|need(?: to)?))"),
    ("whether", f"{_CLAUSE}(?={_AUX} (?!not ))"),
)
_ASK = re.compile("(?<= )(?:" + "|".join(f"({pattern})" for _, pattern in _KINDS) + r")(?:(?<= )|(?= ))")
_WISH = re.compile(f"{_OPENS}(?:(?:(?:i|we) )?{_WISHES} to|(?:i need )?help(?: me)?(?: to| with)?) ")
_WHAT = re.compile(f"(?<= )(?:what|which) |{_CLAUSE}(?:define|list|name|give me|show) ")
_INSTRUCTIONS = re.compile("(?<= )(?:steps|instructions|tutorial|guide|tips) (?=, $)")
_ASKS_IF = re.compile("(?:if|whether) (?:(i|we|you) (can|should|must) )?")


@cache
def _courtesy() -> re.Pattern[str]:
    """Each is dropped only where it cannot be the subject, as it is in "who sang hello"."""
    tables = english()
    opener, aside, grammar = (
        "|".join(sorted(items, key=len, reverse=True))
        for items in (tables.openers, tables.asides, tables.grammar)
    )
    openers = f"(?:(?:{opener}|{aside}) ){{1,5}}(?=(?:,|{grammar}|tell|explain) )(?!(?:with|me|to|of) )"
    not_named = "".join(f"(?<! {word} )" for word in ("a", "the", "to", "for", "of", "word", "say"))
    anywhere = rf"(?:{aside}) (?!means? |\d|cause )|(?:thanks|thank you|thx) (?=, $)"
    return re.compile(f"(?<= )(?:{_CLAUSE}{openers}|{not_named}(?:{anywhere}))")


def without_courtesies(text: str) -> str:
    # Whole clauses go first, or "thanks in advance" would lose only its first word.
    return _without_chatter(_courtesy().sub("", _without_chatter(text)))


def _without_chatter(text: str) -> str:
    clauses = [clause.split() for clause in text.split(" , ")]
    kept = [clause for clause in clauses if clause and not _is_chatter(clause)]
    return " " + "".join(" ".join(clause) + " , " for clause in kept or clauses[:1])


def _is_chatter(clause: list[str]) -> bool:
    tables = english()
    said = set(clause) - tables.grammar
    others = said - tables.chatter
    if others == said or not others <= tables.chatter_company or ("not" in said and "mind" not in said):
        return False
    return not re.search(rf"\b{_WH}\b(?<!if)|^(?:is|does) ", " ".join(clause))


def split_ask(text: str) -> tuple[frozenset[str], str]:
    """The kinds of thing asked for, and the rest of the text."""
    kinds: set[str] = set()

    def take(found: re.Match[str]) -> str:
        kinds.add(_KINDS[(found.lastindex or 1) - 1][0])
        return ""

    lead_in = _LEAD_IN.search(text)
    if lead_in:
        before, after = text[: lead_in.start()], text[lead_in.end() :].removeprefix(", ") or ", "
        if asks_if := _ASKS_IF.match(after):
            kinds.add(asks_if[2] or "whether")
            after = f"{asks_if[1] or ''} {after[asks_if.end() :]}".lstrip()
        text = before + after
    text, wishes = _WISH.subn("", _ASK.sub(take, text))
    if kinds - YES_OR_NO and " and " not in text and " or " not in text and text.count(",") == 1:
        kinds -= YES_OR_NO
    text, whats = _WHAT.subn("", text)
    if not kinds and not whats:
        text, instructions = _INSTRUCTIONS.subn("", text)
        wishes += instructions
    if not kinds:
        kinds.add("what" if lead_in or whats else "how to" if wishes else "statement")
    return frozenset(kinds), text
