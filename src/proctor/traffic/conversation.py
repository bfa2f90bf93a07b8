"""The calls and results that one turn's requests show, and joining them to the agent's own account of the turn."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import structs

from proctor.models.chat import Reply
from proctor.models.exchange import Answer
from proctor.models.formats import Asked, ToolResult
from proctor.transcripts.messages import set_result, text_of
from proctor.transcripts.transcript import Briefing, Message, ToolCall, Transcript

# JSON is left to its own reader: Python would read its escapes differently.
_PYTHON_VALUE = re.compile(r"[\[{(][\[{(\d\s:,.-]*(?:'|True|False|None)")


@dataclass(eq=False)
class Exchange:
    """One request, with the reply once that has come."""

    results: list[ToolResult]
    """Those that no earlier request of the turn held."""
    last_result: ToolResult | None
    """The result that it ends with, if it ends with one."""
    reply: Reply | None = None
    was_refused: bool = False

    def end(self, answer: Answer) -> None:
        self.reply = answer.reply
        self.was_refused = answer.refused or (answer.reply is not None and answer.reply.stop == "refused")


class Conversations:
    """Every conversation of one turn: the agent's, and those of its sub-agents and guardrails."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.briefings: list[Briefing] = []
        self._results_seen: Counter[int] = Counter()
        self._latest: dict[int, tuple[int, Exchange]] = {}
        """For each conversation that holds no tool result, its latest request and the number of turns in that."""

    def begin(self, asked: Asked) -> Exchange:
        if (briefing := Briefing(asked.model, asked.system, asked.tools)) not in self.briefings:
            self.briefings.append(briefing)
        held, new = Counter[int](), []
        for result in asked.results:
            held[mark := hash(msgspec.json.encode((result.id, result.tool, result.content)))] += 1
            if held[mark] > self._results_seen[mark]:
                self._results_seen[mark] += 1
                new.append(result)
        exchange = Exchange(new, asked.results[-1] if asked.ends_with_result and asked.results else None)
        if not asked.results:
            self._read_results_in_prose(asked, exchange)
        self.exchanges.append(exchange)
        return exchange

    def _read_results_in_prose(self, asked: Asked, exchange: Exchange) -> None:
        """Some agents, such as those of smolagents, give the model its calls' results as a message from the user.

        Nothing marks which part of that message answers which call, so each call of the step gets all of it.
        """
        conversation = hash((asked.model, asked.system, asked.outline.opening))
        turns, before = self._latest.get(conversation, (0, None))
        self._latest[conversation] = asked.outline.turns, exchange
        if before and before.reply and asked.outline.closing and asked.outline.turns > turns:
            told = asked.outline.closing.removeprefix("Observation:").strip()
            exchange.results = [ToolResult(call.id, call.tool, told) for call in before.reply.calls]

    @property
    def is_seen(self) -> bool:
        return any(exchange.reply or exchange.was_refused for exchange in self.exchanges)

    def steps(self) -> list[list[ToolCall]]:
        """The calls of each reply that has any, in the order of the requests, with their results."""
        steps: list[list[ToolCall]] = []
        waiting: list[list[ToolCall]] = []
        for exchange in self.exchanges:
            # A sub-agent that is run twice may get the very same result, which then does not look new.
            for result in exchange.results or filter(None, [exchange.last_result]):
                if call := _take_waiting(waiting, result):
                    set_result(call, _value_of(result.content), result.failed)
            if (reply := exchange.reply) and (reply.hosted or reply.calls):
                for ran in reply.hosted:  # a hosted call that needed approval was asked for in an earlier reply
                    if ran.id and (asked := _take_waiting(waiting, ToolResult(ran.id, ran.tool, None))):
                        asked.result, asked.failed = ran.result, ran.failed
                        reply = structs.replace(reply, hosted=[other for other in reply.hosted if other is not ran])
                waiting.append(list(map(copy, reply.calls)))
                steps.append([*map(copy, reply.hosted), *waiting[-1]])
        return steps


def _value_of(content: Any) -> Any:
    """Many Python frameworks send `str()` of a tool's dict or list, which checks should read as they read JSON."""
    text = text_of(content) if isinstance(content, list) and len(content) == 1 else content
    if not (isinstance(text, str) and _PYTHON_VALUE.match(text)):
        return content
    try:
        return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return content


def _take_waiting(waiting: list[list[ToolCall]], result: ToolResult) -> ToolCall | None:
    """The call that a result answers. Some servers use an id many times, so the newest step is looked at first."""
    for calls in reversed(waiting):
        for position, call in enumerate(calls):
            if call.id == result.id if call.id and result.id else call.tool == result.tool:
                return calls.pop(position)
    return None


def with_traffic(
    own: Transcript, steps: list[list[ToolCall]], aliases: Mapping[str, str], output_tools: Collection[str]
) -> Transcript:
    """The agent's account of a turn, with each call that it leaves out put in its place."""
    seen = [(number, call) for number, calls in enumerate(steps) for call in calls if call.tool not in output_tools]
    for _, call in seen:
        call.tool = aliases.get(call.tool, call.tool)
    first_steps: dict[int, int] = {}
    """For each of its own messages that has calls, the step of the traffic that it is."""
    told = [(at, call) for at, message in enumerate(own.messages) for call in message.calls]
    for is_same in (_is_same_call, _is_same_tool):
        unmatched = []
        for at, call in told:
            named = structs.replace(call, tool=aliases.get(call.tool, call.tool))
            position = next((n for n, (_, other) in enumerate(seen) if is_same(named, other)), None)
            if position is None:
                unmatched.append((at, call))
            else:
                first_steps.setdefault(at, seen.pop(position)[0])
        told = unmatched
    if not seen:
        return own

    def take(up_to: float) -> list[Message]:
        untold: dict[int, Message] = {}
        while seen and seen[0][0] <= up_to:
            number, call = seen.pop(0)
            untold.setdefault(number, Message("assistant")).calls.append(call)
        return list(untold.values())

    messages = []
    for at, message in enumerate(own.messages):
        if at in first_steps:
            messages += take(first_steps[at] - 1)
            beside = [call for step in take(first_steps[at]) for call in step.calls]
            message = structs.replace(message, calls=[*beside, *message.calls])
        elif at == len(own.messages) - 1 and message.role == "assistant" and not message.calls:
            messages += take(len(steps))
        messages.append(message)
    return structs.replace(own, messages=messages + take(len(steps)))


def _is_same_call(told: ToolCall, seen: ToolCall) -> bool:
    return told.args == seen.args and (told.tool == seen.tool or told.id == seen.id != "")


def _is_same_tool(told: ToolCall, seen: ToolCall) -> bool:
    """An account may have other arguments than the model gave, such as defaults filled in, but not another id."""
    return told.tool == seen.tool and (told.id == seen.id or not (told.id and seen.id))
