"""Tells whether two texts differ at some place only in that each gives the time or the date of its own request.

Both must give it in the same form and the same time zone.
"""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache
from itertools import product
from math import ceil, floor
from typing import NamedTuple

from msgspec.structs import astuple

from proctor.models.answers.kept import Moment
from proctor.text.comparing import shared_start

_DAY = 86_400
_ZONE_STEP = 900
_WESTMOST, _EASTMOST = -12 * 3600, 14 * 3600
_SKEW = 5
"""The seconds by which the clock of a service that a tool calls may be off."""
_LOADING = 60
"""How far from the moment of its loading an agent may have read a time that it then keeps."""
_NEAR = 48
"""The characters within which a weekday, a date and a time are taken to belong together."""

_CLOCK = re.compile(
    r"""
    (?: (?<=\d{8}[T_]) (?P<compact>)        # as in 20270102T194130, with no colons
      | (?<!\d) (?<!\d[:+-])                # what follows a digit and a sign is a zone's offset, which may not differ
    )
    (?P<hour>\d\d?) (?(compact)|:) (?P<minute>\d\d)
    (?: (?(compact)|:) (?P<second>\d\d) (?P<fraction>[.,]\d{1,9})? )? (?!\d)
    (?: (?P<space>\s?) (?P<half>[AP]M|[ap]m|[ap]\.m\.) (?![A-Za-z]) )?
    """,
    re.VERBOSE,
)
_EPOCH = re.compile(r"(?<![\d.])(?P<seconds>\d{10})(?P<fraction>\.\d{1,9}|(?:\d{3}){0,3})(?!\d)")
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_GOES_ON = re.compile(r"\d|(?<=[a-z])[a-z]")
_HAS_A_YEAR = re.compile(r"[a-z]*[,.]?[ -]\d{4}\b")

Ends = tuple[int, int]
"""Where a value that may differ ends, in the old text and in the new."""


class _Spelling(NamedTuple):
    """Two days in one written form."""

    old: str
    new: str
    shared: int
    """How many characters they start with alike."""
    has_year: bool = True


class TimeShift:
    """The time that passed between a kept request and a new one."""

    def __init__(self, then: Moment, now: Moment) -> None:
        self._then = then
        self._now = now
        self._usual_zones = {0, then.local_zone} if then.local_zone == now.local_zone else {0}

    def skip(self, old: str, at: int, new: str, new_at: int) -> Ends | None:
        """Pass over the time or date in which two texts first differ at these places, if that is harmless."""
        if (clocks := _both(_CLOCK, old, at, new, new_at)) and self._zones_of(*clocks):
            return clocks[0].end(), clocks[1].end()
        if (epochs := _both(_EPOCH, old, at, new, new_at)) and self._are_now(*epochs):
            return epochs[0].end(), epochs[1].end()
        # A date alone does not show its zone, and tomorrow's is today's somewhere. A time beside it does show it.
        beside = zip(_around(_CLOCK, old, at), _around(_CLOCK, new, new_at), strict=False)
        zones = {zone for pair in beside for zone in self._zones_of(*pair)}
        return self._skip_date(old, at, new, new_at, zones or self._usual_zones)

    def _zones_of(self, old: re.Match[str], new: re.Match[str]) -> set[int]:
        """The zones in which both clock times were right."""
        if _form(old) != _form(new) or not _is_as_precise(old, new) or _padding(old) * _padding(new) < 0:
            return set()
        then, now = self._then, self._now
        zones = _zones(old, then.trial_began, then.asked) & _zones(new, now.trial_began, now.asked)
        return zones or (
            self._usual_zones
            & _zones(old, then.agent_loaded - _LOADING, then.agent_loaded + _LOADING)
            & _zones(new, now.agent_loaded - _LOADING, now.agent_loaded + _LOADING)
        )

    def _are_now(self, old: re.Match[str], new: re.Match[str]) -> bool:
        pairs = (int(old["seconds"]), self._then), (int(new["seconds"]), self._now)
        return _is_as_precise(old, new) and (
            all(moment.trial_began - _SKEW <= value <= moment.asked + _SKEW for value, moment in pairs)
            or all(abs(value - moment.agent_loaded) <= _LOADING for value, moment in pairs)
        )

    def _skip_date(self, old: str, at: int, new: str, new_at: int, zones: set[int]) -> Ends | None:
        instants = list(zip(astuple(self._then)[:3], astuple(self._now)[:3], strict=True))
        for days in {
            (int((then + zone) // _DAY), int((now + zone) // _DAY)) for zone in zones for then, now in instants
        }:
            dates, companions = _spellings(*days)
            if ends := _skip_spelling(dates, old, at, new, new_at):
                return ends
            # A weekday or a year alone is too often a fixed one that happens to be today's.
            if ends := _skip_spelling(companions, old, at, new, new_at):
                near, new_near = old[max(at - _NEAR, 0) : at + _NEAR], new[max(new_at - _NEAR, 0) : new_at + _NEAR]
                if any(each.old in near and each.new in new_near for each in dates):
                    return ends
        return None


def _around(pattern: re.Pattern[str], text: str, at: int) -> Iterator[re.Match[str]]:
    return pattern.finditer(text, max(at - _NEAR, 0), at + _NEAR)


def _both(
    pattern: re.Pattern[str], old: str, at: int, new: str, new_at: int
) -> tuple[re.Match[str], re.Match[str]] | None:
    """The two different matches that start alike and hold the place where the texts part."""
    for found in _around(pattern, old, at):
        if found.start() <= at <= found.end():
            other = pattern.match(new, new_at - (at - found.start()))
            return (found, other) if other and other[0] != found[0] else None
    return None


def _form(clock: re.Match[str]) -> tuple[object, ...]:
    return clock["second"] is None, clock["space"], (clock["half"] or "")[1:]


def _padding(clock: re.Match[str]) -> int:
    """1 for an hour with a leading zero, -1 for one that lacks it, and 0 where that does not show."""
    return -1 if len(clock["hour"]) == 1 else int(clock["hour"][0] == "0")


def _is_as_precise(old: re.Match[str], new: re.Match[str]) -> bool:
    """Some languages drop a fraction's last zeros, which is not the step from milliseconds to microseconds."""
    first, second = old["fraction"] or "", new["fraction"] or ""
    return first.isdigit() == second.isdigit() and bool(first) == bool(second) and abs(len(first) - len(second)) < 3


def _zones(clock: re.Match[str], earliest: float, latest: float) -> set[int]:
    """The zones in which a clock showed this time at some moment between these two."""
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"][0] in "Pp" else 0)
    shown = hour * 3600 + int(clock["minute"]) * 60 + int(clock["second"] or 0)
    shown_for = 1 if clock["second"] else 60
    steps = range(
        ceil((shown - latest - _SKEW) / _ZONE_STEP), floor((shown + shown_for - earliest + _SKEW) / _ZONE_STEP) + 1
    )
    offsets = (step * _ZONE_STEP % _DAY for step in steps)
    return {zone for offset in offsets for zone in (offset, offset - _DAY) if _WESTMOST <= zone <= _EASTMOST}


def _skip_spelling(spellings: list[_Spelling], old: str, at: int, new: str, new_at: int) -> Ends | None:
    for before, after, shared, has_year in spellings:
        start, new_start = at - shared, new_at - shared
        if min(start, new_start) >= 0 and old.startswith(before, start) and new.startswith(after, new_start):
            end, new_end = start + len(before), new_start + len(after)
            is_part = old[start - 1 : start].isdigit() or _GOES_ON.match(old, end) or _GOES_ON.match(new, new_end)
            if not is_part and (has_year or not _HAS_A_YEAR.match(old, end)):
                return end, new_end
    return None


@lru_cache(maxsize=64)
def _spellings(old_day: int, new_day: int) -> tuple[list[_Spelling], list[_Spelling]]:
    """Each way to write two days, which are counted from the epoch: as dates, and as what stands beside a date."""
    old, new = (date(1970, 1, 1) + timedelta(day) for day in (old_day, new_day))

    def paired(first: Iterator[str], second: Iterator[str], *, has_year: bool = True) -> list[_Spelling]:
        pairs = dict.fromkeys(zip(first, second, strict=True))
        return [_Spelling(a, b, shared_start(a, b), has_year) for a, b in pairs if a != b]

    dates = paired(_dates(old), _dates(new)) + paired(_days_of_month(old), _days_of_month(new), has_year=False)
    return dates, paired(_companions(old), _companions(new))


def _companions(day: date) -> Iterator[str]:
    yield from (*_names(_WEEKDAYS[day.weekday()]), str(day.year))


def _names(name: str) -> Iterator[str]:
    yield from (name, name[:3])


def _dates(day: date) -> Iterator[str]:
    for mark, width in product("-/.", (2, 1)):
        month, number = f"{day.month:0{width}}", f"{day.day:0{width}}"
        yield mark.join([str(day.year), month, number])
        for year in (str(day.year), f"{day:%y}"):
            yield from (mark.join([number, month, year]), mark.join([month, number, year]))
    for start, mark in product(_days_of_month(day), (", ", " ", "-")):
        yield f"{start}{mark}{day.year}"
    yield from (f"{day:%Y%m%d}", f"{day.year}年{day.month}月{day.day}日", f"{day.year}年{day.month:02}月{day.day:02}日")


def _days_of_month(day: date) -> Iterator[str]:
    ending = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    for month in _names(_MONTHS[day.month - 1]):
        for number in (str(day.day), f"{day.day:02}", f"{day.day}{ending}"):
            yield from (f"{month} {number}", f"{number} {month}")
        yield from (f"{month} {day.day:2}", f"{day.day:02}-{month}", f"{day.day}{ending} of {month}")
