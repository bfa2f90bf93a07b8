"""Decides whether a request is the same as a kept one, and if it is not, finds the first place where they part."""

from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from proctor.models.answers.ids import FreshIds
from proctor.models.answers.kept import KeptRequest
from proctor.models.answers.requests import HISTORIES
from proctor.models.answers.times import TimeShift
from proctor.text.comparing import shared_start

# A model reads a schema, a call's arguments and a tool's result as they are written, so their keys' order counts.
_READ_AS_WRITTEN = frozenset([
    "parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema", "properties",
    "schema", "responseSchema", "responseJsonSchema", "response_schema", "response_json_schema",
    "input", "args", "arguments", "response", "result", "json",
])  # fmt: skip

_encode = msgspec.json.Encoder().encode

Path = tuple[str | int, ...]


class Mismatch(NamedTuple):
    path: Path
    """It starts with a field of `KeptRequest`."""
    kept: Any
    now: Any
    """UNSET where one side has nothing."""
    kept_at: int = 0
    now_at: int = 0
    """Where two texts part."""


def envelope_mismatch(kept: KeptRequest, now: KeptRequest, *, is_recording: bool) -> Mismatch | None:
    """Compare all but the bodies."""
    before, after = kept.destination, now.destination
    if before.route != after.route:
        return Mismatch(("route",), before.route, after.route)
    # Committed recordings are replayed on machines that reach the same provider in other ways, or not at all.
    if before.address != after.address and not (is_recording and after.route):
        return Mismatch(("address",), before.address, after.address)
    if (kept.method, kept.path) != (now.method, now.path):
        return Mismatch(("path",), f"{kept.method} {kept.path}", f"{now.method} {now.path}")
    for name in sorted(kept.headers.keys() | now.headers.keys()):
        if kept.headers.get(name) != now.headers.get(name):
            return Mismatch(("headers", name), kept.headers.get(name, UNSET), now.headers.get(name, UNSET))
    return None


def history_of(body: dict[str, Any]) -> list[Any]:
    return next((body[name] for name in HISTORIES if isinstance(body.get(name), list)), [])


class BodyComparison:
    """Compares two bodies, and pairs their fresh ids in `ids` as it goes."""

    def __init__(self, shift: TimeShift, ids: FreshIds) -> None:
        self._shift = shift
        self._ids = ids

    def mismatch(self, kept: dict[str, Any], now: dict[str, Any]) -> Mismatch | None:
        # The conversation comes last, since a change to anything else is what makes it take another course.
        for name in sorted(kept | now, key=lambda name: (name != "model", name in HISTORIES)):
            if found := self._values(("body", name), kept.get(name, UNSET), now.get(name, UNSET), is_ordered=False):
                return found
        return None

    def _values(self, path: Path, kept: Any, now: Any, *, is_ordered: bool) -> Mismatch | None:
        if isinstance(kept, str) and isinstance(now, str):
            return self._texts(path, kept, now)
        # Unlike ==, comparing their JSON tells true from 1, and one order of keys from another.
        if isinstance(kept, dict) and isinstance(now, dict):
            return None if _encode(kept) == _encode(now) else self._objects(path, kept, now, is_ordered=is_ordered)
        if isinstance(kept, list) and isinstance(now, list):
            return None if _encode(kept) == _encode(now) else self._lists(path, kept, now, is_ordered=is_ordered)
        if {type(kept), type(now)} <= {int, float}:
            is_same = (kept == now and not is_ordered) or not self._texts(path, str(kept), str(now))
            return None if is_same else Mismatch(path, kept, now)
        return None if kept is now else Mismatch(path, kept, now)

    def _objects(self, path: Path, kept: dict[str, Any], now: dict[str, Any], *, is_ordered: bool) -> Mismatch | None:
        for key in kept | now:
            inner_is_ordered = is_ordered or key in _READ_AS_WRITTEN
            if found := self._values(
                (*path, key), kept.get(key, UNSET), now.get(key, UNSET), is_ordered=inner_is_ordered
            ):
                return found
        return Mismatch(path, list(kept), list(now)) if is_ordered and list(kept) != list(now) else None

    def _lists(self, path: Path, kept: list[Any], now: list[Any], *, is_ordered: bool) -> Mismatch | None:
        for index in range(max(len(kept), len(now))):
            old, new = (side[index] if index < len(side) else UNSET for side in (kept, now))
            if found := self._values((*path, index), old, new, is_ordered=is_ordered):
                if len(kept) > len(now) and new in kept[index + 1 :]:
                    return Mismatch((*path, index), old, UNSET)
                if len(now) > len(kept) and old in now[index + 1 :]:
                    return Mismatch((*path, index), UNSET, new)
                return found
        return None

    def _texts(self, path: Path, old: str, new: str) -> Mismatch | None:
        at = new_at = 0
        while old[at:] != new[new_at:]:
            shared = shared_start(old[at:], new[new_at:])
            at, new_at = at + shared, new_at + shared
            ends = self._ids.skip(old, at, new, new_at) or self._shift.skip(old, at, new, new_at)
            if ends is None or ends[0] < at or ends[1] < new_at or ends == (at, new_at):
                return Mismatch(path, old, new, at, new_at)
            at, new_at = ends
        return None
