"""Where each suite stands on each route, and which way it is going."""

from typing import Literal

from msgspec import Struct

from proctor.board.catalog import RunEntry, RunIndex, as_answered
from proctor.board.charts import Timeline, timeline
from proctor.board.trends import Point, Trend
from proctor.stats.paired import Difference, paired_difference

Direction = Literal["better", "worse", "level"]
Past = Literal["removed", "earlier route"]

_RUNS_BACK = 7
_SPARKLINE_RUNS = 30
_ALL_PASS = {1: "The suite passes", 2: "Both suites pass"}
# What can be said of one suite and of several, the worst first.
_NEWS = {
    "fail": ("is failing", "are failing"),
    "error": ("could not be measured", "could not be measured"),
    "worse": ("got worse", "got worse"),
    "warn": ("has a warning", "have warnings"),
    "better": ("got better", "got better"),
}


class Standing(Struct):
    """A suite's latest result on one route, and its difference from `runs_back` runs before."""

    trend: Trend
    latest: Point
    chart: Timeline
    difference: Difference | None
    runs_back: int
    past: Past | None
    """Why this is no longer news, if it is not."""

    @property
    def direction(self) -> Direction | None:
        return direction_of(self.difference) if self.difference else None


def direction_of(difference: Difference) -> Direction:
    if not difference.is_clear:
        return "level"
    return "worse" if difference.mean < 0 else "better"


def _difference(catalog: RunIndex, first: Point, second: Point) -> Difference | None:
    """Compare two runs of a suite on the cases that both scored."""
    runs = catalog.whole([first.entry, second.entry])
    before = {case.key: case for case in first.within(runs[0]).cases if case.rounds}
    cases = [case for case in second.within(runs[1]).cases if case.rounds and case.key in before]
    if not cases:
        return None
    return paired_difference([before[case.key].scores for case in cases], [case.scores for case in cases])


def standings_of(catalog: RunIndex, trend: Trend) -> list[Standing]:
    """Return a standing for each of a suite's routes, starting with the route that ran last."""
    found: list[Standing] = []
    removed = catalog.suite_names and trend.name not in catalog.suite_names
    for points in trend.routes.values():
        earlier, steps = points[-1].back(_RUNS_BACK)
        chart = timeline(points[-_SPARKLINE_RUNS:], with_floor=False)
        difference = _difference(catalog, earlier, points[-1]) if steps else None
        past: Past | None = None
        if found:
            past = "earlier route"
        elif removed:
            past = "removed"
        found.append(Standing(trend, points[-1], chart, difference, steps, past))
    return found


def newest_run(entries: list[RunEntry]) -> RunEntry | None:
    """The last run that says how the project stands, which one that tries out another model or prompt does not."""
    own = [entry for entry in entries if entry.is_part_of_trend or (entry.run.watched and not entry.run.route)]
    return as_answered(own)[-1] if own else None


def summary_sentence(standings: list[Standing]) -> str:
    """Sum up all the suites in one sentence. Each is mentioned once, by the worst that can be said of it."""
    current = [standing for standing in standings if not standing.past] or standings
    titles: dict[str, list[str]] = {state: [] for state in _NEWS}
    for standing in current:
        for state in _NEWS:
            if state in (standing.latest.totals.verdict, standing.direction):
                titles[state].append(standing.trend.title)
                break
    parts = []
    if all(standing.latest.totals.verdict == "pass" for standing in current):
        parts.append(_ALL_PASS.get(len(current), f"All {len(current)} suites pass"))
    for state, names in titles.items():
        if names:
            subject = " and ".join(names) if len(names) <= 2 else f"{len(names)} suites"
            of_one, of_several = _NEWS[state]
            parts.append(f"{subject} {of_one if len(names) == 1 else of_several}")
    return "; ".join(parts)
