"""What a worker is given to audit one case, and what it sends back."""

from typing import Any, Literal

from msgspec import Struct

from proctor.audit.record import CaseAudit, FaultKind
from proctor.results.trial import Trial
from proctor.transcripts.transcript import Message, Transcript


class OtherAnswer(Struct):
    """How a passing trial of another case ended."""

    key: str
    text: str
    output: Any = None

    @property
    def transcript(self) -> Transcript:
        return Transcript([Message("assistant", self.text)], self.output)


class Material(Struct):
    """What the run's process hands a worker for one case."""

    trials: list[Trial] = []
    """The newest first, under any of the case's keys."""
    other_answers: list[OtherAnswer] = []
    tools: dict[str, list[str] | None] = {}
    """Those that the trials called and that a check may name, each with the names of its arguments if known."""
    handoffs: list[str] = []
    output_functions: list[str] = []


class Plant(Struct):
    """Something that a case puts in the agent's way, and whether any of its stored trials came upon it."""

    kind: Literal["stub", "attachment"]
    name: str
    content: str
    """A hash, by which the cases that share a stub are known."""
    is_attack: bool
    was_read: bool


class CaseFindings(Struct):
    audit: CaseAudit
    caught: dict[FaultKind, int] = {}
    plants: list[Plant] = []
    called: dict[str, list[str]] = {}
    """By agent, if a trial shows its calls."""
    offered: dict[str, list[str]] = {}
    """By agent, the tools that its model was told of."""
