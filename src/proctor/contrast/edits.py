"""Where two texts differ, word by word, and how that reads as a short diff."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from proctor.text.comparing import shared_start
from proctor.text.wording import to_json
from proctor.transcripts.calls import json_or_text

EXCERPT = 100
"""The characters of a line that a report quotes."""
_BEFORE = 30
_MOST_PIECES = 2000
"""Matching takes time by the square, so longer stretches that differ count as one edit."""
# A time, a price or an id is one word, so that none of it passes for unchanged by chance.
_WORD = re.compile(r"\w+(?:[-:.+]\w+)*|[^\S\n]+|.", re.DOTALL)
_LINE = re.compile(r".*\n|.+")


class Edit(NamedTuple):
    """The characters of an old text, and those of a new one that take their place. Either may be none."""

    start: int
    end: int
    new_start: int
    new_end: int


def as_lines(value: Any) -> str:
    """Write a value so that a diff of it is short: text as it is, and data with each field on a line of its own."""
    return "".join(line.removesuffix("\n") + "\n" for line in _fields("", json_or_text(value)) if line)


def _fields(path: str, value: Any) -> Iterator[str]:
    is_shallow = len(path) < EXCERPT  # a longer path would leave no room for its value
    if is_shallow and isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _fields(f"{path}.{key}" if path else str(key), item)
    elif is_shallow and isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _fields(f"{path}[]", item)
    elif not path:
        yield value if isinstance(value, str) else to_json(value).decode()
    else:
        yield f"{path}: " + (f'"{value}"' if isinstance(value, str) else to_json(value).decode())


def _replaced(old: Sequence[str], new: Sequence[str], start: int, new_start: int) -> Iterator[Edit]:
    """The edits between two texts that are cut into pieces, and that begin at these positions."""
    ends, new_ends = (list(accumulate(map(len, side), initial=at)) for side, at in ((old, start), (new, new_start)))
    most = min(len(old), len(new))
    head = next((at for at in range(most) if old[at] != new[at]), most)
    tail = next((at for at in range(most - head) if old[-1 - at] != new[-1 - at]), most - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    opcodes: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_PIECES:
        opcodes = SequenceMatcher(None, old, new).get_opcodes()
    for tag, first, last, new_first, new_last in opcodes:
        if tag != "equal" and (old or new):
            yield Edit(ends[head + first], ends[head + last], new_ends[head + new_first], new_ends[head + new_last])


def _blocks(old: str, new: str) -> Iterator[Edit]:
    """The stretches of whole lines that differ. Where as many lines come as go, each is a stretch of its own."""
    for block in _replaced(_LINE.findall(old), _LINE.findall(new), 0, 0):
        olds, news = _LINE.finditer(old, block.start, block.end), _LINE.finditer(new, block.new_start, block.new_end)
        spans, new_spans = [line.span() for line in olds], [line.span() for line in news]
        if len(spans) == len(new_spans):
            yield from (Edit(*span, *new_span) for span, new_span in zip(spans, new_spans, strict=True))
        else:
            yield block


@lru_cache(maxsize=64)
def edits(old: str, new: str) -> list[Edit]:
    found: list[Edit] = []
    for start, end, new_start, new_end in _blocks(old, new):
        found += _replaced(_WORD.findall(old, start, end), _WORD.findall(new, new_start, new_end), start, new_start)
    return found


def excerpt(line: str, at: int = 0) -> str:
    """The part of a line around a position. Secrets must be out of it already, since a part of one is not known."""
    start = max(0, min(at - _BEFORE, len(line) - EXCERPT))
    return "..." * bool(start) + line[start : start + EXCERPT] + "..." * (start + EXCERPT < len(line))


def excerpts_of_both(old: str, new: str) -> tuple[str, str]:
    """Each text as one line, around the place where they part."""
    old, new = " ".join(old.split()), " ".join(new.split())
    at = shared_start(old, new)
    return excerpt(old, at), excerpt(new, at)


def _touched(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each line that a stretch touches begins, with the place in it where the stretch does."""
    line = text.rfind("\n", 0, start) + 1
    yield line, start - line
    while 0 < (line := text.find("\n", line) + 1) < end:
        yield line, 0


def diff_lines(old: str, new: str, found: Sequence[Edit]) -> list[str]:
    """The lines that these edits touch, each after "- " or "+ ". Both texts are from `as_lines`."""
    lines: dict[tuple[str, int], str] = {}
    for edit in found:
        sides = (("-", old, edit.start, edit.end), ("+", new, edit.new_start, edit.new_end))
        is_of_whole_lines = all(
            text[start - 1 : start] in ("", "\n") and text[start:end][-1:] in ("", "\n")
            for _, text, start, end in sides
        )
        for sign, text, start, end in sides:
            for line, at in _touched(text, start, end) if start < end or not is_of_whole_lines else ():
                if (sign, line) not in lines and line < len(text):
                    lines[sign, line] = f"{sign} " + excerpt(text[line : text.index("\n", line)], at)
    return [line for line in lines.values() if line[1:].strip()] or list(lines.values())
