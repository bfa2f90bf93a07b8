import numpy as np
import pytest

from proctor.stats.rise import Amounts, find_rise


def suite(factors, *, noise=0.02, earlier=5, seed=0, group=lambda number: ""):
    """One case for each factor, of many sizes, with one trial now."""
    random, cases = np.random.default_rng(seed), {}
    for number, factor in enumerate(factors):
        *before, now = random.lognormal(random.uniform(5, 10), noise, earlier + 1)
        cases[f"c{number}"] = Amounts(before, [now * factor], group(number))
    return cases


@pytest.mark.parametrize(("count", "earlier"), [(1, 5), (1, 2), (2, 1), (3, 5), (300, 5)])
def test_a_manyfold_rise_is_found_at_any_size(count, earlier):
    assert find_rise(suite([6.5] * count, earlier=earlier)).is_broad


@pytest.mark.parametrize("factor", [0.2, 1, 1.1])
def test_a_fall_or_a_small_rise_is_not_reported_however_sure(factor):
    assert find_rise(suite([factor] * 300)) is None


def test_a_large_noisy_suite_blames_no_single_cases_for_an_even_rise():
    assert find_rise(suite([1.08] * 3000, noise=0.3)) is None
    assert find_rise(suite([1.3] * 200, noise=0.3)).is_broad


@pytest.mark.parametrize("factors", [[6.5], [3.5, 3.5], [1.5] * 4])
def test_a_rise_in_a_few_cases_names_them(factors):
    assert find_rise(suite([*factors, *[1] * 30])) == ([f"c{number}" for number in range(len(factors))], False)


def test_a_rise_in_one_suite_is_not_lost_among_the_others():
    cases = suite([1.2] * 20 + [1] * 80, group=lambda number: str(number // 20))
    assert find_rise(cases) == (list(cases)[:20], True)


def test_a_runaway_like_those_in_the_baseline_is_no_rise():
    cases = suite([8] + [1] * 30)
    cases["c9"].before[0] *= 8
    assert find_rise(cases) is None


def test_nothing_may_stay_nothing_or_become_something():
    assert find_rise({"a": Amounts([0, 0], [0])}) is None
    assert find_rise({"a": Amounts([0, 0], [0.01])})


def test_an_agent_that_now_and_then_takes_one_more_step_is_seldom_flagged():
    random = np.random.default_rng(1)
    suites = 1 + (random.random((200, 30, 6)) < 0.05)
    flagged = [find_rise({str(at): Amounts(row[:5], row[5:]) for at, row in enumerate(one)}) for one in suites]
    assert sum(map(bool, flagged)) <= 4
