"""What personal data looks like."""

import re

from semcache_core.admission.scanner import IS, NUMBER, Scanner, Shape

_NOT_A_MAILBOX = re.compile(
    r"""(?ix) ^git@ | [@.](?:example\.(?:com|org|net)|(?:your|my)-?(?:domain|company|site|server)\.\w+)$
    | \.(?:example|test|invalid|localhost|png|jpe?g|gif|svg|webp|service)$"""
)
_TOLL_FREE = re.compile(r"1?8(?:00|33|44|55|66|77|88)\d{7}|(?:44|0)80[08]\d{6,7}")
_NOT_A_NAME = re.compile(
    r"""(?ix) (?: world|there|again|all|everyone|team|friends?|folks|sir|madam|customer|valued|user|name
    | hiring|colleagues?|reader|support|(?:john|jane)\ doe | not|on|in|the|an?|wrong|incorrect|still|shown
    | missing|(?:mis)?spel\w+|\w{4,}(?:ed|ing) )\b"""
)


def _digits(value: str) -> str:
    return re.sub(r"\D", "", value)


def _is_mailbox(value: str) -> bool:
    return not _NOT_A_MAILBOX.search(value)


def _is_phone(value: str) -> bool:
    digits = _digits(value)
    is_binary = set(digits) <= {"0", "1"}
    return len(digits) >= 7 and not is_binary and not _TOLL_FREE.fullmatch(digits)


def _is_full_phone(value: str) -> bool:
    return 10 <= len(_digits(value)) <= 15 and _is_phone(value)


def _passes_luhn(value: str) -> bool:
    digits = enumerate(map(int, reversed(_digits(value))))
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in digits) % 10 == 0


def _is_iban(value: str) -> bool:
    compact = value.replace(" ", "")
    return int("".join(str(int(sign, 36)) for sign in compact[4:] + compact[:4])) % 97 == 1


def _is_public_ip(value: str) -> bool:
    return not value.startswith(("10.", "127.", "192.168."))


def _is_name(value: str) -> bool:
    return not _NOT_A_NAME.match(value)


# RE2 cannot look behind, so these consume what shows that a number is not the middle of a longer one.
_START = r"(?:^|[^\w.+-]|\D[.-])"
_START_OF_SERIES = r"(?:^|[^\w .+-]|\D )"

_PHONE_LABEL = r"phone|\b(?:mobile|cell|tel|whatsapp|my number|(?:call|text|reach) (?:me|him|her) (?:at|on))"
_PHONES = (
    Shape(r"(?:^|[^\w)])(\+[1-9]\d{0,2}(?:[ -]?\(?\d{1,5}\)?){2,6})", _is_full_phone),
    Shape(_START + r"(?:1[.-])?([2-9]\d\d(?:\) ?\d{3}[ .-]|-\d{3}-|\.\d{3}\.)\d{4})\b", _is_phone),
    Shape(_START_OF_SERIES + r"([2-9]\d\d \d{3}[ -]\d{4})\b", _is_phone),
    Shape(_START_OF_SERIES + r"(0[1-9]\d{1,3} \d{3,4} ?\d{3,4}|0[1-9](?: \d\d){4})\b", _is_full_phone),
    Shape(rf"(?i)(?:{_PHONE_LABEL})(?:{NUMBER})?(?: to)?{IS}(\+?\(?\d[\d ()-]{{5,16}}\d)", _is_phone),
)

_CARD = r"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[0245]\d\d|35\d\d)(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5}"
_AMOUNT = r"([$£€₹] ?\d[\d,]*(?:\.\d+)?|\d[\d,]*\.\d\d)"
_FINANCES = (
    Shape(rf"{_START}({_CARD})\b", _passes_luhn),
    Shape(r"(?i)\b(?:card|visa|mastercard|amex|account|number),? end(?:ing|s)(?: in| with)?[ *]+(\d{4})\b"),
    Shape(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _is_iban),
    Shape(rf"(?i)\byour (?:\w+ ){{0,2}}(?:balance|salary){IS}(?:currently |now )?{_AMOUNT}"),
    Shape(rf"(?i)\byou (?:currently )?have {_AMOUNT} (?:\w+ )?in your\b"),
)

_DOCUMENT = (
    r"ssn|social security|passport|driv(?:er'?s?|ing) licen[cs]e|national (?:id|insurance)|tax ?id|nhs number"
    r"|mrn|medical record|medicare|aadhaar|cpf|iban|card|sort code|account (?:number|no\.?)"
)
_BIRTH = r"\bdob|date[ _]of[ _]birth|birth[ _]?date|\b(?:my|your) birthday|\b(?:i was|you were) born(?: on)?"
_DATE = r"(\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:\d\d?\w* (?:of )?[a-z]+|[a-z]+ \d\d?\w*),? \d{4})"
_RECORDS = (
    Shape(_START + r"([0-8]\d\d-\d\d-\d{4})\b"),  # US Social Security
    Shape(r"\b[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b"),  # UK National Insurance
    Shape(rf"(?i)\b(?:{_DOCUMENT})(?:{NUMBER})?{IS}([a-z]{{0,3}}\d(?:[ -]?\d){{5,}})"),
    Shape(rf"(?i)(?:{_BIRTH}){IS}{_DATE}"),
)

_STREET = r"St(?:reet)?|Ave(?:nue)?|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Terrace|Crescent|Parkway|Gardens"
_STREET_NAME = r"(?:[NSEW]\.? )?(?:(?:[A-Z][a-z]+|\d+(?:st|nd|rd|th)) ){1,3}"
_PLACES = (
    Shape(rf"\b\d{{1,5}}[A-Za-z]? {_STREET_NAME}(?:{_STREET})\b"),
    # With a year before them, these are seldom streets: "the 1973 Supreme Court ruling".
    Shape(rf"\b\d{{1,3}} {_STREET_NAME}(?:Court|Ct|Place|Way|Close|Circle)\b"),
    Shape(r"\b[A-Z][a-zäöü]+(?:straße|strasse|str\.|straat|gasse) \d+|\b\d+,? rue [a-zA-Z]+"),
    Shape(r"(?i)\b(?:i live at|(?:my|your) (?:\w+ )?address (?:is|to)):? (\d+[a-z]?,? [a-z]+ [a-z]+)"),
    Shape(rf"(?i)\b(?:my|your) (?:\w+ ){{0,5}}ip(?: address)?{IS}(\d+\.\d+\.\d+\.\d+)", _is_public_ip),
)

# Only where the text says that it is a name: no pattern can tell a customer from a public figure.
_WORD = r"[A-Z][a-zà-ÿ]+"
_NAME = rf"(?:(?:Mr|Mrs|Ms|Miss|Dr)\.? )?({_WORD}(?:[ '-]{_WORD})?)"
_GREETING = r"Hi|Hello|Hey|Dear|Thanks|Thank you|Welcome back|Good (?:morning|afternoon|evening)"
_NAME_FIELD = r"(?:full|customer|patient|employee|holder|first|last)[ _]?name|account holder"
_NAMES = (
    Shape(r"(?i)\b(?:my|your) (?:full |first |last |sur)?name(?: is|'s) ([a-zà-ÿ]+)", _is_name),
    Shape(rf"\bI(?:'m| am) ({_WORD} {_WORD})(?:[,.]| and\b| from\b)", _is_name),
    Shape(rf"""(?:^\W*|\n|": ?")(?:{_GREETING}),? {_NAME}[,.!:\n]""", _is_name),
    Shape(rf"""(?i:{_NAME_FIELD})[*"']*:[ *"']*{_NAME}""", _is_name),
)

_EMAIL = Shape(r"[\w.+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}\b", _is_mailbox)

PERSONAL_DATA = Scanner(_EMAIL, *_PHONES, *_FINANCES, *_RECORDS, *_PLACES, *_NAMES)
