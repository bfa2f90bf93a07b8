"""Pure maths: summaries of a run, and the regression test. docs/statistics.md explains the method.

Names load on first use, so that a plain run never imports numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proctor.stats.protocol import Decision, Finding, Observation, Request, SequentialSettings
    from proctor.stats.sequential import RegressionTest, sequential_test
    from proctor.stats.summary import Summary, summarize

__all__ = [
    "Decision",
    "Finding",
    "Observation",
    "RegressionTest",
    "Request",
    "SequentialSettings",
    "Summary",
    "sequential_test",
    "summarize",
]

_HOMES = {"RegressionTest": "sequential", "sequential_test": "sequential", "Summary": "summary", "summarize": "summary"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'protocol')}"), name)
