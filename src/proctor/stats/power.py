"""What a suite of a given size can see. Pure Python."""

from math import ceil, sqrt
from statistics import NormalDist

POWER = 0.8
RERUNS = 3  # a suspicious suite is rerun, which tells about as much as this many whole rounds


def _reach(alpha: float) -> float:
    """The squared number of standard errors at which a drop is caught with a chance of POWER."""
    return (NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)) ** 2


def smallest_drop(cases: int, baseline_runs: float, variance: float, alpha: float, *, graded: bool = False) -> float:
    """The smallest even slip of the mean that the gate catches four times in five; 1 if it can see none.

    `variance` is between the trials of one case. Pass/fail trials get noisier as they slip, even where they never
    failed before, which is why a suite that always passes still cannot see every drop.
    """
    if cases == 0 or baseline_runs == 0:
        return 1.0
    scale = _reach(alpha) * (1 / baseline_runs + 1 / RERUNS) / cases
    added = 0.0 if graded else scale / 4
    return min(1.0, added + sqrt(added**2 + scale * variance))


def cases_needed(drop: float, baseline_runs: float, runs: float, variance: float, alpha: float) -> int:
    """The cases with which `runs` rounds catch an even slip of `drop` four times in five."""
    return ceil(_reach(alpha) * (1 / baseline_runs + 1 / runs) * (variance + drop / 2) / drop**2)
