"""The record of one trial: its outcome, its checks and its transcript."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from proctor.models.answers.kept import Moment
from proctor.models.answers.playback import Place
from proctor.stats.protocol import Observation
from proctor.text.wording import as_text
from proctor.transcripts.transcript import ModelUse, ToolCall, Transcript, join_turns

TrialStatus = Literal["passed", "failed", "errored"]


class CheckResult(Struct, omit_defaults=True):
    check: str
    score: float | None
    """None when the check broke."""
    threshold: float | None = 1.0
    """None for a soft check."""
    reason: str = ""
    turn: int | None = None
    """Counted from 1, for a check on one turn of a conversation."""

    @property
    def failed(self) -> bool:
        # The slack lets 1 - 0.2 meet a threshold of 0.8.
        return self.score is not None and self.threshold is not None and self.score < self.threshold - 1e-9


class Outcome(Struct, omit_defaults=True):
    """How a trial ended: the little that stays in memory while its transcript goes to the store."""

    status: TrialStatus
    score: float | None
    soft: float | None = None
    """The mean of the soft checks, if the hard ones passed and there are any."""
    unjudged: float | None = None
    """The same without the judge, in a trial that the judge scored."""
    reason: str = ""
    crashed: bool = False
    """The agent raised or missed its deadline."""
    seconds: float = 0.0
    model: str = ""
    label: str | None = None
    """The label that the agent gave, if the case expects one."""
    uses: tuple[ModelUse, ...] = ()
    steps: int = 0
    """The model turns in its transcript, or 0 for a bare answer, which does not show them."""
    failed_checks: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Those that were called."""
    failed_tools: tuple[str, ...] = ()
    """Those of them that raised or reported an error."""
    check_broke: bool = False
    """It errored since a check in code could not score this very answer, which no other trial makes good."""
    fails_base_checks_only: bool = False
    """It passes the case as it is now, and failed for the base commit's version of it."""
    doubt: str = ""
    """Why this failure of the base commit may be due to its checkout. It reads on from "the base commit"."""
    on_base_checks: "Outcome | None" = None
    """How the base commit's version of the case scores the same transcript, where that may differ."""

    @property
    def as_the_base_checks_it(self) -> "Outcome":
        return self.on_base_checks or self

    @property
    def observation(self) -> Observation | None:
        return None if self.status == "errored" else Observation(self.status == "passed", self.soft)


class Told(Struct, frozen=True, array_like=True):
    """A part of a request, such as its system prompt or the definition of one tool."""

    where: Place
    name: str
    text: str
    """Data is written as JSON."""


class SeenRequest(Struct, omit_defaults=True):
    """One of the agent's requests to a model."""

    at: Moment
    """By this, the time of day in a prompt is known for what it is."""
    told: list[Told] = []
    """The parts that no earlier request of the trial had."""
    reply: str = ""
    calls: list[ToolCall] = []
    """Those in the reply, each with its result as the model was then given it."""


class Trial(Struct, omit_defaults=True):
    """One run of one case."""

    key: str
    number: int
    """Counted from 1."""
    outcome: Outcome
    checks: list[CheckResult] = []
    turns: list[Transcript] = []
    fault: str = ""
    """Why the agent did not finish, with the traceback if it raised."""
    values: dict[str, Any] = {}
    """What the case's placeholders stood for."""
    asked: str = ""
    """A hash of what the agent was given, so that its answer is never scored as one to something else."""
    control: bool = False
    """Made by the base commit."""
    requests: list[SeenRequest] = []
    """Noted in a gate, for the trials that it may have to compare."""
    is_kept: bool = False
    """It was put together from main's kept answers, and has no more than they show."""

    @property
    def transcript(self) -> Transcript:
        return join_turns(self.turns)

    def steps(self) -> Iterator[tuple[str, str]]:
        """Yield all that happened, in order, each thing as a label and a text."""
        for turn in self.turns:
            for message in turn.messages:
                if message.text:
                    yield message.role, message.text
                for call in message.calls:
                    yield "call", f"{call.tool} {as_text(call.args) if call.malformed is None else call.malformed}"
                    if call.failed or call.result is not None:
                        yield "failed" if call.failed else "result", as_text(call.result)
            for label, value in (("output", turn.output), ("state", turn.state)):
                if value is not None:
                    yield label, as_text(value)
