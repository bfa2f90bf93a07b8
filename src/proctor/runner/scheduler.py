"""A run's trials: asked for by case and number, made side by side, and never made twice."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from proctor.cases import Selection
from proctor.models.concurrency import for_each
from proctor.models.spending import total_uses
from proctor.results.progress import OnProgress, Progress
from proctor.results.trial import Outcome, Trial
from proctor.store.trial_log import TrialLog
from proctor.text.wording import counted
from proctor.transcripts.transcript import ModelUse
from proctor.worker.protocol import TrialCutShort

T = TypeVar("T")

MAX_ERRORS_IN_A_ROW = 3
MAX_PASSING_ERRORS_IN_A_ROW = 8
"""The same once a case has recovered from an error, which shows that errors come and go in this run."""

_CUT_SHORT = "cut short"
_log = logging.getLogger(__name__)


class Executor(Protocol):
    """Somewhere that trials are made. One that cannot go on raises `RunStopped`."""

    async def trial(self, selection: Selection, number: int, *, fresh: bool = False) -> Trial:
        """A `fresh` trial is to confirm a suspicion, so nothing in it may come from a cache."""


class Slot(NamedTuple):
    """Which trial: of which case, counted from 1, and whether the base commit makes it."""

    key: str
    number: int
    control: bool = False


class Series(NamedTuple):
    """The trials of one case by one side."""

    key: str
    control: bool = False


class Scheduler:
    """Makes the trials that it is asked for, and keeps their outcomes.

    A trial is known by its slot, and one that the store has is not made again. Only those that have been asked for
    are seen, so a resumed run replays the same decisions.
    """

    def __init__(
        self,
        selections: dict[str, Selection],
        log: TrialLog,
        executor: Executor,
        concurrency: int,
        on_progress: OnProgress | None,
        base_executor: Executor | None = None,
    ) -> None:
        self.selections = selections
        self.made: dict[Slot, Outcome] = {}
        self.stopped: str | None = None
        """Why no more trials can be made."""
        self._executor = executor
        self._base_executor = base_executor
        self._stored = {Slot(ending.key, ending.number, ending.control): ending.outcome for ending in log.endings()}
        self._series: defaultdict[Series, list[Outcome]] = defaultdict(list)
        self._cut_short = msgspec.json.decode(log.note(_CUT_SHORT) or b"[]", type=list[ModelUse])
        self._log = log
        self.concurrency = concurrency
        self._on_progress = on_progress
        self._statuses = Counter(outcome.status for outcome in self._stored.values())
        self._planned = 0
        self._errors_pass = False
        self.doubt: str | None = None
        """The first reason to doubt the base commit that one of its trials has given."""

    async def make(self, slots: Iterable[Slot], *, fresh: bool = False) -> None:
        """Make those that are missing, in order. If the run is stopped, some stay missing."""
        new = [slot for slot in dict.fromkeys(slots) if slot not in self.made]
        missing = [slot for slot in new if slot not in self._stored]
        self._planned = len(self._stored) + len(missing)
        if missing and self.stopped is None:
            _log.debug("Making %s.", counted(len(missing), "trial"))
            await self._for_each(missing, partial(self._make_one, fresh=fresh))
        # They are taken in the order in which they were asked for, which the order of their ending cannot bias.
        for slot in new:
            if outcome := self._stored.get(slot):
                self.made[slot] = outcome
                self.doubt = self.doubt or outcome.doubt or None
                series = self._series[Series(slot.key, slot.control)]
                self._errors_pass |= bool(series) and series[-1].status == "errored" and outcome.status != "errored"
                series.append(outcome)

    async def make_scored(self, wanted: Mapping[Series, int], *, fresh: bool = False) -> None:
        """Bring each series up to its number of scored trials, round by round. A trial that errors is made again."""
        while self.stopped is None:
            lacking = {series: count - len(self.scored(*series)) for series, count in wanted.items()}
            lacking = {
                series: count for series, count in lacking.items() if count > 0 and not self.has_given_up(*series)
            }
            if not lacking:
                return
            slots = [
                Slot(series.key, len(self._series[series]) + step, series.control)
                for step in range(1, max(lacking.values()) + 1)
                for series, count in lacking.items()
                if step <= count
            ]
            await self.make(slots, fresh=fresh)
            wanted = {series: wanted[series] for series in lacking}

    async def make_rounds(self, rounds: Mapping[str, int], *, fresh: bool = False) -> None:
        """The same for the change alone."""
        await self.make_scored({Series(key): count for key, count in rounds.items()}, fresh=fresh)

    async def make_more(self, counts: Mapping[Series, int]) -> None:
        """Add fresh scored trials to each series."""
        await self.make_scored({one: len(self.scored(*one)) + count for one, count in counts.items()}, fresh=True)

    def has_given_up(self, key: str, control: bool = False) -> bool:
        """Whether a series has errored so often in a row that no more of its trials are made for a score."""
        limit = MAX_PASSING_ERRORS_IN_A_ROW if self._errors_pass else MAX_ERRORS_IN_A_ROW
        last = self.outcomes(key, control)[-limit:]
        return len(last) == limit and all(outcome.status == "errored" for outcome in last)

    async def _make_one(self, slot: Slot, *, fresh: bool) -> None:
        executor = self._base_executor if slot.control else self._executor
        assert executor
        trial = await executor.trial(self.selections[slot.key], slot.number, fresh=fresh)
        self._log.begin()
        try:
            self.keep(slot, trial)
            await asyncio.sleep(0)  # so that the trials which came back together share one commit
        finally:
            self._log.commit()

    async def for_each_case(self, keys: Collection[str], work: Callable[[str], Awaitable[None]]) -> None:
        """Do work that makes trials of its own, side by side as trials are. It may `keep` some of them."""
        self._planned = len(self._stored) + len(keys)
        if self.stopped is None:
            await self._for_each(keys, work)

    async def _for_each(self, items: Collection[T], work: Callable[[T], Awaitable[None]]) -> None:
        async def noting_a_stop(item: T) -> None:
            try:
                await work(item)
            except TrialCutShort as stop:
                self._cut_short += stop.uses
                self._log.set_note(_CUT_SHORT, msgspec.json.encode(self._cut_short))
                raise

        stop = await for_each(items, noting_a_stop, self.concurrency)
        self.stopped = str(stop) if stop else None

    def has(self, slot: Slot) -> bool:
        return slot in self._stored

    def keep(self, slot: Slot, trial: Trial) -> None:
        """Store a trial in a slot, unless the run that is resumed has filled that."""
        if slot in self._stored:
            return
        trial.key, trial.number, trial.control = slot
        self._log.add(trial)
        self._stored[slot] = trial.outcome
        self._statuses[trial.outcome.status] += 1
        _log.debug("%s: %s", slot, trial.outcome.status)
        if self._on_progress:
            counts = self._statuses
            made = len(self._stored)
            self._on_progress(Progress(made, max(made, self._planned), counts["failed"], counts["errored"]))

    @property
    def slots_paid_for(self) -> list[Slot]:
        return list(self._stored)

    @property
    def uses(self) -> list[ModelUse]:
        """All that was spent, on trials that a stop cut short too."""
        return total_uses([*self._cut_short, *(use for outcome in self._stored.values() for use in outcome.uses)])

    def outcomes(self, key: str, control: bool = False) -> list[Outcome]:
        """One side's trials of a case so far, errors included."""
        return self._series[Series(key, control)]

    def scored(self, key: str, control: bool = False) -> list[Outcome]:
        return [outcome for outcome in self._series[Series(key, control)] if outcome.status != "errored"]

    def by_case(self, *, control: bool = False) -> dict[str, list[Outcome]]:
        return {key: list(self.outcomes(key, control)) for key in self.selections}
