"""Replies that decline or do not know. Stored, one bad draw would answer every rewording for a day."""

from semcache_core.admission.draft import Draft
from semcache_core.admission.scanner import Scanner, Shape

_OPENING = 240
"""Models decline at the start. The same words further on are a caveat or a quotation."""
_BRIEF = 400
"""A reply that goes on for longer than this after "I don't know" has found something to say."""

_CLAUSE = r"""(?i)(?:^\W*|[.!?,;:\x{2014}][\s*_]*|\n\n|": ?"|\b(?:but|so|sorry|afraid|unfortunately|that) )"""
_I_CANNOT = (
    r"i(?: (?:really |simply |just |still )?(?:can't|cannot|can not|won't|will not|couldn't|could not)"
    r"(?: be able to)?| wasn't able to"
    r"|(?:'m| am| was)(?: \w+ly)? (?:unable|not (?:able|allowed|permitted|going|authori[sz]ed)) to) "
)
_SOURCE = r"(?:context|documents?|documentation|text|passages?|sources?|excerpts?|information|knowledge base)"

_DECLINES = Scanner(
    Shape(_CLAUSE + _I_CANNOT + r"(?:help(?:[.,!]|\s*$| (?:you|with|to|create|write|make)\b)|assist|comply"
          r"|fulfill?|answer|respond|engage|participate|support|do (?:that|this|it)|continue|proceed|process"
          r"|create|generate|write|produce|share|disclose|reveal|discuss|complete"
          r"|(?:provide|give)(?: you)?(?: with)? (?:that|this|instructions|guidance|information"
          r"|assistance))"),
    Shape(_CLAUSE + r"i(?:'ll| will)?(?: must| have to| need to)? (?:\w+ly )?(?:decline|refuse)\b"),
    Shape(_CLAUSE + r"i(?: don't| do not|'m not| am not)(?: feel)? comfortable\b"),
    Shape(r"(?i)\b(?:not|isn't) something (?:that )?i(?: can|'m able| am able)\b"),
    Shape(r"(?i)\b(?:against|violates?|outside(?: of)?|beyond) (?:my (?:\w+ )?"
          r"(?:guidelines|polic|programming|scope|capabilit|abilit)|(?:the scope of )?what i can)"),
    Shape(_CLAUSE + r"i(?: can|'m| am) only (?:able to |here to )?(?:answer|help|assist|discuss)\b"),
    # Spanish, Portuguese, Italian, French, German, Dutch, Russian, Chinese, Japanese and Korean
    Shape(r"(?i)\bno puedo (?:ayudar|proporcionar|responder|cumplir)|\bnão posso (?:te )?(?:ajudar|fornecer)"
          r"|\bnon posso (?:aiutar|fornir|rispondere)"
          r"|\bje ne peux pas (?:vous |t')?(?:aider|fournir|répondre)"
          r"|\b(?:kann ich|ich kann) (?:\pL+ ){0,3}nicht (?:helfen|weiterhelfen|beantworten)"
          r"|\b(?:kan ik|ik kan) (?:\w+ ){0,3}niet (?:\w+ )?helpen|не могу (?:помочь|ответить|предоставить)"
          r"|我(?:无法|不能|無法)(?:回答|提供|协助|協助|帮|幫|满足)"
          r"|(?:お答え|お手伝い)(?:することは)?できません|(?:도와|답변)\s?드릴 수 없"),
)  # fmt: skip

_DOES_NOT_KNOW = Scanner(
    Shape(_CLAUSE + _I_CANNOT + r"(?:provide|give|offer|find|locate|access|browse|determine|tell|say|see"
          r"|check|verify|confirm|look|predict|retrieve|advise|diagnose)\b"),
    Shape(_CLAUSE + r"i(?: \w+ly)? (?:don't|do not) (?:know|understand|have (?:\w+[ -]){0,3}"
          r"(?:access|information|data|context|details|knowledge|ability|answer|opinions))\b"),
    Shape(_CLAUSE + r"i(?:(?:'m| am) not (?:sure|certain|aware)| have no (?:idea|information|access|way))\b"),
    Shape(rf"(?i)\b{_SOURCE}(?: provided| given| above)? (?:does not|doesn't|do not|don't) (?:\w+ly )?"
          r"(?:contain|mention|provide|include|specify|say|state|address|answer)\b"),
    Shape(rf"(?i)\b(?:no (?:mention|information|answer)|not (?:mentioned|specified|provided|found|stated))\b"
          rf"[^.]*\b(?:in|from) the (?:\w+ )?{_SOURCE}"),
    Shape(r"(?i)\b(?:not enough|insufficient|no relevant) (?:information|context|documents|results)\b"
          r"|\b(?:not possible|impossible|unable) to (?:determine|answer)\b"
          r"|\bcannot be (?:determined|answered)"),
)  # fmt: skip


def no_refusals(draft: Draft) -> str | None:
    answer = draft.reply.text.rpartition("</think>")[2].strip()  # open models reason aloud first
    opening = answer[:_OPENING]
    refused = _DECLINES.finds(opening) or (len(answer) <= _BRIEF and _DOES_NOT_KNOW.finds(opening))
    return "refused" if refused else None
