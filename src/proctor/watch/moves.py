"""What was fixed and what broke since the round before."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from proctor.analysis.replies import Reply, reply_lines, stored_reply
from proctor.results.run import CaseResult, Run
from proctor.store.runs import RunStore
from proctor.text.display import one_line
from proctor.text.wording import counted

Way = Literal["broke", "worse", "new", "better", "fixed"]

_TITLES: dict[Way, str] = {
    "fixed": "Fixed",
    "better": "Better",
    "new": "New and failing",
    "worse": "Worse",
    "broke": "Broke",
}
"""The worst come last, nearest to the prompt."""
_WITH_REPLIES = 3
_LISTED = 10
_LEAST_SOFT_CHANGE = 0.05
"""A soft check on time moves a little in every round."""


class Move(Struct):
    """A case that does otherwise than when it last had a score."""

    way: Way
    before: CaseResult | None
    now: CaseResult
    reply_before: Reply | None = None
    reply_now: Reply | None = None
    """Only the few that moved furthest each way have replies, and held-out cases have none."""

    @property
    def distance(self) -> float:
        return abs((self.now.mean or 0.0) - ((self.before.mean or 0.0) if self.before else 1.0))


class _Scored(NamedTuple):
    run_id: str
    case: CaseResult


def _way(before: CaseResult | None, now: CaseResult) -> Way | None:
    if before is None:
        return "new" if now.tally.failures else None
    if now.tally.is_under(before.tally):
        return "worse" if before.tally.failures else "broke"
    if before.tally.is_under(now.tally):
        return "better" if now.tally.failures else "fixed"
    change = (now.mean or 0.0) - (before.mean or 0.0)
    return None if abs(change) < _LEAST_SOFT_CHANGE else "better" if change > 0 else "worse"


class Standings:
    """Each case's last score. A round in which a case only errored leaves that as it was."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._last: dict[str, _Scored] = {}

    def moves_in(self, run: Run) -> list[Move] | None:
        """Take in a round, and return its moves, the furthest first. None if no round had a score before it."""
        scored = {key: _Scored(run.id, case) for key, case in run.cases.items() if case.rounds}
        earlier, self._last = self._last, self._last | scored
        if not earlier:
            return None
        pairs = [(earlier[key].case if key in earlier else None, now.case) for key, now in scored.items()]
        moves = [Move(way, before, now) for before, now in pairs if (way := _way(before, now))]
        moves.sort(key=lambda move: -move.distance)
        for way in _TITLES:
            for move in [move for move in moves if move.way == way and not move.now.held_out][:_WITH_REPLIES]:
                key, rose = move.now.key, way in ("fixed", "better")
                move.reply_now = stored_reply(self._store, run.id, key, worst=not rose)
                if move.before:
                    move.reply_before = stored_reply(self._store, earlier[key].run_id, key, worst=rose)
        return moves


def _movement(move: Move) -> str:
    before, now = move.before, move.now
    if before is None:
        return str(now.tally)
    scores = f", score {before.mean:.2f} -> {now.mean:.2f}" if now.soft or before.soft else ""
    return f"{before.tally} -> {now.tally}{scores}{' (the case was edited)' if before.hash != now.hash else ''}"


def _lines(moves: list[Move], width: int | None) -> Iterator[str]:
    for way, title in _TITLES.items():
        if not (group := [move for move in moves if move.way == way]):
            continue
        yield from ("", f"{title}: {counted(len(group), 'case')}")
        named = [move for move in group if not move.now.held_out]
        for move in named[:_LISTED]:
            yield f"  {one_line(move.now.key, 100)}   {_movement(move)}"
            yield from reply_lines({"before": move.reply_before, "now": move.reply_now}, "    ", width)
        if len(named) > _LISTED:
            yield f"  and {len(named) - _LISTED:,} more"
        if len(named) < len(group):
            yield f"  ({counted(len(group) - len(named), 'held-out case')})"


def render(moves: list[Move], width: int | None = None) -> str:
    return "\n".join(_lines(moves, width)) or "\nNothing was fixed, and nothing broke."
