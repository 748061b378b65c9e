"""Gives numbers, amounts, times and dates one spelling each, so that "two" and "2" compare equal."""

import re
from decimal import Decimal

from semcache_core.matching.english import english

NUMBER = re.compile(r"-?\d+(?:[.:/]\d+)*")
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS) + "|sept"
_CURRENCIES = {"$": "dollar", "€": "euro", "£": "sterling", "¥": "yen", "₹": "rupee"}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = {word: value for value, word in enumerate(_SMALL.split())}
_SPELLED |= {word: 20 + 10 * place for place, word in enumerate(_TENS.split())}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_MONEY_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}


def _money(found: re.Match[str]) -> str:
    scale = (found[3] or "").strip().lower()
    return f" {found[2].removesuffix('.00')} {_MONEY_SCALES.get(scale, scale)} {_CURRENCIES[found[1]]} "


def _clock(found: re.Match[str]) -> str:
    return f"{int(found[1]) % 12 + 12 * (found[3].lower() == 'p')}:{found[2] or '00'}"


def _date(month: str, day: str) -> str:
    return f"{next(name for name in _MONTHS if name.startswith(month[:3].lower())).title()} {int(day)}"


def _unit(found: re.Match[str]) -> str:
    if re.fullmatch("[KMGT]b", found[2]):  # Bits, not bytes.
        return f"{found[1]} {found[2]}it"
    written = found[2].lower()
    unit = english().units.get(written) or (
        len(written) > 3 and english().units.get(written.removesuffix("s"))
    )
    return f"{found[1]} {unit}" if unit else found[0]


_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?![\d]|,\d)", lambda found: found[0].replace(",", "")),
        (r"(?<![\w.])\.(?=\d)", "0."),
        (r"(?<=\.\d)0(?= ?%)|(?<=\d0)'(?=s\b)|(?<![\w#])(?:#|number )(?=\d)", ""),
        (r"(?<!\w)([$€£¥₹]) ?(\d+(?:\.\d+)?)(k|m|bn?| thousand| million| billion)?\b", _money),
        (r"(?<=\d) ?([$€£¥₹])", lambda found: f" {_CURRENCIES[found[1]]}"),
        (r"(?<=\d)(?: ?%(?! ?\d)| per cent\b)", " percent"),
        (r"(?<=\d) ?(?:°|º|degrees? ) ?(?=[cf]\b|celsius|fahrenheit)", " "),
        (r"(?<=\d) ?°", " degrees "),
        (r"\b(1[0-2]|0?\d)(?::(\d\d))? ?([ap])\.?m\b", _clock),
        (r"\b0(\d:\d\d)\b", r"\1"),
        (r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b", lambda f: f"{_date(_MONTHS[int(f[2]) - 1], f[3])} {f[1]}"),
        (rf"\b({_MONTH})\b\.? (?:the )?(\d\d?)(?:st|nd|rd|th)?\b(?![:.]\d)", lambda f: _date(f[1], f[2])),
        (
            rf"(?<![\d:.])\b(\d\d?)(?:st|nd|rd|th)? (?:of )?({_MONTH})\b(?! \d\d?\b)",
            lambda f: _date(f[2], f[1]),
        ),
        (r"(?<![\w.-])(\d+(?:\.\d+)?)k\b(?<!401k)", r"\1 thousand"),
        (r"(?<![\w.-])(-?\d+(?:\.\d+)?)[ -]?([a-z]+)\b(?![+#])", _unit),
        (r"(?<=[\d)])([+*=<>^×÷]+)(?=[\d(])", r" \1 "),
        (r"\bv(?=\d+\.\d)", ""),
    )
]
_DIGIT = re.compile(r"\d")


def standardise(text: str) -> str:
    """Rewrite what is written with digits."""
    for pattern, replacement in _REWRITES if _DIGIT.search(text) else ():
        text = pattern.sub(replacement, text)
    return text


def in_digits(tokens: list[str]) -> list[str]:
    """Rewrite spelled numbers. A lone "one" is as often a pronoun, so it stays a word."""
    result: list[str] = []
    for place, token in enumerate(tokens):
        last = result[-1] if result else ""
        if token in _SCALES and (last in ("a", "one") or re.fullmatch(r"\d{1,15}(\.\d+)?", last)):
            result[-1] = f"{(Decimal(last if last[0].isdigit() else 1) * _SCALES[token]).normalize():f}"
        elif token in _SPELLED and place and _continues(tokens[place - 1], last, _SPELLED[token]):
            result[-1] = str(int(last) + _SPELLED[token])
        elif token in _SPELLED and token != "one":
            result.append(str(_SPELLED[token]))
        else:
            result.append(english().units.get(token, token) if last.isdigit() and len(token) > 1 else token)
    return result


def _continues(previous: str, so_far: str, value: int) -> bool:
    """As "five" continues "twenty", and "twenty" continues "hundred"."""
    room = 10 if _SPELLED.get(previous, 0) >= 20 else 100 * (previous == "hundred")
    return so_far.isdigit() and 0 < value < room
