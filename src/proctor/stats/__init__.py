"""Summaries of a run, and the regression test. Nothing here does I/O. docs/statistics.md explains the method.

    summary, paired, corrected   intervals for one run, for two runs, and for a judge's error
    sequential, protocol         the regression test's entry point, and its data
    hard, soft, ledger           its search on pass/fail results and on graded scores, and the trials that they share
    betting                      the e-process that decides when the base commit can be run
    mixture, streaks             the model and the single-case test for pass/fail results
    permutation                  the tests for graded scores
    rise                         the tests for a rise in cost, tokens or steps
    tuning                       every constant that was chosen rather than derived
    power, simulate              what a suite can detect, and at what cost

Names load on first use, so that a plain run never imports numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.stats.protocol import Conclusion, Decision, Observation, SequentialSettings, TrialRequest
    from proctor.stats.sequential import RegressionTest, sequential_test
    from proctor.stats.summary import Summary, summarize

__all__ = [
    "Conclusion",
    "Decision",
    "Observation",
    "RegressionTest",
    "SequentialSettings",
    "Summary",
    "TrialRequest",
    "sequential_test",
    "summarize",
]

_HOMES = {"RegressionTest": "sequential", "sequential_test": "sequential", "Summary": "summary", "summarize": "summary"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'protocol')}"), name)
