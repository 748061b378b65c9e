"""Replies that are not a whole, repeatable answer."""

import re

from semcache_core.admission.draft import Draft
from semcache_core.admission.scanner import Scanner, Shape

_INVISIBLE = " \t\r\n\u200b\u200c\u200d\ufeff\0"
_NOTHING_RETRIEVED = "Empty Response"  # LlamaIndex's stand-in for an answer
_LONGEST_ERROR = 400
"""A longer text that opens like an error is explaining one."""

_APOLOGY = r"(?:oops|sorry|i'm sorry|we're sorry|i apologi[sz]e|unfortunately)\W+(?:but )?"
_OPENING = rf"""(?i)^[^\w`"']*(?:{_APOLOGY})?"""  # an error in quotes is being discussed
_ERROR_TEXT = Scanner(
    Shape(_OPENING + r"(?:\w+ )?(?:\w*error|\w*exception)(?: code)?(?: \d+)?(?::|\]| -|\W*$)"),
    Shape(_OPENING + r"(?:something went wrong|an? (?:\w+ )?error (?:has )?occurred|there was an error)"),
    Shape(_OPENING + r"(?:i|we) (?:encountered|ran into|hit) an? (?:\w+ )?(?:error|problem|issue)"),
    Shape(_OPENING + r"(?:i'm|i am|we're|we are) (?:having|experiencing) (?:trouble|technical|issues)"),
    Shape(_OPENING + r"(?:the )?(?:request|connection|service|server|model) (?:is |has )?"
          r"(?:timed out|failed|refused|overloaded|(?:temporarily |currently )?unavailable)\b"),
    Shape(_OPENING + r"(?:\d{3} )?(?:internal server error|bad gateway|gateway time-?out|too many requests"
          r"|rate limit (?:exceeded|reached))(?:[.:!,]|\s*$)"),
    Shape(r"^Agent stopped due to"),
)  # fmt: skip
_ERROR_DATA = re.compile(
    r"""\s*(?: Traceback\ \(most\ recent\ call\ last\)
        | \{ [^{}\[\]]{0,200}? (?: "error":\s*(?:\{\s*"|"[^"]|true) | "(?:status|type)":\s*"error" ))""",
    re.VERBOSE,
)


def no_unfinished(draft: Draft) -> str | None:
    return None if draft.reply.ending == "complete" else draft.reply.ending


def no_empty(draft: Draft) -> str | None:
    return "empty" if draft.reply.text.strip().strip(_INVISIBLE) in ("", _NOTHING_RETRIEVED) else None


def no_provider_tools(draft: Draft) -> str | None:
    """A hit would skip the search or the action that the provider ran."""
    return "provider tools" if draft.reply.provider_tools else None


def no_errors(draft: Draft) -> str | None:
    """Failures that a gateway, an agent or the application returned instead of raising."""
    text = draft.reply.text
    is_short_prose = len(text) <= _LONGEST_ERROR and not draft.reply.structured
    is_message = is_short_prose and " " in text and _ERROR_TEXT.finds(text)  # a lone "error" is a label
    return "error" if is_message or _ERROR_DATA.match(text[:_LONGEST_ERROR]) else None
