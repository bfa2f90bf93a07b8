"""The regression test as a state machine: ask it for a batch of trials, tell it the results, until it decides."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from proctor.errors import SetupError
from proctor.stats.hard import HardTest
from proctor.stats.ledger import PATIENCE, Call, Ledger, Mask, Steps, repeated
from proctor.stats.protocol import Decision, Finding, Observation, Request, SequentialSettings
from proctor.stats.soft import SoftTest

SOFT_SHARE = 0.35  # of alpha, in a lane that has soft scores
WITNESSES = 3
_DEFAULTS = SequentialSettings()


class RegressionTest:
    """Decides whether a change made a lane worse, with one false-block rate for all its suites and checks.

    `baseline` holds each case's recorded trials, and `groups` its suite. With `control`, the base commit can be run:
    nothing is blamed on the change until it loses to the base, and a case with no record is compared with the base
    alone. The first batch is `rounds` trials of every case. What is asked after that depends only on what was told,
    so the same results replay to the same decision. A case that errors left with nothing to compare is in no finding:
    the caller must report it.
    """

    def __init__(
        self,
        baseline: Mapping[str, Sequence[Observation]],
        settings: SequentialSettings = _DEFAULTS,
        *,
        control: bool,
        groups: Mapping[str, str] | None = None,
        rounds: int = 1,
    ) -> None:
        self._ledger = Ledger(baseline, groups, settings.budget, rounds)
        self._settings, self._control = settings, control
        self._recorded: Mask = self._ledger.recorded.tally().runs > 0
        self._decision: Decision | None = None
        self._batch: list[Call] = []
        self._control_lost = False
        self._start()

    def ask(self) -> list[Request]:
        """The trials to run next, in any order or all at once. Empty when the test has decided."""
        return [Request(self._ledger.ids[case], control) for case, control in self._batch]

    def tell(self, results: Sequence[Observation | None]) -> None:
        """Give the results in the order asked. None is an errored trial: neither a pass nor a failure."""
        if len(results) != len(self._batch):
            raise ValueError(f"Asked for {len(self._batch)} trials, but was told of {len(results)}.")
        if self._control_lost:
            for (case, control), trial in zip(self._batch, results, strict=True):
                if not control:
                    self._ledger.change.add(case, trial)
            self._drop_control()
            self._start()
        elif self._batch:
            self._advance(results)

    def lose_control(self) -> None:
        """Call before `tell` if the base commit cannot be run. All its results are dropped, earlier ones too."""
        self._control_lost = self._control

    @property
    def decision(self) -> Decision:
        if self._decision is None:
            raise ValueError("The test has not decided yet: run what ask() gives, and tell() the results.")
        return self._decision

    def _start(self) -> None:
        self._steps = self._decide()
        self._advance(None)

    def _advance(self, results: Sequence[Observation | None] | None) -> None:
        try:
            self._batch = next(self._steps) if results is None else self._steps.send(results)
        except StopIteration as finished:
            self._batch, self._decision = [], finished.value

    def _decide(self) -> Steps[Decision]:
        ledger, settings = self._ledger, self._settings
        if not ledger.size:
            return Decision(Finding("not-worse"), rounds=0)
        yield from ledger.run((case, False) for case in repeated(ledger.rounds - ledger.change.attempts()))
        for _ in range(PATIENCE - 1):
            yield from ledger.rerun(np.flatnonzero(ledger.change.tally().runs == 0).tolist())

        graded = ledger.change.graded()
        if self._control:
            yield from self._meet_base(graded)
        graded &= ledger.recorded.graded() | (self._control & ~self._recorded)
        share = SOFT_SHARE * graded.any()
        hard = yield from self._judge(HardTest, replace(settings, alpha=settings.alpha * (1 - share)))
        soft = (yield from self._judge(SoftTest, replace(settings, alpha=settings.alpha * share))) if share else None

        controlled = self._control and bool(ledger.control.tally().runs.any())
        return Decision(hard, soft, int(ledger.change.attempts().min()), controlled)

    def _meet_base(self, graded: Mask) -> Steps[None]:
        """Give the cases without a record their first trial of the base, unless none of them can have got worse."""
        ledger, new = self._ledger, ~self._recorded
        change = ledger.change.tally()
        first = new & (graded | (change.passes < change.runs))
        for _ in range(PATIENCE):
            yield from ledger.run(
                (case, True) for case in np.flatnonzero(first & (ledger.control.tally().runs == 0)).tolist()
            )
        if (ledger.control.tally().rates > change.rates).any():
            yield from ledger.run((case, True) for case in np.flatnonzero(new & ~first).tolist())

    def _judge(self, test: type[HardTest | SoftTest], settings: SequentialSettings) -> Steps[Finding]:
        """Run one test. Wherever the base commit gave no real answer, the recorded baseline has the last word."""
        ledger = self._ledger
        if not self._control:
            return (yield from test(ledger, settings, self._recorded, control=False).run())
        finding = yield from test(ledger, settings, np.ones_like(self._recorded), control=True).run()
        if finding.outcome == "worse":
            return finding
        attempts = ledger.control.attempts()
        if (finding.outcome == "undecided" and not attempts.any()) or (yield from self._control_is_broken()):
            self._drop_control()
            return (yield from self._judge(test, settings))

        lost = attempts - test.answers(ledger.control)
        silent = (lost >= 2) & (2 * lost > attempts)
        if not silent.any():
            return finding
        excused = ~silent & np.isin(ledger.ids, finding.base_moved)
        ledger.refund_control()
        alone = yield from test(ledger, settings, self._recorded & ~excused, control=False).run()
        if set(ledger.names(silent)).isdisjoint([*alone.worse, *alone.suspects]):
            return finding
        self._control = bool(excused.any())
        return replace(alone, base_moved=ledger.names(excused))

    def _drop_control(self) -> None:
        self._control = self._control_lost = False
        self._ledger.refund_control()

    def _control_is_broken(self) -> Steps[bool]:
        """A base commit that passes nothing, not even what the change and the record both pass, excuses nothing."""
        ledger = self._ledger
        recorded, change, control = ledger.recorded.tally(), ledger.change.tally(), ledger.control.tally()
        if control.passes.any() or not ledger.control.attempts()[self._recorded].any():
            return False
        sound = np.flatnonzero((recorded.rates == 1) & (change.rates == 1))
        if not sound.size:
            return False
        results = yield from ledger.run((case, True) for case in np.resize(sound, WITNESSES).tolist())
        return not any(trial is not None and trial.passed for trial in results)


def sequential_test(
    baseline: Mapping[str, Sequence[float]],
    draw: Callable[[str], float | None],
    *,
    control: Callable[[str], float | None] | None = None,
    alpha: float = _DEFAULTS.alpha,
    drop: float = _DEFAULTS.drop,
    budget: float = _DEFAULTS.budget,
) -> Decision:
    """Decide whether a change is worse than `baseline`, which maps each case to its recorded scores from 0 to 1.

    `draw(case)` gives one fresh score of the change, and `control(case)` one of the base commit; None is an error.
    A case that only ever errors leaves the answer undecided.
    """
    settings = SequentialSettings(alpha, drop, budget)
    first = [draw(case) for case in baseline]
    graded = bool({score for scores in (first, *baseline.values()) for score in scores} - {0, 1, None})

    def observe(score: float) -> Observation:
        if not 0 <= score <= 1:
            raise SetupError.of(f"A score is {score}.", "Scores run from 0 to 1. Give None for an errored trial.")
        return Observation(bool(score >= 0.5), float(score) if graded else None)

    recorded = {case: [observe(score) for score in scores] for case, scores in baseline.items()}
    test = RegressionTest(recorded, settings, control=control is not None)
    results, unscored = first, {case for case, score in zip(baseline, first, strict=True) if score is None}
    while results:
        test.tell([None if score is None else observe(score) for score in results])
        requests = test.ask()
        results = [(control if request.control and control else draw)(request.case) for request in requests]
        unscored -= {r.case for r, score in zip(requests, results, strict=True) if score is not None and not r.control}
    decision = test.decision
    if unscored and decision.hard.outcome == "not-worse":
        return replace(decision, hard=replace(decision.hard, outcome="undecided", suspects=sorted(unscored)))
    return decision
