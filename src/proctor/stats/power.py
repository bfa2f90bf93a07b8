"""What a suite of a given size can see. Pure Python."""

from math import hypot, sqrt
from statistics import NormalDist

from proctor.stats.protocol import SequentialSettings

POWER = 0.8
RERUNS = 3  # a suspicious suite is rerun, which tells about as much as this many whole rounds
TOLERANCE = 0.75  # however large the suite, a slip well under the drop worth finding is let through


def reach(alpha: float) -> float:
    """The number of standard errors at which a one-sided test catches a drop with a chance of POWER."""
    return NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)


def smallest_drop(
    cases: int, baseline_runs: float, variance: float, settings: SequentialSettings, *, graded: bool = False
) -> float:
    """The smallest even slip of the mean that the gate catches about four times in five; 1 if it can see none.

    `variance` is between the trials of one case. A fall that is confined to a few cases is seen far sooner.
    """
    if cases == 0 or baseline_runs == 0:
        return 1.0
    scale = reach(settings.alpha) ** 2 * (1 / baseline_runs + 1 / RERUNS) / cases
    if graded:
        visible = sqrt(scale * variance)
    else:
        # Pass/fail trials get noisier as they slip, even where they never failed before. So the drop d solves
        # d^2 = scale * (variance + d(1 - d)/2); and the first round must show at least one failure.
        square, linear = 1 + scale / 2, scale / 2
        visible = (linear + sqrt(linear**2 + 4 * square * scale * variance)) / (2 * square)
        visible = max(visible, 1.2 * (1 - (1 - POWER) ** (1 / cases)))
    return min(1.0, hypot(visible, TOLERANCE * settings.drop))
