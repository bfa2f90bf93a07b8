"""The test for single broken cases: one that used to pass has now only failed, for longer than chance allows."""

import numpy as np
from scipy.special import gammaln, xlogy

from proctor.stats.ledger import Floats, Ints, Mask, Tally

RELIABLE = 0.75  # the least baseline pass rate at which a streak of failures is followed
BLEMISH = 0.2  # each failure in a case's baseline leaves it this share of the error rate


class Streaks:
    """The cases that passed reliably before and have not passed since.

    Take a case with s passes and f failures before, and m failures since. Whatever its pass rate p, the chance of
    that is C(s+f, s) p^s (1-p)^(f+m). The chance that it fails anywhere is at least 1-p, so given that it does, the
    chance is at most the maximum over p of C(s+f, s) p^s (1-p)^(f+m-1). The correction for many cases therefore
    need only count the cases that have failed at all, which in a healthy suite are few.
    """

    def __init__(self, before: Tally, after: Tally) -> None:
        self.alive: Mask = (before.rates >= RELIABLE) & (after.passes == 0) & (after.runs > 0)
        self.lengths: Ints = after.runs * self.alive
        self._passes = before.passes[self.alive]
        self._failures = (before.runs - before.passes)[self.alive]
        self._rivals = int(((before.runs > 0) & (before.passes + after.passes < before.runs + after.runs)).sum())

    def proved(self, alpha: float, length: int | None = None) -> Mask:
        """The streaks that chance does not explain, or would not at `length`."""
        if not self._passes.size:
            return self.alive
        chances = self._chances(self.lengths[self.alive] if length is None else np.full(len(self._passes), length))
        proved = self.alive.copy()
        proved[self.alive] = discoveries(chances, self._rivals, alpha)
        return proved

    def extend(self, cases: Mask, longest: int) -> Ints:
        """The next trials for `cases`: few at first, since most streaks are flukes and end at once."""
        return np.clip((self.lengths + 1) // 2, 0, np.maximum(longest - self.lengths, 0)) * cases

    def _chances(self, lengths: Ints) -> Floats:
        passes, failures = self._passes, self._failures
        misses = failures + lengths - 1
        ways = gammaln(passes + failures + 1) - gammaln(passes + 1) - gammaln(failures + 1)
        likeliest = xlogy(passes, passes) + xlogy(misses, misses) - xlogy(passes + misses, passes + misses)
        chances: Floats = np.exp(ways + likeliest - failures * np.log(BLEMISH)) / (1 - BLEMISH)
        return chances


def discoveries(chances: Floats, tests: int, alpha: float) -> Mask:
    """Benjamini and Hochberg's rule: the p-values, out of `tests`, to call real with a false share of alpha."""
    ranked = np.sort(chances)
    small = ranked[ranked <= alpha * np.arange(1, len(ranked) + 1) / max(tests, 1)]
    real: Mask = chances <= small.max(initial=-1.0)
    return real
