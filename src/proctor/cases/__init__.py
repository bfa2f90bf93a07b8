"""Cases and suites: one set of types for every file format."""

from proctor.cases.selection import Selection
from proctor.cases.suite import Case, Defaults, SimulatedUser, Suite, Turn
from proctor.checks.arguments import Argument
from proctor.checks.expect import Expect, Relax
from proctor.checks.judged import JudgedArgument, JudgeQuestion
from proctor.checks.retrieval import Retrieval
from proctor.checks.tools import Call

__all__ = [
    "Argument",
    "Call",
    "Case",
    "Defaults",
    "Expect",
    "JudgeQuestion",
    "JudgedArgument",
    "Relax",
    "Retrieval",
    "Selection",
    "SimulatedUser",
    "Suite",
    "Turn",
]
