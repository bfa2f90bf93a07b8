"""Scripted agents, and a loop that serves the regression test with them."""

from collections import Counter
from typing import NamedTuple

from proctor.stats import Decision, Observation, RegressionTest, SequentialSettings

PASS, FAIL = Observation(True), Observation(False)


class Played(NamedTuple):
    decision: Decision
    calls: Counter
    batches: list

    @property
    def hard(self):
        return self.decision.hard


def passing(cases, runs=5):
    return {f"c{number}": [PASS] * runs for number in range(cases)}


def failing(*cases, times=None):
    """An agent that fails `cases`, always or only in their first trials, and passes the rest."""
    return lambda case, trial: Observation(case not in cases or (times is not None and trial > times))


def play(baseline, change, base=None, *, lose_after=None, groups=None, rounds=1, **settings):
    """`change` and `base` take a case and its trial's number. The control is lost at its `lose_after`th batch."""
    test = RegressionTest(
        baseline, SequentialSettings(**settings), control=base is not None, groups=groups, rounds=rounds
    )
    calls, batches, control_batches = Counter(), [], 0
    while requests := test.ask():
        batches.append(requests)
        results = []
        for request in requests:
            calls[request] += 1
            results.append((base if request.control else change)(request.case, calls[request]))
        control_batches += any(request.control for request in requests)
        if control_batches == lose_after:
            test.lose_control()
        test.tell(results)
    return Played(test.decision, calls, batches)
