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
_LONGEST_PLAIN = 400
_LONGEST_INSTRUCTION = 200
_TAIL = 1000


def _label(names: str) -> str:
    """A line that starts "Name:" or "**Name:**", or is the heading "## Name"."""
    heading = rf"#{{1,6}} ?(?:{names})(?::|[ \t]*\r?$)"
    return rf"^[ \t]{{0,16}}(?:{heading}|\*{{0,2}}(?:{names})\*{{0,2}} ?:\*{{0,2}})"


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


_QUESTION_TAG = _any(f"<({_ASKS})>")
_QUESTION_LABEL = _any(
    _label(_ASKS), r"\b(?:question|query)(?: is)?(?: as follows)?:", r"\banswer (?:this|the following):"
)
_QUESTION_END = _any(
    _label(f"{_HOLDS}|{_ANSWERS}|instructions?"),
    r"^(?:#{1,6} |---|===|<\w+>|We have provided an existing)",
    rf"(?<=[?.] )(?:{_HOLDS}|answer):",
    r"(?<=\?) ?\r?\n",
)
_ANSWER_GIVEN = _any(rf"{_label('answer|a')}[ \t]*\w")
_MATERIAL = _any(_label(_HOLDS), f"<(?:{_HOLDS})[ >]", '^(?:---|===|```|""")', r"\bcontext:")
_MATERIAL_TAG = _any(rf"<({_HOLDS})(?: [^<>\n]{{0,200}})?>")
_MATERIAL_RULED = _any(r"\bcontext\b[^\n]{0,120}\n(-{5,})\r?\n")
_MATERIAL_LABEL = _any(_label(_HOLDS))
_AFTER_MATERIAL = _any(_label(f"{_ASKS}|{_ANSWERS}|instructions?|rules|task"))

_SENTENCE = re.compile(r"\S.*?(?:[a-z][.!?](?=\s)|$)", re.MULTILINE)
_OPENING = r"(?:[-*•] |\d+[.)] )?(?:please |always |only |just )?"
_ADDRESSES_ASSISTANT = _any(
    rf"{_OPENING}(?:you(?: are|'re) (?:an?|the)|your (?:job|task|role|goal|name)|be|act|answer|reply|respond|"
    r"greet|speak|if (?:unsure|asked|in doubt))\b",
    r".*\b(?:users?|customers?|answers?|repl(?:y|ies)|responses?|tone|questions?)\b",
)
_COMMANDS = _any(
    rf"{_OPENING}(?:you(?: are|'re) (?:an?|the)|you (?:must|should|will|help|answer)|"
    r"your (?:job|task|role|goal|name)|be|act|answer|reply|respond|keep|use|do not|don't|never|avoid|help|"
    r"assist|speak|write|stay|ask|explain|give|provide|say|greet|refuse|think|"
    r"if (?:you|unsure|asked|in doubt))\b"
)
_HOLDS_DATA = _any(r":\s*\S|[<{]")
_ANNOUNCES_MATERIAL = _any(
    r"\b(?:context|documents?|docs|sources?|passages?|excerpts?|snippets?|results|retrieved|knowledge|"
    r"information|facts|articles?|following|below|above|provided|given|here (?:is|are))\b|:$"
)


def find_question(message: str) -> Span | None:
    """Where the question is, or None when the message holds material and no question stands out."""
    if "\n" not in message and ":" not in message and "<" not in message:
        return 0, len(message)
    if span := _tagged(message) or _labelled(message):
        return _trimmed(message, *span)
    if len(message) <= _LONGEST_PLAIN and not _MATERIAL.search(message):
        return 0, len(message)
    return _unlabelled(message)


def _tagged(message: str) -> Span | None:
    tags = list(_QUESTION_TAG.finditer(message))
    end = message.find(f"</{tags[-1][1]}>", tags[-1].end()) if tags else -1
    return None if end < 0 else (tags[-1].end(), end)


def _labelled(message: str) -> Span | None:
    """After the last label, unless that is an example or part of an FAQ. Then the question comes first."""
    label = _last_label(message)
    if not label:
        return None
    is_quoted = any(start <= label.start() < end for start, end in _delimited(message))
    if is_quoted or _ANSWER_GIVEN.search(message, label.end()):
        label = _QUESTION_LABEL.search(message) or label
        material = _MATERIAL.search(message)
        if not material or material.start() < label.start():
            return None
    end = _QUESTION_END.search(message, label.end())
    return label.end(), end.start() if end else len(message)


def _last_label(message: str) -> re.Match[str] | None:
    """It is mostly in the last lines, and the pattern takes a tenth of a millisecond for each kilobyte."""
    last_lines = message.find("\n", -_TAIL) + 1
    labels = [*_QUESTION_LABEL.finditer(message, last_lines)] or [
        *_QUESTION_LABEL.finditer(message, 0, last_lines)
    ]
    return labels[-1] if labels else None


def _unlabelled(message: str) -> Span | None:
    """A last or first paragraph that is one line and ends in a question mark."""
    text = message.rstrip()
    breaks = [text.rfind(mark) + len(mark) for mark in ("\n\n", "\n\r\n", ">\n", "---\n") if mark in text]
    for start, end in ((max(breaks), len(text)), (0, max(text.find("\n\n"), 0))) if breaks else ():
        line = text[start:end].strip()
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
    closer = _AFTER_MATERIAL.search(text, label.end())
    span = _trimmed(text, label.end(), closer.start() if closer else len(text))
    return [span] if span else []


def _delimited(text: str) -> list[Span]:
    tagged = _enclosed(text, _MATERIAL_TAG, "</{}>")
    return tagged if tagged or "\n-----" not in text else _enclosed(text, _MATERIAL_RULED, "\n{}")


def _enclosed(text: str, opener: re.Pattern[str], closer: str) -> list[Span]:
    spans: list[Span] = []
    while opened := opener.search(text, spans[-1][1] if spans else 0):
        end = text.find(closer.format(opened[1]), opened.end())
        if end < 0:
            break
        spans.append((opened.end(), end))
    return spans


def without_instructions(system: str) -> str:
    """What is left of a system prompt from its first sentence that is not plainly an instruction."""
    end = 0
    for sentence in _SENTENCE.finditer(system):
        # A manual gives commands too, so a new paragraph must show that it speaks to the assistant.
        opens_paragraph = system.count("\n", end, sentence.start()) > 1
        text, end = sentence[0].strip(), sentence.end()
        if not _is_instruction(text) or (opens_paragraph and not _ADDRESSES_ASSISTANT.match(text)):
            return system[sentence.start() :]
        if _ANNOUNCES_MATERIAL.search(text):
            return system[end:].strip()
    return ""


def _is_instruction(text: str) -> bool:
    return len(text) <= _LONGEST_INSTRUCTION and not _HOLDS_DATA.search(text) and bool(_COMMANDS.match(text))
