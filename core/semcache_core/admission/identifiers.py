"""What the number of an account, an order or a like record looks like."""

import re

from semcache_core.admission.scanner import IS, NUMBER, Scanner, Shape

_RECORD = (
    r"order|account|acct|invoice|ticket|booking|reservation|confirmation|tracking|shipment|claim|transaction"
    r"|purchase"
)
# These count only before "number", "id" or the like: "case 1001" and "user 1000" are everyday text.
_LOOSE_RECORD = (
    r"case|customer|client|user|member(?:ship)?|patient|employee|student|policy|payment|refund|subscription"
    r"|reference|receipt|loan|contract"
)
_CODE = r"([a-z0-9]+(?:[_-][a-z0-9]+)*)"
_LONG_CODE = r"((?:\d{5}|[a-z]+-?\d{4}|\d+-\d{4})[\w-]*)"
_DATE = re.compile(r"(?:19|20)\d\d(?:s|[-/]\d\d|[-/](?:19|20)\d\d|-\d\d-\d\d)?")
_SAMPLE = re.compile(r"\D*(?:1234(?:5(?:67?8?9?0?)?)?|100\d)\D*")


def is_sample(identifier: str) -> bool:
    """Whether it is a number that tutorials use."""
    return _SAMPLE.fullmatch(identifier) is not None


def _is_code(value: str) -> bool:
    digits = sum(map(str.isdigit, value))
    return digits >= 4 or (digits > 0 and len(value) >= 5 and value.isupper())


def _is_not_a_date(value: str) -> bool:
    return not _DATE.fullmatch(value)


IDENTIFIERS = Scanner(
    Shape(rf"(?i)(?:\b|_)(?:{_RECORD}|{_LOOSE_RECORD})(?:{NUMBER}s?{IS}\[?\"?|[ *]*#){_CODE}", _is_code),
    Shape(rf"(?i)\b(?:{_RECORD})[ *`\"':]+{_LONG_CODE}", _is_not_a_date),
    Shape(rf"(?i)\b(?:your|my) (?:{_RECORD}|case)[ *`]+(\d{{4,}})\b"),
    Shape(rf"(?i)\b(?:your|my) (?:{_RECORD}|reference){IS}{_LONG_CODE}", _is_not_a_date),
    Shape(rf"(?i:\b(?:booking|confirmation|reservation){NUMBER}|\bPNR){IS}([A-Z]{{6}})\b"),
    Shape(rf"(?i)(?:/(?:{_RECORD}|customer|user)s?/|[?&](?:{_RECORD})=){_CODE}", _is_code),
    Shape(rf'(?:["_]id|[a-z]I[dD])": ?"?(?i:{_CODE})', _is_code),  # any id in JSON
    Shape(r"\b(?:ORD|INV|ACCT?|CUST|TKT|TXN|RMA|INC|CASE)-?\d{4}[\w-]*"),
    Shape(r"\b1Z[A-Z0-9]{16}\b"),  # UPS
    Shape(r"\b(?:cus|acct|sub|ch|pi)_[A-Za-z]*\d[A-Za-z0-9]{8,}\b"),  # Stripe
    # A Markdown table names its column once, away from the values.
    Shape(rf"(?i)\|[ *]*(?:{_RECORD}|customer){NUMBER}[ *]*\|.*\n.*--.*\n.*?\|[ *#`]*([a-z-]*\d{{4}}[\w-]*)"),
)
