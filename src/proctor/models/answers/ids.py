"""Fresh ids: which ids of a case's trials are new each time, and which new id stands for which kept one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from proctor.models.answers.kept import KeptTrial
from proctor.models.answers.times import Ends

_WITNESSES = 3
"""The trials that must each have another id in one place. Fewer may only have looked up different fixed things."""
_CONTEXT = 16
"""The characters before an id by which its place is known."""
_LONGEST = 64
_RANDOM_END = 8
"""The characters that end the name of a temporary file, and are drawn by chance."""

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"(?=\d*[a-fA-F])(?=[a-fA-F]*\d)[0-9a-fA-F]{8,64}"
_BASE62 = r"(?=\d*[A-Za-z])(?=[A-Za-z]*\d|(?:[a-z]*[A-Z]){5})[0-9A-Za-z]{16,64}"
_TEMPORARY = r"tmp\.\w{10}|tmp\w{8}|(?:(?<=/tmp/)|(?<=/T/)|(?<=\\Temp\\)|(?<=\\Temp\\\\))[\w-]{6,64}"
# A text that is itself JSON has "\n" in the place of a line break, and that letter is no part of what follows.
_START = r"(?:(?<![0-9A-Za-z])(?!(?<=\\)n)|(?<=\\n))"
_ID = re.compile(
    rf"{_START}(?=[\w.-]{{6}})(?:{_UUID}|(?P<temporary>{_TEMPORARY})|{_HEX}|{_BASE62})(?![0-9A-Za-z])", re.ASCII
)
_ALPHABETS = [re.compile(f"[{letters}0-9-]+") for letters in ("a-f", "A-F", "A-Z", "a-z", "A-Za-z")]
_DIGITS = re.compile(r"\d+")

_Place = tuple[str, str, int]


def looks_drawn(text: str) -> bool:
    """Whether a text has an id in it of a form that is usually drawn by chance."""
    return _ID.search(text) is not None


def mark_fresh_ids(trials: Sequence[KeptTrial]) -> None:
    """Set each trial's `fresh_ids`: those that it has in a place where every trial has one of its own."""
    found = [_own_ids(trial) if len(trials) > 1 else {} for trial in trials]
    trials_with_id = Counter(id for ids in found for id in ids)
    witnesses: defaultdict[_Place, set[int]] = defaultdict(set)
    fixed = set()
    for index, ids in enumerate(found):
        for id, place in ids.items():
            witnesses[place].add(index)
            if trials_with_id[id] > 1:
                fixed.add(place)
    enough = min(_WITNESSES, len(trials))
    for trial, ids in zip(trials, found, strict=True):
        trial.fresh_ids = [id for id, place in ids.items() if place not in fixed and len(witnesses[place]) >= enough]


def _own_ids(trial: KeptTrial) -> dict[str, _Place]:
    """Where each id first stands in a trial's requests. One that a model made up comes back the same in a replay."""
    places: dict[str, _Place | None] = {}
    answers: list[str] = []
    for exchange in trial.exchanges:
        for field, text in _texts("", exchange.request.body):
            for id, context in _ids_in(text):
                if id not in places:
                    places[id] = None if any(id in answer for answer in answers) else (field, context, len(id))
        answers.append(exchange.answer.body + msgspec.json.encode(exchange.answer.reply).decode())
    return {id: place for id, place in places.items() if place}


def _texts(field: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        is_encoded_file = len(value) > 1000 and " " not in value and '"' not in value
        if not is_encoded_file:
            yield field, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(field, item)


@lru_cache(maxsize=1024)
def _ids_in(text: str) -> list[tuple[str, str]]:
    """Each id in a text, with what stands before it."""
    ids, last_end = [], 0
    for found in _ID.finditer(text):
        before = text[max(found.start() - 2 * _CONTEXT, last_end) : found.start()]
        ids.append((found[0], _DIGITS.sub("0", before)[-_CONTEXT:]))
        last_end = found.end()
    return ids


class FreshIds:
    """The ids of a new trial that stand for the fresh ones of a kept trial, one for one."""

    def __init__(self, unpaired: frozenset[str], new_by_old: dict[str, str] | None = None) -> None:
        self._unpaired = unpaired
        """The fresh ids that no earlier request of the trial had."""
        self.new_by_old = new_by_old or {}

    def copy(self) -> "FreshIds":
        return FreshIds(self._unpaired, dict(self.new_by_old))

    def settle(self, kept_body: Any, new_body: bytes) -> bool:
        """Finish pairing the ids of two matching requests. False means that one only took the place of another."""
        if not self._unpaired:
            return True
        kept = msgspec.json.encode(kept_body)
        for old in self._unpaired:
            is_sent_again = old.encode() in new_body
            if old in self.new_by_old and (is_sent_again or self.new_by_old[old].encode() in kept):
                return False
            if is_sent_again:  # An id that is drawn from the trial's number varies, and yet comes again in a replay.
                self.new_by_old[old] = old
        self._unpaired = self._unpaired.difference(self.new_by_old)
        return True

    def skip(self, old: str, at: int, new: str, new_at: int) -> Ends | None:
        """Pass over the id in which two texts first differ at these places, if that is harmless."""
        if not (self._unpaired or self.new_by_old):
            return None
        for found in _ID.finditer(old, max(at - _LONGEST, 0), at + _LONGEST + 1):
            if found.start() <= at < found.end():
                start = new_at - (at - found.start())
                id = new[start : start + len(found[0])]
                return (found.end(), start + len(id)) if self._pair(found, id) else None
        return None

    def _pair(self, old: re.Match[str], new: str) -> bool:
        if old[0] in self.new_by_old:
            return self.new_by_old[old[0]] == new
        if old[0] not in self._unpaired or new in self.new_by_old.values() or not _has_the_form(old, new):
            return False
        self.new_by_old[old[0]] = new
        return True


def _has_the_form(found: re.Match[str], new: str) -> bool:
    old = found[0]
    if len(new) != len(old) or new.count("-") != old.count("-"):
        return False
    if found["temporary"]:
        fixed = "tmp." if old.startswith("tmp.") else old[:-_RANDOM_END]
        return new.startswith(fixed) and re.fullmatch(r"[\w-]+", new[len(fixed) :]) is not None
    alphabet = next(alphabet for alphabet in _ALPHABETS if alphabet.fullmatch(old))
    return alphabet.fullmatch(new) is not None
