"""Credentials, which must not reach the disk whoever the entry belongs to."""

import json
import re

from semcache_core.admission.draft import Draft
from semcache_core.admission.scanner import Scanner, Shape

_PLACEHOLDER = re.compile(
    r"""(?ix) your | xxxx | \*\*\* | \.\.\. | here$ | change.?(?:me|this) | replace | placeholder | redacted
    | ^(?:[<{\[%] | \$[{(] | \$[a-z_]+$)"""
)
_SAMPLE_PARTS = re.compile(
    r"""(?ix) my|the|new|old|test|db|user|super|secure|strong|example|secret|pass(?:w(?:or)?d)?|pwd|token|key
    |api|abc|admin|root|guest|postgres|123(?:456?)?|[\W_]"""
)
_EXPRESSION = re.compile(
    r"[A-Za-z_]+(?:\.[A-Za-z_]{2}|\d*[(\[])|[a-z]+(?:_[a-z]+)+\d?$|[A-Z]+(?:_[A-Z]+)+\d?$"
)
_HASH = re.compile(r"(?i)(?:sha|md|argon|pbkdf|base|aes|utf)-?\d|\d+-(?:char|digit|bit)")


def _is_issued(value: str) -> bool:
    """Issued keys have digits or both cases, which hyphenated words do not."""
    return not _PLACEHOLDER.search(value) and re.search(r"\d|[a-z][A-Z]", value) is not None


def _is_random(value: str) -> bool:
    """A long name in code has few digits, if any, and those stand together."""
    return _is_issued(value) and re.search(r"\d\D+\d|\d{6}", value[:200]) is not None


def _is_chosen(value: str) -> bool:
    """Not one of the passwords that tutorials use."""
    return not _PLACEHOLDER.search(value) and _SAMPLE_PARTS.sub("", value) != ""


def _is_password(value: str) -> bool:
    """Neither a word of the sentence, a length such as "8-20", nor an expression in code."""
    value = value.rstrip(".!?:)")
    is_mixed = value.isdigit() or (re.search(r"[A-Za-z]", value) and re.search(r"[\d!@#$%^&]", value))
    return bool(is_mixed) and not (_EXPRESSION.match(value) or _HASH.match(value)) and _is_chosen(value)


_KEY_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|GOCSPX-"
    r"|hf_|gsk_|xai-|pplx-|r8_|nvapi-|lsv2_|tvly-|pcsk_|npm_|pypi-AgE|dckr_pat_|do[opr]_v1_|shp(?:at|ss|ca)_"
    r"|hvs\.|SG\."
)
_ASSIGNED = r"""[*`"']* ?(?:[:=]|=>|:=| is:?)[ *`"']*"""
_SET_TO = rf"(?: for \S+)?{_ASSIGNED}|(?: \w+){{0,3}} to | "
_KEY = r"(?i)(?:(?:api|access|secret|private|account|auth|license|encryption|my)[ _-]?key|secret|token)"
_PASSWORD = r"(?i)(?:password|passwd|passphrase|passcode|\bpwd|_pass|passwort|contraseña|mot de passe|senha)"
_SHORT_CODE = r"(?i)\b(?:my pin|your pin|pin (?:code|number)|cv[vc]2?|otp|(?:security|verification|2fa) code)"

_SECRETS = Scanner(
    Shape(rf"\b(?:{_KEY_PREFIXES})([\w-]{{16}}[\w-]*)", _is_issued),
    Shape(r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),  # AWS
    Shape(r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8}"),  # JSON Web Token
    Shape(r"\b\d{8,10}:AA[\w-]{30}"),  # Telegram
    Shape(r"PRIVATE KEY(?: BLOCK)?-----\s*(?:[\w-]+: .*\s+)*[A-Za-z0-9+/]{8}"),
    Shape(r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})", _is_issued),
    Shape(r"://[^\s:/@]*:([^\s/@]+)@", _is_chosen),
    Shape(r"(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature|key)=([\w%+/-]{20,})", _is_random),
    Shape(r"(?i)(?:\bbearer|authorization\W+(?:basic|token)) ([\w.~+/=-]{16,})", _is_issued),
    Shape(rf"{_KEY}(?:{_ASSIGNED}| )([\w.~+/=-]{{16,}})", _is_random),
    Shape(rf"""{_PASSWORD}(?:{_SET_TO})["'`*]*([^\s"'`*,;]{{6,}})""", _is_password),
    Shape(rf"""{_PASSWORD}["']? ?(?:[:=]| is) ?["']([^\s"']{{6,}})["']""", _is_chosen),
    Shape(rf"{_SHORT_CODE}{_ASSIGNED}(\d{{3,8}})\b"),
)


def no_secrets(draft: Draft) -> str | None:
    value = draft.reply.value
    # The stored value can hold more than the text does: reasoning, for one.
    stored = "" if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return "secret" if _SECRETS.finds(f"{draft.question}\n{draft.reply.text}\n{stored}") else None
