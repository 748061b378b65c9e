"""The hashes that place a request: a digest for its scope, and an id for its question within it."""

import dataclasses
import datetime
import hashlib
import json
import unicodedata
import uuid
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache

import xxhash
from pydantic import BaseModel, SecretStr

from semcache_core.errors import Uncacheable

_NAMESPACE = uuid.UUID("6d1c3b1e-52f7-4f0b-9a53-7b0e5d6c8a41")


def normalise(question: str) -> str:
    """Drop only what cannot change a request. Case, punctuation and inner spacing all can."""
    text = unicodedata.normalize("NFC", question).rstrip().lstrip("\r\n")
    may_be_indented_code = "\n" in text or not text.endswith("?")
    return text if may_be_indented_code else text.lstrip()


def valid_unicode(text: str) -> str:
    """Spell out lone surrogates, which neither tokenizers nor Qdrant accept."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def entry_id(scope: str, question: str) -> str:
    return _as_uuid(xxhash.xxh3_128_hexdigest((scope + question).encode(errors="surrogatepass")))


@lru_cache(maxsize=4096)
def _as_uuid(fingerprint: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, fingerprint))


def segment(tenant: str | None, route: str | None) -> str:
    """Names a tenant's route. What the cache learns is pooled within one, and never beyond."""
    return digest([tenant or None, route or None])


def digest(value: object) -> str:
    """A cryptographic digest that is the same in every process. Raises Uncacheable if there is none."""
    return digest_of_json(canonical_json(value))


def digest_of_json(canonical: str) -> str:
    return hashlib.sha256(canonical.encode()).hexdigest()[:40]


def canonical_json(value: object) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):
        raise Uncacheable("unidentifiable context") from None


def _as_data(value: object) -> object:
    kind = type(value).__qualname__
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, bytes):
        return {kind: hashlib.sha256(value).hexdigest()}
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(digest, value))}
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | uuid.UUID | Decimal | Enum):
        return {kind: str(value)}
    if isinstance(value, type) and issubclass(value, BaseModel):
        return _schema(value)
    if isinstance(value, BaseModel):
        return {kind: dict(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {kind: {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}}
    raise TypeError(kind)  # its repr may hide state, or hold an address


@lru_cache(maxsize=256)
def _schema(model: type[BaseModel]) -> object:
    return model.model_json_schema()


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_as_data)
