"""The limit on how deep a value may be, so that no code that walks one can overflow the stack."""

import re

MAX_DEPTH = 64

_NOT_STRUCTURE = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++')
_INNERMOST = re.compile(rb"\[\]|\{\}")


def is_too_deep(json: bytes) -> bool:
    if json.count(b"[") + json.count(b"{") <= MAX_DEPTH:
        return False
    brackets = _NOT_STRUCTURE.sub(b"", json)
    for _ in range(MAX_DEPTH):
        brackets = _INNERMOST.sub(b"", brackets)
    return bool(brackets)
