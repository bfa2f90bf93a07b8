"""The time that spans take up together."""

from collections.abc import Iterable


def covered_seconds(spans: Iterable[tuple[float, float]]) -> float:
    """Each span is a start and an end. Where they overlap, the time counts once."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
