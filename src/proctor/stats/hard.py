"""Do the hard checks pass less often? Which cases to rerun, when to stop, and whom to name."""

from math import ceil, log

import numpy as np
from scipy.special import betaln, gammaln

from proctor.stats.evidence import Evidence
from proctor.stats.ledger import Ints, Ledger, Mask, Side, Steps, Tally, most_telling, repeated
from proctor.stats.power import smallest_drop
from proctor.stats.protocol import Finding, Outcome, SequentialSettings
from proctor.stats.race import Race
from proctor.stats.streaks import Streaks

# Odds are those of "something got worse" against "nothing changed". The limits were set by simulation.
BLOCK_ODDS = 0.39  # without a control, block at these odds over alpha ...
WARINESS = 0.38  # ... whose log rises by this much for each of the first two calls a case spent
CLEAR_ODDS = 0.27  # stop looking below these odds ...
IMPATIENCE = 0.65  # ... whose log rises by this much for each call a case spent
RACE_ODDS = 2.0  # with a control, race at these odds ...
RACE_IMPATIENCE = 0.1  # ... whose log rises likewise
DOUBT_ODDS = 3.0  # a search that ends above these odds is undecided
MOVED_ODDS = 6.0  # say that the base moved at these odds that today is worse than the record
RACE_LOST = 0.1  # give the race up at this wealth
STEP = 0.7  # the evidence that one batch aims for, in nats

FEWEST_TO_RACE, FEWEST_TO_BLOCK = 2, 4  # failed trials: however spotless the record, a flake or two is only rerun
LONGEST_STREAK = 40
TELLING_STREAK = 5  # worth a race, or a warning, even where the baseline is too short to prove anything
LONGEST_FIX = 24
NAMING_BATCHES = 4
STALE_CHANCE = 0.025  # a case's record is stale if it gave the base commit's results today at most this chance


class HardTest:
    """One pass of the test over the ledger. `cases` are those that it may judge."""

    def __init__(self, ledger: Ledger, settings: SequentialSettings, cases: Mask, *, control: bool) -> None:
        self._ledger, self._settings, self._cases, self._control = ledger, settings, cases, control
        self._alpha, self._drop = settings.alpha, settings.drop
        self._recorded = ledger.recorded.tally().only(cases)
        self._scopes = ledger.scopes(cases)
        # A record keeps most clean changes out of the race. Without one many get in, so it must be harder to win.
        mostly_recorded = 2 * np.count_nonzero(self._recorded.runs) >= np.count_nonzero(cases)
        self._race = Race(ledger.size, settings.alpha if mostly_recorded else settings.alpha / 2)
        self._look()

    @staticmethod
    def answers(side: Side) -> Ints:
        """How many of each case's trials this test can use."""
        return side.tally().runs

    def run(self) -> Steps[Finding]:
        outcome = yield from self._search()
        if outcome == "worse":
            yield from self._settle_names()
        fixed = yield from self._find_fixed()
        self._ledger.unspent_alpha = self._race.unspent if self._control else 0.0
        return self._finding(outcome, fixed)

    def _look(self) -> None:
        """Weigh everything seen so far."""
        self._after = self._ledger.change.tally().only(self._cases)
        self._today = self._ledger.control.tally().only(self._cases & self._control)
        # Where the base commit no longer matches its record, the record is stale and only today's trials count.
        self._stale = _fell_short(self._recorded, self._today)
        trusted = (self._recorded.runs > 0) & ~self._stale
        self._unrecorded = self._cases & ~trusted
        self._before = self._recorded.only(trusted).plus(self._today)
        self._evidence = Evidence(self._before, self._after, self._scopes, self._drop)
        self._streaks = Streaks(self._recorded.only(trusted).plus(self._today.only(~trusted)), self._after)

    def _search(self) -> Steps[Outcome]:
        """Rerun whatever looks worse, until it is confirmed, cleared, or the budget ends."""
        while not self._confirmed():
            singles, pairs = self._next_with_control() if self._control else self._next_alone()
            if not (yield from self._rerun(singles, pairs)):
                return "undecided" if self._in_doubt(cut_short=bool((singles + pairs).any())) else "not-worse"
        return "worse"

    def _confirmed(self) -> bool:
        if self._control:
            return self._race.won
        # Half of alpha goes to single cases. Their bound is loose, so the model can have most of it as well.
        by_model = self._evidence.log_odds >= self._bar() and self._failures() >= FEWEST_TO_BLOCK
        return by_model or bool(self._streaks.proved(self._alpha / 2).any())

    def _failures(self) -> int:
        return int((self._after.runs - self._after.passes)[self._fallen()].sum())

    def _effort(self) -> float:
        """The reruns of the change so far, in calls a case."""
        return max(float(self._after.runs.sum() / max(self._cases.sum(), 1)) - self._ledger.rounds, 0.0)

    def _bar(self) -> float:
        """The log odds at which to block without a control. A long search has had more chances to be fooled."""
        return log(BLOCK_ODDS / self._alpha) + WARINESS * min(self._effort(), 2)

    def _next_alone(self) -> tuple[Ints, Ints]:
        singles = np.maximum(self._probe(), self._follow_streaks())
        return singles, np.zeros_like(singles)

    def _follow_streaks(self) -> Ints:
        streaks = self._streaks
        provable = streaks.proved(self._alpha / 2, LONGEST_STREAK)
        return np.maximum(streaks.extend(provable, LONGEST_STREAK), streaks.extend(streaks.alive, TELLING_STREAK))

    def _next_with_control(self) -> tuple[Ints, Ints]:
        streaks, race = self._streaks, self._race
        telling = streaks.proved(5 * self._alpha) | (streaks.lengths >= TELLING_STREAK)
        singles, pairs = streaks.extend(streaks.alive, LONGEST_STREAK), 3 * telling
        if race.log_wealth > log(RACE_LOST):
            promise = self._evidence.log_odds + max(race.log_wealth, 0) / 2 - RACE_IMPATIENCE * self._effort()
            if promise >= log(RACE_ODDS) and self._failures() >= FEWEST_TO_RACE:
                limit = max(16, self._ledger.size // 2)
                pairs = np.maximum(pairs, most_telling(self._evidence.forecast.growth, race.to_go, limit))
            else:
                singles = np.maximum(singles, self._probe())
        # With no record to lean on, a trial of the change tells little without one of the base beside it.
        pairs = np.maximum(pairs, singles * self._unrecorded)
        return singles * (pairs == 0), pairs

    def _probe(self) -> Ints:
        """The reruns on which "worse" and "unchanged" disagree most, or none once the odds are too low to pursue."""
        size, effort = self._ledger.size, self._effort()
        if self._evidence.log_odds <= log(CLEAR_ODDS) + IMPATIENCE * effort:
            return np.zeros(size, dtype=np.int64)
        return most_telling(self._evidence.forecast.gains, STEP, max(4, size // 4, int(effort * size / 2)))

    def _rerun(self, singles: Ints, pairs: Ints) -> Steps[bool]:
        scored = yield from self._ledger.rerun(repeated(singles), repeated(pairs))
        if scored is None:
            return False
        stakes = self._evidence.forecast.stakes if scored else np.zeros(0)  # still those from before the batch
        for case, base, change, _ in scored:
            self._race.settle(case, int(base.passed) - int(change.passed), stakes[case])
        self._look()
        return True

    def _in_doubt(self, *, cut_short: bool) -> bool:
        lengths = self._streaks.lengths
        if (lengths >= 1 if cut_short else (lengths >= TELLING_STREAK) & (self._recorded.rates == 1)).any():
            return True
        if self._today.runs.any() and self._race.log_wealth <= 0:
            return False
        return self._evidence.log_odds >= (0 if cut_short else log(DOUBT_ODDS))

    def _named(self) -> Mask:
        """The cases to call regressed: each is at least 1 - alpha likely to be, or has a proved streak."""
        failures = self._after.runs - self._after.passes
        likely = (self._evidence.forecast.regressed >= 1 - self._alpha) & (failures >= 2) & self._fallen()
        named: Mask = likely | self._streaks.proved(self._alpha)
        return named & (self._race.leads >= 2) if self._control else named

    def _fallen(self) -> Mask:
        return (self._after.runs > 0) & (self._after.rates < self._before.rates)

    def _settle_names(self) -> Steps[None]:
        """The change is blocked. Rerun the cases that may be to blame until each is named or let go."""
        for batch in range(1, LONGEST_STREAK):
            likely = (self._evidence.forecast.regressed >= 0.5) & self._fallen() & (batch <= NAMING_BATCHES)
            wanted = np.maximum(likely * (batch + 1), self._follow_streaks())
            if self._control:
                wanted = np.maximum(np.minimum(wanted, batch + 1), self._streaks.alive & (batch <= NAMING_BATCHES))
            wanted *= ~self._named()
            pairs = wanted * (self._control & ((self._race.leads < 2) | self._unrecorded))
            if not (yield from self._rerun(wanted - pairs, pairs)):
                return

    def _find_fixed(self) -> Steps[Mask]:
        """The streak test in a mirror: cases that used to fail, and have only passed since."""
        while True:
            recorded = self._recorded.plus(self._today.only(self._recorded.runs == 0))
            streaks = Streaks(recorded.mirrored(), self._after.mirrored())
            fixed = streaks.proved(self._alpha)
            hopeful = streaks.proved(self._alpha, LONGEST_FIX) & ~fixed & (recorded.rates <= 0.1)
            if (yield from self._ledger.rerun(repeated(streaks.extend(hopeful, LONGEST_FIX)))) is None:
                return fixed
            self._after = self._ledger.change.tally().only(self._cases)

    def _finding(self, outcome: Outcome, fixed: Mask) -> Finding:
        after, before, nobody = self._after, self._before, np.zeros_like(fixed)
        worse = self._named() if outcome == "worse" else nobody
        moved = self._base_moved(widely=outcome != "worse") & ~worse
        suspects = nobody
        if outcome != "not-worse":
            fallen = self._fallen() & ~worse & ~moved
            likely = fallen & ((self._evidence.forecast.regressed >= 0.5) | self._streaks.alive)
            suspects = likely if (worse | likely).any() else fallen
        elif moved.any():
            outcome = "base-moved"
        flaky = (after.passes < after.runs) & (after.passes + before.passes > 0) & ~(worse | suspects | moved | fixed)
        names = self._ledger.names
        return Finding(
            outcome,
            worse=names(worse),
            suspects=names(suspects),
            base_moved=names(moved),
            fixed=names(fixed),
            flaky=names(flaky),
            net=self._net(),
            smallest_drop=self._smallest_drop(),
            calls_to_decide=self._calls_to_decide() if outcome == "undecided" else None,
        )

    def _base_moved(self, *, widely: bool) -> Mask:
        """The cases that fell on both versions: each plainly, or if `widely`, perhaps only all together."""
        recorded, today = self._recorded, self._today
        fell = (today.runs > 0) & (today.rates < recorded.rates) & (self._after.rates < recorded.rates)
        if not fell.any():
            return fell
        # Among many cases some records were merely lucky. Say that the base moved only if that is no explanation.
        both = today.plus(self._after)
        plain = fell & self._stale
        if Evidence(recorded, both, self._scopes, self._drop).log_odds < log(MOVED_ODDS):
            return plain & Streaks(recorded, both).proved(2 * self._alpha)
        rest = Evidence(recorded.only(~plain), both.only(~plain), self._scopes, self._drop)
        return fell if widely and (rest.log_odds >= log(MOVED_ODDS) or not plain.any()) else plain

    def _net(self) -> float:
        """Reruns go to cases that failed, so only whole rounds, and only the record, give a fair mean."""
        change = self._ledger.change
        now = change.tally(int(change.attempts().min()))
        then = self._recorded.plus(
            self._ledger.control.tally(1).only(self._today.runs * (self._recorded.runs == 0) > 0)
        )
        compared = (now.runs > 0) & (then.runs > 0)
        return float((now.rates - then.rates)[compared].mean()) if compared.any() else 0.0

    def _smallest_drop(self) -> float:
        measured = self._cases & (self._after.runs > 0)
        if not measured.any():
            return 1.0
        passes, runs = (counts[measured] for counts in self._before.plus(self._after))
        variance = (passes * (runs - passes) / np.maximum(runs * (runs - 1), 1)).mean()
        baseline_runs = 1 / (1 / np.maximum(self._before.runs[measured], 1)).mean()
        return smallest_drop(len(runs), float(baseline_runs), float(variance), self._settings)

    def _calls_to_decide(self) -> int:
        """The calls that would confirm the suspicion if it is right, on the most telling tenth of the cases."""
        forecast = self._evidence.forecast
        gains = forecast.growth / 2 if self._control else forecast.gains
        missing = self._race.to_go if self._control else self._bar() - self._evidence.log_odds
        best = np.sort(gains)[-max(1, len(gains) // 10) :].mean()
        return ceil(min(max(missing, STEP), 10) / max(float(best), 1e-3))


def _fell_short(recorded: Tally, today: Tally) -> Mask:
    """The cases that passed today too rarely to square with their record, by the beta-binomial forecast from it."""
    short: Mask = (today.runs > 1) & (today.rates < recorded.rates)
    if short.any():
        passes, runs, hits, tries = (counts[short, None] for counts in (*recorded, *today))
        fewer = np.minimum(np.arange(hits.max() + 1), hits)
        ways = gammaln(tries + 1) - gammaln(fewer + 1) - gammaln(tries - fewer + 1)
        fit = betaln(passes + 1 + fewer, runs - passes + 1 + tries - fewer) - betaln(passes + 1, runs - passes + 1)
        short[short] = (np.exp(ways + fit) * (np.arange(hits.max() + 1) <= hits)).sum(1) <= STALE_CHANCE
    return short
