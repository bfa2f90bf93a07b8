"""What the Label and Review pages share. They are the only pages that change the project."""

from collections.abc import Sequence

from msgspec import Struct

_MOST_CARDS = 100
_CARDS_BEFORE = 30


class Window(Struct, frozen=True):
    """The part of a queue that one page holds. The cards that are decided come first in a queue."""

    ids: Sequence[str]
    at: str
    """The card to open at, or "" for the end."""
    skipped: int
    """How many cards come before these."""
    total: int
    decided_elsewhere: int
    earlier: str
    """The card before these, if any."""
    later: str


def window(decided: Sequence[str], waiting: Sequence[str], at: str) -> Window:
    """Choose the cards around `at`, or around the first that waits if there is no such card."""
    ids = [*decided, *waiting]
    place = ids.index(at) if at in ids else len(decided)
    start = max(0, place - _CARDS_BEFORE)
    end = start + _MOST_CARDS
    return Window(
        ids=ids[start:end],
        at=ids[place] if place < len(ids) else "",
        skipped=start,
        total=len(ids),
        decided_elsewhere=len(decided) - len(decided[start:end]),
        earlier=ids[start - 1] if start else "",
        later=ids[end] if end < len(ids) else "",
    )


class Answer(Struct, omit_defaults=True):
    """What a page is told after it has posted a decision."""

    card: str
    """The HTML of the card as it is now, or "" if it is gone."""
    undo: Struct | None = None
    """What to post to undo the decision."""
    conflict: str = ""
    """Why nothing was saved."""
