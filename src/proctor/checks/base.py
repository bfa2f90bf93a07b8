"""The shape of a check and of its score."""

from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from proctor.transcript import Transcript

QUOTE_LENGTH = 120


class Score(Struct, frozen=True):
    """From 0 to 1, with a reason that names what differed."""

    value: float
    reason: str = ""

    @staticmethod
    def ok() -> "Score":
        return _OK

    @staticmethod
    def fail(reason: str) -> "Score":
        return Score(0.0, reason)

    @staticmethod
    def share(faults: list[str], out_of: int) -> "Score":
        """Credit for the parts that were right, and the faults of the others."""
        return Score(1 - len(faults) / out_of, join(faults, "; ")) if faults else _OK


_OK = Score(1.0)


class Check(Struct, frozen=True):
    """A pure function of a transcript. One that cannot tell raises `TrialError`."""

    name: ClassVar[str]
    """The key of `expect` that asks for this check."""
    forbids: ClassVar[bool] = False
    """An offence stands whatever the agent would have done next, so half a transcript can prove it."""

    def score(self, transcript: Transcript) -> Score:
        raise NotImplementedError


def quote(value: Any) -> str:
    """A value as JSON, so that "1" and 1 look different, cut to fit a line."""
    text = msgspec.json.encode(value, enc_hook=repr).decode()
    return text if len(text) <= QUOTE_LENGTH else text[: QUOTE_LENGTH - 3] + "..."


def join(items: Iterable[str], separator: str = ", ", most: int = 6) -> str:
    distinct = list(dict.fromkeys(items))
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return separator.join(distinct[:most]) + rest
