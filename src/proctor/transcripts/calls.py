"""Makes tool calls, joins results to them, and tells which calls in two accounts of a turn are the same."""

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct, structs

from proctor.transcripts.thinking import is_thinking
from proctor.transcripts.transcript import ToolCall

# OpenAI's formats have no flag for a failed call. Beside "Error:", these are the words of CrewAI, LangGraph, MCP's
# Python servers and the OpenAI Agents SDK for a tool that raised.
_ERROR_TEXT = re.compile(
    r"\s*(error\s*:|error (executing|invoking) tool\b|an error occurred while running the tool\b)", re.IGNORECASE
)
_JSON_STARTS = frozenset('{["-0123456789tfn \t\r\n')
# JSON is left to its own reader: Python would read its escapes differently.
_PYTHON_VALUE = re.compile(r"[\[{(][\[{(\d\s:,.-]*(?:'|True|False|None)")
NOT_SHOWN = "(not shown)"
"""The `malformed` of a call whose arguments are not shown, so that no check takes it to have had no arguments."""


class ToolResult(Struct, frozen=True):
    """What a call gave. The format may leave out `id`, `tool` or both."""

    id: str
    tool: str
    content: Any
    failed: bool | None = None
    """None where the format has no flag for it."""

    def __post_init__(self) -> None:
        # Some servers number their calls, and a request may be malformed in any way.
        structs.force_setattr(self, "id", str(self.id or ""))
        structs.force_setattr(self, "tool", str(self.tool or ""))


def text_of(content: Any, separator: str = "\n") -> str:
    """The visible text of some content, for where nothing else in it matters, such as a system prompt."""
    if isinstance(content, list):
        return separator.join(filter(None, (text_of(block, separator) for block in content)))
    if isinstance(content, dict):
        return "" if is_thinking(content) else str(content.get("text") or content.get("refusal") or "")
    return "" if content is None else str(content)


def json_or_text(value: Any) -> Any:
    if not isinstance(value, str) or value[:1] not in _JSON_STARTS:  # A failed decoding is slow.
        return value
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError):
        return value


def python_value(content: Any) -> Any:
    """Many Python frameworks write `str()` of a tool's dict or list, which checks should read as they read JSON."""
    text = text_of(content) if isinstance(content, list) and len(content) == 1 else content
    if not (isinstance(text, str) and _PYTHON_VALUE.match(text)):
        return content
    try:
        return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return content


def read_call(tool: str, arguments: Any, call_id: str | None = None) -> ToolCall:
    """Make a call from arguments that are a mapping, or JSON text that may be broken."""
    parsed = json_or_text(arguments) if arguments else {}
    if isinstance(parsed, dict):
        return ToolCall(str(tool), parsed, id=str(call_id or ""))
    return ToolCall(str(tool), malformed=str(arguments), id=str(call_id or ""))


def set_result(call: ToolCall, content: Any, failed: bool | None = None) -> None:
    """Give a call its result. If the format does not say whether it `failed`, that is read from the result."""
    if isinstance(content, list) and content and all(isinstance(part, dict) and "text" in part for part in content):
        content = text_of(content)
    call.result = json_or_text(content)
    call.failed = _reports_error(call.result) if failed is None else failed


def _reports_error(result: Any) -> bool:
    if isinstance(result, dict):
        return bool(result.get("error"))
    return isinstance(result, str) and _ERROR_TEXT.match(result) is not None


class OpenCalls:
    """The calls that wait for a result.

    Some servers use an id many times, and some give none. So a result answers the newest step that waits for such a
    one, in that step's order.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, list[tuple[int, int, ToolCall]]] = {}
        """Each call after its step and its number."""
        self._count = 0

    def add(self, call: ToolCall, step: int) -> None:
        self._count += 1
        self._by_id.setdefault(call.id, []).append((step, self._count, call))

    def take(self, id: str, tool: str) -> ToolCall | None:
        """The call that a result answers, which then waits no longer. The name counts only where an id is missing."""
        fitting = self._by_id.get(id) if id else None
        if fitting and len(fitting) == 1:
            return self._by_id.pop(id)[0][2]
        if not fitting:
            lists = [self._by_id.get("", [])] if id else self._by_id.values()
            fitting = sorted(entry for entries in lists for entry in entries if tool in ("", entry[2].tool))
            if not fitting:
                return None
        entry = fitting[bisect_left(fitting, fitting[-1][0], key=itemgetter(0))]
        call = entry[2]
        if len(entries := self._by_id[call.id]) > 1:
            del entries[bisect_left(entries, entry[1], key=itemgetter(1))]
        else:
            del self._by_id[call.id]
        return call

    def end_with(self, ran: ToolCall) -> bool:
        """A hosted call that needed approval is listed again once it has run. Say whether this is such a one."""
        waiting = self._by_id.get(ran.id) if ran.id else None
        if not waiting or waiting[-1][2].tool != ran.tool or not (asked := self.take(ran.id, ran.tool)):
            return False
        asked.result, asked.failed = ran.result, ran.failed
        return True


def is_same_call(one: ToolCall, other: ToolCall) -> bool:
    """One account may name a tool by its alias, so an id can stand in for the name."""
    return one.args == other.args and (one.tool == other.tool or one.id == other.id != "")


def is_same_tool(one: ToolCall, other: ToolCall) -> bool:
    """An account may have other arguments than the model gave, such as defaults filled in, but not another id."""
    return one.tool == other.tool and ids_agree(one, other)


def ids_agree(one: ToolCall, other: ToolCall) -> bool:
    return one.id == other.id or not (one.id and other.id)


def pair_off(
    calls: Sequence[ToolCall], others: Sequence[ToolCall], tests: Iterable[Callable[[ToolCall, ToolCall], bool]]
) -> dict[int, int]:
    """Pair calls one to one with others, by each test in turn. Returns the other's position for each that has one."""
    pairs: dict[int, int] = {}
    free = list(range(len(others)))
    for is_same in tests:
        for at, call in enumerate(calls):
            if at not in pairs and (found := next((n for n in free if is_same(call, others[n])), None)) is not None:
                pairs[at] = found
                free.remove(found)
    return pairs
