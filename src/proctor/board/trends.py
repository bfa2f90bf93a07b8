"""Each suite's scores over time: what changed between runs, and which runs can be compared."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from proctor.board.catalog import RunEntry, SuiteTotals, as_answered
from proctor.board.prompt_changes import changed_prompts
from proctor.results.run import Run, SuiteResult

Change = Literal["prompt", "model", "judge", "cases"]


class Point(Struct, eq=False):
    """One suite in one run."""

    entry: RunEntry
    totals: SuiteTotals
    changes: dict[Change, str] = {}
    """Since the suite's run before this one."""
    previous: "Point | None" = None
    """The route's last scored run, if its score can be compared with this one. Only those are joined by a line."""

    @property
    def run(self) -> Run:
        return self.entry.run

    @property
    def result(self) -> SuiteResult:
        return self.totals.result

    @property
    def interval(self) -> tuple[float, float]:
        mean, margin, summary = self.result.mean or 0.0, self.result.margin or 0.0, self.result.summary
        return (summary.low, summary.high) if summary else (max(mean - margin, 0.0), min(mean + margin, 1.0))

    def within(self, run: Run) -> SuiteResult:
        """Find this point's suite, with its cases, in its whole run."""
        return next(suite for suite in run.suites if suite.name == self.result.name)

    def back(self, most: int) -> tuple["Point", int]:
        """Go back along the line by at most `most` runs. Returns the point reached, and how many runs back it is."""
        point, steps = self, 0
        while point.previous and steps < most:
            point, steps = point.previous, steps + 1
        return point, steps


class Trend(Struct):
    """One suite's runs over time."""

    name: str
    smoke: bool
    points: list[Point]
    """Oldest first."""

    @property
    def title(self) -> str:
        return f"{self.name} (smoke cases)" if self.smoke else self.name

    @property
    def recorded(self) -> bool:
        return self.points[0].entry.recorded

    @property
    def routes(self) -> dict[str, list[Point]]:
        """The points of each route, starting with the route that ran last."""
        routes: dict[str, list[Point]] = {point.result.route: [] for point in reversed(self.points)}
        for point in self.points:
            routes[point.result.route].append(point)
        return routes


def scored_alike(first: Point, second: Point) -> bool:
    """Say whether two scores come from the same cases and judge. The cases' hash covers their role and safety too."""
    if first.result.case_set != second.result.case_set:
        return False
    # Where no trial passed its hard checks, the judge scored nothing, though the cases ask for it.
    is_judged = first.totals.judge is not None or second.totals.judge is not None
    return not is_judged or len({point.run.judge and point.run.judge.version for point in (first, second)}) == 1


def _changes(before: Point, after: Point) -> Iterator[tuple[Change, str]]:
    """Yield what changed between two runs of a suite, each with a description."""
    old, new = before.totals, after.totals
    if edited := changed_prompts(before.entry, after.entry, [new.result.name]):
        yield "prompt", f"{', '.join(prompt.name for prompt in edited)} changed"
    if old.result.route != new.result.route:
        yield "model", f"{old.result.route or 'no route'} → {new.result.route or 'no route'}"
    elif old.model != new.model and old.model and new.model:
        yield "model", f"{old.model} → {new.model}"
    if old.judge != new.judge and None not in (old.judge, new.judge):
        yield "judge", f"version {old.judge} → {new.judge}"
    if old.result.case_set != new.result.case_set:
        yield "cases", "cases edited" if old.cases == new.cases else f"{old.cases:,} → {new.cases:,} cases"


def _link(points: list[Point]) -> list[Point]:
    """Fill in each point's `changes` and `previous`."""
    last_scored: dict[str, Point] = {}
    for index, point in enumerate(points):
        point.changes = dict(_changes(points[index - 1], point)) if index else {}
        if point.result.mean is not None:
            earlier = last_scored.get(point.result.route)
            point.previous = earlier if earlier and scored_alike(earlier, point) else None
            last_scored[point.result.route] = point
    return points


def find_trends(entries: list[RunEntry]) -> list[Trend]:
    """Find each suite's trend: its recorded runs and the newest since, or its local ones if none is recorded.

    Smoke runs make a trend of their own. Sweeps, ablations, shards and runs of named cases are in none.
    """
    groups: dict[tuple[str, bool], list[Point]] = {}
    newest: dict[tuple[str, bool], Point] = {}
    for entry in as_answered([entry for entry in entries if entry.is_part_of_trend]):
        for totals in entry.suites:
            if totals.result.subset != "only":
                name, smoke, point = totals.result.name, bool(totals.result.subset), Point(entry, totals)
                groups.setdefault((name, smoke), []).append(point)
                newest.pop((name, True), None)  # any later run has the smoke cases too
                newest[name, smoke] = point
    ever_recorded = {name for (name, _), points in groups.items() if any(point.entry.recorded for point in points)}
    trends = []
    for (name, smoke), points in sorted(groups.items()):
        if name in ever_recorded:
            points = [point for point in points if point.entry.recorded or point is newest.get((name, smoke))]
        if points:
            trends.append(Trend(name, smoke, _link(points)))
    return trends
