"""The base of every type that people write in a file, and the ranges of its numbers."""

import re
from typing import Annotated

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
Dollars = Annotated[float, Meta(gt=0, le=1_000_000)]


class Strict(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something that people write, so a key that it does not know is a mistake."""


def read_share(typed: str) -> float | None:
    """Read a number from 0 to 1 that was typed with a decimal point or a decimal comma. Returns None for any other."""
    if re.fullmatch(r"\d*[.,]?\d+", typed.strip()) and (share := float(typed.replace(",", "."))) <= 1:
        return share
    return None
