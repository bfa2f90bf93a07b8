"""What the model was told differently on the change.

Trials are compared only at points that they reached by the same calls, since all that follows another call differs.
A difference counts only if it holds between all of one side's trials and all of the other's. So the time, a fresh id or
a tool that answers at random gives none.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb, prod
from typing import NamedTuple

import msgspec

from proctor.contrast.edits import Edit, as_lines, diff_lines, edits
from proctor.contrast.sides import CHANCE, CaseSides
from proctor.models.answers.ids import looks_drawn
from proctor.models.answers.kept import Moment
from proctor.models.answers.playback import Place
from proctor.models.answers.times import TimeShift
from proctor.results.contrast import ToldDiff
from proctor.results.trial import Trial
from proctor.text.comparing import shared_start
from proctor.transcripts.transcript import ToolCall

_ORDER: tuple[Place, ...] = ("model", "system", "tool", "message", "setting", "result")

_Part = tuple[Place, str]
_Point = tuple[object, ...]
"""A request, known by the tools that the model called before it, or a call, known by its tool and arguments."""


class _Heard(NamedTuple):
    """What one trial's model was told at one point."""

    step: int
    parts: dict[_Part, str]
    at: Moment | None
    failed: bool = False


class _Difference(NamedTuple):
    """Between the sides of one case, in one part."""

    case: str
    step: int
    lines: list[str]
    chance: float
    """How likely trials that differ at random are to fall apart like this. None can be told from a single pair."""
    is_of_one_pair: bool
    is_a_new_failure: bool


def _heard(trial: Trial) -> dict[_Point, _Heard]:
    points: dict[_Point, _Heard] = {}
    path: _Point = ()
    without_calls = 0
    calls: list[tuple[int, ToolCall]] = []
    moments = [request.at for request in trial.requests]
    for step, request in enumerate(trial.requests):
        parts: defaultdict[_Part, str] = defaultdict(str)
        for told in request.told:
            parts[told.where, told.name] += as_lines(told.text)
        points[path, without_calls] = _Heard(step, parts, moments[step])
        if request.calls:
            path += (tuple(sorted(call.tool for call in request.calls)),)
        else:  # only counted, since a guardrail runs beside the agent and may come before or after its request
            without_calls += 1
        calls += [(step, call) for call in request.calls if call.result is not None]
    # Where the traffic shows no results, the agent's own account may.
    calls = calls or [(step, call) for step, one in enumerate(trial.transcript.steps) for call in one.calls]
    repeats = Counter[_Point]()
    for step, call in calls:
        repeats[same := (call.tool, msgspec.json.encode(call.args, order="sorted"))] += 1
        at = moments[min(step + 1, len(moments) - 1)] if moments else None
        points[*same, repeats[same]] = _Heard(step, {("result", call.tool): as_lines(call.result)}, at, call.failed)
    return points


def _steady(olds: Sequence[str], news: Sequence[str]) -> tuple[list[Edit], int]:
    """The edits between the sides' first texts that lie where no side varies, and in how many places one does."""
    steady, most = edits(olds[0], news[0]), 0
    for texts, is_new in ((olds, False), (news, True)):
        varying: set[tuple[int, int]] = set()
        for other in dict.fromkeys(texts):
            if steady and other != texts[0]:
                varying.update(more := [(edit.start, edit.end) for edit in edits(texts[0], other)])
                steady = [edit for edit in steady if not _touches(*(edit[2:] if is_new else edit[:2]), more)]
        most = max(most, len(varying))
    return steady, most


def _touches(start: int, end: int, stretches: Sequence[tuple[int, int]]) -> bool:
    """Whether a stretch overlaps any of these, which are in order. An empty one does so by lying at an end."""
    at = bisect_left(stretches, start, key=lambda stretch: stretch[1])
    near = stretches[at : at + 3]
    overlaps = ((min(end, last) - max(start, first), start == end or first == last) for first, last in near)
    return any(overlap > 0 or (overlap == 0 and is_empty) for overlap, is_empty in overlaps)


def _is_the_time(edit: Edit, old: str, new: str, then: Moment | None, now: Moment | None) -> bool:
    """The trials of one side may all fall in one minute, or on one day, and those of the other in the next."""
    shared = shared_start(old[edit.start : edit.end], new[edit.new_start : edit.new_end])
    return bool(then and now and TimeShift(then, now).skip(old, edit.start + shared, new, edit.new_start + shared))


def _is_another_id(edit: Edit, old: str, new: str) -> bool:
    words = old[edit.start : edit.end], new[edit.new_start : edit.new_end]
    return all(len(word.split()) == 1 and looks_drawn(word) for word in words)


def _compare(case: str, part: _Part, base: list[_Heard], change: list[_Heard]) -> _Difference | None:
    olds, news = ([one.parts.get(part, "") for one in side] for side in (base, change))
    if not set(olds).isdisjoint(news):
        return None
    old, new = olds[0], news[0]
    steady, varying = _steady(olds, news)
    steady = [edit for edit in steady if not _is_the_time(edit, old, new, base[0].at, change[0].at)]
    if not steady:
        return None
    # Text that varies much gives chance many tries, and an id may be drawn once for each side's process.
    chance = min(1.0, (1 + varying) / comb(len(base) + len(change), len(base)))
    certain = [edit for edit in steady if not _is_another_id(edit, old, new)]
    return _Difference(
        case,
        change[0].step,
        diff_lines(old, new, certain or steady),
        chance if certain else 1.0,
        is_of_one_pair=len(base) == len(change) == 1,
        is_a_new_failure=all(one.failed for one in change) and not any(one.failed for one in base),
    )


def _differences(case: CaseSides) -> dict[_Part, _Difference | None]:
    """For each part that both sides have at some point, its first difference, or for the system prompt all of them."""
    base, change = (list(map(_heard, side)) for side in (case.base, case.change))
    found: dict[_Part, _Difference | None] = {}
    for point in dict.fromkeys(point for points in change for point in points):
        olds, news = ([points[point] for points in side if point in points] for side in (base, change))
        for part in dict.fromkeys(part for one in (*news, *olds) for part in one.parts) if olds else ():
            if not (earlier := found.get(part)):
                found[part] = _compare(case.key, part, olds, news)
            elif part[0] == "system":
                found[part] = _with_a_later_prompt(earlier, _compare(case.key, part, olds, news))
    return found


def _with_a_later_prompt(earlier: _Difference, later: _Difference | None) -> _Difference:
    """Each guardrail and sub-agent has its own prompt, so a harmless edit to one must not hide an edit to the next.

    The later one leads, since it is nearer to where the sides part, and a report quotes only the first lines.
    """
    if not later or later.chance > CHANCE:
        return earlier
    if earlier.chance > CHANCE:
        return later
    return earlier._replace(lines=later.lines + [line for line in earlier.lines if line not in later.lines])


def _is_beyond_chance(compared: int, found: list[_Difference]) -> bool:
    """Weigh a part over all the cases that have it, allowing for the choice of those in which it differs."""
    alike = Counter(tuple(one.lines) for one in found)
    chances = [1.0 if one.is_of_one_pair and alike[tuple(one.lines)] == 1 else one.chance for one in found]
    return min(comb(compared, len(found)) * prod(chances), compared * min(chances)) <= CHANCE


def told_differently(cases: Sequence[CaseSides], *, tools_are_confirmed: bool = False) -> tuple[list[ToldDiff], bool]:
    """Return the differences in the order in which the model met them, and whether others were left out as unsure.

    `tools_are_confirmed` means that the gate has already shown each newly failing tool to be no chance.
    """
    by_part: defaultdict[_Part, list[_Difference | None]] = defaultdict(list)
    for case in cases:
        for part, difference in _differences(case).items():
            by_part[part].append(difference)
    sure, has_unsure = [], False
    for (where, name), compared in by_part.items():
        if not (found := list(filter(None, compared))):
            continue
        if _is_beyond_chance(len(compared), found) or (
            tools_are_confirmed and all(one.is_a_new_failure for one in found)
        ):
            # Where only some cases have it, one with few trials may have it by chance.
            first = found[0] if len(found) == len(compared) else min(found, key=lambda one: one.chance)
            sure.append(((first.step, _ORDER.index(where)), ToldDiff(where, name, first.case, first.lines)))
        else:
            has_unsure = True
    return [diff for _, diff in sorted(sure, key=lambda pair: pair[0])], has_unsure


def differences_of_a_pair(base: Trial, change: Trial) -> list[ToldDiff]:
    """All that two trials' models were told differently. Any of it may be chance."""
    found = _differences(CaseSides(change.key, [base], [change]))
    return [ToldDiff(where, name, one.case, one.lines) for (where, name), one in found.items() if one]
