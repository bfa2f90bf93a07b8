"""Follows one turn as it happens, so that a crash loses nothing and a sub-agent hides nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, structs

from proctor.agents.context import Context
from proctor.traffic.outages import Outage
from proctor.transcripts.answers import plain
from proctor.transcripts.calls import set_result
from proctor.transcripts.transcript import Message, ToolCall, Transcript, Usage

if TYPE_CHECKING:
    from proctor.agents.frameworks.role import Role

NOT_APPROVED = "The user did not approve this."


class Recorder:
    def __init__(self, context: Context, aliases: Mapping[str, str]) -> None:
        self.context = context
        self.aliases = aliases
        self.transcript = Transcript()
        self.stubs = context.case.stubs or {}
        self.in_charge = False
        """Proctor runs the framework itself, and so answers its requests for approval."""
        self.role: Role | None = None
        """Its model takes the place of those that a framework calls."""
        self.notes: dict[str, Any] = {}
        """For a framework's hooks."""
        self.unanswered: list[ToolCall] = []
        self.agents_at_work: list[None] = []
        """An entry for each framework's agent that is running, on whichever thread."""
        self.tools_at_work: dict[object, ToolCall] = {}
        """The calls that LangChain's tools are running, by the id of the run."""

    def step(self, text: str, calls: Iterable[ToolCall] = (), *, shown: bool = True) -> Message:
        """One model turn. Of a sub-agent's, whose words no user sees, only the calls are kept."""
        message = Message("assistant", text if shown else "", list(calls))
        for call in message.calls:
            call.tool, call.failed = self.aliases.get(call.tool, call.tool), True  # until it has a result
        self.unanswered[:0] = message.calls
        if shown or message.calls:
            self.transcript.messages.append(message)
            self.context.partial = self.context.partial or self.transcript
        return message

    def waiting(self, call_id: str | None) -> ToolCall | None:
        """The call that a result with this id would answer. Scripted models use one id many times."""
        return next((call for call in self.unanswered if call.id == call_id), None)

    def result(self, call: ToolCall | None, content: Any, *, failed: bool = False) -> None:
        if call is not None:
            self.unanswered = [other for other in self.unanswered if other is not call]
            set_result(call, plain(content), failed or None)

    def retried_by(self, *, brings_results: bool) -> list[Outage]:
        """The outages that a framework's model makes good if it now answers. A fallback may have no traffic."""
        traffic = self.context.traffic
        return (
            traffic.turn.outages.retried_in_the_process(brings_results=brings_results) if traffic.asked_a_model else []
        )

    def make_good(self, outages: list[Outage]) -> None:
        if outages:
            self.context.traffic.turn.outages.make_good([one for one in outages if not one.is_left_behind])

    def spend(self, usage: Usage, model: str | None = None) -> None:
        if usage.total:
            self.transcript.usage = (self.transcript.usage or Usage()) + usage
        self.transcript.model = self.transcript.model or model or ""

    def end(self, output: Any) -> Transcript:
        """Add the run's final value, which a tool or a validator may have made in place of the model."""
        if not isinstance(output, str):
            self.transcript.output = plain(output)
        elif output != self.transcript.answer:
            last = self.transcript.messages[-1:]
            if last and not last[0].calls:
                last[0].text = output
            else:
                self.step(output)
        return self.transcript

    def added_to(self, own: Transcript) -> Transcript:
        """A function's own account, with the calls of any framework's sub-agent that it leaves out."""
        if not (seen := self.transcript.calls):
            return own
        told = Counter(self.aliases.get(call.tool, call.tool) for call in own.calls)
        untold = []
        for call in seen:
            told[call.tool] -= 1
            if told[call.tool] < 0:
                untold.append(call)
        at = max((at for at, message in enumerate(own.messages) if message.role == "assistant"), default=0)
        step = [Message("assistant", calls=untold)] if untold else []
        return structs.replace(own, messages=[*own.messages[:at], *step, *own.messages[at:]])

    def next_answer(self) -> Any:
        """The case's next answer to an interrupt, or UNSET when it has no more."""
        answers = self.context.memory.setdefault("proctor.approvals", list(self.context.case.approvals or ()))
        return deepcopy(answers.pop(0)) if answers else UNSET


def refusal_in(answer: Any) -> str | None:
    """None if an answer approves a call, and otherwise what the model is told."""
    if isinstance(answer, str):
        return None if answer.casefold() in ("yes", "approve") else answer
    return None if answer is True else NOT_APPROVED
