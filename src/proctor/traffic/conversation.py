"""The calls and results that one turn's requests show, and joining them to the agent's own account of the turn."""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass

import msgspec
from msgspec import structs

from proctor.models.chat import QUEUED, Reply
from proctor.models.exchange import Answer
from proctor.models.formats import Asked
from proctor.transcripts.calls import (
    NOT_SHOWN,
    OpenCalls,
    ToolResult,
    is_same_call,
    is_same_tool,
    pair_off,
    python_value,
    set_result,
)
from proctor.transcripts.transcript import Briefing, Message, ToolCall, Transcript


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

    @property
    def has_background_replies(self) -> bool:
        """The agent fetches such a reply later, by a request that is not read."""
        return any(exchange.reply and exchange.reply.raw_stop == QUEUED for exchange in self.exchanges)

    @property
    def unread(self) -> str:
        return next((each.reply.unread for each in self.exchanges if each.reply and each.reply.unread), "")

    def steps(self) -> list[list[ToolCall]]:
        """The calls of each reply that has any, in the order of the requests, with their results."""
        steps: list[list[ToolCall]] = []
        waiting = OpenCalls()
        for exchange in self.exchanges:
            # A sub-agent that is run twice may get the very same result, which then does not look new.
            for result in exchange.results or filter(None, [exchange.last_result]):
                if call := waiting.take(result.id, result.tool):
                    set_result(call, python_value(result.content), result.failed)
            if (reply := exchange.reply) and (reply.hosted or reply.calls):
                hosted = [copy(ran) for ran in reply.hosted if not waiting.end_with(ran)]
                calls = list(map(copy, reply.calls))
                for call in calls:
                    waiting.add(call, len(steps))
                steps.append(hosted + calls)
        return steps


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
    named = [structs.replace(call, tool=aliases.get(call.tool, call.tool)) for _, call in told]
    pairs = pair_off(named, [call for _, call in seen], (is_same_call, is_same_tool))
    for position, other in pairs.items():
        first_steps.setdefault(told[position][0], seen[other][0])
        if (call := told[position][1]).malformed == NOT_SHOWN:
            call.args, call.malformed = seen[other][1].args, seen[other][1].malformed
    paired = set(pairs.values())
    seen = [entry for position, entry in enumerate(seen) if position not in paired]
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
