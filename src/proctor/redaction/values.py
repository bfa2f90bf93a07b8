"""Redacting texts, data and streams, in a way that leaves their structure whole."""

import json
import re
from contextlib import suppress
from typing import Any, TextIO, TypeVar, cast

import msgspec
from msgspec import Struct, structs

from proctor.redaction.known import known_secrets
from proctor.redaction.matching import Matcher

T = TypeVar("T")

_IDENTIFIERS = frozenset(["key", "hash", "asked", "status", "role", "route", "check", "failed_checks", "stop"])
"""The fields of Proctor's own records that logic reads, and that nobody else writes."""
_FIELD_NAME = re.compile(r"[a-z]{1,15}(?:(?:[_-]|[A-Z])[a-z]{1,15})*")
_MARGIN = 4000
"""How far past a cut to look for the rest of a secret."""


def redact(text: str) -> str:
    """`text` with no secret in it. If it is a JSON object or array, it still is one."""
    return _text(text, known_secrets.matcher())


def redacted(value: T) -> T:
    """Plain data or a record with no secret in it. One that holds none is returned as it is, and none is changed."""
    matcher = known_secrets.matcher()
    with suppress(TypeError, ValueError):
        if msgspec.json.encode(value) not in matcher:
            return value
    return cast(T, _value(value, matcher))


def redacted_json(value: Any) -> bytes:
    """`redacted(value)` as JSON. Most values hold no secret, and are then encoded only once."""
    matcher, encoded = known_secrets.matcher(), msgspec.json.encode(value)
    return msgspec.json.encode(_value(value, matcher)) if encoded in matcher else encoded


def redacted_start(text: str, length: int) -> str:
    """The first characters of `text`. Cutting first could leave too little of a secret to know it by."""
    return known_secrets.matcher().blank(text[: length + _MARGIN])[:length]


def redacted_end(text: str, length: int) -> str:
    """The last characters of `text`, as `redacted_start` gives the first."""
    return known_secrets.matcher().blank(text[-length - _MARGIN :])[-length:]


class RedactedStream:
    """Stands in for a text stream, and redacts what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    @classmethod
    def around(cls, stream: TextIO) -> TextIO:
        return cast(TextIO, cls(stream))

    def write(self, text: str) -> int:
        self._stream.write(redact(text) if isinstance(text, str) else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _text(text: str, matcher: Matcher) -> str:
    if text.encode(errors="replace") not in matcher:
        return text
    if text.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            data = msgspec.json.decode(text)
            clean = _value(data, matcher)
            return text if clean == data else json.dumps(clean, ensure_ascii=False) + text[len(text.rstrip()) :]
    return matcher.blank(text)


def _value(value: Any, matcher: Matcher) -> Any:
    if isinstance(value, str):
        return _text(value, matcher)
    if isinstance(value, Struct):
        fields = structs.asdict(value)
        changes = {name: _field(name, item, matcher) for name, item in fields.items()}
        return structs.replace(value, **changes)
    if isinstance(value, dict):
        return {_key(key, matcher): _value(item, matcher) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_value(item, matcher) for item in value)
    if isinstance(value, int | float) and b"%a" % value in matcher:
        return matcher.blank(repr(value))
    return value


def _field(name: str, value: Any, matcher: Matcher) -> Any:
    # A record's numbers are counts and times, unless the field takes whatever an agent or a tool gave.
    is_measure = isinstance(value, int | float) and name not in ("output", "result", "state")
    return value if is_measure or name in _IDENTIFIERS else _value(value, matcher)


def _key(key: Any, matcher: Matcher) -> Any:
    return key if isinstance(key, str) and _FIELD_NAME.fullmatch(key) else _value(key, matcher)
