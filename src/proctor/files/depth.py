"""The limit on how deep a value may be, so that no code that walks one can overflow the stack."""

import gc

import msgspec

MAX_DEPTH = 64


def is_too_deep(json: bytes) -> bool:
    """Say whether encoded JSON is nested over `MAX_DEPTH` deep."""
    if json.count(b"[") + json.count(b"{") <= MAX_DEPTH:
        return False
    try:
        level = [msgspec.json.decode(json)]
    except RecursionError:
        return True
    # The collector lists what containers hold. Doing that in Python would cost more than the rest of a long trial.
    for _ in range(MAX_DEPTH):
        level = gc.get_referents(*level)
    return any(isinstance(value, dict | list) for value in level)
