"""Reading an answer: as text that is compared the way a person sees it, or as a structured value."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any

import msgspec

from proctor.errors import TrialError
from proctor.text.folding import fold
from proctor.text.wording import quote
from proctor.transcripts.transcript import Transcript

PATTERN_SECONDS = 2.0
MAX_REPEATS = 100_000
PLACEHOLDER = re.compile(r"(\$?)\$\{([A-Za-z_][\w.]*)\}")
"""${name} stands for a value of the trial's fixture. A second $ before it makes it plain text."""

_ANY_WHOLE_TEXT = re.compile(r"\(\?i?[sm]+i?\)\^\.\*\$|\^\[\\s\\S\]\*\$")
_FENCE = re.compile(r"```[a-zA-Z]*\n(.*)```", re.DOTALL)


@lru_cache(maxsize=1)  # Several checks read the same answer, one after another.
def readings(text: str) -> str:
    """Fold text for searching. An invisible character may hide inside a word or stand for a space, so text that has one
    is given both ways.
    """
    joined = fold(text)
    if text.isascii():
        return joined
    parted = fold(text, invisible_as=" ")
    return joined if parted == joined else f"{joined}\n{parted}"


def leaves(value: Any) -> Iterator[str]:
    """Every string and number inside a value."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value if isinstance(value, str) else quote(value)


def answer_text(transcript: Transcript) -> str:
    """The last assistant text, or the values of a structured answer that came with none."""
    if transcript.output is None:
        return transcript.answer
    last_turn = takewhile(lambda message: message.role != "user", reversed(transcript.messages))
    has_text = any(message.role == "assistant" and message.text.strip() for message in last_turn)
    return transcript.answer if has_text else "\n".join(leaves(transcript.output))


def shown_text(transcript: Transcript) -> str:
    """Everything that the user could see: each assistant text, and the structured answer."""
    texts = [step.text for step in transcript.steps]
    if transcript.output is not None:
        texts += [*leaves(transcript.output), msgspec.json.encode(transcript.output).decode()]
    return "\n".join(texts)


def structured(transcript: Transcript, *, unfence: bool = True) -> Any:
    """The structured answer, else the text read as JSON, else the text itself."""
    if transcript.output is not None:
        return transcript.output
    text = transcript.answer.strip()
    fenced = _FENCE.fullmatch(text) if unfence else None
    try:
        return msgspec.json.decode(fenced[1] if fenced else text)
    except (msgspec.DecodeError, RecursionError):
        return text


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    import regex  # Unlike `re`, it can stop a search that backtracks for ever.

    return regex.compile(pattern)


def _repeats(pattern: str) -> int:
    """The largest product of nested counts, as in (a{9}){9}. The engine writes each repeat out in memory."""
    groups, last = [1], 1
    for token in re.finditer(r"\\.|\[(?:\\.|[^\]])*\]|\{(\d{1,30})[,}]\d*\}?|.", pattern, re.DOTALL):
        if token[1]:  # a count, which multiplies the item or group before it
            last *= int(token[1])
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
        else:
            last = 1
        if token[0] == "(":
            groups.append(1)
        groups[-1] = max(groups[-1], last)
    return max(groups)


@lru_cache(maxsize=4096)
def pattern_fault(pattern: str) -> str | None:
    """Describe why a regular expression cannot be used, if it cannot."""
    if _repeats(pattern) > MAX_REPEATS:
        return f"{quote(pattern)} repeats something over {MAX_REPEATS:,} times"
    try:
        _compiled(PLACEHOLDER.sub("x", pattern))
    except Exception as error:
        return f"{quote(pattern)} is not a valid pattern: {error}"
    return None


def matches_every_text(pattern: str) -> bool:
    """Say whether a valid pattern is sure to be found, as one is that needs no character and is tied to no place."""
    pattern = PLACEHOLDER.sub("x", pattern)
    tokens = set(re.findall(r"\\.|\[(?:\\.|[^\]])*\]|\(\?<?[=!(]|\(\*|.", pattern, re.DOTALL))
    looks_around = any(token in (r"\b", r"\B") or (token[0] == "(" and token[1:]) for token in tokens)
    spans_the_text = tokens & {"^", r"\A", r"\G"} and tokens & {"$", r"\Z", r"\z"}
    if looks_around or spans_the_text:
        return _ANY_WHOLE_TEXT.fullmatch(pattern) is not None
    return search(pattern, "") is not None


_too_slow: set[int] = set()
"""A hash of each search that ran out of time. Its trial is made again, and the same answer should not cost as much."""


def search(pattern: str, text: str, *, whole: bool = False) -> str | None:
    """The part of `text` that `pattern` matches."""
    compiled, mark = _compiled(pattern), hash((pattern, text, whole))
    find = compiled.fullmatch if whole else compiled.search
    if mark not in _too_slow:
        try:
            found = find(text, timeout=PATTERN_SECONDS)
        except TimeoutError:
            _too_slow.add(mark)
        else:
            return None if found is None else str(found[0])
    raise TrialError(f"the pattern {quote(pattern)} took over {PATTERN_SECONDS:g} s; remove its nested repeats")
