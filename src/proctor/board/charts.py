"""Where things go in a chart. Positions are percentages from the top left, so a chart fits any width."""

from collections.abc import Callable, Sequence
from math import ceil, floor, inf, log10

from msgspec import Struct

from proctor.board.trends import Point

Tick = tuple[float, str]
"""A position along an axis, and its label."""

_DATE_TICKS = 4
_DATE_FORMATS = ((0.01, "%H:%M:%S"), (0.5, "%H:%M"), (4, "%b %d %Hh"), (300, "%b %d"), (inf, "%b %Y"))
"""The format for a chart that spans less than so many days."""


class ScoreAxis(Struct):
    """The vertical axis, from a round number under the lowest score up to 1."""

    bottom: float

    @classmethod
    def covering(cls, values: Sequence[float]) -> "ScoreAxis":
        return cls(max(0.0, min(0.6, floor(min(values, default=0.0) * 5 + 1e-9) / 5)))

    def at(self, score: float) -> float:
        return round(min(100.0, max(0.0, 100 * (1 - score) / (1 - self.bottom))), 2)

    @property
    def ticks(self) -> list[Tick]:
        step = 10 if self.bottom > 0.3 else 20
        return [(self.at(value / 100), f"{value / 100:.2f}") for value in range(round(self.bottom * 100), 101, step)]


class Stretch(Struct):
    """A series of runs that can be compared, as SVG paths for their scores and their intervals."""

    line: str
    band: str


class Timeline(Struct):
    """A chart of scores over time. Runs are spaced evenly, since they come in bursts."""

    axis: ScoreAxis
    places: list[tuple[float, Point]]
    width: float
    stretches: list[Stretch]
    alone: set[Point]
    """Those that no line reaches."""
    dates: list[Tick]


def _stretch(places: list[tuple[float, Point]], axis: ScoreAxis, width: float) -> Stretch:
    line = "L".join(f"{x} {axis.at(point.result.mean or 0.0)}" for x, point in places)
    if len(places) == 1:
        # A lone run's interval is drawn as a narrow bar.
        [(x, point)] = places
        reach = min(width / 4, 1.0)
        places = [(round(x - reach, 2), point), (round(x + reach, 2), point)]
    edge = [f"{x} {axis.at(point.interval[1])}" for x, point in places]
    edge += [f"{x} {axis.at(point.interval[0])}" for x, point in reversed(places)]
    return Stretch(f"M{line}", f"M{'L'.join(edge)}Z")


def _date_ticks(places: list[tuple[float, Point]]) -> list[Tick]:
    """Label a few evenly spaced runs with their times, as finely as the chart's span calls for."""
    times = [point.entry.answered for _, point in places]
    days = (times[-1].timestamp() - times[0].timestamp()) / 86400
    form = next(form for span, form in _DATE_FORMATS if days < span)
    chosen = sorted({round(step * (len(places) - 1) / (_DATE_TICKS - 1)) for step in range(_DATE_TICKS)})
    return [(places[index][0], f"{times[index]:{form}}") for index in chosen]


def timeline(points: Sequence[Point], *, with_floor: bool = True) -> Timeline:
    """Lay out a suite's runs. With `with_floor`, the axis reaches down to the suite's floor."""
    scored = [point for point in points if point.result.mean is not None]
    suite_floor = points[-1].result.floor if with_floor else None
    axis = ScoreAxis.covering([point.interval[0] for point in scored] + ([suite_floor] if suite_floor else []))
    width = 100 / len(points)
    places = [(round((index + 0.5) * width, 2), point) for index, point in enumerate(points)]
    # Each line so far, by its last point.
    open_ends: dict[Point | None, list[tuple[float, Point]]] = {}
    for x, point in places:
        if point.result.mean is not None:
            open_ends[point] = open_ends.pop(point.previous, [])
            open_ends[point].append((x, point))
    return Timeline(
        axis,
        places,
        round(width, 3),
        [_stretch(stretch, axis, width) for stretch in open_ends.values()],
        {stretch[0][1] for stretch in open_ends.values() if len(stretch) == 1},
        _date_ticks(places),
    )


class Scatter(Struct):
    """A chart of routes' scores against their cost or latency."""

    axis: ScoreAxis
    places: list[tuple[float, int, Point]]
    """With each point's number in the table beside the chart."""
    ticks: list[Tick]


def scatter(points: Sequence[Point], values: Sequence[float | None], label: Callable[[float], str]) -> Scatter | None:
    """Plot scores against costs or times, on a logarithmic scale. Zero has a place of its own at the left."""
    known = [
        (value, number, point)
        for number, (point, value) in enumerate(zip(points, values, strict=True), 1)
        if value is not None
    ]
    if not known:
        return None
    powers = [log10(value) for value, _, _ in known if value > 0]
    has_zero = len(powers) < len(known)
    first = floor(min(powers, default=0))
    last = max(ceil(max(powers, default=0)), first + 1)
    start = 24 if has_zero else 6

    def at(value: float) -> float:
        return round(start + (94 - start) * (log10(value) - first) / (last - first), 2) if value > 0 else 6.0

    marks = [10.0**power for power in range(first, last + 1, ceil((last - first) / 3))] if powers else []
    if has_zero:
        marks.insert(0, 0.0)
    return Scatter(
        ScoreAxis.covering([point.interval[0] for _, _, point in known]),
        [(at(value), number, point) for value, number, point in known],
        [(at(value), label(value)) for value in marks],
    )
