"""Replaying one case's kept trials on the change, and what that shows: untouched, worse, or to be tested live."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from proctor.cases import Selection
from proctor.gate.base_versions import TrialsOfTheBase, TrialsOfTheChange
from proctor.gate.confirm import LEAST_TRIALS
from proctor.gate.regression import Sides
from proctor.gate.reuse.kept import Kept, KeptTrials
from proctor.models.answers.kept import KeptTrial, model_seconds
from proctor.models.answers.playback import Difference, OnMiss
from proctor.models.concurrency import for_each
from proctor.results.trial import Outcome, Trial
from proctor.runner.stored_answers import Made
from proctor.verdict.evidence import Ruling

REPEATS = 6
"""Pairs of replays that confirm a difference. Code that fails at random on both sides gets through once in 4,096."""
_FIRST_REPEATS = 2
"""These alone confirm a slow case once another has failed the gate, since they then decide only which are named."""
_SLACK = 1e-9


class Replay(NamedTuple):
    kept: Kept
    made: Made

    @property
    def outcome(self) -> Outcome:
        return self.made.trial.outcome

    @property
    def is_same(self) -> bool:
        """Whether the trial was scored, and made the kept requests and no other. It may have had no need of a judge."""
        account, exchanges = self.made.account, self.kept.answers.exchanges
        has_other_requests = account.live or account.difference or account.has_unseen_calls
        is_whole = all(exchanges[position].role == "judge" for position in account.unused)
        return is_whole and not has_other_requests and self.outcome.status != "errored"

    @property
    def start(self) -> KeptTrial:
        """The kept answers that it used. A judge's verdict is a draw, and is never given twice."""
        exchanges = [self.kept.answers.exchanges[position] for position in sorted(self.made.account.used)]
        return structs.replace(self.kept.answers, exchanges=[one for one in exchanges if one.role != "judge"])

    @property
    def broken_tool(self) -> str | None:
        """The tool whose failure is the first thing that differs. A later failure may be due to the stop itself."""
        difference, calls = self.made.account.difference, self.made.trial.transcript.calls
        if difference and difference.where == "result" and any(c.failed and c.tool == difference.name for c in calls):
            return difference.name
        return None


def how_worse(now: Outcome, before: Outcome, former_names: dict[str, str]) -> Ruling | None:
    """How one outcome is worse than another that had the same answers, by the base commit's checks."""
    checked = now.as_the_base_checks_it
    if checked.status != "passed" and before.status == "passed":
        return "worse-on-same-answers"
    if {former_names.get(tool, tool) for tool in now.failed_tools} - set(before.failed_tools):
        return "tool-fails"
    if not before.crashed and (checked.crashed or set(checked.failed_checks) - set(before.failed_checks)):
        return "check-fails"
    is_lower = checked.soft is not None and before.soft is not None and checked.soft < before.soft - _SLACK
    return "drifted" if is_lower else None


@dataclass
class Screened:
    """What the replays of one case showed."""

    trials: list[Trial] = field(default_factory=list)
    """Those that count as the case's first."""
    of_the_base: list[Trial] = field(default_factory=list)
    is_settled: bool = False
    """The kept answers have decided the case, and it needs no live trial."""
    ruling: Ruling | None = None
    like: list[Kept] = field(default_factory=list)
    """The kept trials that its own trials are like, where those are not all of them."""
    starts: list[KeptTrial] = field(default_factory=list)
    difference: Difference | None = None
    has_unseen_calls: bool = False


@dataclass
class Replayer:
    """Replays kept trials on both sides."""

    sides: Sides
    change: TrialsOfTheChange
    base: TrialsOfTheBase | None
    former_names: dict[str, str]
    """For each tool that the change renames, its name on the base."""
    has_found_harm: bool = False
    """Some case is confirmed to be worse, in a way that fails the gate."""

    @cached_property
    def _places(self) -> asyncio.Semaphore:
        """A case may ask for several replays at once, and the run's concurrency holds for all of them together."""
        return asyncio.Semaphore(self.sides.trials.concurrency)

    async def on_change(self, selection: Selection, kept: Kept, on_miss: OnMiss = "stop") -> Replay:
        playback = kept.playback(on_miss)
        async with self._places:
            return Replay(kept, await self.change.trial_on(selection, kept.answers.number, playback))

    async def on_base(self, selection: Selection, kept: Kept) -> Replay | None:
        """None unless the base makes the kept requests."""
        if not (self.base and self.sides.base_has(selection.key) and await self.sides.base_loads([selection.key])):
            return None
        playback = kept.playback("stop")
        async with self._places:
            replay = Replay(kept, await self.base.trial_on(selection, kept.answers.number, playback))
        return replay if replay.is_same else None

    async def base_reproduces(self, selection: Selection, kept: Kept) -> bool:
        replay = await self.on_base(selection, kept)
        return replay is not None and not how_worse(replay.outcome, kept.outcome, {})


class CaseScreen:
    """Screens one case. It sends no request to a model, except to finish the first trial that it tries."""

    def __init__(
        self, replayer: Replayer, selection: Selection, kept: KeptTrials, *, is_accepted: bool, may_go_live: bool
    ) -> None:
        self._may_go_live = may_go_live
        self._first: Replay | None = None
        self._replayer = replayer
        self._selection = selection
        self._kept = kept
        self._is_accepted = is_accepted
        self.made: list[Trial] = []
        """Every trial that was made on the way."""

    async def _first_replay(self) -> Replay:
        """It goes on live where it differs. It is then the case's first trial, and no tool has run in vain."""
        if self._first is None:
            kept = self._kept.chosen[0]
            self._first = await self._on_change(kept, "live" if self._may_go_live else "stop")
            if kept.is_paced:
                self._kept.give_up_replays(kept.model_seconds)
            elif (account := self._first.made.account).live:
                self._kept.give_up_replays(model_seconds(kept.answers.exchanges[at] for at in account.unused))
        return self._first

    async def depends_on_timing(self) -> bool:
        """Pace the first replay, and say whether the change has a timer or a race that instant answers would hide."""
        kept = self._kept.chosen[0]
        kept.is_paced = True
        paced = await self._first_replay()
        account = paced.made.account
        if account.overlapped and not kept.has_parallel_requests:
            return True
        is_another_result = account.difference is not None and account.difference.where == "result"
        if not account.used or is_another_result or (paced.is_same and not self._how_worse(paced, kept.outcome)):
            return False
        instant = await self._on_change(Kept(kept.answers, kept.outcome))
        return instant.is_same and not self._how_worse(instant, kept.outcome)

    async def screen(self, *, is_paced: bool) -> Screened:
        # The order in which parallel answers come can decide what an agent does.
        self._kept.chosen[0].is_paced = is_paced or self._kept.chosen[0].has_parallel_requests
        first = await self._first_replay()
        replays = [first]
        if first.made.account.used:
            replays += [await self._on_change(kept) for kept in self._kept.chosen[1:]]
        if any(replay.is_same and _fails_a_new_check(replay.outcome) for replay in replays):
            replays += [await self._on_change(kept) for kept in self._kept.all if kept not in self._kept.chosen]
        if repeated := await self._repeated_id(replays):
            screened = await self._touched(first, [], is_partly_same=False)
            return replace(screened, difference=Difference("message", kept="a fresh id in each trial", now=repeated))
        same = sorted((replay for replay in replays if replay.is_same), key=lambda replay: replay.kept.answers.number)
        differing = [replay for replay in replays if not replay.is_same]

        is_explained = True
        for replay in same:
            if (ruling := await self._compare_with_base(replay)) == "undecided":
                is_explained = False
            elif ruling and (ruling != "drifted" or not differing):  # live trials may yet show worse than a drift
                return self._settled(same, ruling)
        if is_explained and not differing:
            return self._settled(same, self._ruling_if_untouched(same))
        if any(replay.made.account.has_unseen_calls for replay in replays):
            screened = await self._touched(first, [], is_partly_same=False)
            return replace(screened, has_unseen_calls=True)
        return await self._touched(first, differing if is_explained else [], is_partly_same=bool(same))

    async def _repeated_id(self, replays: list[Replay]) -> str | None:
        """An id that the change sends in several trials, where main had a fresh one. One trial cannot show that."""
        if len(replays) == 1 and replays[0].made.account.new_ids:
            others = [kept for kept in self._kept.all if kept is not replays[0].kept]
            replays = [*replays, *[await self._on_change(kept) for kept in others[:1]]]
        trials_with = Counter(id for replay in replays for id in replay.made.account.new_ids)
        return next((id for id, count in trials_with.items() if count > 1), None)

    async def _on_change(self, kept: Kept, on_miss: OnMiss = "stop") -> Replay:
        replay = await self._replayer.on_change(self._selection, kept, on_miss)
        self.made.append(replay.made.trial)
        return replay

    async def _on_base(self, kept: Kept) -> Replay | None:
        if replay := await self._replayer.on_base(self._selection, kept):
            replay.made.trial.control = True
            self.made.append(replay.made.trial)
        return replay

    def _how_worse(self, replay: Replay, before: Outcome) -> Ruling | None:
        outcome = replay.outcome
        stubbed = self._selection.case.stubs or ()  # a stub fails by the case's own doing
        outcome = structs.replace(outcome, failed_tools=tuple(t for t in outcome.failed_tools if t not in stubbed))
        return how_worse(outcome, before, self._replayer.former_names)

    async def _compare_with_base(self, replay: Replay) -> Ruling | None:
        """None if the trial is no worse than main's, and "undecided" if only live trials can tell.

        The base is asked even where the kept trial was as bad, since main may have mended that since.
        """
        if replay.outcome.as_the_base_checks_it.score == 1 and not replay.outcome.failed_tools:
            return None
        on_base = await self._on_base(replay.kept)
        if on_base and (ruling := self._how_worse(replay, on_base.outcome)):
            return ruling if not self._is_accepted and await self._always_differs(replay.kept, ruling) else "undecided"
        if self._kept.is_comparable:
            # If both sides do worse than main did, the world has moved, and the answers may no longer fit it.
            return "undecided" if self._how_worse(replay, replay.kept.outcome) else None
        is_excused = on_base and not on_base.outcome.doubt and self._replayer.sides.base_excuses(self._selection.key)
        return None if is_excused else "undecided"

    async def _always_differs(self, kept: Kept, ruling: Ruling, tool: str | None = None) -> bool:
        """Whether further pairs of replays all show the same. Tools really run, and some fail now and then."""
        if not await self._pairs_all_show(_FIRST_REPEATS, kept, ruling, tool):
            return False
        if self._replayer.has_found_harm and not self._kept.is_quick:
            return True
        is_confirmed = await self._pairs_all_show(REPEATS - _FIRST_REPEATS, kept, ruling, tool)
        self._replayer.has_found_harm |= is_confirmed and ruling != "drifted"
        return is_confirmed

    async def _pairs_all_show(self, count: int, kept: Kept, ruling: Ruling, tool: str | None) -> bool:
        """The pairs run side by side, as live reruns do."""
        shown = []

        async def replay_pair(number: int) -> None:
            # The sides take turns to go first, so that a short outage of a tool cannot fall on the change alone.
            if number % 2:
                on_base, replay = await self._on_base(kept), await self._on_change(kept)
            else:
                replay, on_base = await self._on_change(kept), await self._on_base(kept)
            if on_base is None:
                shown.append(False)
            elif tool:
                former = self._replayer.former_names.get(tool, tool)
                shown.append(replay.broken_tool == tool and former not in on_base.outcome.failed_tools)
            else:
                shown.append(replay.is_same and self._how_worse(replay, on_base.outcome) == ruling)

        if stop := await for_each(range(count), replay_pair, count):
            raise stop
        return all(shown)

    def _ruling_if_untouched(self, same: list[Replay]) -> Ruling | None:
        """What is left to say of a case that is no worse: that it fails a new check, or that main fails it too."""
        outcomes = [replay.outcome for replay in same]
        fails_new = [_fails_a_new_check(one) for one in outcomes if one.as_the_base_checks_it.status == "passed"]
        if self._selection.guarded:
            fails = any(outcome.status == "failed" for outcome in outcomes)
            return "fails-on-main" if fails and not any(fails_new) and not self._kept.mostly_fail else None
        is_clear = len(fails_new) >= LEAST_TRIALS and all(fails_new)
        return "fails-when-new" if is_clear and not self._selection.case.known_failure else None

    def _settled(self, same: list[Replay], ruling: Ruling | None) -> Screened:
        of_the_base = [trial for trial in self.made if trial.control and ruling]
        trials, like = [replay.made.trial for replay in same], [replay.kept for replay in same]
        return Screened(trials, of_the_base, is_settled=True, ruling=ruling, like=like)

    async def _touched(self, first: Replay, differing: list[Replay], *, is_partly_same: bool) -> Screened:
        """Find where the live trials start. With no `differing` trial to go on from, they start anew."""
        screened = Screened(difference=next(filter(None, (one.made.account.difference for one in differing)), None))
        if broken := await self._with_a_broken_tool(differing):
            screened.ruling, differing, is_partly_same = "tool-fails", [broken], True
        elif self._selection.guarded:
            # One failure decides such a case, so it must not be one that main's answers had already led to.
            differing = [replay for replay in differing if replay.kept.outcome.status == "passed"]
        starts = [replay.start for replay in differing]
        if any(start.exchanges for start in starts):
            screened.starts = starts
            screened.like = [replay.kept for replay in differing] if is_partly_same else []
        is_a_live_trial = first.made.account.live and not first.made.account.stopped
        if is_a_live_trial and (not first.made.account.used or any(replay is first for replay in differing)):
            screened.trials = [first.made.trial]
        return screened

    async def _with_a_broken_tool(self, differing: list[Replay]) -> Replay | None:
        """A replay in which a tool fails on the very call that it answers on the base."""
        stubbed, former = self._selection.case.stubs or (), self._replayer.former_names
        for replay in differing if not self._is_accepted else ():
            tool = replay.broken_tool
            if tool and tool not in stubbed and former.get(tool, tool) not in replay.kept.outcome.failed_tools:
                return replay if await self._always_differs(replay.kept, "tool-fails", tool) else None
        return None


def _fails_a_new_check(outcome: Outcome) -> bool:
    return outcome.status == "failed" and outcome.as_the_base_checks_it.status == "passed"
