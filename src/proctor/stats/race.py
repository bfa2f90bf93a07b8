"""The race between the change and the base commit: a test by betting, valid however it is steered or stopped."""

from math import exp, inf, log, log1p, sqrt, tanh

import numpy as np

from proctor.stats.ledger import Pair

LARGEST_STAKE = 0.9
FEWEST_LEADS = 10  # pairs that it takes to tell how much they vary


class Race:
    """Bets that the base commit beats the change, one fresh pair of trials at a time.

    If the change is no worse, no bet is better than fair, so by Ville's inequality the wealth ever reaches 1/alpha
    with a chance of at most alpha. This needs only that each stake is fixed before its pair is run: the recorded
    baseline may be stale, and the model that picks cases and stakes may be wrong.
    """

    def __init__(self, cases: int, alpha: float) -> None:
        self.log_wealth = 0.0
        self.won = False
        self.leads = np.zeros(cases, dtype=np.int64)  # pairs that the base won, less those that it lost
        self._goal = -log(alpha)

    @property
    def to_go(self) -> float:
        """The evidence still missing, in nats."""
        return max(self._goal - self.log_wealth, 0.0)

    @property
    def unspent(self) -> float:
        """The share of alpha that this race has not used up, and could hand to another if it stopped now."""
        return exp(min(self.log_wealth, 0.0) - self._goal)

    def top_up(self, alpha: float) -> None:
        """Take over what another race left unspent. The two wealths, each weighed by its alpha, are one fair game."""
        if alpha:
            self.log_wealth = float(np.logaddexp(self.log_wealth, log(alpha) + self._goal))
            self.won = self.won or self.log_wealth >= self._goal

    def settle(self, case: int, lead: float, stake: float) -> None:
        """Settle the bet on one pair. `lead` is the base's score less the change's, and `stake` a share of wealth."""
        sign = int(lead > 0) - int(lead < 0)
        self.leads[case] += sign
        self.log_wealth += log1p(sign * min(max(stake, 0.0), LARGEST_STAKE))
        self.won = self.won or self.log_wealth >= self._goal


class GradedRace(Race):
    """The race on soft scores. With no change a lead is as likely to be -d as d, so a stake may depend on its size."""

    def __init__(self, cases: int, alpha: float) -> None:
        super().__init__(cases, alpha)
        self._pairs, self._sum, self._squares = 0, 0.0, 0.0

    @property
    def largest_gap(self) -> float:
        """The most by which the base may still be ahead: its mean lead, plus two standard errors."""
        return (self._sum + 2 * sqrt(self._squares)) / self._pairs if self._pairs >= FEWEST_LEADS else inf

    def bet(self, pair: Pair, slope: float = 0.0) -> None:
        """Stake tanh(slope * |lead|), which for normal noise is best when the slope is the gap over a lead's variance.

        The slope is at least that for the smallest gap that could still win within the budget. So a race that starts
        badly gets bolder instead of running out. `slope` must not depend on this pair, or on later ones.
        """
        if pair.base.soft is None or pair.change.soft is None:
            return
        lead = pair.base.soft - pair.change.soft
        self._pairs, self._sum, self._squares = self._pairs + 1, self._sum + lead, self._squares + lead**2
        if self._squares:
            needed = sqrt(2 * self.to_go * self._pairs / (pair.left * self._squares))
            self.settle(pair.case, lead, tanh(max(slope, needed) * abs(lead)))
