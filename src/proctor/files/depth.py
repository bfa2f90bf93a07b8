"""The limit on how deep a value may be, so that no code that walks one can overflow the stack."""

MAX_DEPTH = 64

_ONE_KIND = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def is_too_deep(json: bytes) -> bool:
    """Say whether encoded JSON is nested over `MAX_DEPTH` deep.

    It works on the bytes, since walking a long transcript in Python would cost more than the rest of its trial.
    """
    if json.count(b"[") + json.count(b"{") <= MAX_DEPTH:
        return False
    # Drop the escapes, and then all but quotes and brackets. Braces count as brackets.
    marks = json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_KIND, _NOT_STRUCTURE)
    brackets = b"".join(marks.split(b'"')[::2])  # those outside strings
    # Each pass removes the innermost pairs, which is one level.
    depth = 0
    while brackets and depth < MAX_DEPTH:
        brackets = brackets.replace(b"[]", b"")
        depth += 1
    return bool(brackets)
