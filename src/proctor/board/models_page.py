"""What the Models page shows: the latest sweep of each suite, and failovers by day."""

from collections import Counter
from datetime import UTC, date, datetime

from msgspec import Struct

from proctor.board.catalog import RunEntry
from proctor.board.charts import Scatter, scatter
from proctor.board.rendering import dollars, seconds
from proctor.board.trends import Point, scored_alike


class SuiteSweep(Struct):
    """One suite's results on every route."""

    suite: str
    when: datetime
    points: list[Point]
    """One for each route, the best first."""
    by_cost: Scatter | None
    by_latency: Scatter | None


class Failovers(Struct):
    """The calls that a role failed over to one route on one day."""

    day: date
    role: str
    route: str
    calls: int
    share: float
    """Of all the role's calls that day."""


def latest_sweeps(entries: list[RunEntry]) -> list[SuiteSweep]:
    """Find each route's newest result on the cases that the suite's last sweep ran."""
    by_suite: dict[str, list[Point]] = {}
    for entry in entries:
        if entry.run.command != "sweep" or entry.run.shard:
            continue
        for totals in entry.suites:
            by_suite.setdefault(totals.result.name, []).append(Point(entry, totals))
    sweeps = []
    for name, swept in sorted(by_suite.items()):
        alike = {point.result.route: point for point in swept if scored_alike(point.totals, swept[-1].totals)}
        points = sorted(alike.values(), key=lambda point: (not point.totals.complete, -(point.result.mean or 0)))
        by_cost = scatter(points, [point.result.trial_cost for point in points], dollars)
        by_latency = scatter(points, [point.result.latency for point in points], seconds)
        sweeps.append(SuiteSweep(name, swept[-1].run.started, points, by_cost, by_latency))
    return sweeps


def failovers_by_day(entries: list[RunEntry]) -> list[Failovers]:
    """Count failovers, newest first. A shard's calls are counted in the run that it is merged into."""
    calls: Counter[tuple[date, str]] = Counter()
    answered: Counter[tuple[date, str, str]] = Counter()
    for entry in reversed(entries):
        run = entry.run
        if run.shard:
            continue
        day = run.started.astimezone(UTC).date()
        for use in run.uses:
            calls[day, use.role] += max(use.answered_calls, use.failovers)
            answered[day, use.role, use.route] += use.failovers
    return [
        Failovers(day, role, route, count, count / calls[day, role])
        for (day, role, route), count in answered.items()
        if count > 0
    ]
