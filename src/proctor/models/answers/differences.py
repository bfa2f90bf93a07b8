"""Puts a mismatch between two requests in a user's terms, whichever protocol they are in."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from proctor.models.answers.kept import KeptRequest
from proctor.models.answers.matching import Mismatch, history_of
from proctor.models.answers.playback import Difference, Place
from proctor.models.answers.requests import HISTORIES
from proctor.models.formats.format import model_in_path
from proctor.text.comparing import shared_start
from proctor.text.wording import as_text

_BEFORE, _AFTER = 30, 50
"""The characters of an excerpt on each side of the place where two texts part."""

SYSTEM_FIELDS = {"system", "instructions", "systemInstruction", "system_instruction"}
TOOL_FIELDS = {"tools", "functions"}
_RESULT_FIELDS = {"functionResponse", "function_response", "toolResult", "result"}
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")


def nearness(kept: KeptRequest, now: KeptRequest) -> tuple[int, ...]:
    """A key by which the kept request that a new one most likely takes the place of sorts last."""
    before, after = history_of(kept.body), history_of(now.body)
    same_fields = sum(kept.body.get(name, UNSET) == value for name, value in now.body.items())
    same_messages = sum(old == new for old, new in zip(before, after, strict=False))
    return kept.destination.route == now.destination.route, len(before) == len(after), same_fields + same_messages


def difference_of(mismatch: Mismatch, kept: KeptRequest, now: KeptRequest, role: str) -> Difference:
    where, name = _place(mismatch, kept, now)
    old, new = ("" if side is UNSET else as_text(side) for side in (mismatch.kept, mismatch.now))
    at, new_at = (mismatch.kept_at, mismatch.now_at) if mismatch.kept_at else (shared_start(old, new),) * 2
    return Difference(where, name, _excerpt(old, at), _excerpt(new, new_at), role)


def _excerpt(text: str, at: int) -> str:
    start, end = max(at - _BEFORE, 0), at + _AFTER
    shown = " ".join(text[start:end].replace("\n", "\\n").splitlines())
    return text and f'"{"..." if start else ""}{shown}{"..." if end < len(text) else ""}"'


def _place(mismatch: Mismatch, kept: KeptRequest, now: KeptRequest) -> tuple[Place, str]:
    part, *path = mismatch.path
    is_in_the_url = part in ("address", "path") and model_in_path(kept.path) != model_in_path(now.path)
    if part == "route" or path == ["model"] or is_in_the_url:
        return "model", ""
    if part == "headers":
        return "setting", str(path[0])
    if part != "body":
        return "address", ""
    if path[0] in SYSTEM_FIELDS:
        return "system", ""
    request = kept if mismatch.now is UNSET else now
    nodes = _objects_along(request.body, path)
    if path[0] not in HISTORIES:
        return ("tool", _first_name(nodes[1:])) if TOOL_FIELDS & set(path[:2]) else ("setting", str(path[0]))
    if any(node.get("role") in ("system", "developer") for node in nodes[1:2]):
        return "system", ""
    if _RESULT_FIELDS & set(path) or any(map(_is_result, nodes[1:])):
        return "result", _tool_of_result(nodes[1:], request)
    return "message", ""


def _objects_along(body: Any, path: list[str | int]) -> list[dict[str, Any]]:
    """The body and each object on the way to the end of a path."""
    values = [body]
    for step in path:
        values.append(values[-1][step])
    return [value for value in values if isinstance(value, dict)]


def _first_name(nodes: list[dict[str, Any]]) -> str:
    for node in nodes:
        inner = node.get("function") or node.get("toolSpec")
        name = (inner if isinstance(inner, dict) else node).get("name") or node.get("tool")
        if isinstance(name, str):
            return name
    return ""


def _is_result(node: dict[str, Any]) -> bool:
    return node.get("role") in ("tool", "function") or str(node.get("type")).endswith(("tool_result", "_call_output"))


def _tool_of_result(nodes: list[dict[str, Any]], request: KeptRequest) -> str:
    """Most protocols name the tool only in the call, which has the same id as its result."""
    ids = [node[field] for node in nodes for field in _CALL_IDS if field in node]
    everything = _all_objects(history_of(request.body))
    calls = [node for node in everything if any(node.get(field) in ids for field in ("id", *_CALL_IDS))]
    return _first_name([*reversed(calls), *nodes])


def _all_objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _all_objects(item)
