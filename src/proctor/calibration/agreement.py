"""Measures how far two sets of scores agree: people's and a judge's, or a judge's own in two orders."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import fsum

from msgspec import Struct

from proctor.stats.summary import lower_bound

TOLERANCE = 0.25
"""Two scores agree if they are at most this far apart."""
PASS_MARK = 0.7
"""A score at or over this counts as a pass, in the rates of wrongly passed and wrongly failed replies."""
_SLACK = 1e-9  # 0.55 - 0.3 is a hair over 0.25


class ScorePair(Struct, frozen=True, omit_defaults=True):
    """One reply's two scores, each from 0 to 1."""

    human: float
    judge: float
    name: str = ""
    """The reply's case, or else its file and row."""
    id: str = ""
    note: str = ""
    """Why the labeller gave that score."""
    reason: str = ""
    """Why the judge gave its score."""

    @property
    def agrees(self) -> bool:
        return abs(self.judge - self.human) <= TOLERANCE + _SLACK


class Rate(Struct, frozen=True):
    """A share, with Wilson's 95% interval."""

    count: int
    of: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.count:,} of {self.of:,}, {self.rate:.0%} (95% interval {self.low:.0%} to {self.high:.0%})"


class Agreement(Struct, frozen=True, kw_only=True):
    """How well the judge's scores match one set of labels."""

    n: int
    agreed: int
    agreement: float
    """The share of replies on which the judge is within 0.25."""
    low: float
    high: float
    offset: float
    """The judge's score less the label, on average. Above 0 the judge is lenient."""
    kappa: float | None
    """Cohen's, on scores rounded to quarters. None when both sides give one and the same score throughout."""
    wrongly_passed: Rate | None
    """Of the replies labelled under the pass mark, those that the judge put at or over it."""
    wrongly_failed: Rate | None
    short_of_full: int
    """How many labels are under 1."""
    cautions: list[str]
    """Why these labels prove little, if they do."""
    disagreements: list[ScorePair]
    """The widest first."""


def rate_of(hits: Sequence[bool]) -> Rate | None:
    """Return the share of `hits` that are true, with its interval. Returns None if there are none to count."""
    if not hits:
        return None
    share = sum(hits) / len(hits)
    variance = share * (1 - share)
    low, high = lower_bound(share, variance, len(hits)), 1 - lower_bound(1 - share, variance, len(hits))
    return Rate(sum(hits), len(hits), share, low, high)


def cohens_kappa(first: Sequence[Hashable], second: Sequence[Hashable]) -> float | None:
    """Measure agreement on categories beyond what their frequencies alone would give: (p_o - p_e) / (1 - p_e).

    Both shares are multiplied by n squared, so that they stay whole numbers. Returns None where p_e is 1.
    """
    size, second_counts = len(first), Counter(second)
    observed = size * sum(a == b for a, b in zip(first, second, strict=True))
    by_chance = sum(count * second_counts[category] for category, count in Counter(first).items())
    return None if by_chance == size**2 else (observed - by_chance) / (size**2 - by_chance)


def kappa_of(pairs: Sequence[ScorePair]) -> float | None:
    """Compute Cohen's kappa on the scores rounded to quarters."""
    return cohens_kappa([_quarter(pair.human) for pair in pairs], [_quarter(pair.judge) for pair in pairs])


def measure(pairs: Sequence[ScorePair]) -> Agreement | None:
    """Compute every figure of agreement for these pairs. Returns None if there are none."""
    within = rate_of([pair.agrees for pair in pairs])
    if within is None:
        return None
    short = sum(pair.human < 1 for pair in pairs)
    return Agreement(
        n=within.of,
        agreed=within.count,
        agreement=within.rate,
        low=within.low,
        high=within.high,
        offset=fsum(pair.judge - pair.human for pair in pairs) / len(pairs),
        kappa=kappa_of(pairs),
        wrongly_passed=rate_of([_passes(pair.judge) for pair in pairs if not _passes(pair.human)]),
        wrongly_failed=rate_of([not _passes(pair.judge) for pair in pairs if _passes(pair.human)]),
        short_of_full=short,
        cautions=_cautions([pair.human for pair in pairs], len(pairs) - short, within),
        disagreements=sorted((pair for pair in pairs if not pair.agrees), key=lambda p: -abs(p.judge - p.human)),
    )


def _passes(score: float) -> bool:
    return score >= PASS_MARK - _SLACK


def _quarter(score: float) -> int:
    return int(score * 4 + 0.5)


def _cautions(labels: list[float], full: int, within: Rate) -> list[str]:
    """Say why the labels prove little, if they are too much alike or too few."""
    cautions, size = [], len(labels)
    # What a judge would reach without reading anything.
    blind = {score: sum(abs(label - score) <= TOLERANCE + _SLACK for label in labels) for score in (1, 0, 0.5)}
    score, reached = max(blind.items(), key=lambda item: item[1])
    if reached >= 0.8 * size:
        why = f"{full:,} of {size:,} are full marks" if full >= 0.8 * size else "they hardly vary"
        cautions.append(
            f"These labels prove little: {why}, so a judge that always gave {score:g} would agree on {reached:,}. "
            f"Label some {'better' if score == 0 else 'worse'} replies."
        )
    if size < 20:
        cautions.append(
            f"So few labels prove little: the true agreement may be from {within.low:.0%} to {within.high:.0%}."
        )
    return cautions
