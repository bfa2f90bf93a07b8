"""Tells from a request's text that it is for another trial than the one that seems to send it."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

_SHORTEST_TELLING = 8
"""A shorter input, such as "yes", may stand in any request by chance."""


def is_for_another(body: bytes, own_inputs: list[Any], others: Iterable[list[Any]]) -> bool:
    """Whether a request holds another trial's latest input, and none of its own trial's.

    Most requests hold their own, and then cost one search.
    """
    if any(_holds(body, text) for text in map(_longest_text, reversed(own_inputs)) if text):
        return False
    texts = {_longest_text(inputs[-1]) for inputs in others if inputs}
    return any(_holds(body, text) for text in texts if len(text) >= _SHORTEST_TELLING)


def _longest_text(input: Any) -> str:
    if isinstance(input, str):
        return input.strip()
    parts = input.values() if isinstance(input, Mapping) else input if isinstance(input, list) else ()
    return max(map(_longest_text, parts), key=len, default="")


def _holds(body: bytes, text: str) -> bool:
    return any(spelling in body for spelling in _spellings(text))


@lru_cache(maxsize=256)
def _spellings(text: str) -> set[bytes]:
    """Some clients escape what is not ASCII, and some do not."""
    return {json.dumps(text, ensure_ascii=escapes)[1:-1].encode(errors="replace") for escapes in (True, False)}
