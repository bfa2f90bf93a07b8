"""Seeded simulations. The limits leave room for their small size; benchmarks/gate_study.py has the real figures."""

from statistics import fmean

import numpy as np
import pytest

from benchmarks.gate_study import criteria, gate_graded
from benchmarks.scenarios import (
    LARGE,
    ODD,
    STRESS,
    TYPICAL,
    bad_hour,
    broken,
    halved,
    kept_up,
    measure,
    one_broken,
    slipped,
    unchanged,
)
from proctor.stats import Observation
from proctor.stats.betting import EProcess, SymmetryEProcess
from proctor.stats.ledger import TrialPair
from proctor.stats.simulate import record, simulate

pytestmark = pytest.mark.slow

either_way = pytest.mark.parametrize("control", [True, False], ids=["control", "alone"])


def gates(suites, change, sims, *, control, base_too=False, groups=None):
    """For each simulated gate: the true rates before and after, and what came of it."""
    rng = np.random.default_rng(7)
    for draw_rates, runs in suites * sims:
        rates = draw_rates(rng)
        now = change(rates, rng)
        base = (now if base_too else rates) if control else None
        yield rates, now, simulate(record(rates, runs, rng), now, base, rng, groups=groups)


def blocked(*arguments, **options):
    return fmean(result.decision.regressed for *_, result in gates(*arguments, **options))


@either_way
def test_clean_changes_are_seldom_blocked_and_cheap(control):
    results = list(gates(TYPICAL, unchanged, 150, control=control))
    assert fmean(result.decision.regressed for *_, result in results) <= (0.01 if control else 0.04)
    assert fmean(result.calls / len(rates) for rates, _, result in results) <= 1.5
    assert blocked(ODD, unchanged, 30, control=control) <= (0.02 if control else 0.05)


@either_way
@pytest.mark.parametrize(
    ("suites", "change", "least"),
    [(TYPICAL, broken, 0.97), (LARGE, one_broken, 0.95), (TYPICAL, halved, 0.7), (TYPICAL, slipped, 0.45)],
    ids=["broken", "one", "halved", "slip"],
)
def test_regressions_are_caught(suites, change, least, control):
    assert blocked(suites, change, 25, control=control) >= least


@pytest.mark.parametrize("change", [broken, slipped], ids=["broken", "slip"])
def test_drift_that_the_base_shares_is_seldom_blamed_on_the_change(change):
    assert blocked(TYPICAL, change, 30, control=True, base_too=True) <= 0.06


@pytest.mark.parametrize("scenario", STRESS, ids=lambda scenario: scenario.label)
def test_awkward_lanes_come_near_their_targets(scenario):
    assert scenario.margin(measure(scenario, 108).share) >= -0.02


def test_noise_shared_by_a_whole_run_does_not_block_a_large_suite():
    assert blocked([(lambda rng: kept_up(2000, rng), 5)], bad_hour, 30, control=False) <= 0.05


def test_the_control_makes_a_lucky_baseline_harmless_however_often_it_is_reused():
    rng, rates, spotless = np.random.default_rng(7), np.full(30, 0.85), [[True] * 5] * 30

    def share(base):
        return fmean(simulate(spotless, rates, base, rng).decision.regressed for _ in range(60))

    assert share(None) > 0.5
    assert share(rates) <= 0.06


@either_way
def test_few_named_cases_are_named_wrongly(control):
    results = gates(TYPICAL, broken, 20, control=control)
    wrong = [
        now[int(case)] == rates[int(case)] for rates, now, result in results for case in result.decision.hard.worse
    ]
    assert len(wrong) > 150
    assert fmean(wrong) <= 0.05


def test_many_suites_share_one_error_rate_and_a_slip_in_one_is_not_drowned():
    lane, groups = [(lambda rng: kept_up(210, rng), 5)], {str(case): str(case // 35) for case in range(210)}

    def first_suite_slips(rates, _):
        return rates * np.where(np.arange(210) < 35, 0.88, 1)

    assert blocked(lane, unchanged, 60, control=False, groups=groups) <= 0.05
    told_apart = blocked(lane, first_suite_slips, 40, control=False, groups=groups)
    assert told_apart >= blocked(lane, first_suite_slips, 40, control=False) + 0.15


def test_a_slip_of_the_smallest_drop_is_mostly_caught():
    suite = [(lambda rng: kept_up(50, rng), 5)]
    drop = fmean(result.decision.hard.smallest_drop for *_, result in gates(suite, unchanged, 10, control=True))
    assert blocked(suite, lambda rates, _: rates * (1 - drop / rates.mean()), 60, control=True) >= 0.65


def test_no_way_of_staking_wins_a_fair_race_more_often_than_alpha():
    rng = np.random.default_rng(7)

    def won():
        race = EProcess(1, 0.05)
        for lead in rng.choice([-1, 1], 60).tolist():
            race.update(0, lead, 0.9 if race.log_wealth < 0 else 0.4)
        return race.rejected

    assert 0.01 < fmean(won() for _ in range(2000)) <= 0.06


def test_a_graded_race_and_the_one_that_it_takes_over_from_share_one_alpha():
    rng = np.random.default_rng(7)

    def won():
        hard, soft = EProcess(1, 0.1), SymmetryEProcess(1, 0.05)
        for left, (base, change) in zip(range(40, 0, -1), (rng.binomial(3, 0.7, (40, 2)) / 3).tolist(), strict=True):
            if left > 20:
                hard.update(0, (base > 0.5) - (change > 0.5), 0.6)
            elif left == 20:
                soft.inherit(hard.unspent_alpha)
            soft.bet(TrialPair(0, Observation(True, base), Observation(True, change), left))
        return hard.rejected or soft.rejected

    assert 0.05 < fmean(won() for _ in range(2000)) <= 0.15


def judged(count, cases, change, base, sims, *, soft_only=True):
    """The share flagged and the calls a case, for a judge of `count` criteria."""
    rng = np.random.default_rng(7)
    return np.mean(
        [gate_graded(criteria(count), cases, change, base, rng, soft_only=soft_only) for _ in range(sims)], 0
    )


@pytest.mark.parametrize(("count", "cases", "soft_only"), [(3, 35, False), (3, 35, True), (5, 35, True), (2, 60, True)])
def test_a_judge_of_a_few_criteria_shows_a_slip_from_nine_tenths_to_eight(count, cases, soft_only):
    assert judged(count, cases, 0.1, 0, 100, soft_only=soft_only)[0] >= 0.92


def test_such_a_judge_is_cheap_on_a_clean_change_and_seldom_blames_it_for_drift():
    flagged, calls = judged(3, 35, 0, 0, 300)
    assert flagged <= 0.01
    assert calls <= 1.9
    assert judged(3, 35, 0.1, 0.1, 400)[0] <= 0.05
