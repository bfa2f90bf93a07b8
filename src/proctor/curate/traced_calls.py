"""Gathers the calls of a traced turn, with their arguments and results."""

from math import inf
from typing import Any

from proctor.curate.payloads import shown, unwrap_json
from proctor.curate.spans import Span
from proctor.transcripts.calls import (
    NOT_SHOWN,
    ids_agree,
    is_same_call,
    is_same_tool,
    pair_off,
    python_value,
    read_call,
    set_result,
)
from proctor.transcripts.parts import read_any_result
from proctor.transcripts.transcript import Message, ToolCall

_SHORTEST_UNIQUE_ID = 12
"""Some servers count their calls from "call_0" in every reply. A longer id stands for one call."""
_KEYS_OF_AN_MCP_RESULT = {"content", "isError", "is_error", "structuredContent", "_meta"}


class TracedCalls:
    """Gathers a turn's calls, each once. One may show in a model's output, in a tool's span and in later requests."""

    def __init__(self, above: dict[Span, list[Span]]) -> None:
        self._above = above
        self._steps: list[tuple[float, Message]] = []
        self._ran_at: dict[int, float] = {}
        """When each call's tool began, by the call's identity."""
        self._calls: list[ToolCall] = []
        self._spans: list[Span] = []
        """Where each of the calls was first seen."""
        self.unread = ""
        self.hint = ""
        """Something that was not understood, which matters only if no call is found that would explain it."""
        self._ran_without_arguments = False
        self.ran: list[ToolCall] = []
        """The calls that have a tool's span."""
        self.unasked: list[ToolCall] = []
        """Those of them that nothing else shows."""

    @property
    def steps(self) -> list[Message]:
        """In order of time. A step that shows only in a later account was no later than its tools ran."""

        def began(entry: tuple[float, Message]) -> float:
            time, step = entry
            return min(time, *(self._ran_at.get(id(call), time) for call in step.calls))

        return [step for _, step in sorted(self._steps, key=began)]

    @property
    def lacks_arguments(self) -> bool:
        return self._ran_without_arguments or any(call.malformed == NOT_SHOWN for call in self._calls)

    def _add(self, span: Span, time: float, calls: list[ToolCall], text: str = "") -> None:
        if calls:
            self._steps.append((time, Message("assistant", text, calls)))
            self._calls += calls
            self._spans += [span] * len(calls)

    def _is_seen_twice(self, span: Span, call: ToolCall, other_span: Span, other: ToolCall) -> bool:
        """A framework and its model's client may each record the same request, and a tool may be wrapped twice."""
        if span is other_span or not (is_same_call(call, other) and ids_agree(call, other)):
            return False
        is_nested = other_span in self._above[span] or span in self._above[other_span]
        is_same_request = span.kind == "model" and _is_within(span, other_span) and span.name != other_span.name
        ran_again = span.kind == "tool" and span.name == other_span.name and other_span.start < span.start
        has_same_id = call.id == other.id and len(call.id) >= _SHORTEST_UNIQUE_ID
        return is_nested or is_same_request or (has_same_id and not ran_again)

    def add_output(self, span: Span, messages: list[Message], *, is_shown: bool) -> None:
        for message in messages:
            self.unread = self.unread or message.unread
            known = list(zip(self._spans, self._calls, strict=True))
            new = [call for call in message.calls if not any(self._is_seen_twice(span, call, *it) for it in known)]
            self._add(span, span.start, new, message.text if is_shown else "")

    def add_account(self, span: Span, time: float, messages: list[Message]) -> None:
        """Add what a list of the steps so far has that is new. As a rule that is the results."""
        calls = [call for message in messages for call in message.calls]
        for call in calls:
            if (value := python_value(call.result)) is not call.result:
                set_result(call, value, call.failed or None)
        pairs = pair_off(calls, self._calls, (_has_same_id, is_same_call, is_same_tool))
        for at, other in pairs.items():
            if self._calls[other].result is None:
                self._calls[other].result, self._calls[other].failed = calls[at].result, calls[at].failed
        paired = {id(calls[at]) for at in pairs}
        for message in messages:
            self._add(span, time, [call for call in message.calls if id(call) not in paired])
        self.hint = self.hint or next((message.unread for message in messages if message.unread), "")

    def add_tools(self, spans: list[Span]) -> None:
        ran: list[tuple[Span, ToolCall]] = []
        for span in (span for span in spans if span.tool):
            call = _call_of(span)
            if same := next((it for it in ran if self._is_seen_twice(span, call, *it)), None):
                same[1].result = call.result if same[1].result is None else same[1].result
            elif span.name.startswith("tool_response [") and ran:  # ADK once had a second span for the result.
                next((it for _, it in reversed(ran) if it.tool == call.tool), call).result = call.result
            else:
                ran.append((span, call))
        tests = (_has_same_id, is_same_call, lambda one, other: one.tool == other.tool)
        pairs = pair_off([call for _, call in ran], self._calls, tests)
        # A span with no tool's name, such as a handoff's, may be of a call that a model made and no other span has.
        if (unnamed := [span for span in spans if not span.tool]) and len(unnamed) > len(self._calls) - len(pairs):
            self.unread = self.unread or f'the span "{unnamed[0].name}", which does not name its tool'
        for at, (span, call) in enumerate(ran):
            if at in pairs:
                asked = self._calls[pairs[at]]
                asked.result = call.result if asked.result is None else asked.result
                asked.failed |= call.failed
                self.ran.append(asked)
                self._ran_at[id(asked)] = span.start or inf
                if _arguments_of(span) is not None and not asked.args and asked.malformed in (None, NOT_SHOWN):
                    asked.args, asked.malformed = call.args, None
            else:
                self._add(span, span.start, [call])
                self.ran.append(call)
                self.unasked.append(call)
                self._ran_without_arguments |= _arguments_of(span) is None


def _is_within(span: Span, other: Span) -> bool:
    return span.end > span.start and (span.start - other.start) * (span.end - other.end) <= 0


def _has_same_id(one: ToolCall, other: ToolCall) -> bool:
    return one.id == other.id != "" and (one.args == other.args or len(one.id) >= _SHORTEST_UNIQUE_ID)


def recorded_data(values: list[Any]) -> Any:
    """The first of a span's inputs or outputs that was not withheld, as data."""
    there = [value for value in values if value is not None and (not isinstance(value, str) or shown(value))]
    data = [python_value(unwrap_json(value)) for value in there]
    return next((value for value in data if value != {}), {} if data else None)


def _arguments_of(span: Span) -> Any:
    """A tool's arguments by name, out of the wrappers that decorators log, or None if they cannot be told."""
    value = recorded_data(span.inputs)
    if isinstance(value, dict) and "kwargs" in value and "args" in value:
        return None if value["args"] else value["kwargs"]
    if isinstance(value, dict) and value.keys() >= {"input_str", "kwargs"}:  # What LangChain gives its callbacks
        inputs = value.get("inputs")
        value = inputs if isinstance(inputs, dict) else {"input": value["input_str"]}
    if isinstance(value, dict) and value.keys() == {"input"}:
        inner = python_value(unwrap_json(value["input"]))
        return inner if isinstance(inner, dict) else value
    return value if isinstance(value, dict) else None


def _call_of(span: Span) -> ToolCall:
    call = read_call(span.tool, _arguments_of(span), span.call_id)
    result, failed = recorded_data(span.outputs), None
    if isinstance(result, dict) and result.keys() == {"output", "kwargs"}:  # What LangChain gives its callbacks
        result = result["output"]
    message = result.get("kwargs", result.get("data", result)) if isinstance(result, dict) else None
    is_message = isinstance(message, dict) and "tool_call_id" in message  # LangChain's tools return one.
    if isinstance(message, dict) and (is_message or message.keys() == {"id", "name", "response"}):
        answer = read_any_result(message)
        call.id, result, failed = call.id or answer.id, answer.content, answer.failed
    if isinstance(result, dict) and "content" in result and result.keys() <= _KEYS_OF_AN_MCP_RESULT:
        result, failed = result["content"], read_any_result(result).failed
    set_result(call, result, span.failed or failed)
    return call
