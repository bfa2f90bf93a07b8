"""The race between the change and the base commit: a test by betting, valid however it is steered or stopped."""

from math import log, log1p

import numpy as np

LARGEST_STAKE = 0.9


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

    def settle(self, case: int, lead: float, stake: float) -> None:
        """Settle the bet on one pair. `lead` is the base's score less the change's, and `stake` a share of wealth."""
        sign = int(lead > 0) - int(lead < 0)
        self.leads[case] += sign
        self.log_wealth += log1p(sign * min(max(stake, 0.0), LARGEST_STAKE))
        self.won = self.won or self.log_wealth >= self._goal
