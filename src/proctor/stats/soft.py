"""Did the soft scores slip? Which suites and cases to rerun, when to stop, and whom to name."""

from math import ceil, sqrt

import numpy as np
from scipy.special import ndtri

from proctor.stats.contrast import Contrast, Scores
from proctor.stats.ledger import PATIENCE, Floats, Ints, Ledger, Mask, Side, Steps, most_telling, repeated
from proctor.stats.power import smallest_drop
from proctor.stats.protocol import Finding, Outcome, SequentialSettings
from proctor.stats.race import GradedRace

LOOKS = (1, 2, 3, 4, 6, 8, 12, 16, 24)  # the whole rounds after which the scores are weighed
LOOKS_WORTH = 1.5  # the looks share a baseline and most trials, and so err about as often as this many would apart
# In standard errors of a fall:
PURSUE_Z, PURSUE_STEP = 0.7, 0.2  # go on while a suite is this far down, and ask this much more at each look
RACE_Z = 1.6  # start the race
LOOK_STEP = 0.3  # with a control, both bars close in on RACE_Z by this much at each look ...
FIRST_RACE_Z = 2.4  # ... the race's from here: a round clears a fluke for half the calls of a round of pairs
LEAST_Z, RULED_OUT_Z = 0.25, 2.5  # pursue even this little, until twice the drop worth finding is this far off
STALE_Z = 2.5  # the base commit no longer matches its record
HEAD_START = 2.0  # race at once if the hard checks' pairs have left no more than this to go, in nats
# A suspect was picked for its gap, which so overstates the truth. Stake as if it were this share of what it seems:
OWN_GAP, COMMON_GAP = 0.6, 0.25
MAX_NAMED = 10  # more cases than this that fell together are one finding, not worth a dozen calls each


class SoftTest:
    """One pass of the test over the ledger. `cases` are those that it may judge."""

    def __init__(self, ledger: Ledger, settings: SequentialSettings, cases: Mask, *, control: bool) -> None:
        self._ledger, self._settings, self._cases, self._control = ledger, settings, cases, control
        self._alpha, self._drop = settings.alpha, settings.drop
        self._recorded = Scores.of(ledger.recorded.soft_scores())
        self._race = GradedRace(ledger.size, settings.alpha)
        for pair in ledger.pairs:  # those that the hard checks paid for
            self._race.bet(pair)
        self._race.top_up(ledger.unspent_alpha / 2)  # all of it would take false alarms under drift right up to alpha
        self._look(ledger.rounds)

    @staticmethod
    def answers(side: Side) -> Ints:
        """How many of each case's trials gave a real answer. A hard failure is one, though it has no soft score."""
        return np.array([sum(t is not None and (t.soft is not None or not t.passed) for t in c) for c in side.trials])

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

    def _slipped(self, contrast: Contrast, z: float | None = None, *, wary: bool = False) -> Mask:
        """The cases of every scope that fell by `z` standard errors, or by default beyond chance.

        If `wary`, less will do where the scores are too noisy to rule out a large slip.
        """
        slipped = np.zeros(self._ledger.size, dtype=bool)
        for index, (weight, scope) in enumerate(self._ledger.scopes(contrast.cases)):
            if z is None:
                slipped[scope] |= contrast.z(scope, strict=True) >= -ndtri(weight * self._alpha / LOOKS_WORTH)
            else:
                bar = min(z, max(LEAST_Z, contrast.z_of(2 * self._drop, scope) - RULED_OUT_Z)) if wary else z
                # The worst of many suites looks bad by chance, so each has more to show than the whole lane.
                slipped[scope] |= contrast.z(scope) >= bar - (ndtri(2 * weight) if index else 0)
        return slipped

    def _search(self) -> Steps[tuple[Outcome, Mask]]:
        """Rerun whatever looks worse, until it is confirmed, cleared, or the looks or the budget end."""
        suspects = np.zeros(self._ledger.size, dtype=bool)
        look, head_start = 0, bool(self._ledger.pairs) and (self._race.won or self._race.to_go < HEAD_START)
        for rounds in [*(more for more in LOOKS if more > self._rounds), None]:
            confirmed = self._slipped(self._whole) | self._all.proved(self._alpha / 4)
            if confirmed.any() and not self._control:
                return "worse", confirmed
            apart = self._all.apart() if self._control else self._all.proved(self._alpha / 4, runs=LOOKS[-1])
            pursue = min(PURSUE_Z + (LOOK_STEP if self._control else PURSUE_STEP) * look, RACE_Z)
            slipping = self._slipping(self._in_rounds, apart, pursue, wary=self._control and not look)
            suspects = apart | slipping
            race_at = max(FIRST_RACE_Z - LOOK_STEP * look, RACE_Z)
            plain = head_start or self._slipping(self._in_rounds, apart, race_at).any()
            if self._control and (plain or self._lasting().any()):
                return (yield from self._run_race(wary=bool(plain or slipping.any())))
            if not suspects.any():
                return "not-worse", suspects
            if rounds is None:
                break
            made = self._ledger.change.attempts()
            wanted = np.maximum(rounds - made, 0) * suspects
            if self._control:  # a suite that turns suspect late catches up by steps, to leave the race its budget
                wanted = np.minimum(wanted, np.maximum(made // 2, 1))
            look += bool(slipping.any()) or not self._control
            # With no record to lean on, a trial of the change tells little without one of the base beside it.
            pairs = wanted * (self._recorded.counts == 0)
            if wanted.any() and not (yield from self._rerun(wanted - pairs, pairs)):
                break
            self._look(rounds)
        return "undecided", suspects

    def _slipping(self, after: Scores, apart: Mask, z: float, *, wary: bool = False) -> Mask:
        """The suites that are `z` down. A few cases that stand apart are no reason to rerun all the others."""
        lone = apart & (apart.sum() <= max(2, self._all.cases.sum() // 10))
        worst = lone & (self._all.gaps >= 3 * sqrt(self._all.noise))
        return self._slipped(Contrast(self._before, after, self._cases & ~worst, self._drop), z, wary=wary)

    def _lasting(self) -> Mask:
        """The cases that still stand apart after a few trials."""
        return self._all.apart() & (self._after.counts >= 3)

    def _run_race(self, *, wary: bool) -> Steps[tuple[Outcome, Mask]]:
        """Run the suspects on both versions, until the base wins or none of them looks worse any more."""
        race, control = self._race, self._ledger.control
        while True:
            apart = self._all.apart()
            slipping = self._slipping(self._after, apart, PURSUE_Z, wary=wary)
            suspects = apart | (slipping & (race.largest_gap >= self._drop))
            if race.won or not suspects.any():
                return "worse" if race.won else "not-worse", suspects
            answering = self._raced | (control.attempts() < PATIENCE)
            growth = np.clip(self._expected_gaps() ** 2 / (4 * self._all.noise + 1e-6), 0.1 * apart + 1e-3, 0.4)
            growth *= suspects & answering
            pairs = most_telling(growth, race.to_go, max(16, int(suspects.sum())))
            if not (yield from self._rerun(np.zeros_like(pairs), pairs)):
                return "undecided", suspects
            self._look(self._rounds)

    def _expected_gaps(self, own: float = 1.0, shared: float = 1.0) -> Floats:
        """Each case's gap, pulled toward its suite's by as much as noise could explain the difference.

        `own` scales the part that is the case's, and `shared` the part that is the suite's.
        """
        contrast = self._all
        suites = self._ledger.suites
        common = (np.bincount(suites, contrast.gaps) / np.maximum(np.bincount(suites, contrast.cases), 1))[suites]
        error = contrast.noise * (1 / np.maximum(self._before.counts, 1) + 1 / np.maximum(self._after.counts, 1))
        # Scores get noisier as they fall, which looks like a difference between cases. So take a standard error off.
        excess = ((contrast.gaps - common) ** 2 - error)[contrast.cases]
        real = max(float(excess.mean() - excess.std() / sqrt(len(excess))), 0.0) if len(excess) else 0.0
        trust = np.where(self._lasting(), 1, real / (real + error + 1e-12))
        expected: Floats = np.maximum(own * trust * contrast.gaps + shared * (1 - trust) * common, 0)
        return expected

    def _rerun(self, singles: Ints, pairs: Ints) -> Steps[bool]:
        if not (singles.any() or pairs.any()):
            return False
        slopes = self._expected_gaps(OWN_GAP, COMMON_GAP) / (2 * self._all.noise + 1e-6)
        scored = yield from self._ledger.rerun(repeated(singles), repeated(pairs))
        for pair in scored or ():
            self._race.bet(pair, slopes[pair.case])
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
            if hopeful.sum() > MAX_NAMED or not (yield from self._rerun(wanted * (not racing), wanted * racing)):
                return
            self._look(self._rounds)

    def _finding(self, outcome: Outcome, suspects: Mask) -> Finding:
        worse = self._named(1) & (outcome == "worse")
        both = Contrast(self._recorded, self._today.plus(self._after), self._cases, self._drop)
        # Among many cases some records were merely lucky. Say that the base moved only if that is no explanation.
        real = both.proved(self._alpha) | (self._slipped(both) & (both.apart() | (outcome != "worse")))
        moved = self._stale & real & (both.gaps > 0) & ~worse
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
