"""Every trial that the regression test has seen, and what it may still spend. Cases are numbered from 0."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from proctor.stats.protocol import Observation

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

Call: TypeAlias = tuple[int, bool]  # a case, and whether to run it on the base commit
Result = TypeVar("Result")
# A part of the test: it yields batches of calls, is sent what came of each, and returns its result.
Steps: TypeAlias = Generator[list[Call], Sequence[Observation | None], Result]

PATIENCE = 3  # errors in a row after which a case is not asked for again
SMALLEST_LANE = 10  # deciding on one case takes the same calls in any lane, so small lanes get this one's budget


class Tally(NamedTuple):
    """Each case's passes out of its scored trials."""

    passes: Ints
    runs: Ints

    @property
    def rates(self) -> Floats:
        return self.passes / np.maximum(self.runs, 1)

    def only(self, cases: Mask) -> Self:
        """This tally with every other case emptied."""
        return type(self)(self.passes * cases, self.runs * cases)

    def plus(self, other: Self) -> Self:
        return type(self)(self.passes + other.passes, self.runs + other.runs)

    def mirrored(self) -> Self:
        """Failures counted as passes, so that a test for getting worse looks for getting better."""
        return type(self)(self.runs - self.passes, self.runs)


class Pair(NamedTuple):
    """One trial of a case on each version, run side by side."""

    case: int
    base: Observation
    change: Observation
    left: int  # the pairs that the budget still allowed, this one included


class Side:
    """The trials of one version of the agent, each case's in the order asked. None is an errored trial."""

    def __init__(self, trials: Iterable[Iterable[Observation]]) -> None:
        scored = [list(case) for case in trials]
        self.trials: list[list[Observation | None]] = [list(case) for case in scored]
        self._passes = [sum([trial.passed for trial in case]) for case in scored]
        self._runs = [len(case) for case in scored]

    def add(self, case: int, trial: Observation | None) -> None:
        self.trials[case].append(trial)
        if trial is not None:
            self._passes[case] += trial.passed
            self._runs[case] += 1

    def tally(self, rounds: int | None = None) -> Tally:
        """The counts over all trials, or over each case's first `rounds`."""
        if rounds is not None:
            return Side([trial for trial in case[:rounds] if trial is not None] for case in self.trials).tally()
        return Tally(np.array(self._passes, dtype=np.int64), np.array(self._runs, dtype=np.int64))

    def attempts(self) -> Ints:
        return np.array([len(case) for case in self.trials], dtype=np.int64)

    def soft_scores(self, rounds: int | None = None) -> list[list[float]]:
        return [[t.soft for t in case[:rounds] if t is not None and t.soft is not None] for case in self.trials]

    def graded(self) -> Mask:
        """The cases that have a soft score."""
        return np.array([bool(scores) for scores in self.soft_scores()])

    def gave_up(self, case: int) -> bool:
        trials = self.trials[case]
        return len(trials) >= PATIENCE and all(trial is None for trial in trials[-PATIENCE:])


class Ledger:
    """The recorded baseline, and today's trials of the change and of the base commit (the control)."""

    def __init__(
        self,
        baseline: Mapping[str, Sequence[Observation]],
        groups: Mapping[str, str] | None,
        budget: float,
        rounds: int,
    ) -> None:
        self.ids = list(baseline)
        self.size = len(self.ids)
        self.recorded = Side(baseline.values())
        self.change = Side(() for _ in self.ids)
        self.control = Side(() for _ in self.ids)
        self.suites = np.unique([(groups or {}).get(case, "") for case in self.ids], return_inverse=True)[1]
        self.rounds = rounds  # whole rounds that are made in any event, outside the budget
        self.allowance = int(budget * max(self.size, SMALLEST_LANE))
        self.spent = 0
        self.unspent_alpha = 0.0  # what the hard checks' race left for the soft scores'
        self.pairs: list[Pair] = []  # every scored pair, in the order asked

    def names(self, cases: Mask) -> list[str]:
        return [self.ids[case] for case in np.flatnonzero(cases)]

    def scopes(self, cases: Mask) -> list[tuple[float, Ints]]:
        """Where a slip might be, with a weight for each: in all of `cases`, or in one suite's."""
        whole = np.flatnonzero(cases)
        suites = np.unique(self.suites[whole])
        if len(suites) <= 1:
            return [(1.0, whole)] * len(suites)
        return [(0.5, whole), *((0.5 / len(suites), whole[self.suites[whole] == suite]) for suite in suites)]

    def run(self, calls: Iterable[Call]) -> Steps[Sequence[Observation | None]]:
        """Ask for `calls` whatever the budget, and keep what comes back."""
        batch = list(calls)
        results = (yield batch) if batch else ()
        for (case, control), trial in zip(batch, results, strict=True):
            (self.control if control else self.change).add(case, trial)
        return results

    def rerun(self, singles: Iterable[int], pairs: Iterable[int] = ()) -> Steps[list[Pair] | None]:
        """Run the change on `singles` and both versions on `pairs`, as far as the budget goes. None if nothing ran."""
        left = self.allowance - self.spent
        paired = [case for case in pairs if not (self.change.gave_up(case) or self.control.gave_up(case))]
        del paired[left // 2 :]
        alone = [case for case in singles if not self.change.gave_up(case)]
        del alone[left - 2 * len(paired) :]
        # The two versions take turns to go first, so that neither gains by its place in the queue.
        calls = [(case, turn % 2 == side) for turn, case in enumerate(paired) for side in (0, 1)]
        calls += [(case, False) for case in alone]
        if not calls:
            return None
        self.spent += len(calls)
        results = yield from self.run(calls)
        scored = []
        for turn, case in enumerate(paired):
            base, change = results[2 * turn + turn % 2], results[2 * turn + 1 - turn % 2]
            if base is not None and change is not None:
                scored.append(Pair(case, base, change, left // 2 - turn))
        self.pairs += scored
        return scored

    def refund_control(self) -> None:
        """Give back the reruns that went to a base commit whose results will not be used."""
        self.spent = min(self.spent, int(self.change.attempts().sum()) - self.size * self.rounds)


def repeated(counts: Ints) -> list[int]:
    """Each case as often as its count says, a layer at a time, so that a batch cut short is still even."""
    return [case for layer in range(counts.max(initial=0)) for case in np.flatnonzero(counts > layer).tolist()]


def most_telling(gains: Floats, wanted: float, limit: int) -> Ints:
    """How often to run each case so as to gain `wanted` evidence, best cases first, in at most `limit` trials."""
    best = np.argsort(-gains, kind="stable")[:limit]
    # A repeat is worth less than the first trial, which may well settle the case.
    worth = np.outer(gains[best], 0.7 ** np.arange(6))
    order = np.argsort(-worth, axis=None, kind="stable")[:limit]
    chosen = best[order // worth.shape[1]][worth.flat[order] > 0.08 * gains.max()]
    enough = np.searchsorted(np.cumsum(gains[chosen]), wanted) + 1
    return np.bincount(chosen[:enough], minlength=len(gains))
