"""Whether cases use more of something, such as tokens, than they did. It takes the trials that there are.

Amounts are compared within each case, as logarithms, so that a long case counts no more than a short one. A rise comes
in three shapes, and each has a test:

- **Broad**: most cases rose somewhat. A permutation test within cases, in which steady cases weigh the most.
- **Separated**: in some cases every trial is now well above every earlier one. The chance of that is exact.
- **Leap**: a few cases, or the whole of a tiny suite, rose manyfold. No permutation test can show that, since one trial
  is the highest of six with a chance of one in six however high it is. So this test takes the noise to be normal, and
  never less than that of a fairly noisy agent.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import comb, log
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, log_ndtr, ndtr

from proctor.stats.ledger import Floats
from proctor.stats.streaks import log_choose

LEAST_BROAD_RISE = 1.15
"""A smaller rise is not worth a warning, however sure it is."""
LEAST_SEPARATION = 1.25
LEAST_LEAP = 2.0

_BROAD_ALPHA, _SEPARATED_ALPHA, _LEAP_ALPHA = 0.01, 0.005, 0.001
# These are standard deviations of the logarithm, between trials of one case.
_STEADY_NOISE = 0.15
"""Cases that vary less than this all weigh about the same."""
_LEAST_NOISE, _ASSUMED_NOISE = 0.35, 0.5
"""For a leap: the least that is believed, and what is assumed until repeated trials tell."""
_ASSUMED_TRIALS = 2
_TAIL = 1.5
"""Measured noise is widened by this, since a real agent has far more extreme trials than a normal curve."""
_LEAST_ODDS_RATIO = 3
_SHUFFLES = 10_000
_MOST_SHUFFLED = 200
"""With more cases than this, the normal approximation is as good as shuffling, and far quicker."""


class Amounts(NamedTuple):
    """What each trial of one case used, on the two sides. Neither is empty."""

    before: Sequence[float]
    now: Sequence[float]
    group: str = ""
    """Its suite, which is also tested alone."""


class Rise(NamedTuple):
    cases: list[str]
    is_broad: bool
    """The cases rose as a whole, and not each of them."""


class _Logs(NamedTuple):
    before: Floats
    now: Floats
    gap: float

    @property
    def both(self) -> Floats:
        return np.concatenate([self.before, self.now])

    @property
    def gap_variance(self) -> float:
        """As a multiple of the variance between trials."""
        return 1 / len(self.before) + 1 / len(self.now)


def find_rise(amounts: Mapping[str, Amounts]) -> Rise | None:
    """The cases that rose beyond noise, by enough to matter."""
    largest = max((max(*case.before, *case.now) for case in amounts.values()), default=0)
    if largest <= 0:
        return None
    cases, groups = {}, defaultdict(list)
    for key, case in amounts.items():
        # Nothing has no logarithm, and a free model may give way to one that is paid for.
        before, now = (np.log(np.maximum(side, largest * 1e-6)) for side in (case.before, case.now))
        cases[key] = _Logs(before, now, float(now.sum() / len(now) - before.sum() / len(before)))
        groups[case.group].append(key)

    standing_out = {*_separated(cases), *_leaps(cases)}
    # Where the typical case rose too, those that stand out are only the top of a broad rise.
    if standing_out and median(case.gap for case in cases.values()) < log(LEAST_BROAD_RISE) / 2:
        return Rise([key for key in cases if key in standing_out], is_broad=False)
    if standing_out or _rose_broadly(list(cases.values()), _BROAD_ALPHA):
        return Rise(list(cases), is_broad=True)
    if len(groups) > 1:
        alpha = _BROAD_ALPHA / 2 / len(groups)
        risen = [keys for keys in groups.values() if _rose_broadly([cases[key] for key in keys], alpha)]
        if risen:
            return Rise([key for keys in risen for key in keys], is_broad=True)
    return None


def _rose_broadly(cases: list[_Logs], alpha: float) -> bool:
    if sum(case.gap for case in cases) < len(cases) * log(LEAST_BROAD_RISE):
        return False
    # A case's scale comes from both sides together, so shuffling leaves it as it is and the test stays exact.
    scaled = [(both - both.mean()) / (both.var(ddof=1) + _STEADY_NOISE**2) ** 0.75 for both in (c.both for c in cases)]
    counts = [len(case.now) for case in cases]
    observed = sum(values[-count:].sum() for values, count in zip(scaled, counts, strict=True))
    if len(cases) > _MOST_SHUFFLED:
        variance = sum(values.var(ddof=1) / case.gap_variance for values, case in zip(scaled, cases, strict=True))
        return bool(ndtr(-observed / np.sqrt(variance)) <= alpha)
    random = np.random.default_rng(0)  # the same trials always get the same verdict
    shuffled = np.zeros(_SHUFFLES)
    for values, count in zip(scaled, counts, strict=True):
        shuffled += random.permuted(np.tile(values, (_SHUFFLES, 1)), axis=1)[:, :count].sum(axis=1)
    return bool(np.mean(shuffled >= observed - 1e-9) <= alpha)


def _separated(cases: Mapping[str, _Logs]) -> list[str]:
    """Where a case's highest trials stand apart from its others, chance alone seldom makes them the new ones."""
    least, risen, chances = log(LEAST_SEPARATION), [], []
    for key, case in cases.items():
        ordered, earlier = sorted([*case.before, *case.now]), len(case.before)
        if ordered[earlier] - ordered[earlier - 1] >= least:
            chances.append(1 / comb(len(ordered), earlier))
            if case.now.min() > case.before.max():
                risen.append(key)
    if not risen:
        return []
    chance, others = fmean(chances), len(chances) - len(risen)
    # Among thousands of noisy cases, even a trivial rise tilts the count beyond chance.
    is_lopsided = len(risen) * (1 - chance) >= _LEAST_ODDS_RATIO * others * chance
    # By Hoeffding's theorem, the binomial tail at the mean chance bounds that of unequal chances.
    return risen if is_lopsided and bdtrc(len(risen) - 1, len(chances), chance) <= _SEPARATED_ALPHA else []


def _noise(cases: Mapping[str, _Logs]) -> float:
    squares, freedom = _ASSUMED_TRIALS * _ASSUMED_NOISE**2, _ASSUMED_TRIALS
    for case in cases.values():
        if len(case.before) > 1:
            squares += _TAIL**2 * float(((case.before - case.before.mean()) ** 2).sum())
            freedom += len(case.before) - 1
        elif case.gap < 0:  # with no repeats, only a fall shows how far chance moves a case
            squares += _TAIL**2 * case.gap**2 / case.gap_variance
            freedom += 1
    return max(_LEAST_NOISE, float(np.sqrt(squares / freedom)))


def _leaps(cases: Mapping[str, _Logs]) -> list[str]:
    """The set of cases that chance explains least, allowing for how many sets of its size there are to pick from."""
    keys = sorted((key for key, case in cases.items() if case.gap >= log(LEAST_LEAP)), key=lambda key: -cases[key].gap)
    if not keys:
        return []
    gaps, sizes = np.array([cases[key].gap for key in keys]), np.arange(1.0, len(keys) + 1)
    z = gaps.cumsum() / (_noise(cases) * np.sqrt(np.cumsum([cases[key].gap_variance for key in keys])))
    log_chances = log_ndtr(-z) + log_choose(np.full(len(keys), float(len(cases))), sizes)
    # An agent that now and then runs away has a longer tail than the normal one. Its earlier trials show that.
    jumps = np.array([case.before.max() - np.median(case.before) for case in cases.values()])
    as_large = (jumps[:, None] >= gaps - log(LEAST_SEPARATION)).sum(axis=0)
    log_chances[as_large >= sizes] = 0.0
    best = int(log_chances.argmin())
    return keys[: best + 1] if log_chances[best] <= log(_LEAP_ALPHA) else []
