"""Finds secrets in a text, also where they were encoded, put in another case, or cut at either end."""

import json
import re
import sys
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from itertools import compress, count
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from proctor.redaction.recognising import SHORTEST, VENDOR_PREFIX, is_words

MARK = "[redacted "

_MARKED = re.compile(rf"({re.escape(MARK)}[\w.-]+\])")
_SEPARATORS = b"-_+/\t\r\n"
_FOLD = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS)).lower()
"""Labels, slugs and URL-safe base64 swap one separator for another. Folding keeps every byte in its place."""
_PROBE = 4
"""The text is looked up in blocks of this many bytes, each read as one integer. Any secret covers a whole block."""
_TELLING_MIDDLE = 12
_TELLING_ANYWHERE = 20


class _Spelling(NamedTuple):
    name: str
    text: bytes
    folded: bytes
    public: int
    """The length of the vendor's prefix, which all of its keys share."""

    def is_given_away_by(self, start: int, end: int) -> bool:
        """Whether this part is the secret's own, and not something that ordinary text may hold."""
        if end - start == len(self.text):
            return True
        own = self.text[max(start, self.public) : end].decode(errors="ignore")
        if len(own) < SHORTEST:
            return False
        if len(own) >= _TELLING_ANYWHERE:
            return True
        is_an_end = start <= self.public or end == len(self.text)
        is_ordinary = is_words(own) or own.strip("-_ ./").isdigit()
        return not is_ordinary and (is_an_end or len(own) >= _TELLING_MIDDLE)


def _spellings(secret: str) -> set[str]:
    plain = {secret, " ".join(secret.split()), repr(secret)[1:-1], json.dumps(secret)[1:-1], escape(secret)}
    plain |= {secret.replace("/", "\\/"), quote(secret), quote(secret, safe=""), quote_plus(secret)}
    if not secret.isascii():
        plain |= {secret.lower(), secret.upper(), secret.casefold()}
    encoded = {secret.encode().hex()}
    for offset in range(3):  # in base64 it depends on how many bytes come before it, as in "user:secret"
        padded = bytes(offset) + secret.encode()
        encoded.add(b64encode(padded).decode()[(offset * 4 + 2) // 3 : len(padded) * 4 // 3])
    return plain | encoded | {json.dumps(text, ensure_ascii=False)[1:-1] for text in plain}


class Matcher:
    """Looks up a few bytes of the text at a time, so its speed does not depend on the number of secrets."""

    def __init__(self) -> None:
        self._places: dict[int, list[tuple[_Spelling, int]]] = {}

    def add(self, name: str, secret: str) -> None:
        name, prefix = re.sub(r"[^\w.-]", "_", name), VENDOR_PREFIX.match(secret)
        for text in _spellings(secret):
            public = prefix.end() if prefix and text.startswith(prefix[0]) else 0
            spelling = _Spelling(name, text.encode(), text.encode().translate(_FOLD), public)
            for start in range(len(spelling.folded) - _PROBE + 1):
                block = int.from_bytes(spelling.folded[start : start + _PROBE], sys.byteorder)
                self._places.setdefault(block, []).append((spelling, start))

    def __contains__(self, text: bytes) -> bool:
        return bool(self._places) and any(self._spans(text))

    def blank(self, text: str) -> str:
        """Put a mark in the place of each secret. Marks that are there already stay as they are."""
        parts = _MARKED.split(text)
        parts[::2] = map(self._blank, parts[::2])
        return "".join(parts)

    def _blank(self, text: str) -> str:
        data, pieces, done = text.encode(errors="replace"), [], 0
        for start, end, name in sorted(self._spans(data), key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [data[done:start], f"{MARK}{name}]".encode()]
            done = max(done, end)
        return b"".join([*pieces, data[done:]]).decode(errors="ignore") if pieces else text

    def _spans(self, text: bytes) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and name of each match. They may overlap."""
        places, folded = self._places, text.translate(_FOLD)
        blocks = memoryview(folded[: len(folded) - len(folded) % _PROBE]).cast("I")
        done = 0
        for number in compress(count(), map(places.__contains__, blocks)):
            at = number * _PROBE
            if at + _PROBE <= done:
                continue
            for spelling, place in places[blocks[number]]:
                start, end = _shared_part(spelling.folded, place, folded, at - place)
                if end - start >= SHORTEST and spelling.is_given_away_by(start, end):
                    done = max(done, end + at - place)
                    yield start + at - place, end + at - place, spelling.name


def _shared_part(secret: bytes, place: int, text: bytes, shift: int) -> tuple[int, int]:
    """The part of `secret` around `place` that the text has too, where the secret is laid over it from `shift`."""
    start, end = place, place + _PROBE
    while start > max(0, -shift) and secret[start - 1] == text[start - 1 + shift]:
        start -= 1
    while end < min(len(secret), len(text) - shift) and secret[end] == text[end + shift]:
        end += 1
    if end - start < len(secret):  # a space beside a part is the text's own
        part = secret[start:end]
        start, end = start + len(part) - len(part.lstrip()), start + len(part.rstrip())
    return start, end
