"""Where each suite stands on each route, and which way it is going."""

from typing import Literal

from msgspec import Struct

from proctor.board.catalog import Catalog
from proctor.board.charts import Timeline, timeline
from proctor.board.trends import Point, Trend
from proctor.stats.paired import Difference, paired_difference

Direction = Literal["better", "worse", "level"]

_RUNS_BACK = 7
_SPARKLINE_RUNS = 30


class Standing(Struct):
    trend: Trend
    latest: Point
    chart: Timeline
    difference: Difference | None
    runs_back: int

    @property
    def current(self) -> bool:
        """The suite ran on this route last."""
        return self.latest is self.trend.points[-1]

    @property
    def direction(self) -> Direction | None:
        return self.difference and direction_of(self.difference)


def direction_of(difference: Difference) -> Direction:
    if difference.low <= 0 <= difference.high and difference.chance > 0.05:
        return "level"
    return "worse" if difference.mean < 0 else "better"


def _difference(catalog: Catalog, first: Point, second: Point) -> Difference | None:
    runs = catalog.whole([first.entry, second.entry])
    before = {case.key: case for case in first.within(runs[0]).cases if case.rounds}
    cases = [case for case in second.within(runs[1]).cases if case.rounds and case.key in before]
    if not cases:
        return None
    return paired_difference([before[case.key].scores for case in cases], [case.scores for case in cases])


def standings_of(catalog: Catalog, trend: Trend) -> list[Standing]:
    found = []
    for points in trend.routes.values():
        earlier, steps = points[-1].back(_RUNS_BACK)
        chart = timeline(points[-_SPARKLINE_RUNS:], with_floor=False)
        found.append(
            Standing(trend, points[-1], chart, _difference(catalog, earlier, points[-1]) if steps else None, steps)
        )
    return found


def in_a_sentence(standings: list[Standing]) -> str:
    current = [standing for standing in standings if standing.current]
    verdicts = [standing.latest.totals.verdict for standing in current]
    directions = [standing.direction for standing in current]
    counts = {
        "{be} failing": verdicts.count("fail"),
        "could not be measured": verdicts.count("error"),
        "{have} a warning": verdicts.count("warn"),
        "got worse": directions.count("worse"),
        "got better": directions.count("better"),
    }
    parts = []
    if set(verdicts) == {"pass"}:
        parts.append("The suite passes" if len(current) == 1 else f"All {len(current)} suites pass")
    for words, count in counts.items():
        if count:
            subject = f"{count}" if parts else f"{count} of {len(current)} suites"
            verb = words.format(be="is", have="has") if count == 1 else words.format(be="are", have="have")
            parts.append(f"{subject if len(current) > 1 else 'it' if parts else 'The suite'} {verb}")
    return "; ".join(parts)
