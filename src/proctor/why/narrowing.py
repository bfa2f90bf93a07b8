"""From a version that fails to the fewest edits that make it fail: first at no cost, and then with live trials."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from proctor.text.wording import counted, to_json
from proctor.why.change import Change
from proctor.why.edits import Edit, Part
from proctor.why.lab import CannotRun, Start
from proctor.why.parts import new_phrases
from proctor.why.trials import Failure, Trials, symptoms_of

_MOST_REPLAYED_VERSIONS = 48
"""Each takes a checkout and a worker. What they leave open is left to the live search, which halves it at each step."""
_NOTHING_MORE = 0.75
"""The chance that the edits which have been found need no other to do their harm."""
_SURPRISE = 0.02


class Suspect(NamedTuple):
    part: Part
    shared: tuple[frozenset[int], ...]
    """Of each failure, the answers that come before these edits make any difference."""
    can_be_undone_alone: bool = True

    @property
    def depth(self) -> int:
        return min(map(len, self.shared)) if self.can_be_undone_alone else -1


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
        self._nothing_shared = tuple(frozenset[int]() for _ in failures)

    async def harmful(self, parts: Sequence[Part]) -> list[Part] | None:
        """Parts that do the harm together. None if it was not seen again, and none if it is there without them all."""
        in_a_request = [Suspect(part, self._nothing_shared) for part in parts if self._is_in_a_first_request(part)]
        plain_to_see = {suspect.part for suspect in in_a_request}
        suspects = in_a_request + await self._clear([part for part in parts if part not in plain_to_see])
        if cleared := len(parts) - len(suspects):
            self._tell(f"Cleared {cleared:,} of {counted(len(parts), 'edit')} at no cost.")
        position = {part: at for at, part in enumerate(parts)}
        return await self._search(sorted(suspects, key=lambda suspect: (suspect.depth, position[suspect.part])))

    def _is_in_a_first_request(self, part: Part) -> bool:
        phrases = [to_json(phrase)[1:-1] for phrase in new_phrases(self._change, part)]
        return any(phrase in failure.first_request for phrase in phrases for failure in self._failures)

    async def _clear(self, parts: list[Part]) -> list[Suspect]:
        """Undo for good the parts without which the failures are just the same, and return the others."""
        if not (parts and self._replays_left and any(failure.answers for failure in self._failures)):
            return [Suspect(part, self._nothing_shared) for part in parts]
        self._replays_left -= 1
        try:
            replays = await self._trials.replay(self._change.without(self._undone | edits_of(parts)), self._failures)
        except CannotRun:
            suspect = Suspect(parts[0], self._nothing_shared, can_be_undone_alone=False)
        else:
            if all(one.is_same for one, failure in zip(replays, self._failures, strict=True) if failure.answers):
                self._undone |= edits_of(parts)
                return []
            suspect = Suspect(parts[0], tuple(replayed.shared for replayed in replays))
        middle = len(parts) // 2
        return [*await self._clear(parts[:middle]), *await self._clear(parts[middle:])] if middle else [suspect]

    async def _search(self, suspects: list[Suspect]) -> list[Part] | None:
        """Put the suspects in one by one until the harm begins. The last one is needed; then find what else is.

        Those that make a difference late in a trial are searched first, with the others left in. Their trials can
        start late too, on the failures' own answers, which is cheap and reaches paths that the model seldom takes.
        """
        stages = [list(stage) for _, stage in groupby(suspects, key=lambda suspect: suspect.depth)]
        symptoms = symptoms_of(self._failures)
        needed: list[Part] = []
        while stages:
            stage = stages.pop()
            parts, starts, elsewhere = [suspect.part for suspect in stage], self._starts(stage), sum(map(len, stages))
            while parts:
                if len(parts) > 1:
                    self._tell(f"Trying {counted(len(parts), 'edit')} for {'others' if needed else 'the cause'}.")
                versions = [
                    self._change.without(self._undone | edits_of(parts[kept:])) for kept in range(len(parts) + 1)
                ]
                none_here = _NOTHING_MORE if needed else max(min(elsewhere / (elsewhere + len(parts)), 0.6), _SURPRISE)
                prior = [none_here, *[(1 - none_here) / len(parts)] * len(parts), _SURPRISE]
                span = await self._trials.first_harmed(versions, prior, starts, symptoms)
                if span.first > len(parts):
                    return needed or None
                first, last = max(span.first - 1, 0), min(span.last, len(parts))
                needed += [tuple(edit for part in parts[first:last] for edit in part)] if last else []
                self._undone |= edits_of(parts[last:])
                parts = parts[:first]
        return needed[::-1]

    def _starts(self, stage: list[Suspect]) -> list[Start]:
        by_failure = zip(self._failures, zip(*(suspect.shared for suspect in stage), strict=True), strict=True)
        return [failure.start(frozenset.intersection(*shared)) for failure, shared in by_failure]
