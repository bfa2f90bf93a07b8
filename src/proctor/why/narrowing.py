"""From a version that fails to the fewest edits that make it fail: first at no cost, and then with live trials."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from proctor.text.wording import counted, to_json
from proctor.why.change import Change, Version
from proctor.why.edits import Edit, Part
from proctor.why.lab import CannotRun, Start
from proctor.why.parts import new_phrases
from proctor.why.trials import Failure, Trials, symptoms_of

_MOST_REPLAYED_VERSIONS = 48
"""Each takes a checkout and a worker. What they leave open is left to the live search, which halves it at each step."""
_NOTHING_MORE = 0.55
"""The chance that the edits which have been found need no other to do their harm."""
_SURPRISE = 0.02


class Suspect(NamedTuple):
    part: Part
    shared: dict[Failure, frozenset[int]]
    """Of each failure that these edits alter, the answers that come before they do."""
    can_be_undone_alone: bool = True

    @property
    def depth(self) -> int:
        return max(map(len, self.shared.values()), default=0) if self.can_be_undone_alone else -1


class Found(NamedTuple):
    parts: list[Part]
    """They do the harm together. There is none if the harm is there without any."""
    failures: list[Failure]
    """Those that they may be behind."""


def edits_of(parts: Iterable[Part]) -> frozenset[Edit]:
    return frozenset(edit for part in parts for edit in part)


class Narrowing:
    """One search among some parts of a change. The `failures` are trials of the change with `undone` undone."""

    def __init__(
        self,
        trials: Trials,
        change: Change,
        undone: frozenset[Edit],
        failures: Sequence[Failure],
        tell: Callable[[str], None],
    ) -> None:
        self._trials, self._change, self._failures, self._tell = trials, change, failures, tell
        self._undone = undone
        self._replays_left = _MOST_REPLAYED_VERSIONS

    async def harmful(self, parts: Sequence[Part]) -> Found | None:
        """None if the harm was not seen again."""
        plain_to_see = {part: shared for part in parts if (shared := self._before_its_text(part))}
        suspects = [Suspect(part, shared) for part, shared in plain_to_see.items()]
        suspects += await self._clear([part for part in parts if part not in plain_to_see])
        if cleared := len(parts) - len(suspects):
            self._tell(f"Cleared {cleared:,} of {counted(len(parts), 'edit')} at no cost.")
        position = {part: at for at, part in enumerate(parts)}
        return await self._search(sorted(suspects, key=lambda suspect: (suspect.depth, position[suspect.part])))

    def _before_its_text(self, part: Part) -> dict[Failure, frozenset[int]]:
        """Where a request holds an edit's new text, no replay is needed to see that the edit alters it."""
        phrases, shared = [to_json(phrase)[1:-1] for phrase in new_phrases(self._change, part)], {}
        for failure in self._failures:
            holding = (at for at, request in enumerate(failure.requests) if any(map(request.__contains__, phrases)))
            if (first := next(holding, None)) is not None:
                shared[failure] = frozenset(range(first))
        return shared

    async def _clear(self, parts: list[Part]) -> list[Suspect]:
        """Undo for good the parts without which the failures are just the same, and return the others."""
        if not (parts and self._replays_left and any(failure.answers for failure in self._failures)):
            return [Suspect(part, {}) for part in parts]
        self._replays_left -= 1
        try:
            replays = await self._trials.replay(self._without(parts), self._failures)
        except CannotRun:
            suspect = Suspect(parts[0], {}, can_be_undone_alone=False)
        else:
            altered = {failure: one.shared for failure, one in replays.items() if failure.answers and not one.is_same}
            if not altered:
                self._undone |= edits_of(parts)
                return []
            suspect = Suspect(parts[0], altered)
        middle = len(parts) // 2
        return [*await self._clear(parts[:middle]), *await self._clear(parts[middle:])] if middle else [suspect]

    async def _search(self, suspects: list[Suspect]) -> Found | None:
        """Put the suspects in one by one until the harm begins. The last one is needed; then find what else is.

        Those that make a difference late in a trial are searched first, with the others left in. Their trials can
        start late too, on the failures' own answers, which is cheap and reaches paths that the model seldom takes.
        """
        stages = [list(stage) for _, stage in groupby(suspects, key=lambda suspect: suspect.depth)]
        needed: list[Part] = []
        failures = list(self._failures)
        while stages:
            stage = stages.pop()
            parts, elsewhere = [suspect.part for suspect in stage], sum(map(len, stages))
            starts = await self._starts(stage, failures)
            while parts and starts:
                if len(parts) > 1:
                    self._tell(f"Trying {counted(len(parts), 'edit')} for {'others' if needed else 'the cause'}.")
                versions = [self._without(parts[kept:]) for kept in range(len(parts) + 1)]
                prior = _prior(len(parts), elsewhere, has_found_one=bool(needed))
                span = await self._trials.first_harmed(
                    versions, prior, list(starts.values()), symptoms_of(starts), near_the_harm=bool(stages)
                )
                if span.first > len(parts):
                    return Found(needed[::-1], failures) if needed else None
                first, last = max(span.first - 1, 0), min(span.last, len(parts))
                if last:
                    needed.append(tuple(edit for part in parts[first:last] for edit in part))
                    failures = list(starts)
                self._undone |= edits_of(parts[last:])
                parts = parts[:first]
            self._undone |= edits_of(parts)
        return Found(needed[::-1], failures)

    def _without(self, parts: Iterable[Part]) -> Version:
        return self._change.without(self._undone | edits_of(parts))

    async def _starts(self, stage: list[Suspect], failures: list[Failure]) -> dict[Failure, Start]:
        """A failure that was lost before these edits made a difference, as by a slip of the model, has no start."""
        starts = {}
        for failure in failures:
            shared = [suspect.shared[failure] for suspect in stage if failure in suspect.shared]
            starts[failure] = failure.start(frozenset.intersection(*shared) if shared else ())
        late = {failure: start for failure, start in starts.items() if start.answers}
        lost = await self._trials.lost_already(self._without(suspect.part for suspect in stage), late)
        return {failure: start for failure, start in starts.items() if failure not in lost}


def _prior(parts: int, elsewhere: int, *, has_found_one: bool) -> list[float]:
    """The chances that the harm is there with none of the parts, that it begins with each, and that it is not there."""
    none_needed = _NOTHING_MORE if has_found_one else max(min(elsewhere / (elsewhere + parts), 0.6), _SURPRISE)
    each = (1 - none_needed) / parts
    return [none_needed, *[each] * parts, each * (_SURPRISE if has_found_one or parts == 1 else 0.5)]
