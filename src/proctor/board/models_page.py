"""What the Models page shows: the latest sweep of each suite, and failovers by day."""

from collections import Counter
from datetime import UTC, date

from msgspec import Struct

from proctor.analysis.sweep import Cell, rank, row_of, why_incomplete
from proctor.board.catalog import RunEntry, RunIndex, as_answered
from proctor.board.charts import Scatter, scatter
from proctor.board.rendering import dollars, seconds
from proctor.board.trends import Point, scored_alike


class SweptRoute(Struct):
    point: Point
    cell: Cell
    is_earlier: bool
    """It is from a sweep before the last, which had no result for this route."""

    @property
    def texts(self) -> list[str]:
        return row_of(self.point.result.route, self.cell)


class SuiteSweep(Struct):
    """One suite's results on every route, all on the same cases."""

    last: Point
    rows: list[SweptRoute]
    """The last sweep's in the order of `proctor sweep`, and then the earlier ones."""
    not_run: list[str]
    """The routes that the last sweep was to run, and did not get to."""
    faults: dict[str, str]
    """Why each incomplete route is so."""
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


def _sweep_id(point: Point) -> str | None:
    return point.run.sweep.id if point.run.sweep else None


def _table(catalog: RunIndex, swept: list[Point], last: Point) -> SuiteSweep:
    """Take each route's newest result on the cases that `last` ran."""
    by_route = {point.result.route: point for point in swept if scored_alike(point, last)}
    rows = [
        SweptRoute(point, point.totals.cell, _sweep_id(point) != _sweep_id(last))
        for point in by_route.values()
        if point.totals.cell
    ]
    rows.sort(key=lambda row: (row.is_earlier, rank(row.cell), row.point.entry.answered))
    run = {row.point.result.route for row in rows if not row.is_earlier}
    not_run = [route for route in (last.run.sweep.routes if last.run.sweep else ()) if route not in run]
    incomplete = {row.point.result.route: row.point.entry for row in rows if not row.cell.complete}
    faults = dict(zip(incomplete, map(why_incomplete, catalog.whole(list(incomplete.values()))), strict=True))
    points = [row.point for row in rows]
    costs = [1000 * row.cell.cost if row.cell.complete and row.cell.cost is not None else None for row in rows]
    latencies = [row.cell.latency if row.cell.complete else None for row in rows]
    return SuiteSweep(last, rows, not_run, faults, scatter(points, costs, dollars), scatter(points, latencies, seconds))


def latest_sweeps(catalog: RunIndex) -> list[SuiteSweep]:
    """Find each suite's last sweep. If that was of only some cases, the last one of them all follows it."""
    by_suite: dict[str, list[Point]] = {}
    entries = [entry for entry in catalog.entries if entry.run.command == "sweep" and not entry.run.shard]
    for entry in as_answered(entries):
        for totals in entry.suites:
            by_suite.setdefault(totals.result.name, []).append(Point(entry, totals))
    sweeps = []
    for _, swept in sorted(by_suite.items()):
        sweeps.append(_table(catalog, swept, swept[-1]))
        whole = [point for point in swept if not point.result.subset]
        if whole and whole[-1].result.case_set != swept[-1].result.case_set:
            sweeps.append(_table(catalog, swept, whole[-1]))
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
