"""Finding where two texts part."""


def shared_start(first: str, second: str) -> int:
    """The length of what two texts start with alike. Halving is much quicker than a loop over their characters."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first.startswith(second[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low
