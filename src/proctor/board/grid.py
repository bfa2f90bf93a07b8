"""A suite's cases by its latest runs, with the ones that need a look first."""

from itertools import takewhile
from typing import Literal, get_args

from msgspec import Struct

from proctor.board.catalog import RunIndex
from proctor.board.trends import Point
from proctor.results.run import CaseResult

Behaviour = Literal["newly broken", "failing", "errored", "flaky", "fixed", "steady"]

_MAX_RUNS = 30
_MAX_CASES_READ = 150_000
_MAX_ROWS = 150
_LATELY = 5
"""Runs. A case that broke, or was fixed, longer ago than this is no longer news."""


class GridRow(Struct):
    """One case, with its result in each run that had it."""

    case: CaseResult
    behaviour: Behaviour
    cells: list[CaseResult | None]


class Grid(Struct):
    points: list[Point]
    rows: list[GridRow]
    """The worst, if there are many."""
    counts: dict[Behaviour, int]
    held_out: int


def good_trials(case: CaseResult) -> int:
    """Count the trials that passed their hard checks and scored at least half, which a wrong soft label does not."""
    return case.passes - sum(score < 0.5 for score in case.soft if score is not None)


def _bad_trials(case: CaseResult) -> int:
    return case.runs - case.errors - good_trials(case)


def _fails(case: CaseResult) -> bool:
    """Say whether at most half of a case's scored trials were good."""
    return 2 * good_trials(case) <= case.runs - case.errors


def _is_clean(case: CaseResult) -> bool:
    return _bad_trials(case) == 0


def behaviour_of(cells: list[CaseResult | None], latest: CaseResult) -> Behaviour:
    """Classify a case by its results since it was last edited. `cells` has them oldest first."""
    if latest.runs == latest.errors:
        return "errored"
    if latest.status == "regressed":  # the gate has confirmed it, even if most of its trials still pass
        return "newly broken"
    seen = [case for case in reversed(cells) if case and case.hash == latest.hash and case.runs > case.errors]
    failing = len(list(takewhile(_fails, seen)))
    if failing:
        before = seen[failing : failing + _LATELY]
        if failing > _LATELY or all(map(_fails, before)):
            return "failing"
        passes = sum(map(good_trials, before))
        runs = sum(case.runs - case.errors for case in before)
        return "newly broken" if passes >= 0.8 * runs else "flaky"
    clean = len(list(takewhile(_is_clean, seen)))
    if clean == len(seen) or clean >= 2 * _LATELY:
        return "steady"
    if clean and all(map(_fails, seen[clean : clean + 2])):
        return "fixed" if clean <= _LATELY else "steady"
    return "flaky"


def case_grid(catalog: RunIndex, points: list[Point]) -> Grid:
    """Build the grid from as many of the latest runs as can be read quickly."""
    points = points[-_MAX_RUNS:]
    while len(points) > 2 and sum(point.entry.cases for point in points) > _MAX_CASES_READ:
        points = points[1:]
    runs = catalog.whole([point.entry for point in points])
    columns = [{case.key: case for case in point.within(run).cases} for point, run in zip(points, runs, strict=True)]
    rows: dict[Behaviour, list[GridRow]] = {behaviour: [] for behaviour in get_args(Behaviour)}
    for key, case in columns[-1].items():
        if not case.held_out:
            cells = [column.get(key) for column in columns]
            behaviour = behaviour_of(cells, case)
            rows[behaviour].append(GridRow(case, behaviour, cells))
    for found in rows.values():
        found.sort(key=lambda row: row.case.mean or 0)
    rows["flaky"].sort(key=lambda row: sum(_bad_trials(case) for case in row.cells if case), reverse=True)
    counts = {behaviour: len(found) for behaviour, found in rows.items() if found}
    shown = [row for found in rows.values() for row in found[:_MAX_ROWS]][:_MAX_ROWS]
    return Grid(points, shown, counts, len(columns[-1]) - sum(counts.values()))
