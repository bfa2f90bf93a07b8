"""Did the soft scores slip? Which suites and cases to rerun, when to stop, and whom to name."""

from math import ceil, log, tanh

import numpy as np
from scipy.special import ndtri

from proctor.stats.contrast import Contrast, Scores
from proctor.stats.ledger import PATIENCE, Floats, Ints, Ledger, Mask, Side, Steps, most_telling, repeated
from proctor.stats.power import smallest_drop
from proctor.stats.protocol import Finding, Outcome, SequentialSettings
from proctor.stats.race import Race

LOOKS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # the whole rounds after which the scores are weighed
LOOKS_WORTH = 1.5  # the looks share a baseline and most trials, and so err about as often as this many would apart
# In standard errors of a fall:
PURSUE_Z, PURSUE_STEP = 0.7, 0.2  # go on while a suite is this far down, and ask this much more at each look
RACE_Z = 1.6  # start the race
STALE_Z = 2.0  # the base commit no longer matches its record
RACE_LOST = 0.1  # give the race up at this wealth
MOST_NAMED = 10  # more cases than this that fell together are one finding, not worth a dozen calls each


class SoftTest:
    """One pass of the test over the ledger. `cases` are those that it may judge."""

    def __init__(self, ledger: Ledger, settings: SequentialSettings, cases: Mask, *, control: bool) -> None:
        self._ledger, self._settings, self._cases, self._control = ledger, settings, cases, control
        self._alpha, self._drop = settings.alpha, settings.drop
        self._recorded = Scores.of(ledger.recorded.soft_scores())
        self._race = Race(ledger.size, settings.alpha)
        self._look(ledger.rounds)

    @staticmethod
    def answers(side: Side) -> Ints:
        """How many of each case's trials this test can use."""
        return np.array([len(scores) for scores in side.soft_scores()])

    def run(self) -> Steps[Finding]:
        outcome, suspects = yield from self._search()
        if outcome == "worse":
            yield from self._settle(1)
        yield from self._settle(-1)
        return self._finding(outcome, suspects)

    def _look(self, rounds: int) -> None:
        ledger = self._ledger
        self._rounds = rounds
        self._today = Scores.of(ledger.control.soft_scores() if self._control else [()] * ledger.size)
        self._raced: Mask = self._today.counts > 0
        # Where the base commit no longer matches its record, the record is stale and only today's trials count.
        drift = Contrast(self._recorded, self._today, self._cases, self._drop)
        self._stale: Mask = self._raced & (drift.apart() | self._slipped(drift, STALE_Z))
        self._before = self._recorded.only(~self._stale).plus(self._today)
        self._after = Scores.of(ledger.change.soft_scores())
        self._all = Contrast(self._before, self._after, self._cases, self._drop)
        self._in_rounds = Scores.of(ledger.change.soft_scores(rounds))
        self._whole = Contrast(self._before, self._in_rounds, self._cases, self._drop)

    def _slipped(self, contrast: Contrast, z: float | None = None) -> Mask:
        """The cases of every scope that fell by `z` standard errors, or by default beyond chance."""
        slipped = np.zeros(self._ledger.size, dtype=bool)
        for index, (weight, scope) in enumerate(self._ledger.scopes(contrast.cases)):
            if z is None:
                slipped[scope] |= contrast.z(scope, strict=True) >= -ndtri(weight * self._alpha / LOOKS_WORTH)
            else:
                # The worst of many suites looks bad by chance, so each has more to show than the whole lane.
                slipped[scope] |= contrast.z(scope) >= z - (ndtri(2 * weight) if index else 0)
        return slipped

    def _search(self) -> Steps[tuple[Outcome, Mask]]:
        suspects = np.zeros(self._ledger.size, dtype=bool)
        for look, rounds in enumerate([*(more for more in LOOKS if more > self._rounds), None]):
            if self._race.won:
                return "worse", suspects
            if self._control:
                apart = self._all.apart()
            elif (confirmed := self._slipped(self._whole) | self._all.proved(self._alpha / 4)).any():
                return "worse", confirmed
            else:
                apart = self._all.proved(self._alpha / 4, runs=LOOKS[-1])
            # A case or two that stand apart are followed alone: they are no reason to rerun all the others.
            rest = Contrast(self._before, self._in_rounds, self._cases & ~(apart & (apart.sum() <= 2)), self._drop)
            slipping = self._slipped(
                rest, PURSUE_Z if self._raced.any() else min(PURSUE_Z + PURSUE_STEP * look, RACE_Z)
            )
            slipping &= self._race.log_wealth > log(RACE_LOST)
            suspects = slipping | apart
            if not suspects.any():
                return "not-worse", suspects
            if rounds is None or not (yield from self._rerun(suspects, apart, rounds)):
                break
        return "undecided", suspects

    def _rerun(self, suspects: Mask, apart: Mask, rounds: int) -> Steps[bool]:
        singles = np.maximum(rounds - self._ledger.change.attempts(), 0) * suspects
        pairs = np.zeros_like(singles)
        if self._control:
            telling = self._slipped(self._whole, RACE_Z) | (apart & (self._after.counts >= 2))
            pairs = (suspects & (telling | self._raced)) * (rounds - self._rounds)
            pairs *= self._raced | (self._ledger.control.attempts() < PATIENCE)
            if self._raced[pairs > 0].all():
                # A plain slip needs only a few pairs, not whole rounds of them.
                growth = np.minimum(self._expected_gaps() ** 2 / (4 * self._all.noise + 1e-6), 0.3) * (pairs > 0)
                if (growth * pairs).sum() > 2 * self._race.to_go:
                    pairs = most_telling(growth, 2 * self._race.to_go, int(pairs.sum()))
                    singles *= False
        ran = yield from self._race_on(singles * (pairs == 0), pairs)
        self._look(rounds)
        return ran or not (singles.any() or pairs.any())

    def _expected_gaps(self) -> Floats:
        """Each case's gap, pulled toward the common one by as much as noise could explain the difference."""
        contrast = self._all
        gaps = contrast.gaps[contrast.cases]
        error = contrast.noise * (1 / np.maximum(self._before.counts, 1) + 1 / np.maximum(self._after.counts, 1))
        real = max(float(gaps.var() - error[contrast.cases].mean()), 0.0)
        trust = np.where(contrast.apart(), 1, real / (real + error + 1e-12))
        expected: Floats = np.maximum(trust * contrast.gaps + (1 - trust) * gaps.mean(), 0)
        return expected

    def _race_on(self, singles: Ints, pairs: Ints) -> Steps[bool]:
        # With no change, a pair's lead is as likely to be -d as d, so the stake may depend on its size. For normal
        # noise the best is tanh(gap * d / variance). Nothing is staked until the base has shown where it stands today.
        slopes = self._expected_gaps() / (2 * self._all.noise + 1e-6) * self._raced
        scored = yield from self._ledger.rerun(repeated(singles), repeated(pairs))
        for case, base, change in scored or ():
            if base.soft is not None and change.soft is not None:
                lead = base.soft - change.soft
                self._race.settle(case, lead, tanh(slopes[case] * abs(lead)))
        return scored is not None

    def _named(self, sign: int) -> Mask:
        if sign < 0 or not self._control:
            return self._all.proved(self._alpha, sign)
        return self._all.proved(self._alpha) & self._raced

    def _settle(self, sign: int) -> Steps[None]:
        """Rerun the few cases that stand apart, downward or upward, until each is named or falls back in line."""
        for _ in range(LOOKS[-1] // 2):
            racing = self._control and sign > 0
            hopeful = self._all.apart(sign) if racing else self._all.proved(self._alpha, sign, LOOKS[-1] // 2)
            wanted = (hopeful & ~self._named(sign)) * 2
            if hopeful.sum() > MOST_NAMED or not (yield from self._race_on(wanted * (not racing), wanted * racing)):
                return
            self._look(self._rounds)

    def _finding(self, outcome: Outcome, suspects: Mask) -> Finding:
        worse = self._named(1) & (outcome == "worse")
        both = Contrast(self._recorded, self._today.plus(self._after), self._cases, self._drop)
        widely = self._slipped(both) & (outcome != "worse")
        moved = (
            self._stale
            & ~worse
            & (both.gaps > 0)
            & (widely | both.apart() & self._slipped(both) | both.proved(self._alpha))
        )
        if outcome == "not-worse" and moved.any():
            outcome = "base-moved"
        suspects = suspects & (self._all.apart() if worse.any() else self._all.gaps > 0) & ~worse & ~moved
        names = self._ledger.names
        rounds = int(self._ledger.change.attempts().min())
        then = Scores(*np.where(self._recorded.counts > 0, self._recorded, self._today))
        whole = Contrast(then, Scores.of(self._ledger.change.soft_scores(rounds)), self._cases, self._drop)
        cases = whole.cases
        baseline_runs = float(1 / (1 / then.counts[cases]).mean()) if cases.any() else 0.0
        visible = smallest_drop(int(cases.sum()), baseline_runs, self._all.noise, self._settings, graded=True)
        return Finding(
            outcome,
            worse=names(worse),
            suspects=names(suspects),
            base_moved=names(moved),
            fixed=names(self._named(-1)),
            net=0.0 - float(whole.gaps[cases].mean()) if cases.any() else 0.0,
            smallest_drop=visible,
            calls_to_decide=self._calls_to_decide(suspects) if outcome == "undecided" else None,
        )

    def _calls_to_decide(self, suspects: Mask) -> int:
        """The calls with which the gap now seen would stand three standard errors clear."""
        gap = max(float(self._all.gaps[self._all.cases].mean()), self._drop)
        return max(ceil(9 * self._all.noise / gap**2) * (4 if self._control else 1), 2 * int(suspects.sum()), 1)
