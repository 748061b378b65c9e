"""Finds the question in a message that also holds instructions or retrieved text.

Only the span that is found may be reworded; the rest is matched exactly. So a span that is too narrow
costs hits, never a wrong answer, and one that is too wide still faces the guards.
"""

import re

Span = tuple[int, int]

_ASKS = (
    r"(?:(?:the|my|user'?s?|customer'?s?|original|current|new|follow[ -]?up)[ _]){0,2}"
    r"(?:question|query|input|inquiry)|user(?:[ _]message)?|customer|human|q"
)
_HOLDS = (
    r"(?:(?:retrieved|relevant|reference|source|new)[ _])?"
    r"(?:context|documents?|docs|sources?|passages?|excerpts?|search[ _]results?|knowledge(?:[ _]base)?)"
)
_ANSWERS = r"(?:(?:helpful|final|refined|your) )?(?:answer|response)|assistant|ai|a"


def _label(names: str) -> str:
    """A line that starts "Name:" or "**Name:**", or is the heading "## Name"."""
    return (
        rf"^[ \t]{{0,16}}(?:#{{1,6}} ?(?:{names})(?::|[ \t]*\r?$)|\*{{0,2}}(?:{names})\*{{0,2}} ?:\*{{0,2}})"
    )


_FLAGS = re.IGNORECASE | re.MULTILINE
_QUESTION_TAG = re.compile(rf"<({_ASKS})>", _FLAGS)
_QUESTION_LABEL = re.compile(
    rf"{_label(_ASKS)}|\b(?:question|query)(?: is)?(?: as follows)?:|\banswer (?:this|the following):", _FLAGS
)
_QUESTION_END = re.compile(
    rf"{_label(f'{_HOLDS}|{_ANSWERS}|instructions?')}|^(?:#{{1,6}} |---|===|<\w+>|We have provided an existing)"
    rf"|(?<=[?.] )(?:{_HOLDS}|answer):",
    _FLAGS,
)
_MATERIAL = re.compile(rf"{_label(_HOLDS)}|<(?:{_HOLDS})[ >]|^(?:---|===|```|\"\"\")|\bcontext:", _FLAGS)
_MATERIAL_TAG = re.compile(rf"<({_HOLDS})(?: [^<>\n]{{0,200}})?>", _FLAGS)
_MATERIAL_RULED = re.compile(r"\bcontext\b[^\n]{0,120}\n(-{5,})\r?\n", _FLAGS)
_MATERIAL_LABEL = re.compile(_label(_HOLDS), _FLAGS)
_MENTIONS_MATERIAL = re.compile(
    r"\b(?:context|documents?|docs|sources?|passages?|excerpts?|snippets?|results|retrieved|knowledge|"
    r"information|facts|articles?|following|below|above|provided|given|here (?:is|are))\b",
    _FLAGS,
)
_INSTRUCTION = re.compile(
    r"(?:[-*•] |\d+[.)] )?(?:please |always |only |just )?(?:you(?: are|'re) (?:an?|the) |you (?:must|should|will|help|answer)\b|"
    r"your (?:job|task|role|goal|name)\b|(?:be|act|answer|reply|respond|keep|use|do not|don't|never|avoid|help|"
    r"assist|speak|write|stay|ask|explain|give|provide|say|greet|refuse|think)\b|"
    r"if (?:you|unsure|asked|in doubt)\b)",
    _FLAGS,
)
_SENTENCE_BREAK = re.compile(r"(?<=[a-z][.!?])\s+|\n")
_LONGEST_PLAIN = 400
_LONGEST_INSTRUCTION = 200


def find_question(message: str) -> Span | None:
    """Where the question is, or None when the message holds material and no question stands out."""
    if "\n" not in message and ":" not in message and "<" not in message:
        return 0, len(message)
    for find in (_tagged, _labelled):
        if span := find(message):
            return _trimmed(message, *span)
    if len(message) <= _LONGEST_PLAIN and not _MATERIAL.search(message):
        return 0, len(message)
    return _unlabelled(message)


def _tagged(message: str) -> Span | None:
    tags = list(_QUESTION_TAG.finditer(message))
    if not tags:
        return None
    end = message.find(f"</{tags[-1][1]}>", tags[-1].end())
    return None if end < 0 else (tags[-1].end(), end)


def _labelled(message: str) -> Span | None:
    """The last label outside the retrieved text: earlier ones are examples, or questions in an FAQ."""
    labels = list(_QUESTION_LABEL.finditer(message))
    if not labels:
        return None
    label = labels[-1]
    if any(start <= label.start() < end for start, end in _delimited(message)) or _is_answered(
        message, label
    ):
        label = labels[0]
        material = _MATERIAL.search(message)
        if not material or material.start() < label.start():
            return None
    end = _QUESTION_END.search(message, label.end())
    return label.end(), end.start() if end else len(message)


_ANSWER_GIVEN = re.compile(rf"{_label('answer|a')}[ \t]*\w", _FLAGS)


def _is_answered(message: str, label: re.Match[str]) -> bool:
    return bool(_ANSWER_GIVEN.search(message, label.end()))


def _unlabelled(message: str) -> Span | None:
    """A last or first paragraph that is one line and ends in a question mark."""
    text = message.rstrip()
    last = max(text.rfind("\n\n"), text.rfind(">\n"), text.rfind("---\n") + 2)
    for start, end in ((last + 2, len(text)), (0, text.find("\n\n"))):
        line = text[start:end].strip() if last > 1 and end > 0 else ""
        if line.endswith("?") and "\n" not in line and len(line) <= _LONGEST_PLAIN:
            return _trimmed(message, start, end)
    return None


def _trimmed(message: str, start: int, end: int) -> Span | None:
    text = message[start:end]
    start += len(text) - len(text.lstrip())
    end -= len(text) - len(text.rstrip())
    return (start, end) if start < end else None


def find_retrieved(text: str) -> list[Span]:
    """The spans, in order, that are clearly marked off as retrieved text."""
    if spans := _delimited(text):
        return spans
    label = _MATERIAL_LABEL.search(text)
    if not label:
        return []
    # Only what comes next in the template shows where a labelled section ends.
    closers = list(_SECTION_AFTER_MATERIAL.finditer(text, label.end()))
    span = _trimmed(text, label.end(), closers[0].start() if closers else len(text))
    return [span] if span else []


_SECTION_AFTER_MATERIAL = re.compile(_label(f"{_ASKS}|{_ANSWERS}|instructions?|rules|task"), _FLAGS)


def _delimited(text: str) -> list[Span]:
    spans: list[Span] = []
    for opener, closer in ((_MATERIAL_TAG, "</{}>"), (_MATERIAL_RULED, "\n{}")):
        position = 0
        while opened := opener.search(text, position):
            position = text.find(closer.format(opened[1]), opened.end())
            if position < 0:
                break
            spans.append((opened.end(), position))
        if spans:
            break
    return spans


def without_instructions(system: str) -> str:
    """What is left of a system prompt from its first sentence that is not plainly an instruction."""
    position = 0
    for sentence in _SENTENCE_BREAK.split(system):
        sentence = sentence.strip()
        position = system.find(sentence, position)
        if sentence and not _is_instruction(sentence):
            return system[position:]
        position += len(sentence)
        if _MENTIONS_MATERIAL.search(sentence):  # Whatever follows may be that material.
            return system[position:].strip()
    return ""


def _is_instruction(sentence: str) -> bool:
    plain = len(sentence) <= _LONGEST_INSTRUCTION and not re.search(r":\s*\S|[<{]", sentence)
    return plain and bool(_INSTRUCTION.match(sentence))
