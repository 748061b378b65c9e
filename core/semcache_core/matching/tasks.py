"""Recognises requests whose reply depends on the exact wording, or is meant to be new each time."""

import re
from functools import lru_cache

_REWORDS = (
    r"translate|transliterate|proof-?read|re-?write|re-?phrase|re-?word|paraphrase|copy-?edit|spell-?check|"
    r"punctuate|capitali[sz]e|uppercase|lowercase|tokeni[sz]e|anonymi[sz]e|redact|transcribe"
)
_HANDLES = (
    r"correct|fix|edit|improve|polish|shorten|simplify|expand|summari[sz]e|repeat|echo|reverse|encode|decode|"
    r"encrypt|hash|format|reformat|convert|complete|continue|finish|sort|alphabeti[sz]e|parse|make|turn|put|tag"
)
_TEXT = r"(?:text|sentences?|phrases?|paragraphs?|passage|wording|words?|string|input|message|draft|essay)"
_MECHANICS = r"(?:grammar|grammatical|spelling|punctuation|typos?)"
_PIECES = r"(?:words|letters|characters|vowels|consonants|syllables|sentences|tokens|commas|\w'?s)"
_COMMAND = (
    r"(?:^|[.!?:,\n]|\b(?:please|pls|kindly|you|you to|me|and|then|now|just|only|always|must|should|will|is to) )"
    r"[ *#-]{0,4}"
)

_WORDING_QUESTION = re.compile(
    rf"{_COMMAND}(?:{_REWORDS}|spell|pronounce|conjugate|unscramble|extract|repeat after|say)\b"
    rf"|{_COMMAND}(?:{_HANDLES})\b(?:[^.?!:\n]{{0,60}}:| (?:this|these|that|the following|the {_TEXT}|my {_TEXT})\b| ['\"])"
    rf"|{_COMMAND}(?:correct|fix|check|find|improve) (?:\w+ ){{0,2}}{_MECHANICS}"
    rf"|\b(?:how many|count(?: the| all)?|number of) {_PIECES} (?:(?:are|is) (?:there )?)?(?:in|does|do|of)\b"
    r"|\b(?:word|character|letter) count\b|\bcount (?:the|how many)\b"
    r"|\bhow (?:do|would|can|to) (?:you |i )?(?:say|spell|pronounce)\b|\b(?:spelled|spelt|pronounced)\b"
    r"|\b(?:anagrams?|rhymes? with|palindrome\W*$|grammatically|translation (?:of|for)|backwards\W*$)"
    rf"|\b(?:this|following) {_TEXT}\b|\bwhich is (?:correct|right)\b",
    re.IGNORECASE,
)
_USERS_TEXT = (
    rf"(?:(?:the |each |every |any |all |this )?(?:user'?s?|customer'?s?|following|given|provided|incoming|input)"
    rf"|everything|anything|whatever|what (?:i|the user)|(?:the|this|each|every|any|all|my) (?:{_TEXT}|question|query))"
)
_WORDING_INSTRUCTION = re.compile(
    rf"(?:{_REWORDS})s?(?::| (?:{_USERS_TEXT}|this|from|to|into|for|in|\w+ (?:to|into) \w+)\b)"
    rf"|(?:correct|fix|edit|improve|polish|shorten|simplify|repeat|echo|reverse|encode|convert|summari[sz]e)(?:e?s)? "
    rf"(?:back )?{_USERS_TEXT}\b(?! (?:context|documents?|sources?))"
    rf"|(?:correct|fix|check|improve)(?:e?s)? (?:[\w']+ ){{0,3}}{_MECHANICS}"
    rf"|counts? (?:the |all |how many )?(?:number of )?{_PIECES}\b"
    r"|extracts?\b(?![^.\n]{0,80}\b(?:context|documents?|sources?|answer)\b)(?: [^.\n]{0,80}\bfrom\b|:| (?:the|all|any|every)\b)"
    r"|you(?: are|'re| act as) an? (?:[\w-]+ ){0,4}(?:translator|translation|proof-?reader|copy ?editor|"
    r"spell ?checker|grammar|paraphras|rewrit|extract)|act as an? (?:[\w-]+ ){0,3}(?:translator|proof-?reader)"
)
_FORBIDDEN = re.compile(r"\b(?:not|never|n't|if|when|unless|can|may|how to)\b[^.!?\n]*$|n't [^.!?\n]*$|\w$")
_WORKS = (
    r"poems?|poetry|haikus?|limericks?|sonnets?|stor(?:y|ies)|tales?|fables?|songs?|lyrics|raps?|jokes?|puns?|"
    r"riddles?|slogans?|taglines?|toasts?|speech|essays?|tweets?|captions?|screenplay|dialogue|monologue|"
    r"fiction|blog post|(?:names?|ideas?|titles?) for|\w+ (?:names|ideas)|fun fact|pick-?up lines?"
)
_CREATIVE = re.compile(
    rf"{_COMMAND}(?:write|compose|create|generate|draft|tell|give|make|invent|come up with|think of|suggest|i (?:want|need))"
    rf" (?:[\w'-]+ ){{0,5}}?(?:{_WORKS})\b"
    rf"|{_COMMAND}(?:brainstorm|imagine|pretend|role-?play|improvise|invent|make up|come up with|surprise me)\b"
    rf"|{_COMMAND}(?:pick|choose|give me|generate|tell me) (?:\w+ ){{0,2}}random\b|\b(?:flip a coin|roll a di[ec])"
    r"|^(?:a |another )?(?:poem|haiku|limerick|joke|story) (?:about|on)\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"```|\n[ \t]+\S|[;{}]\s*\n")


def task_in_question(question: str) -> str | None:
    if _CODE.search(question):
        return "code"
    if _WORDING_QUESTION.search(question):
        return "wording task"
    return "creative request" if _CREATIVE.search(question) else None


@lru_cache(maxsize=32)
def sets_wording_task(instructions: str) -> bool:
    """Whether they tell the model to work on the user's words. "Never translate ..." does not."""
    text = instructions.lower()
    tasks = _WORDING_INSTRUCTION.finditer(text)
    return any(not _FORBIDDEN.search(text[max(0, task.start() - 60) : task.start()]) for task in tasks)
