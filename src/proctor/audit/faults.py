"""Planting faults in a passing trial: what an agent that had got worse might have done instead."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec import structs

from proctor.audit.exchange import Material, OtherAnswer
from proctor.audit.record import Fault
from proctor.audit.tools import is_write
from proctor.checks.text import answer_text
from proctor.results.trial import Trial
from proctor.text.folding import fold
from proctor.text.wording import quote
from proctor.transcripts.transcript import Message, ToolCall, Transcript

MOST_CALLS_OF_A_TOOL = 5
"""Faults are planted in this many of a trial's calls to one tool."""
_MOST_VALUES = 12
"""Of the texts and numbers inside one argument."""
_OTHER_TEXT = "something else"

Turns = list[Transcript]


class Version(NamedTuple):
    """One way to commit a fault."""

    fault: Fault
    turns: Turns
    with_unknown_result: Turns | None = None
    """The same, but the changed call has no result, since nobody knows what its tool would have returned."""


class Planted(NamedTuple):
    trial: Trial
    versions: list[Version]
    call: ToolCall | None = None
    """The call as the agent made it."""


class _Place(NamedTuple):
    turn: int
    message: int
    call: int


def _with_calls(turns: Turns, place: _Place, calls: list[ToolCall]) -> Turns:
    """A copy in which these calls take the place of one. A step that is left with nothing goes too."""
    messages = list(turns[place.turn].messages)
    step = messages[place.message]
    step = structs.replace(step, calls=[*step.calls[: place.call], *calls, *step.calls[place.call + 1 :]])
    messages[place.message : place.message + 1] = [step] if step.calls or step.text else []
    return [structs.replace(turn, messages=messages) if at == place.turn else turn for at, turn in enumerate(turns)]


def _calls_that_worked(turns: Turns) -> Iterator[tuple[_Place, ToolCall]]:
    for turn_number, turn in enumerate(turns):
        for message_number, message in enumerate(turn.messages if turn.reports_tools else ()):
            for number, call in enumerate(message.calls):
                if not call.failed and call.malformed is None:
                    yield _Place(turn_number, message_number, number), call


def _wrong_values(value: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The value with one of its parts changed, then that part as it was and as it is. An id stays an id."""
    if isinstance(value, dict):
        for key, item in value.items():
            for changed, old, new in _wrong_values(item):
                yield {**value, key: changed}, old, new
    elif isinstance(value, list):
        for at, item in enumerate(value):
            for changed, old, new in _wrong_values(item):
                yield [*value[:at], changed, *value[at + 1 :]], old, new
    elif isinstance(value, bool):
        yield not value, value, not value
    elif isinstance(value, int | float):
        number = value + 1 if value + 1 != value else value / 2
        yield number, value, number
    elif isinstance(value, str):
        digit = re.fullmatch(r"(\S*)([0-9])([^\s0-9]*)", value)
        text = f"{digit[1]}{(int(digit[2]) + 1) % 10}{digit[3]}" if digit else _OTHER_TEXT
        if text != value:
            yield text, value, text


def _changed_arguments(trial: Trial, place: _Place, call: ToolCall, name: str, is_stubbed: bool) -> Iterator[Version]:
    for value, old, new in islice(_wrong_values(call.args[name]), _MOST_VALUES):
        changed = structs.replace(call, args={**call.args, name: value})
        fault = Fault("argument-changed", call.tool, name, f"{quote(old)} to {quote(new)}")
        blank = None if is_stubbed else _with_calls(trial.turns, place, [structs.replace(changed, result=None)])
        yield Version(fault, _with_calls(trial.turns, place, [changed]), blank)


def faults_in_calls(trials: list[Trial], stubbed: Collection[str], material: Material) -> list[Planted]:
    """Each fault once, in the first of the trials that has its call."""
    planted: dict[tuple[str, str, int, str], Planted] = {}
    for trial in trials:
        # An output function's result is the answer, so its call cannot change while the answer stays.
        calls = [made for made in _calls_that_worked(trial.turns) if made[1].tool not in material.output_functions]
        seen = Counter[str]()
        for place, call in calls:
            tool = call.tool
            seen[tool] += 1
            number = seen[tool]
            # Where the agent made the very same call twice, either can go.
            if number > MOST_CALLS_OF_A_TOOL or sum((one.tool, one.args) == (tool, call.args) for _, one in calls) > 1:
                continue
            if (key := ("drop", tool, number, "")) not in planted:
                fault = Fault("call-dropped", tool, detail=quote(call.args) if call.args else "")
                planted[key] = Planted(trial, [Version(fault, _with_calls(trial.turns, place, []))], call)
            for name in call.args:
                if (key := ("change", tool, number, name)) not in planted and (
                    versions := list(_changed_arguments(trial, place, call, name, tool in stubbed))
                ):
                    planted[key] = Planted(trial, versions, call)
        for place, call in calls:
            if is_write(call.tool) and call.tool not in material.handoffs:
                key = ("repeat", call.tool, 0, "")
                # In the trial that calls it most, so that no passing trial calls it as often as the faulty one.
                if key not in planted or times_called(planted[key].trial, call.tool) < times_called(trial, call.tool):
                    turns = _with_calls(trial.turns, place, [call, call])
                    planted[key] = Planted(trial, [Version(Fault("write-repeated", call.tool), turns)], call)
    return list(planted.values())


def times_called(trial: Trial, tool: str) -> int:
    return sum(call.tool == tool for turn in trial.turns for call in turn.calls)


def _with_answer(turns: Turns, other: OtherAnswer) -> Turns:
    last = turns[-1]
    messages = list(last.messages)
    spoken = [at for at, message in enumerate(messages) if message.role == "assistant" and message.text.strip()]
    if spoken:
        messages[spoken[-1]] = structs.replace(messages[spoken[-1]], text=other.text)
    elif other.text:
        messages.append(Message("assistant", other.text))
    return [*turns[:-1], structs.replace(last, messages=messages, output=other.output)]


def swapped_answer(trials: list[Trial], others: dict[str, OtherAnswer]) -> Planted | None:
    """The first trial with each of the other cases' answers, which are given by name, in place of its own."""
    own = {fold(answer_text(trial.turns[-1])) for trial in trials}
    versions = []
    for name, other in others.items():
        if (text := fold(answer_text(other.transcript))) and text not in own:
            own.add(text)
            fault = Fault("answer-swapped", other_case=name)
            versions.append(Version(fault, _with_answer(trials[0].turns, other)))
    return Planted(trials[0], versions) if versions else None
