"""The questions that a search puts to versions of the code, each answered with as few live trials as will do."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, cycle, islice, zip_longest
from math import log2
from typing import NamedTuple

from msgspec import structs

from proctor.models.answers.ids import mark_fresh_ids
from proctor.models.answers.kept import KeptTrial
from proctor.results.causes import Pairs
from proctor.results.trial import Outcome
from proctor.stats.harm import Counts, PairedBet, Span, likeliest_span, where_harm_begins
from proctor.text.wording import to_json
from proctor.why.change import Version
from proctor.why.lab import CannotRun, Draw, Lab, Start
from proctor.why.symptoms import Symptom, count, rates_of

_CERTAINTY = 0.9
"""Fresh pairs check what a search finds, so a surer search would cost more trials than it saves."""
_FAILURES_WANTED = 3
_ENOUGH_WITH_ONE, _MOST_LIVE_ATTEMPTS = 8, 20
"""Live trials to spend on finding failures: once there is one, and in all."""
_SAME_ON_THE_BASE = 5
_CASES_SEARCHED, _CASES_CHECKED = 8, 40
_LEAST_CHECKS = 4
_MOST_TRIALS_OF_A_VERSION = 16
"""One that is still in doubt by then fails at a rate between the two, and more trials would not settle it."""
_UNCLEAR_TRIALS = 3
"""A version whose trials only error, or crash in new ways, is taken as broken after this many."""
_NEARLY_AS_GOOD = 0.15
"""A version that was tried before is tried in place of the best one, if it halves the chances within this."""

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Failure:
    """A trial that showed the harm, with the model's answers if they could be seen."""

    symptom: Symptom
    outcome: Outcome
    answers: KeptTrial | None

    def start(self, shared: Collection[int]) -> Start:
        """A start on those of its answers that are `shared`. A judge's verdict is a draw, and is never given twice."""
        exchanges = self.answers.exchanges if self.answers else []
        kept = [one for position, one in enumerate(exchanges) if position in shared and one.role != "judge"]
        return Start(self.symptom.key, structs.replace(self.answers, exchanges=kept) if self.answers and kept else None)

    @cached_property
    def requests(self) -> list[bytes]:
        return [to_json(exchange.request.body) for exchange in self.answers.exchanges] if self.answers else []


def symptoms_of(failures: Iterable[Failure]) -> list[Symptom]:
    return list(dict.fromkeys(failure.symptom for failure in failures))


class Replayed(NamedTuple):
    """What a version does with a failure's answers."""

    is_same: bool
    """It makes the same requests, and fails in the same way."""
    shared: frozenset[int]
    """The answers that it used before its first other request."""


class Hunt(NamedTuple):
    failures: list[Failure]
    """Those that the base does not repeat."""
    same_on_the_base: int
    live_trials: int

    @property
    def is_often_the_same(self) -> bool:
        """Whether the base repeats more failures than chance would bring."""
        return self.same_on_the_base >= max(_FAILURES_WANTED, self.live_trials / 3)


class Trials:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.mains_answers: dict[str, list[KeptTrial]] = {}
        """Those of main's passing trials, by case."""
        self._replayed: dict[tuple[Version, Failure], Replayed] = {}
        self._seen: defaultdict[tuple[Version, str], list[bool | None]] = defaultdict(list)
        self._starts_tried: defaultdict[tuple[Version, str], dict[str, Start]] = defaultdict(dict)

    def _whole_trials(self, symptoms: Sequence[Symptom]) -> Iterator[Start]:
        """Each case in turn, without end. Main's answers come first, since they are free as far as they fit."""
        on_mains = ([Start(one.key, answers) for answers in self.mains_answers.get(one.key, ())] for one in symptoms)
        fresh = [Start(one.key) for one in symptoms]
        for round_of_starts in zip_longest(*on_mains):
            yield from (start or instead for start, instead in zip(round_of_starts, fresh, strict=True))
        yield from cycle(fresh)

    async def hunt(self, version: Version, base: Version, symptoms: Sequence[Symptom], *, is_red: bool) -> Hunt:
        """Find a few trials that fail on `version`. One that the base repeats on the same answers shows no edit."""
        by_key = {symptom.key: symptom for symptom in symptoms}
        starts, failures = self._whole_trials(symptoms[:_CASES_SEARCHED]), list[Failure]()
        same = live = 0
        while live < (_ENOUGH_WITH_ONE if failures else _MOST_LIVE_ATTEMPTS) and (failures or same < _SAME_ON_THE_BASE):
            batch = list(islice(starts, _FAILURES_WANTED - len(failures)))
            if not batch:
                break
            for start, draw in zip(batch, await self.lab.draw(version, batch, keeps=True), strict=True):
                symptom, live = by_key[start.key], live + (not draw.was_free)
                if is_red:
                    symptom.learn(draw.outcome)
                if symptom.shows_in(draw.outcome):
                    failure = await self._replayable(version, symptom, draw)
                    if await self.repeats(base, [failure]):
                        same += 1
                    else:
                        failures.append(failure)
        return Hunt(failures, same, live)

    async def _replayable(self, version: Version, symptom: Symptom, draw: Draw) -> Failure:
        """A failure keeps its answers only if the version that made it does the same on them again."""
        answers = draw.account.kept
        if answers and answers.exchanges and not answers.not_reusable:
            others = [structs.replace(one) for one in self.mains_answers.get(symptom.key, ())]
            for may_need_another in (not others, False):
                mark_fresh_ids([answers, *others])
                failure = Failure(symptom, draw.outcome, answers)
                if await self.repeats(version, [failure]):
                    return failure
                if not may_need_another:
                    break
                # Only a second trial can show which of the ids in its requests are new each time.
                [another] = await self.lab.draw(version, [Start(symptom.key)], keeps=True)
                others = [another.account.kept] if another.account.kept else []
        return Failure(symptom, draw.outcome, None)

    async def replay(self, version: Version, failures: Sequence[Failure]) -> dict[Failure, Replayed]:
        """Run a version on the failures' answers, which sends no request. Raise `CannotRun` if it breaks anew."""
        new = [failure for failure in failures if failure.answers and (version, failure) not in self._replayed]
        starts = [Start(failure.symptom.key, failure.answers) for failure in new]
        draws = await self.lab.draw(version, starts, on_miss="stop")
        if draws and all(_breaks_anew(failure.symptom, draw) for failure, draw in zip(new, draws, strict=True)):
            raise CannotRun(draws[0].outcome.reason)
        for failure, draw in zip(new, draws, strict=True):
            is_same = draw.is_same and _way(draw.outcome) == _way(failure.outcome)
            is_same = is_same and bool(failure.symptom.shows_in(draw.outcome))
            self._replayed[version, failure] = Replayed(is_same, frozenset(draw.account.used))
        return {failure: self._replayed.get((version, failure), Replayed(False, frozenset())) for failure in failures}

    async def repeats(self, version: Version, failures: Sequence[Failure]) -> bool:
        """Whether a version makes these very trials."""
        try:
            return all(replayed.is_same for replayed in (await self.replay(version, failures)).values())
        except CannotRun:
            return False

    async def runs(self, version: Version, failures: Sequence[Failure]) -> bool:
        """Whether a version loads, and gets through the failures' answers with no fault of its own."""
        try:
            await self.lab.ready(version, [failure.symptom.key for failure in failures])
            await self.replay(version, failures)
        except CannotRun:
            return False
        return True

    async def _observe(self, version: Version, starts: Sequence[Start], symptoms: Iterable[Symptom]) -> list[Draw]:
        by_key, draws = {symptom.key: symptom for symptom in symptoms}, await self.lab.draw(version, starts)
        for start, draw in zip(starts, draws, strict=True):
            self._starts_tried[version, start.key][start.name] = start
            self._seen[version, start.name].append(by_key[start.key].shows_in(draw.outcome))
        return draws

    def seen(self, version: Version, start_names: Iterable[str]) -> list[bool | None]:
        """Whether each trial so far from these starts showed the harm."""
        return [shown for name in set(start_names) for shown in self._seen.get((version, name), ())]

    async def first_harmed(
        self,
        versions: Sequence[Version],
        prior: Sequence[float],
        starts: Sequence[Start],
        symptoms: Sequence[Symptom],
        *,
        certainty: float = _CERTAINTY,
        near_the_harm: bool = False,
    ) -> Span:
        """A bisection that allows for noise. `prior` has a weight for each version, and last one for "none"."""
        rates = rates_of(symptoms, near_the_harm=near_the_harm)
        names, cannot_run = [start.name for start in starts], set[int]()
        for _ in range(int(30 + 10 * log2(len(versions)))):
            seen = [self.seen(version, names) for version in versions]
            cannot_run |= {at for at, shown in enumerate(seen) if _is_all_unclear(shown)}
            chances = where_harm_begins(prior, list(map(count, seen)), rates)
            span = likeliest_span(chances, cannot_run)
            if span.chance >= certainty:
                break
            at = self._most_telling(versions, chances, cannot_run)
            if len(seen[at]) >= _MOST_TRIALS_OF_A_VERSION:
                break
            # While much is open a second trial is seldom wasted, and two at once halve the wait.
            batch = list(islice(cycle(starts), len(seen[at]), len(seen[at]) + (2 if span.chance < 0.5 else 1)))
            try:
                await self._observe(versions[at], batch, symptoms)
            except CannotRun:
                cannot_run.add(at)
        tried = {at: "{:.0f}:{:.0f}".format(*count(shown)) for at, shown in enumerate(seen) if shown}
        _log.info("Among %d versions, the harm begins at %s. Failures to passes: %s.", len(versions), span, tried)
        return span

    def _most_telling(self, versions: Sequence[Version], chances: list[float], cannot_run: set[int]) -> int:
        """The version that is as likely to be harmed as not. One that was tried before spares a checkout."""
        lopsided = {at: abs(harmed - 0.5) for at, harmed in enumerate(accumulate(chances[:-1])) if at not in cannot_run}
        tried = {version for version, _ in self._seen}
        best = min(lopsided, key=lopsided.__getitem__)
        good_enough = [at for at, value in lopsided.items() if value <= _NEARLY_AS_GOOD and versions[at] in tried]
        return min(good_enough, key=lopsided.__getitem__, default=best)

    async def lost_already(self, version: Version, starts: Mapping[Failure, Start]) -> set[Failure]:
        """The failures that a version fails from their starts, twice in a row."""
        lost = list(starts)
        for _ in range(2):
            try:
                draws = await self._observe(version, [starts[failure] for failure in lost], symptoms_of(lost))
            except CannotRun:
                return set()
            lost = [one for one, draw in zip(lost, draws, strict=True) if one.symptom.shows_in(draw.outcome)]
        return set(lost)

    async def still_failing(self, version: Version, symptoms: Sequence[Symptom]) -> list[Symptom]:
        """Those of the cases in which a version is harmed too. Where trials cost money, only a few are tried."""
        earlier = {key: names for (one, key), names in self._starts_tried.items() if one == version}
        untried = [symptom for symptom in symptoms[:_CASES_CHECKED] if symptom.key not in earlier]
        made = sum(len(self.seen(version, earlier.get(symptom.key, ()))) for symptom in symptoms)
        starts, live = self._whole_trials(untried or symptoms), 0
        left = max(len(untried), _LEAST_CHECKS - made)
        while left and live < _LEAST_CHECKS:
            batch = list(islice(starts, min(left, _LEAST_CHECKS - live)))
            draws = await self._observe(version, batch, symptoms)
            left, live = left - len(batch), live + sum(not draw.was_free for draw in draws)
        failing = []
        for symptom in symptoms:
            tried = self._starts_tried.get((version, symptom.key), {})
            if any(shown is not False for shown in self.seen(version, tried)):
                own = [Start(symptom.key), *tried.values()]
                span = await self.first_harmed([version], [1, 4], own, [symptom])
                failing += [symptom] if span.first == 0 else []
        return failing

    async def race(self, bet: PairedBet, harmed: Version, mended: Version, failures: Sequence[Failure]) -> Pairs:
        """Fresh pairs, of which both trials go live where the two versions first make different requests."""
        with_it, without_it = await self.replay(harmed, failures), await self.replay(mended, failures)
        starts = [
            (failure.symptom, failure.start(with_it[failure].shared & without_it[failure].shared))
            for failure in failures
            if not (with_it[failure].is_same and without_it[failure].is_same)
        ]
        turns, unclear, is_all_free = cycle(starts), 0, True
        while starts and not (bet.is_confirmed or bet.is_hopeless):
            symptoms, batch = zip(*islice(turns, bet.wins_needed), strict=True)
            sides = [await self._observe(version, batch, symptoms) for version in (mended, harmed)]
            for symptom, without_edit, with_edit in zip(symptoms, *sides, strict=True):
                fails_with, fails_without = symptom.shows_in(with_edit.outcome), symptom.shows_in(without_edit.outcome)
                is_all_free &= with_edit.was_free and without_edit.was_free
                if fails_with is None or fails_without is None:
                    unclear += 1
                else:
                    bet.add(fails_with=fails_with, fails_without=fails_without)
            if unclear >= _UNCLEAR_TRIALS and unclear > 3 * bet.pairs:
                raise CannotRun(sides[0][-1].outcome.reason)
        return Pairs(bet.pairs, bet.failed_with, bet.failed_without, same_answers=is_all_free)


def _way(outcome: Outcome) -> tuple[object, ...]:
    return outcome.crashed, set(outcome.failed_checks), set(outcome.failed_tools)


def _breaks_anew(symptom: Symptom, draw: Draw) -> bool:
    if draw.account.stopped:
        return draw.broken_tool is not None and draw.broken_tool not in symptom.known_faults
    return draw.outcome.status != "errored" and symptom.shows_in(draw.outcome) is None


def _is_all_unclear(shown: list[bool | None]) -> bool:
    return len(shown) >= _UNCLEAR_TRIALS and count(shown) == Counts()
