"""Recognises requests whose reply depends on the exact wording, or is meant to be new each time."""

import re
from functools import lru_cache

_REWORDS = (
    r"translate|transliterate|proof-?read|re-?write|re-?phrase|re-?word|paraphrase|copy-?edit|"
    r"spell-?check|punctuate|capitali[sz]e|uppercase|lowercase|tokeni[sz]e|anonymi[sz]e|redact|transcribe"
)
_EDITS = r"correct|fix|edit|improve|polish|shorten|simplify|summari[sz]e|repeat|echo|reverse|encode|convert"
_HANDLES = (
    rf"{_EDITS}|expand|decode|encrypt|hash|format|reformat|complete|continue|finish|sort|alphabeti[sz]e|"
    r"parse|make|turn|put|tag"
)
_TEXT = r"(?:text|sentences?|phrases?|paragraphs?|passage|wording|words?|string|input|message|draft|essay)"
_MECHANICS = r"(?:grammar|grammatical|spelling|punctuation|typos?)"
_PIECES = r"(?:words|letters|characters|vowels|consonants|syllables|sentences|tokens|commas|\w'?s)"
_WORKS = (
    r"poems?|poetry|haikus?|limericks?|sonnets?|stor(?:y|ies)|tales?|fables?|songs?|lyrics|raps?|jokes?|"
    r"puns?|riddles?|slogans?|taglines?|toasts?|speech|essays?|tweets?|captions?|screenplay|dialogue|"
    r"monologue|fiction|blog post|(?:names?|ideas?|titles?) for|\w+ (?:names|ideas)|fun fact|pick-?up lines?"
)
_COMMAND = r"(?:^|[.!?:,\n]|\b(?:please|pls|kindly|you|you to|me|and|then|now|just) )[ *#-]{0,4}"
_USERS_TEXT = (
    r"(?:(?:(?:the|each|every|any|all|this) )?(?:user'?s?|customer'?s?|following|given|provided|incoming)|"
    r"everything|anything|whatever|what (?:i|the user)|"
    rf"(?:the|this|each|every|any|all|my) (?:(?:of )?my )?(?:next )?(?:{_TEXT}|question|query)s?)"
)

_WORDING_COMMANDS = (
    rf"(?:{_REWORDS}|spell|pronounce|conjugate|unscramble|extract|repeat after|say)\b",
    rf"(?:{_HANDLES})\b(?:[^.?!:\n]{{0,60}}:| (?:this|these|that|the following|(?:the|my) {_TEXT})\b| ['\"])",
    rf"(?:correct|fix|check|find|improve) (?:\w+ ){{0,2}}{_MECHANICS}",
)
_WORDING_PHRASES = (
    rf"(?:how many|number of) {_PIECES} (?:(?:are|is) (?:there )?)?(?:in|does|do|of)\b",
    rf"(?:word|character|letter) count\b|count (?:the |how many ){_PIECES}",
    r"how (?:do|would|can|to) (?:you |i )?(?:say|spell|pronounce)\b|(?:spelled|spelt|pronounced)\b",
    r"(?:anagrams?|rhymes? with|grammatically|translation (?:of|for))\b|(?:palindrome|backwards)\W*$",
    r"(?:this|following) (?:text|sentence|phrase|paragraph|word)\b",
    r"which is (?:correct|right)\b|what(?:'s| is) ['\"].*['\"] in \w+\W*$",
)
_WORDING_QUESTION = re.compile(
    rf"{_COMMAND}(?:{'|'.join(_WORDING_COMMANDS)})|\b(?:{'|'.join(_WORDING_PHRASES)})"
)
_CREATIVE_COMMANDS = (
    r"(?:write|compose|create|generate|draft|tell|give|make|invent|think of|suggest|i want|i need)"
    rf" (?:(?!(?:of|about|who|what|how|why|when) )[\w'-]+ ){{0,5}}?(?:{_WORKS})\b",
    r"(?:brainstorm|imagine|pretend|role-?play|improvise|invent|make up|come up with|surprise me)\b",
    r"(?:pick|choose|give me|generate|tell me) (?:\w+ ){0,2}random\b|flip a coin|roll a di[ec]",
    r"(?:a |another )?(?:poem|haiku|limerick|joke|story) (?:about|on)\b",
)
_CREATIVE = re.compile(f"{_COMMAND}(?:{'|'.join(_CREATIVE_COMMANDS)})")
_WORDING_INSTRUCTIONS = (
    rf"(?:{_REWORDS})s?(?::| ['\"]| (?:{_USERS_TEXT}|this|from|to|into|for|in|\w+ (?:to|into) \w+)\b)",
    rf"(?:{_EDITS})(?:e?s)? (?:back )?{_USERS_TEXT}\b(?! (?:context|documents?|sources?))",
    rf"(?<!use )(?:correct|fix|check|improve)(?:e?s)? (?:[\w']+ ){{0,3}}{_MECHANICS}",
    rf"counts? (?:the |all |how many )?(?:number of )?{_PIECES}\b",
    r"extracts?(?![^.\n]{0,80}\b(?:context|documents?|sources?|answer)\b)"
    r"(?::| (?:the|all|any|every)\b| (?!is |are )[^.\n]{0,80}\bfrom\b)",
    r"(?:you are|you're|act as) an? (?:[\w-]+ ){0,5}"
    r"(?:translat|proof-?read|copy ?edit|spell ?check|grammar|paraphras|rewrit|extract)",
)
_WORDING_INSTRUCTION = re.compile(rf"\b(?:{'|'.join(_WORDING_INSTRUCTIONS)})")
_HEDGED = re.compile(r"(?:\b(?:not|never|if asked|unless|can|may|how to)|n't) [^.!?\n]*$")
_CODE = re.compile(r"```|\n[ \t]+\S|[;{}]\s*\n")


def task_in_question(question: str) -> str | None:
    if _CODE.search(question):
        return "code"
    text = question.lower()
    if _WORDING_QUESTION.search(text):
        return "wording task"
    return "creative request" if _CREATIVE.search(text) else None


@lru_cache(maxsize=32)
def sets_wording_task(instructions: str) -> bool:
    """Whether they tell the model to work on the user's words. "Never translate ..." does not."""
    text = instructions.lower()
    tasks = _WORDING_INSTRUCTION.finditer(text)
    return any(not _HEDGED.search(text[max(0, task.start() - 60) : task.start()]) for task in tasks)
