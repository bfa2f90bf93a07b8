"""What the Models page shows: the latest sweep of each suite, and failovers by day."""

from collections import Counter
from datetime import UTC, date, datetime

from msgspec import Struct

from proctor.board.catalog import Entry
from proctor.board.charts import Scatter, scatter
from proctor.board.rendering import dollars, seconds
from proctor.board.trends import Point, scored_alike


class Sweep(Struct):
    suite: str
    when: datetime
    points: list[Point]
    """One a route, the best first."""
    by_cost: Scatter | None
    by_latency: Scatter | None


class Failovers(Struct):
    day: date
    role: str
    route: str
    calls: int
    share: float
    """Of all the role's calls that day."""


def latest_sweeps(entries: list[Entry]) -> list[Sweep]:
    """Each route's newest result on the cases that the suite's last sweep ran."""
    by_suite: dict[str, list[Point]] = {}
    for entry in entries:
        for totals in entry.suites if entry.run.command == "sweep" and not entry.run.shard else ():
            by_suite.setdefault(totals.result.name, []).append(Point(entry, totals))
    sweeps = []
    for name, swept in sorted(by_suite.items()):
        alike = {point.result.route: point for point in swept if scored_alike(point.totals, swept[-1].totals)}
        points = sorted(alike.values(), key=lambda point: (not point.totals.complete, -(point.result.mean or 0)))
        costs = [point.result.trial_cost for point in points]
        by_latency = scatter(points, [point.result.latency for point in points], seconds)
        sweeps.append(Sweep(name, swept[-1].run.started, points, scatter(points, costs, dollars), by_latency))
    return sweeps


def failovers_by_day(entries: list[Entry]) -> list[Failovers]:
    """Newest first. A shard's calls are counted in the run that it is merged into."""
    calls: Counter[tuple[date, str]] = Counter()
    answered: Counter[tuple[date, str, str]] = Counter()
    for run in (entry.run for entry in reversed(entries) if not entry.run.shard):
        day = run.started.astimezone(UTC).date()
        for use in run.uses:
            calls[day, use.role] += max(use.calls, use.failovers)
            answered[day, use.role, use.route] += use.failovers
    return [Failovers(*key, count, count / calls[key[:2]]) for key, count in answered.items() if count > 0]
