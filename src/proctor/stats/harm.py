"""Finding where harm begins among versions of a noisy agent, and confirming that an edit does it. There is no I/O.

The search is Bayesian, and only points the way. What is reported rests on `PairedBet` alone.
"""

from collections.abc import Collection, Sequence
from itertools import accumulate, count
from math import exp, lgamma, log
from typing import NamedTuple

_SHARES_BY_STAKE = {0.9: 0.8, 0.6: 0.2}
"""The bold stake is quick on a clear harm, and the careful one survives the pairs that chance turns around."""
ODDS_TO_CONFIRM = 40
_FAILURES_WITHOUT_IT = 4
_PAIRS_WITH_NO_LEAD = 20


class Counts(NamedTuple):
    """Trials that failed and passed. As a belief about a failure rate, they are the parameters of a Beta density."""

    failures: float = 0
    passes: float = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts(self.failures + other.failures, self.passes + other.passes)


class Rates(NamedTuple):
    """What is believed, before a search, of how often versions fail."""

    sound: Counts
    harmed: Counts


class Span(NamedTuple):
    """Harm begins at one of these versions. There are several where those before the last cannot be run."""

    first: int
    last: int
    chance: float


def _log_evidence(belief: Counts, seen: Counts) -> float:
    """The log of the chance of these trials, up to a constant, if their failure rate is drawn from `belief`."""
    failures, passes = belief.plus(seen)
    return lgamma(failures) + lgamma(passes) - lgamma(failures + passes)


def where_harm_begins(prior: Sequence[float], seen: Sequence[Counts], rates: Rates) -> list[float]:
    """For each version, the chance that it is the first harmed one, and last the chance that none is.

    Every version from that one on fails at one unknown rate, and those before it at another. `prior` is laid out as the
    result is.
    """
    before = list(accumulate(seen, Counts.plus, initial=Counts()))
    from_there = list(accumulate(reversed(seen), Counts.plus, initial=Counts()))[::-1]
    logs = [
        log(weight) + _log_evidence(rates.sound, sound) + _log_evidence(rates.harmed, harmed)
        for weight, sound, harmed in zip(prior, before, from_there, strict=True)
    ]
    highest = max(logs)
    weights = [exp(value - highest) for value in logs]
    total = sum(weights)
    return [weight / total for weight in weights]


def likeliest_span(chances: Sequence[float], cannot_run: Collection[int]) -> Span:
    spans, first = [], 0
    for last in range(len(chances)):
        if last not in cannot_run:
            spans.append(Span(first, last, sum(chances[first : last + 1])))
            first = last + 1
    return max(spans, key=lambda span: span.chance)


class PairedBet:
    """A sign test by betting, on pairs of one trial with an edit and one without. See betting.py for why it holds.

    The wealth is shared between two fixed stakes. If the edit does no harm, the chance that it ever reaches
    `ODDS_TO_CONFIRM` is at most one in that many, whenever the pairs are stopped.
    """

    def __init__(self, *, gives_up_if_both_fail: bool = False) -> None:
        """Give up so where another cause may yet be found, which would make the pairs tell more."""
        self._gives_up_if_both_fail = gives_up_if_both_fail
        self.pairs = self.failed_with = self.failed_without = 0
        self._wins = self._losses = 0

    def add(self, *, fails_with: bool, fails_without: bool) -> None:
        self.pairs += 1
        self.failed_with += fails_with
        self.failed_without += fails_without
        self._wins += fails_with and not fails_without
        self._losses += fails_without and not fails_with

    def _wealth(self, wins: int) -> float:
        shares = _SHARES_BY_STAKE.items()
        return sum(share * (1 + stake) ** wins * (1 - stake) ** self._losses for stake, share in shares)

    @property
    def wins_needed(self) -> int:
        """The fewest further pairs that could confirm the harm, which is how many can be run at once at no waste."""
        return next(more for more in count() if self._wealth(self._wins + more) >= ODDS_TO_CONFIRM)

    @property
    def is_confirmed(self) -> bool:
        return not self.wins_needed

    @property
    def both_often_fail(self) -> bool:
        return self.failed_without >= max(_FAILURES_WITHOUT_IT, self.pairs / 3)

    @property
    def is_hopeless(self) -> bool:
        """Whether undoing the edit shows too little sign of helping to go on."""
        if self._gives_up_if_both_fail and self.both_often_fail:
            return True
        has_no_lead = self._wins <= 2 * self._losses + 1
        return has_no_lead and (self.failed_without >= _FAILURES_WITHOUT_IT or self.pairs >= _PAIRS_WITH_NO_LEAD)
