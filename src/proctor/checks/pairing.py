"""Pairing expected calls with actual ones, one to one. First fit would reject some correct runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

Pairs = dict[int, int]
"""From an actual call's index to the index of the expected call that it satisfies."""


def _augment(start: int, fits: Mapping[int, Sequence[int]], pairs: Pairs) -> bool:
    """Find an actual call for expected call `start`, moving earlier pairs aside where that helps.

    This is the augmenting-path step of bipartite matching, as a breadth-first search.
    """
    reached_from: dict[int, tuple[int, int | None]] = {}
    queue: list[tuple[int, int | None]] = [(start, None)]
    for wanted, holding in queue:
        for call in fits.get(wanted, ()):
            if call in reached_from:
                continue
            reached_from[call] = wanted, holding
            if call not in pairs:
                freed: int | None = call
                while freed is not None:
                    taker, given_up = reached_from[freed]
                    pairs[freed] = taker
                    freed = given_up
                return True
            queue.append((pairs[call], call))
    return False


def pair_unordered(fits: Sequence[Sequence[int]]) -> Pairs:
    """The most pairs, where `fits[i]` lists the actual calls that would satisfy expected call `i`."""
    pairs: Pairs = {}
    options = dict(enumerate(fits))
    for wanted in options:
        _augment(wanted, options, pairs)
    return pairs


def _by_step(fits: Sequence[Sequence[int]], step_of: Sequence[int]) -> list[dict[int, list[int]]]:
    steps: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for wanted, calls in enumerate(fits):
        for call in calls:
            steps[step_of[call]][wanted].append(call)
    return [steps[step] for step in sorted(steps)]


def count_in_order(fits: Sequence[Sequence[int]], step_of: Sequence[int]) -> int:
    """The most expected calls that can be paired in order, when the calls of one step have no order."""
    if len(fits) == 1:  # the usual check, in which there is no order to keep
        return 1 if fits[0] else 0
    steps = _by_step(fits, step_of)
    done = 0
    for options in steps:
        pairs: Pairs = {}
        while _augment(done, options, pairs):
            done += 1
    if done == len(fits):
        return done

    # Partial credit, as a longest common subsequence. best[i] counts pairs among the first i expected calls.
    best = [0] * (len(fits) + 1)
    for options in steps:
        before, candidates = best[:], list(options)
        size = len({call for calls in options.values() for call in calls})
        for position, first in enumerate(candidates):
            pairs = {}
            for wanted in candidates[position:]:
                _augment(wanted, options, pairs)
                best[wanted + 1] = max(best[wanted + 1], before[first] + len(pairs))
                if len(pairs) == size:
                    break
        for index in range(len(fits)):
            best[index + 1] = max(best[index + 1], best[index])
    return best[-1]
