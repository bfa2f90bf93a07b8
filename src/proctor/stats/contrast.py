"""Graded scores on two sides, compared within each case: a stratified permutation test, and an exact one by case."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from proctor.stats.ledger import Floats, Ints, Mask
from proctor.stats.streaks import discoveries

WOBBLE = 0.2  # noise shared by a whole run, as a share of the drop worth finding


class Scores(NamedTuple):
    """Each case's soft scores on one side, boiled down. A case without any has count 0."""

    counts: Floats
    means: Floats
    squares: Floats  # the sum of squared distances from the mean
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, cases: Sequence[Sequence[float]]) -> Self:
        counts = np.array([len(scores) for scores in cases])
        owner, flat = np.repeat(np.arange(len(cases)), counts), np.array([s for scores in cases for s in scores])
        means = np.bincount(owner, flat, len(cases)) / np.maximum(counts, 1)
        lowest, highest = np.ones(len(cases)), np.zeros(len(cases))
        np.minimum.at(lowest, owner, flat)
        np.maximum.at(highest, owner, flat)
        return cls(
            counts.astype(float),
            means,
            np.bincount(owner, (flat - means[owner]) ** 2, len(cases)).astype(float),
            lowest,
            highest,
        )

    def only(self, cases: Mask) -> Self:
        """These scores with every other case emptied."""
        return type(self)(*np.where(cases, self, np.array([[0], [0], [0], [1], [0]])))

    def plus(self, other: Self) -> Self:
        counts = self.counts + other.counts
        share, shift = other.counts / np.maximum(counts, 1), other.means - self.means
        squares = self.squares + other.squares + self.counts * share * shift**2
        lowest, highest = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return type(self)(counts, self.means + share * shift, squares, lowest, highest)


class Contrast:
    """Two sides' scores, case by case. If nothing changed, a case's scores could be dealt to the sides in any order."""

    def __init__(self, before: Scores, after: Scores, cases: Mask, drop: float) -> None:
        self.cases: Mask = cases & (before.counts > 0) & (after.counts > 0)
        self.gaps: Floats = (before.means - after.means) * self.cases
        self._before, self._after, self._drop = before, after, drop
        total = np.maximum(before.counts + after.counts, 2)
        self._weights = before.counts * after.counts / total * self.cases
        within = (before.squares + after.squares) * self.cases
        self._dealt = (within + self._weights * self.gaps**2) / (total - 1)  # each case's variance over both sides
        freedom = ((total - 2) * self.cases).sum()
        # The variance between trials of one case. With one trial a side, the gaps are all there is to go by.
        self.noise = float(within.sum() / freedom if freedom else self._dealt.sum() / max(self.cases.sum(), 1))

    def z(self, scope: Ints, *, strict: bool = False) -> float:
        """How far the scope fell, in standard errors. `strict` corrects for scores that move in steps."""
        weights = self._weights[scope]
        variance = self._variance(scope)
        if variance == 0:
            return 0.0
        ranges = np.maximum(self._before.highest, self._after.highest) - np.minimum(
            self._before.lowest, self._after.lowest
        )
        step = (ranges * self.cases)[scope].max() / 2 if strict else 0.0
        return float((weights @ self.gaps[scope] - step) / sqrt(variance))

    def z_of(self, fall: float, scope: Ints) -> float:
        """The standard errors by which the scope would be down if every case had slipped by `fall`."""
        variance = self._variance(scope)
        return float(fall * self._weights[scope].sum() / sqrt(variance)) if variance else 0.0

    def _variance(self, scope: Ints) -> float:
        weights = self._weights[scope]
        return float(weights @ self._dealt[scope] + (WOBBLE * self._drop * weights.sum()) ** 2)

    def apart(self, sign: int = 1) -> Mask:
        """The cases whose every score is now below every earlier one (above, for sign -1), and by a good way."""
        before, after = self._before, self._after
        separated = after.highest < before.lowest if sign > 0 else after.lowest > before.highest
        return separated & (sign * self.gaps >= max(self._drop, 2 * sqrt(self.noise)))

    def proved(self, alpha: float, sign: int = 1, runs: int | None = None) -> Mask:
        """Those of them that chance does not explain, or would not after `runs` such scores."""
        earlier, later = self._before.counts, self._after.counts if runs is None else runs
        chances = np.exp(gammaln(earlier + 1) + gammaln(later + 1) - gammaln(earlier + later + 1))
        return discoveries(np.where(self.apart(sign), chances, np.inf), int(self.cases.sum()), alpha)
