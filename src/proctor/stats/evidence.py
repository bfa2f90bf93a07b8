"""The model of a suite: how much better "something got worse" explains the trials than "nothing changed".

Each case has its own pass rate, drawn from a spread of rates that is fitted afresh under every hypothesis. A
hypothesis says that a share of the cases each lost a share of their passes. A likelihood does not care why a trial
was run, so reruns can go wherever they tell most.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from proctor.stats.ledger import Floats, Ints, Tally
from proctor.stats.race import LARGEST_STAKE

RATES = np.array([0.002, 0.04, 0.12, 0.25, 0.4, 0.55, 0.68, 0.78, 0.86, 0.92, 0.965, 0.998])
# Imaginary cases that keep a fitted spread sane on a small suite. Real suites crowd at the two ends.
SMOOTHING = np.array([3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 4]) / 10

BROKEN, HALVED, DENTED = 0.995, 0.5, 0.25  # the share of its passes that an affected case loses
SHAPES = {BROKEN: 0.11, HALVED: 0.3, DENTED: 0.1, None: 0.49}  # prior weights; None is a slip in every case
SIZES = {0.6: 0.1, 1.1: 0.65, 2.2: 0.2, 6.0: 0.05}  # falls of the mean, in units of the drop worth finding
ONE_CASE = {BROKEN: 0.03, HALVED: 0.02}
COLLAPSE = {BROKEN: 0.01}
# "Nothing changed" allows for a little noise shared by the whole run, or a large suite would block on every bad hour.
WOBBLES = {0.0: 0.88, 0.2: 0.1, 0.4: 0.02}


class Hypotheses(NamedTuple):
    """One row each. The first `len(WOBBLES)` make up "nothing changed", and the rest "something got worse"."""

    shares: Floats
    losses: Floats
    log_priors: Floats


@lru_cache(maxsize=256)
def hypotheses(cases: int, mean: float, drop: float) -> Hypotheses:
    unit = drop / max(mean, 0.2)  # the share of all passes that the drop worth finding takes away
    rows = [(1.0, min(size * unit, BROKEN), weight) for size, weight in WOBBLES.items()]
    for size, size_weight in SIZES.items():
        lost = min(size * unit, BROKEN)
        for shape, shape_weight in SHAPES.items():
            loss = max(shape or 0.0, lost)
            rows.append((lost / loss, loss, size_weight * shape_weight))
    rows += [(1 / cases, loss, weight) for loss, weight in ONE_CASE.items()]
    rows += [(0.8, loss, weight) for loss, weight in COLLAPSE.items()]
    shares, losses, weights = np.array(rows).T
    weights[len(WOBBLES) :] /= weights[len(WOBBLES) :].sum()
    return Hypotheses(shares, losses, np.log(weights))


class Forecast(NamedTuple):
    """What to expect of each case, supposing that something did get worse."""

    regressed: Floats  # the chance that this case lost a good share of its passes
    base_wins: Floats  # the chance that in a fresh pair only the base commit passes
    change_wins: Floats
    gains: Floats  # the evidence to be expected from one more trial of the change, in nats

    @property
    def stakes(self) -> Floats:
        """Kelly's bet on the base commit."""
        edge = (self.base_wins - self.change_wins) / (self.base_wins + self.change_wins + 1e-12)
        return np.clip(edge, 0, LARGEST_STAKE)

    @property
    def growth(self) -> Floats:
        """The evidence to be expected from one more pair in the race, in nats."""
        return self.base_wins * np.log1p(self.stakes) + self.change_wins * np.log1p(-self.stakes)


class Fit:
    """The model fitted to some cases. Those with the same counts share a row, so large suites cost no more.

    Arrays are indexed by hypothesis, then row, then rate.
    """

    def __init__(self, counts: Ints, drop: float) -> None:
        rows, self._row_of, self._sizes = _distinct(counts)
        passed, runs, passed_now, runs_now = rows[:, :, None].astype(float)
        cases = counts.shape[1]
        mean = round(float(counts[0].sum() + 1) / float(counts[1].sum() + 2), 2)
        shares, losses, log_priors = hypotheses(cases, mean, drop)
        self._losses = losses[:, None, None]

        before = _log_likelihood(passed, runs, RATES)
        same = before + _log_likelihood(passed_now, runs_now, RATES)
        worse = before + _log_likelihood(passed_now, runs_now, RATES * (1 - self._losses))
        scale = np.maximum(same, worse.max(0)).max(1, keepdims=True)
        unchanged = np.exp(same - scale) + 1e-200
        self._spared = (1 - shares)[:, None, None] * unchanged
        self._struck = shares[:, None, None] * (np.exp(worse - scale) + 1e-200)
        likelihoods = self._spared + self._struck

        # Every hypothesis starts from the spread that suits "nothing changed", which so gets the benefit of any doubt.
        start = self._fit_spreads(likelihoods[:1], SMOOTHING[None] / SMOOTHING.sum(), 12 + 2 * int(cases**0.5))
        self._spreads = self._fit_spreads(likelihoods, np.repeat(start, len(shares), 0), 4 + int(cases**0.5) // 2)
        self._fits = (likelihoods @ self._spreads[:, :, None])[:, :, 0]
        support = np.log(self._fits) @ self._sizes + np.log(self._spreads) @ SMOOTHING + log_priors

        # A hypothesis that strikes each case by chance may strike none. That is no regression, so take it out.
        spared = (self._spared @ self._spreads[:, :, None])[:, :, 0]
        none_struck = np.exp(np.log(spared / self._fits + 1e-300) @ self._sizes)
        support += np.log1p(-np.minimum(none_struck, 1 - 1e-12)) - np.log1p(-((1 - shares) ** cases))
        self._some_struck = np.maximum(1 - none_struck, 1e-12)

        calm = len(WOBBLES)
        total = np.logaddexp.reduce(support[calm:])
        self.log_odds = float(total - np.logaddexp.reduce(support[:calm]))
        self._posterior = np.r_[np.zeros(calm), np.exp(support[calm:] - total)]

    def _fit_spreads(self, likelihoods: Floats, spreads: Floats, steps: int) -> Floats:
        """Expectation-maximization of each hypothesis's spread of pass rates."""
        total = self._sizes.sum() + SMOOTHING.sum()
        for _ in range(steps):
            pull = (self._sizes / (likelihoods @ spreads[:, :, None])[:, :, 0])[:, None] @ likelihoods
            spreads = (spreads * pull[:, 0] + SMOOTHING) / total
        return spreads

    def forecast(self) -> Floats:
        """The fields of a `Forecast`, one row each."""
        weights = self._spreads[:, None] / self._fits[:, :, None]
        spared, struck = self._spared * weights, self._struck * weights
        unchanged = struck[0] @ RATES
        # Given that some case was struck, each is likelier to have been.
        prior = struck.sum(2, keepdims=True)
        given = np.minimum(prior / self._some_struck[:, None, None], 1)
        posterior = self._posterior[:, None, None]
        struck *= posterior * given / (prior + 1e-300)
        spared *= posterior * (1 - given) / (spared.sum(2, keepdims=True) + 1e-300)

        base, change = (spared + struck).sum(0), (spared + struck * (1 - self._losses)).sum(0)
        base_passes, change_passes, both_pass = base @ RATES, change @ RATES, change @ RATES**2
        regressed = (struck * (self._losses >= DENTED)).sum(0) @ (RATES >= DENTED)
        gains = rel_entr(change_passes, unchanged) + rel_entr(1 - change_passes, 1 - unchanged)
        return np.array([regressed, base_passes - both_pass, change_passes - both_pass, gains])[:, self._row_of]


class Evidence:
    """The model's view of a lane: a weighted mean over the whole and each suite, so that it has one error rate."""

    def __init__(self, before: Tally, after: Tally, scopes: list[tuple[float, Ints]], drop: float) -> None:
        counts = np.array([*before, *after])
        fell = after.passes * before.runs < before.passes * after.runs
        self._cases = len(fell)
        self._fits = [(weight, cases, Fit(counts[:, cases], drop)) for weight, cases in scopes if fell[cases].any()]
        self._terms = np.array([np.log(weight) + fit.log_odds for weight, _, fit in self._fits])
        self.log_odds = float(np.logaddexp.reduce(self._terms))

    @cached_property
    def forecast(self) -> Forecast:
        fields = np.zeros((len(Forecast._fields), self._cases))
        for (_, cases, fit), term in zip(self._fits, self._terms, strict=True):
            fields[:, cases] += np.exp(term - self.log_odds) * fit.forecast()
        return Forecast(*fields)


def _log_likelihood(passes: Floats, runs: Floats, rates: Floats) -> Floats:
    return passes * np.log(rates) + (runs - passes) * np.log1p(-rates)


def _distinct(counts: Ints) -> tuple[Ints, Ints, Floats]:
    """The distinct columns, which of them each column is, and how many there are of each."""
    keys = np.ravel_multi_index(tuple(counts), tuple(counts.max(1) + 1))
    _, first, inverse, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return counts[:, first], inverse, sizes.astype(float)
