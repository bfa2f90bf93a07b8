"""Keeps the values of keys out of everything that is written or shown."""

import os
import re
from collections.abc import Callable

import msgspec

from proctor.models.settings import RoleTable

REDACTED = b"[redacted "

# An agent's own SDK reads keys that no provider in the role table names.
_SECRET_NAME = re.compile(r"(API_?KEY|ACCESS_KEY|_TOKEN|_SECRET|_SECRET_KEY)$", re.IGNORECASE)
# Local servers take any key, so people set one to a word. Blanking that word would corrupt transcripts.
_PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z]{8,15}|not[-_]needed|[/~].*", re.DOTALL)
_TELLING = 16
"""A start of this length is more than a vendor's prefix."""
_KEY_TEXT = rb"[\w+/=-]*"


def redactor(table: RoleTable) -> Callable[[bytes], bytes]:
    """A function that replaces each key in UTF-8 text or JSON with "[redacted NAME]"."""
    named = {table.provider(name).key_env for name in table.provider_names}
    variables_seen = -1
    replacements: list[tuple[bytes, bytes]] = []

    def redact(data: bytes) -> bytes:
        nonlocal variables_seen, replacements
        # Importing an agent may load a .env file.
        if variables_seen != len(os.environ):
            variables_seen, replacements = len(os.environ), _replacements(named)
        for key, mark in replacements:
            data = data.replace(key, mark)
        # A reason that quotes an answer is cut to length, perhaps in the middle of a key.
        for key, mark in replacements:
            if key[:_TELLING] in data and re.fullmatch(_KEY_TEXT, key[:_TELLING]):
                data = re.sub(re.escape(key[:_TELLING]) + _KEY_TEXT, mark, data)
        return data

    return redact


def _replacements(named: set[str | None]) -> list[tuple[bytes, bytes]]:
    marks = {}
    for name, value in os.environ.items():
        key = value.strip()
        if (name in named or _SECRET_NAME.search(name)) and key.isascii() and not _PLACEHOLDER.fullmatch(key):
            for spelling in (key.encode(), msgspec.json.encode(key)[1:-1]):
                marks[spelling] = REDACTED + f"{name}]".encode()
    # Longest first, since one key may hold another.
    return sorted(marks.items(), key=lambda item: -len(item[0]))
