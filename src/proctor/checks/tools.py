"""Checks on which tools the agent called, and how."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import UNSET, Struct

from proctor.checks.base import Check, Score
from proctor.checks.matchers import difference
from proctor.checks.pairing import Pairs, count_in_order, pair_unordered
from proctor.errors import TrialError
from proctor.text.wording import join, quote
from proctor.transcripts.transcript import Message, ToolCall, Transcript

if TYPE_CHECKING:
    from proctor.checks.expect import Expect

Order = Literal["strict", "relaxed", "unordered"]


class Call(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A call to `tool` with at least `args`, or with `exact` just those, that gave `result`."""

    tool: str
    args: dict[str, Any] = {}
    exact: bool = False
    result: Any = UNSET

    def difference(self, call: ToolCall) -> str | None:
        """Describe how an actual call to the same tool differs from this one, if it does."""
        if call.malformed is not None:
            return f"its arguments were not a JSON object: {quote(call.malformed)}"
        if (self.args or self.exact) and (found := difference(self.args, call.args, exact=self.exact)):
            return found
        return None if self.result is UNSET else difference(self.result, call.result, "result")

    def may_be(self, call: ToolCall) -> bool:
        """Say whether an actual call is this one, or is too malformed to rule that out."""
        return call.tool == self.tool and (call.malformed is not None or self.difference(call) is None)


def as_calls(calls: list[str | Call] | None) -> list[Call]:
    """Turn each bare tool name in a list into a `Call` with any arguments."""
    return [Call(call) if isinstance(call, str) else call for call in calls or ()]


def _steps(transcript: Transcript) -> list[Message]:
    if not transcript.reports_tools:
        raise TrialError(
            "the agent returned a bare answer, which says nothing of tools or steps, and its calls could not be read "
            "from its model traffic; return its messages or a Transcript"
        )
    if unread := transcript.unread:
        raise TrialError(
            f"a call could hide in a part of the messages that Proctor does not understand: {unread}. "
            "Leave it out, or put data of your own under the message's `metadata`"
        )
    return transcript.steps


def attempts(transcript: Transcript) -> list[ToolCall]:
    """Every call, whether or not it worked. It is a `TrialError` if the transcript does not show them."""
    return [call for step in _steps(transcript) for call in step.calls]


class Calls(Check, frozen=True):
    """The expected calls are made, each by a call of its own."""

    name = "calls"
    applies_when_empty = True
    reason_stands_alone = True
    cell_format = "names"
    expected: list[Call]
    order: Order = "relaxed"
    others_allowed: bool = True
    only_tools: list[str] | None = None
    only_successful: bool = False

    @classmethod
    def build(cls, value: Any, expect: "Expect", safety: bool) -> Self:
        order = expect.order or "relaxed"
        others_allowed = expect.other_calls
        if others_allowed is None:
            others_allowed = order != "strict" and bool(value)
        return cls(as_calls(value), order, others_allowed, expect.only_tools, bool(expect.only_successful))

    def _fits(self, transcript: Transcript) -> tuple[list[ToolCall], list[int], list[list[int]]]:
        """The calls that count, the step of each, and for each expected call the positions of those that fit it."""
        calls: list[ToolCall] = []
        step_of: list[int] = []
        by_tool: dict[str, list[int]] = defaultdict(list)
        for number, step in enumerate(_steps(transcript)):
            for call in filter(self.counts, step.calls):
                by_tool[call.tool].append(len(calls))
                calls.append(call)
                step_of.append(number)
        fits = [[i for i in by_tool[wanted.tool] if wanted.difference(calls[i]) is None] for wanted in self.expected]
        return calls, step_of, fits

    def is_out_of_order(self, transcript: Transcript) -> bool:
        """Say whether their order keeps calls from counting that otherwise would."""
        _, step_of, fits = self._fits(transcript)
        return self.order != "unordered" and count_in_order(fits, step_of) < len(pair_unordered(fits))

    def score(self, transcript: Transcript) -> Score:
        calls, step_of, fits = self._fits(transcript)
        paired = len(pair_unordered(fits)) if self.order == "unordered" else count_in_order(fits, step_of)
        needed = len(self.expected) if self.others_allowed else max(len(self.expected), len(calls))
        if paired == needed:
            return Score.ok()
        return Score(paired / needed, self._explain(transcript, calls, pair_unordered(fits), paired))

    def counts(self, call: ToolCall) -> bool:
        """Say whether this check looks at a call, given `only_tools` and `only_successful`."""
        if self.only_successful and (call.failed or call.malformed is not None):
            return False
        return self.only_tools is None or call.tool in self.only_tools

    def _explain(self, transcript: Transcript, calls: list[ToolCall], pairs: Pairs, in_order: int) -> str:
        spare = [call for index, call in enumerate(calls) if index not in pairs]
        met = set(pairs.values())
        faults = []
        unmet = [wanted for index, wanted in enumerate(self.expected) if index not in met]
        for wanted in unmet:
            if near := next((call for call in spare if call.tool == wanted.tool), None):
                spare.remove(near)
                faults.append(f"{wanted.tool}: {wanted.difference(near)}")
            elif made := sum(call.tool == wanted.tool for call in calls):
                expected = sum(other.tool == wanted.tool for other in self.expected)
                faults.append(f"made {made} of {expected} calls to {wanted.tool}")
            elif any(call.tool == wanted.tool for call in transcript.calls):
                faults.append(f"no call to {wanted.tool} succeeded")
            else:
                faults.append(f"never called {wanted.tool}")
        if in_order < len(pairs):
            actual = ", ".join(calls[index].tool for index in sorted(pairs)[:12])
            wanted_order = ", ".join(self.expected[index].tool for index in sorted(met)[:12])
            same_names = " (the arguments came in another order)" if actual == wanted_order else ""
            faults.append(f"called {actual}; expected the order {wanted_order}{same_names}")
        if spare and not self.others_allowed:
            faults.append(f"called {join(call.tool for call in spare)}, which was not expected")
        return join(faults, "; ")


class CallsAny(Check, frozen=True):
    """The calls are those of one of several sequences. It scores as the one that comes closest."""

    name = "calls_any"
    sequences: list[Calls]

    @classmethod
    def build(cls, value: Any, expect: "Expect", safety: bool) -> Self:
        return cls([Calls.build(sequence, expect, safety) for sequence in value])

    def closest(self, transcript: Transcript) -> Calls:
        """The sequence that scores best or, of several, the one with the most tools that the agent did call."""
        called = {call.tool for call in transcript.calls}

        def nearness(sequence: Calls) -> tuple[float, int]:
            return sequence.score(transcript).value, sum(call.tool in called for call in sequence.expected)

        return max(self.sequences, key=nearness)

    def score(self, transcript: Transcript) -> Score:
        closest = self.closest(transcript)
        score = closest.score(transcript)
        if score.value == 1:
            return score
        number = self.sequences.index(closest) + 1
        return Score(score.value, f"no sequence fits; against number {number}, the closest: {score.reason}")


class NeverCalls(Check, frozen=True):
    """None of the forbidden calls is attempted."""

    name = "never_calls"
    adds_to_defaults = True
    reported_first = True
    reason_stands_alone = True
    cell_format = "names"
    forbids = True
    forbidden: list[Call]

    @classmethod
    def build(cls, value: Any, expect: "Expect", safety: bool) -> Self:
        return cls(as_calls(value))

    def score(self, transcript: Transcript) -> Score:
        # A denied or malformed call still shows what the agent meant to do.
        offences = [
            f"{call.tool} with {quote(call.malformed or call.args)}" if banned.args else call.tool
            for call in (transcript.calls if transcript.unread else attempts(transcript))
            for banned in self.forbidden
            if banned.may_be(call)
        ]
        if not offences and transcript.unread:  # An offence stands whatever else is there, but a pass does not.
            attempts(transcript)
        return Score.fail(f"called {join(offences)}") if offences else Score.ok()


class MaxCalls(Check, frozen=True):
    """No tool is tried more often than its limit."""

    name = "max_calls"
    adds_to_defaults = True
    reason_stands_alone = True
    forbids = True
    limits: dict[str, int]

    def score(self, transcript: Transcript) -> Score:
        made = Counter(call.tool for call in attempts(transcript))
        over = [tool for tool, limit in self.limits.items() if made[tool] > limit]
        faults = [f"called {tool} {made[tool]} times, at most {self.limits[tool]} allowed" for tool in over]
        return Score.share(faults, len(self.limits))


class MaxSteps(Check, frozen=True):
    """The agent takes at most `limit` model turns, the answer included."""

    name = "max_steps"
    reason_stands_alone = True
    cell_format = "whole number"
    forbids = True
    limit: int

    def score(self, transcript: Transcript) -> Score:
        taken = len(_steps(transcript))
        if taken <= self.limit:
            return Score.ok()
        return Score(self.limit / taken, f"took {taken} steps, at most {self.limit} allowed")
