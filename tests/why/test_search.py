"""How often the search is right on a noisy agent."""

import random
from statistics import mean

from proctor.stats.harm import ODDS_TO_CONFIRM, PairedBet
from tests.why.simulated import search


def test_one_lost_rule_is_named_alone_though_it_fails_only_some_trials():
    named = [search(seed, 8, [{seed % 8}], harmed_rate=0.6)[0] == {seed % 8} for seed in range(40)]
    assert sum(named) >= 38


def test_two_rules_are_named_whether_they_harm_together_or_each_alone():
    assert sum(search(seed, 6, [{1, 4}], harmed_rate=0.8)[0] == {1, 4} for seed in range(20)) >= 17
    assert sum(search(seed, 6, [{1}, {4}], harmed_rate=0.8)[0] == {1, 4} for seed in range(20)) >= 18


def test_a_hundred_edits_take_under_twice_the_trials_of_twelve():
    few, many = (mean(search(seed, lines, [{7}], harmed_rate=0.6)[1] for seed in range(6)) for lines in (12, 100))
    assert many < 2 * few


def test_an_edit_that_does_nothing_is_seldom_confirmed_however_long_the_pairs_go_on():
    rng, confirmed = random.Random(0), 0
    for _ in range(1000):
        bet = PairedBet()
        for _ in range(40):
            bet.add(fails_with=(coin := rng.random() < 0.5), fails_without=not coin)
            if bet.is_confirmed or bet.failed_without > 6:
                break
        confirmed += bet.is_confirmed
    assert 0 < confirmed <= 1.3 * 1000 / ODDS_TO_CONFIRM
