"""What an agent did in one trial, in the same form for every framework."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, structs


class ToolCall(Struct, omit_defaults=True):
    """One attempt to call a tool, whether or not it worked."""

    tool: str
    args: dict[str, Any] = {}
    result: Any = None
    failed: bool = False
    """The tool raised, reported an error, or was denied."""
    malformed: str | None = None
    """The arguments as the model wrote them, when they were not a JSON object."""
    id: str = ""


class Message(Struct, omit_defaults=True):
    """An assistant message is one model turn, or step. Its calls have no order among themselves."""

    role: Literal["system", "user", "assistant"]
    text: str = ""
    calls: list[ToolCall] = []
    unread: str = ""
    """The start of a structure in it that was not understood, and so may hold a call."""


class Usage(Struct, omit_defaults=True):
    """Tokens. `input_tokens` includes both kinds of cached token, and `output_tokens` includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


class ModelUse(Struct, omit_defaults=True):
    """What one role spent on one route: in a single call, or summed over many."""

    role: str
    route: str
    """As in the role table, "provider:model"."""
    model: str = ""
    """The model that the provider says answered."""
    calls: int = 0
    """Requests to the model, the reused and the failed ones included."""
    usage: Usage | None = None
    """Of all its calls."""
    cost: float | None = None
    """The US dollars that were paid. None is unknown, which is not free."""
    seconds: float = 0.0
    failovers: int = 0
    """Calls that this route answered because an earlier one could not."""
    reused: int = 0
    """Those of its calls that were answered from kept answers or recordings, and so were not paid for."""
    saved_tokens: int = 0
    saved_cost: float | None = 0.0
    """What the reused calls would have taken live."""
    failed: int = 0
    """Those of its calls that the provider saw and did not answer. They add nothing to `usage` or `cost`."""
    assumed_tokens: int = 0
    assumed_cost: float = 0.0
    """A guess at what was billed for the failed calls that timed out or broke off. Only the budget counts it."""
    vendor: str = ""
    """Whose service an agent's own client called, if its address shows that. A route may name only the protocol."""

    @property
    def answered_calls(self) -> int:
        return self.calls - self.failed

    @property
    def live_calls(self) -> int:
        return self.calls - self.reused

    @property
    def full_cost(self) -> float | None:
        """What all its calls would cost live. Checks and comparisons use this, and bills and budgets use `cost`."""
        return None if self.cost is None or self.saved_cost is None else self.cost + self.saved_cost

    def as_reused(self) -> "ModelUse":
        """The same calls, answered from a store."""
        tokens = self.usage.total if self.usage else 0
        return structs.replace(self, cost=0.0, reused=self.calls, saved_tokens=tokens, saved_cost=self.full_cost)


class Briefing(Struct, omit_defaults=True):
    """What a model was told before a conversation, as its requests show."""

    model: str
    system: str = ""
    tools: list[str] = []
    """The names of those that it was offered."""


class Transcript(Struct, omit_defaults=True):
    """The messages of one trial, without the earlier ones that its case started from."""

    messages: list[Message] = []
    output: Any = None
    """The structured answer as plain JSON values, if the agent gave one."""
    usage: Usage | None = None
    model: str = ""
    """The model that answered, if the agent says."""
    reports_tools: bool = True
    """False for a bare answer, which says nothing about which tools were called."""
    seconds: float = 0.0
    """The agent's own time, without waits for a rate limit. The runner sets it."""
    state: Any = None
    """What the trial's fixture held afterwards. The runner sets it."""
    cost: float | None = None
    """The US dollars that the agent's requests cost, with reused ones at their live price. None is unknown."""
    with_thinking: list[str] = []
    """Each text that the agent returned with inline reasoning in it, as it was returned."""
    briefings: list[Briefing] = []
    """One for each different conversation: the agent's, a sub-agent's, a guardrail's."""

    @property
    def calls(self) -> list[ToolCall]:
        return [call for message in self.messages for call in message.calls]

    @property
    def steps(self) -> list[Message]:
        return [message for message in self.messages if message.role == "assistant"]

    @property
    def unread(self) -> str:
        for message in self.messages:
            if message.unread:
                return message.unread
        return ""

    @property
    def first_input(self) -> str:
        return next((message.text for message in self.messages if message.role == "user"), "")

    @property
    def answer(self) -> str:
        """The last assistant text."""
        for message in reversed(self.messages):
            if message.role == "assistant" and message.text.strip():
                return message.text
        return ""


def join_turns(turns: Sequence[Transcript]) -> Transcript:
    """A conversation as one transcript, which ends as its last turn does."""
    if len(turns) == 1:
        return turns[0]
    if not turns:
        return Transcript()
    usages = [turn.usage for turn in turns if turn.usage is not None]
    briefings = [briefing for turn in turns for briefing in turn.briefings]
    costs = [turn.cost for turn in turns if turn.cost is not None]
    return Transcript(
        messages=[message for turn in turns for message in turn.messages],
        output=turns[-1].output,
        usage=sum(usages, Usage()) if len(usages) == len(turns) else None,
        model=turns[-1].model,
        reports_tools=all(turn.reports_tools for turn in turns),
        seconds=sum(turn.seconds for turn in turns),
        state=turns[-1].state,
        cost=sum(costs) if len(costs) == len(turns) else None,
        with_thinking=[text for turn in turns for text in turn.with_thinking],
        briefings=[each for n, each in enumerate(briefings) if each not in briefings[:n]],
    )
