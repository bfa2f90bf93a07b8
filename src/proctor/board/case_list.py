"""A run's cases as rows, the worst first, which the run page filters in the browser."""

from collections import Counter
from typing import get_args

from msgspec import Struct

from proctor.results.run import CaseResult, CaseStatus, LabelScores, Run

_WORST_FIRST: tuple[CaseStatus, ...] = get_args(CaseStatus)[::-1]
_TRIALS_A_FILE = 500
_MAX_LABELS = 30


class CaseListRow(Struct, array_like=True, gc=False):
    """One case. It reaches run.js as an array, so the order of the fields matters."""

    key: str
    status: CaseStatus
    trials: str
    score: float | None
    reason: str
    tags: list[str]
    suites: list[int]
    """The positions in the run of the suites that have the case."""
    part: int
    """Which of an export's files has its trials."""


class CaseList(Struct):
    rows: list[CaseListRow]
    counts: dict[CaseStatus, int]
    held_out: int


def _trials(case: CaseResult) -> str:
    now = f"{case.passes}/{case.runs - case.errors}"
    return f"{case.baseline} → {now}" if case.baseline else now


def _tags(case: CaseResult) -> list[str]:
    tags = list(dict.fromkeys([case.kind, *case.tags] if case.kind else case.tags))
    if case.pinned:
        tags.append("pinned")
    if case.safety:
        tags.append("safety")
    if case.untouched:
        tags.append("untouched")
    if case.errors:
        tags.append(f"{case.errors} errored")
    return tags


def list_cases(run: Run) -> CaseList:
    """List a run's cases, the worst first. Held-out ones are only counted."""
    suites: dict[str, list[int]] = {}
    for number, suite in enumerate(run.suites):
        for case in suite.cases:
            suites.setdefault(case.key, []).append(number)
    rank = {status: place for place, status in enumerate(_WORST_FIRST)}
    shown = [case for case in run.cases.values() if not case.held_out]
    rows = []
    trials = 0
    for case in sorted(shown, key=lambda case: (rank[case.status], case.mean or 0.0)):
        score = None if case.mean is None else round(case.mean, 4)
        part = trials // _TRIALS_A_FILE
        rows.append(
            CaseListRow(case.key, case.status, _trials(case), score, case.reason, _tags(case), suites[case.key], part)
        )
        trials += case.runs
    return CaseList(rows, Counter([row.status for row in rows]), len(suites) - len(rows))


def given_labels(scores: LabelScores) -> list[str]:
    """Return the columns of a confusion matrix, or none if it would be too wide to read."""
    labels = dict.fromkeys([*scores.confusion, *(label for row in scores.confusion.values() for label in row)])
    return list(labels) if len(labels) <= _MAX_LABELS else []
