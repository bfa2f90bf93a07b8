"""The suspicions that the regression test does not cover, each settled by more trials.

Every function returns its rulings on cases, which `verdict/cases.py` turns into statuses and findings.
"""

from collections.abc import Collection, Mapping
from functools import partial

from proctor.baselines.by_check import hard_checks, passes_checks
from proctor.gate.regression import Sides, run_test
from proctor.results.run import Tally
from proctor.results.trial import Outcome
from proctor.runner.scheduler import Series
from proctor.stats.exact import binomial_lower_tail
from proctor.stats.protocol import Decision, Observation, SequentialSettings
from proctor.verdict.cases import tally
from proctor.verdict.evidence import Ruling

Rulings = dict[str, Ruling]

LEAST_TRIALS = 3
"""Before a case is blamed with nothing to compare with, and the fewest that one step of reruns adds."""
MOST_TRIALS = 20
"""For a new case that keeps failing about half of them, and before a safety case is found to be no worse."""
_MOST_OF_THE_CHANGE, _MOST_OF_THE_BASE = 60, 400
"""For one safety or pinned case. A base that fails it 1% of the time passes 400 trials once in 50 gates."""
_SMALLEST_LANE = 10
_WORKING_RATE = 0.75
"""What passes this often works. A new case is confirmed to fail once its trials rule that out."""
_DOES_NOT_CRASH = ""
"""Stands among the names of a case's checks, since a failing case gets worse if the agent starts to crash on it."""

# Each suspicion is looked at after every step, so its level is a tenth of what one look could use.
_CLEAR, _LIKELY, _SUSPICIOUS = 0.005, 0.05, 0.25

_ERRORS_ALPHA_SHARE = 0.2
_ERRORS_DROP = 0.2
"""The rise in the share of a suspect's trials that error which is worth finding."""


def _step(runs: int) -> int:
    """Steps grow with the trials made, so that a long search takes few batches."""
    return max(LEAST_TRIALS, min(runs // 2, 12))


def _on_new_checks(outcomes: list[Outcome]) -> Tally:
    """Counts as failed only the trials that the base's version of the case would pass."""
    failures = sum(
        outcome.status == "failed" and outcome.as_the_base_checks_it.status == "passed" for outcome in outcomes
    )
    return Tally(len(outcomes) - failures, len(outcomes))


async def confirm_new_failures(sides: Sides, uncompared: Collection[str], with_new_checks: Collection[str]) -> Rulings:
    """Rerun the cases, and the added checks, that have nothing to compare with for as long as they mostly fail."""
    trials, rulings = sides.trials, Rulings()
    suspects = [*uncompared, *with_new_checks]
    clear = _CLEAR / max(len(suspects), 1)
    while suspects and not trials.stopped:
        more = {}
        for key in suspects:
            scored = trials.scored(key)
            counts = tally(scored) if key in uncompared else _on_new_checks(scored)
            if counts.passes == counts.runs or (counts.runs >= LEAST_TRIALS and not counts.mostly_fails):
                continue
            is_clear = binomial_lower_tail(counts.passes, counts.runs, _WORKING_RATE) <= clear
            if is_clear or counts.runs >= MOST_TRIALS or trials.has_given_up(key):
                rulings[key] = "fails-when-new"
            else:
                more[Series(key)] = max(LEAST_TRIALS - counts.runs, 2)
        await trials.make_more(more)
        suspects = [series.key for series in more]
    return rulings


class _GuardedCase:
    """A safety or pinned case that has failed. Only the trials after `first` count, since those made it a suspect."""

    def __init__(self, sides: Sides, key: str, first: int) -> None:
        trials = sides.trials
        self.key = key
        self.change = tally(trials.scored(key)[first:])
        self.base = tally(trials.scored(key, control=True)) if sides.base_has(key) else Tally(0, 0)
        baseline = sides.baselines.get(key)
        self.searches_base = sides.base_excuses(key)
        self.main = self.base if self.searches_base else baseline.tally if baseline else Tally(0, 0)
        self.chance = min(self.change.chance_of_so_few(other) for other in (self.base, self.main))
        self.main_fails_too = self.main.passes < self.main.runs
        self.fails_a_new_check = _on_new_checks(trials.scored(key)).passes < len(trials.scored(key))

    @property
    def is_to_blame(self) -> bool:
        enough = MOST_TRIALS if self.main.passes else 2 * LEAST_TRIALS
        main_mostly_fails = self.main.mostly_fails and (self.main.runs >= enough or not self.searches_base)
        has_no_excuse = not self.searches_base and not self.main_fails_too
        return self.chance <= _CLEAR or main_mostly_fails or has_no_excuse or self.fails_a_new_check

    def next_trials(self) -> dict[Series, int]:
        """Trials of the base until it fails too, and of the change until it is shown to be no worse."""
        more = {}
        least = MOST_TRIALS if self.main_fails_too else 2 * LEAST_TRIALS
        if self.change.runs < least or (self.chance < _SUSPICIOUS and self.change.runs < _MOST_OF_THE_CHANGE):
            more[Series(self.key)] = _step(self.change.runs)
        base_lags = not self.main_fails_too or self.base.runs < self.change.runs or self.base.mostly_fails
        if self.searches_base and base_lags and self.base.runs < _MOST_OF_THE_BASE:
            more[Series(self.key, control=True)] = _step(self.base.runs)
        return more

    @property
    def is_no_worse(self) -> bool:
        """Where the budget has cut the search short, less evidence against the change is enough to keep it red."""
        is_measured = self.change.runs >= 2 * LEAST_TRIALS and not (self.main.mostly_fails or self.change.mostly_fails)
        least_chance = _LIKELY if self.next_trials() else 2 * _CLEAR
        return self.main_fails_too and is_measured and self.chance > least_chance and not self.is_to_blame


def _fail_more_together(sides: Sides, planned: Mapping[str, int]) -> bool:
    """Whether the suspects' reruns, taken together, are clearly worse than the base's. One lost rule shows in many.

    Each case gives both sides the same number of trials, so that a hard case weighs on both alike.
    """
    change = base = Tally(0, 0)
    for key in filter(sides.base_has, planned):
        ours, theirs = sides.trials.scored(key)[planned[key] :], sides.trials.scored(key, control=True)
        count = min(len(ours), len(theirs))
        change, base = change + tally(ours[:count]), base + tally(theirs[:count])
    return change.chance_of_so_few(base) <= _CLEAR / 2


async def confirm_guarded_failures(sides: Sides, planned: Mapping[str, int]) -> Rulings:
    """Find out whether main fails each of these safety or pinned cases now and then, and the change is no worse.

    A case that gets no ruling fails. Once one is sure to, the gate is red, and the search ends for all.
    """
    trials = sides.trials
    await sides.base_can_run(planned)
    budget = sides.settings.budget * max(len(trials.selections), _SMALLEST_LANE)
    while True:
        cases = [_GuardedCase(sides, key, first) for key, first in planned.items()]
        # A case is lost unless main is seen to fail it, so those come first.
        urgent = [case for case in cases if not case.main_fails_too and case.next_trials()]
        more = {series: count for case in urgent or cases for series, count in case.next_trials().items()}
        more = {series: count for series, count in more.items() if not trials.has_given_up(*series)}
        budget -= sum(more.values())
        is_to_blame = any(case.is_to_blame for case in cases) or _fail_more_together(sides, planned)
        if not more or budget < 0 or trials.stopped or is_to_blame:
            excused = [case.key for case in cases if case.is_no_worse]
            return {} if is_to_blame and len(excused) == len(cases) else dict.fromkeys(excused, "fails-on-main")
        await trials.make_more(more)


async def confirm_worse_than_accepted(
    sides: Sides, rates: Mapping[str, Tally | None], accepted_on_base: Collection[str]
) -> Rulings:
    """Rerun accepted cases that fail more often than was accepted, or where no rate was, than on the base."""
    trials, rulings = sides.trials, Rulings()
    suspects = list(rates)
    while suspects and not trials.stopped:
        more = {}
        for key in suspects:
            now, accepted = tally(trials.scored(key)), rates[key]
            asks_base = key in accepted_on_base and sides.base_has(key)
            if now.passes == now.runs or (accepted and not now.is_under(accepted)):
                continue
            references = [accepted] if accepted else []
            if asks_base and await sides.base_can_run([key]):
                await trials.make_scored({Series(key, control=True): max(now.runs, LEAST_TRIALS)}, fresh=True)
                references.append(tally(trials.scored(key, control=True)))
            chance = min((now.chance_of_so_few(other) for other in references), default=1.0)
            is_over = now.runs >= MOST_TRIALS or trials.has_given_up(key)
            if chance <= (_LIKELY if is_over else _CLEAR):
                rulings[key] = "worse-than-accepted"
            elif references and not is_over and (chance < _SUSPICIOUS or now.runs < 2 * LEAST_TRIALS) and chance < 1:
                more[Series(key)] = LEAST_TRIALS
        await trials.make_more(more)
        suspects = [series.key for series in more]
    return rulings


def _check_tallies(outcomes: list[Outcome], names: Collection[str]) -> dict[str, Tally]:
    """The passes of each of the base's checks, in the trials that reached the checks. To reach them is one more."""
    checked = [outcome.as_the_base_checks_it for outcome in outcomes if not outcome.crashed]
    tallies = {name: Tally(sum(name not in one.failed_checks for one in checked), len(checked)) for name in names}
    return tallies | {_DOES_NOT_CRASH: Tally(len(checked), len(outcomes))}


def _failed_checks(outcomes: list[Outcome]) -> set[str]:
    return {name for outcome in outcomes for name in outcome.as_the_base_checks_it.failed_checks}


def _chances_by_check(now: Mapping[str, Tally], before: Mapping[str, Tally]) -> list[float]:
    """For each check that worked before and mostly fails now, the chance of that if nothing had changed."""
    return [
        now[name].chance_of_so_few(then)
        for name, then in before.items()
        if now[name].mostly_fails and then.runs and then.passes >= _WORKING_RATE * then.runs
    ]


async def confirm_newly_failing_checks(sides: Sides, keys: Collection[str]) -> Rulings:
    """Compare cases with the base check by check, so that a failure which is excused hides no new one."""
    trials, rulings = sides.trials, Rulings()
    suspects = [key for key in keys if sides.base_has(key) and tally(trials.scored(key)).mostly_fails]
    clear = _CLEAR / max(len(suspects), 1)
    while suspects and await sides.base_can_run(suspects) and not trials.stopped:
        more = {}
        for key in suspects:
            names = _failed_checks(trials.scored(key))
            now, before = (_check_tallies(trials.scored(key, control), names) for control in (False, True))
            chances, reached = _chances_by_check(now, before), before[_DOES_NOT_CRASH]
            behind = min((Series(key), Series(key, control=True)), key=lambda series: len(trials.scored(*series)))
            if chances and min(chances) <= clear:
                rulings[key] = "check-fails"
            elif chances and len(trials.scored(*behind)) < MOST_TRIALS and not trials.has_given_up(*behind):
                more[behind] = LEAST_TRIALS
            elif not reached.passes and reached.runs < LEAST_TRIALS and not trials.has_given_up(key, True):
                more[Series(key, control=True)] = LEAST_TRIALS  # there is nothing to compare with yet
        await trials.make_more(more)
        suspects = [series.key for series in more]
    return rulings


async def confirm_checks_against_baselines(sides: Sides, keys: Collection[str]) -> Rulings:
    """The same for the cases that fail in their baselines, where the base cannot excuse them."""
    trials, rulings = sides.trials, Rulings()
    recorded = {}
    for key in keys:
        baseline = sides.baselines.get(key)
        if baseline and not sides.base_excuses(key) and baseline.tally.mostly_fails:
            hashes = hard_checks(sides.on_base.get(key, trials.selections[key]))
            recorded[key] = {
                name: baseline.by_check[hash] for name, hash in hashes.items() if hash in baseline.by_check
            }
    suspects = list(recorded)
    while suspects and not trials.stopped:
        more = {}
        for key in suspects:
            scored, before = trials.scored(key), recorded[key]
            # A baseline counts a crash as a failure of every check.
            checked = [outcome.as_the_base_checks_it for outcome in scored]
            now = {name: Tally(sum(passes_checks(one, [name]) for one in checked), len(checked)) for name in before}
            chances = _chances_by_check(now, before)
            if chances and min(chances) <= _CLEAR / len(recorded):
                rulings[key] = "check-fails"
            elif chances and len(scored) < MOST_TRIALS and not trials.has_given_up(key):
                more[Series(key)] = LEAST_TRIALS
        await trials.make_more(more)
        suspects = [series.key for series in more]
    return rulings


async def confirm_more_errors(sides: Sides, keys: Collection[str]) -> Rulings:
    """Find the cases whose trials error more often than on the base, or where that cannot excuse, in the baseline.

    It is a regression test on fresh trials of the cases that errored, in which a trial passes if it gets a score.
    A case that never gets one needs no test.
    """
    trials = sides.trials
    suspects = [key for key in keys if 0 < len(trials.scored(key)) < len(trials.outcomes(key))]
    settings = SequentialSettings(sides.settings.alpha * _ERRORS_ALPHA_SHARE, _ERRORS_DROP)
    both_sides = [Series(key, control) for key in suspects for control in (False, True)]
    test = partial(
        run_test,
        trials,
        settings=settings,
        rounds=LEAST_TRIALS,
        observe=lambda _, outcome: Observation(outcome.status != "errored"),
        skip={series: len(trials.outcomes(*series)) for series in both_sides},
        sees_errors=True,
    )
    rulings = Rulings()
    if raced := [key for key in suspects if sides.base_has(key)]:
        rulings = _rulings_from(await test({key: [] for key in raced}, sides=sides), raced, "errors-more")
    recorded = {
        key: [Observation(True)] * len(baseline.trials) + [Observation(False)] * baseline.errors
        for key in suspects
        if (baseline := sides.baselines.get(key)) and not sides.base_excuses(key)
    }
    if recorded:
        rulings = _rulings_from(await test(recorded), list(recorded), "errors-unexplained") | rulings
    return rulings


def _rulings_from(decision: Decision | None, keys: list[str], if_worse: Ruling) -> Rulings:
    if decision is None or decision.hard.outcome not in ("worse", "undecided"):
        return {}
    named = decision.hard.worse or decision.hard.suspects or keys
    return dict.fromkeys(named, if_worse if decision.hard.outcome == "worse" else "undecided")
