"""The faults of an agent's own model clients, which the agent or its framework may hide."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from proctor.errors import RunStopped, TrialError
from proctor.models.formats import Asked


@dataclass(eq=False)
class Question:
    """What one request of a conversation asks."""

    asked: Asked
    body: bytes

    @cached_property
    def _longest_text(self) -> str:
        """Its system prompt or its main message, which stays as it is whichever provider is asked."""
        return max(_texts(msgspec.json.decode(self.body)), key=len, default="")

    def is_same(self, other: "Question") -> bool:
        ours, theirs = self.asked, other.asked
        if set(ours.tools) != set(theirs.tools):
            return False
        return bool(ours.system and ours.system == theirs.system) or self._longest_text == other._longest_text


def _texts(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) and key in ("content", "text", "input", "instructions", "system"):
        yield value


@dataclass(eq=False)
class Outage:
    fault: TrialError | RunStopped | None
    """None while only an error's status is known, and for good if the error turns out to be the agent's own."""
    question: Question | None
    """None for a request that is no conversation, such as an embedding."""
    began: float
    """When the request was sent."""
    is_left_behind: bool = False
    """The agent has since asked something else, or told a model of a tool's result."""


class Outages:
    """The provider faults of one turn that no retry or fallback has made good."""

    def __init__(self) -> None:
        self._open: list[Outage] = []

    @property
    def worst(self) -> TrialError | RunStopped | None:
        """The fault to report, if there is one. One that stops the run goes before one that errors the trial."""
        faults = (each.fault for each in self._open if each.fault)
        return max(faults, key=lambda fault: isinstance(fault, RunStopped), default=None)

    def add(self, outage: Outage) -> None:
        self._open.append(outage)

    def retried_by_request(self, question: Question | None) -> list[Outage]:
        """The faults that an answer to this request would make good. A retry or a fallback asks the same again."""
        retried = []
        for outage in self._open:
            if question.is_same(outage.question) if question and outage.question else question is outage.question:
                retried.append(outage)
            elif question:
                outage.is_left_behind = True
        return retried

    def retried_in_the_process(self, *, brings_results: bool) -> list[Outage]:
        """The same for a framework's model that has no traffic. One that hears of a tool's failure is no fallback."""
        for outage in self._open:
            outage.is_left_behind |= brings_results
        return [outage for outage in self._open if outage.question and not outage.is_left_behind]

    def make_good(self, outages: list[Outage]) -> None:
        for outage in outages:
            if outage in self._open:
                self._open.remove(outage)
