"""Serving the regression test with trials, and deciding how far the base commit may excuse what it finds."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from proctor.baselines.by_check import passes_checks
from proctor.baselines.pooling import Baseline
from proctor.cases import Selection
from proctor.gate.base_runner import BaseRunner
from proctor.results.trial import Outcome
from proctor.runner.scheduler import Scheduler, Series, Slot
from proctor.stats.protocol import Decision, Observation, SequentialSettings

Observe = Callable[[Series, Outcome], Observation | None]
"""What a test takes from one trial."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sides:
    """The change's trials, and what they can be compared with."""

    trials: Scheduler
    base: BaseRunner | None
    """None if its trials are not to be used."""
    on_base: Mapping[str, Selection]
    baselines: Mapping[str, Baseline]
    settings: SequentialSettings
    reproduces_main: Callable[[], Awaitable[bool]] | None = None
    """Replays main's kept trials on the base."""

    def base_has(self, key: str) -> bool:
        return self.base is not None and not self.base.broken and key in self.on_base

    async def base_loads(self, keys: Collection[str]) -> bool:
        """Whether the base can make trials of those of the cases that it has. Asking makes its checkout."""
        agents = {self.on_base[key].agent for key in keys if self.base_has(key)}
        return self.base is not None and bool(agents) and await self.base.can_run(agents)

    async def base_can_run(self, keys: Collection[str]) -> bool:
        """The same, for trials whose failures may have to excuse the change."""
        can_run = await self.base_loads(keys)
        if can_run:
            await self.try_to_prove_base()
        return can_run

    async def try_to_prove_base(self) -> None:
        if self.base and self.reproduces_main and self.base.is_proven is None and self.doubt():
            self.base.is_proven = await self.reproduces_main()

    def doubt(self) -> str | None:
        """Why the base's failures excuse nothing, if it is not shown to be sound. Its passes always count."""
        return (self.base.doubt or self.trials.doubt) if self.base and not self.base.is_proven else None

    def base_excuses(self, key: str) -> bool:
        return self.base_has(key) and self.doubt() is None


async def run_test(
    trials: Scheduler,
    recorded: Mapping[str, list[Observation]],
    settings: SequentialSettings,
    *,
    rounds: int,
    sides: Sides | None = None,
    observe: Observe = lambda _, outcome: outcome.observation,
    skip: Mapping[Series, int] = {},
    sees_errors: bool = False,
) -> Decision | None:
    """Run one regression test, with the base commit if given `sides`. None if the run or the base stopped first.

    It takes each series' scored trials in order, or all of them if it `sees_errors`, after the number in `skip`.
    """
    from proctor.stats.sequential import RegressionTest  # numpy is slow to import

    groups = {key: trials.selections[key].home for key in recorded}
    test = RegressionTest(recorded, settings, control=sides is not None, groups=groups, rounds=rounds)
    taken = Counter(skip)
    while requests := test.ask():
        batch = []
        for request in requests:
            series = Series(request.case, request.control)
            taken[series] += 1
            batch.append((series, taken[series]))
        of_the_base = {series.key for series, _ in batch if series.control}
        if sides:
            await sides.base_can_run(of_the_base)
        wanted = [
            (series, count) for series, count in batch if not series.control or (sides and sides.base_has(series.key))
        ]
        if sees_errors:
            await trials.make((Slot(series.key, count, series.control) for series, count in wanted), fresh=True)
        else:
            await trials.make_scored(dict(wanted), fresh=True)
        if trials.stopped or (of_the_base and sides and sides.base and sides.base.broken):
            return None
        results = []
        for series, count in batch:
            made = trials.outcomes(*series) if sees_errors else trials.scored(*series)
            results.append(observe(series, made[count - 1]) if count <= len(made) else None)
        test.tell(results)
    return test.decision


def _by_base_checks(series: Series, outcome: Outcome, *, same_judge: bool) -> Observation | None:
    """Both sides are scored by the same checks. Soft scores compare only if the same judge gave them."""
    observation = outcome.as_the_base_checks_it.observation
    return observation if same_judge or not series.control or observation is None else Observation(observation.passed)


def _by_recorded_checks(series: Series, outcome: Outcome, *, baselines: Mapping[str, Baseline]) -> Observation | None:
    outcome, checks = outcome.as_the_base_checks_it, baselines[series.key].checks
    return outcome.observation if checks is None else Observation(passes_checks(outcome, checks))


def _record_for_a_race(sides: Sides, key: str) -> list[Observation]:
    """A baseline in which the case fails is set aside when it fails now, since main may have fixed it meanwhile."""
    baseline = sides.baselines.get(key)
    if baseline is None:
        return []
    fails_now = any(outcome.status == "failed" for outcome in sides.trials.outcomes(key))
    return [] if fails_now and baseline.tally.mostly_fails and sides.base_has(key) else baseline.trials


async def test_for_regression(sides: Sides, keys: list[str], rounds: int, *, same_judge: bool) -> Decision | None:
    """Compare cases with their baselines and with the base commit. Where that cannot excuse, the baselines decide."""
    trials, raced = sides.trials, None
    if any(map(sides.base_has, keys)):
        recorded = {key: _record_for_a_race(sides, key) for key in keys}
        observe = partial(_by_base_checks, same_judge=same_judge)
        raced = await run_test(trials, recorded, sides.settings, rounds=rounds, sides=sides, observe=observe)
        if raced and raced.controlled and not raced.regressed:
            await sides.try_to_prove_base()
        if raced and not raced.control_broken and (raced.regressed or not raced.controlled or not sides.doubt()):
            return raced
    recorded = {key: sides.baselines[key].trials for key in keys if key in sides.baselines}
    if trials.stopped:
        return None
    _log.info("The baselines alone decide for %d of the cases.", len(recorded))
    observe = partial(_by_recorded_checks, baselines=sides.baselines)
    alone = await run_test(trials, recorded, sides.settings, rounds=rounds, observe=observe)
    return alone and structs.replace(alone, control_broken=bool(raced and raced.control_broken))
