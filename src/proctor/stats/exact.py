"""Exact tests on counts of passes, for one case at a time. They need no numpy."""

from collections.abc import Iterable
from math import comb


def fisher_lower_tail(passes: int, runs: int, other_passes: int, other_runs: int) -> float:
    """Fisher's exact test, one-sided: the chance of `passes` or fewer if both samples share one pass rate.

    Given the total K of passes in N trials, the first sample's count X is hypergeometric:
    P(X = k) = C(K, k) C(N - K, runs - k) / C(N, runs).
    """
    all_passes, all_runs = passes + other_passes, runs + other_runs
    ways = sum(comb(all_passes, hits) * comb(all_runs - all_passes, runs - hits) for hits in range(passes + 1))
    return ways / comb(all_runs, runs)


def stratified_lower_tail(tables: Iterable[tuple[int, int, int, int]]) -> float:
    """Fisher's test over several cases that each have a rate of their own. A table holds its four arguments.

    It is the chance that the first samples have so few passes in all, which is a sum of hypergeometric counts.
    """
    chances, seen = [1.0], 0
    for passes, runs, other_passes, other_runs in tables:
        all_passes, all_runs = passes + other_passes, runs + other_runs
        sums = [0.0] * (len(chances) + runs)
        for hits in range(runs + 1):
            if ways := comb(all_passes, hits) * comb(all_runs - all_passes, runs - hits):
                chance = ways / comb(all_runs, runs)
                for before, so_far in enumerate(chances):
                    sums[before + hits] += so_far * chance
        chances, seen = sums, seen + passes
    return sum(chances[: seen + 1])


def binomial_lower_tail(passes: int, runs: int, rate: float) -> float:
    """The chance of `passes` or fewer in `runs` trials that each pass at `rate`."""
    return sum(comb(runs, hits) * rate**hits * (1 - rate) ** (runs - hits) for hits in range(passes + 1))
