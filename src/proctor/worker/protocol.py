"""The messages between a run and its workers, one line of JSON each.

The change, the base commit and Ray all use these. A worker is told its `Setup` first. It then does jobs side by side,
and ends each with `JobDone` or `JobFailed`.
"""

import asyncio
from collections.abc import Callable
from enum import Enum
from typing import Any

import msgspec
from msgspec import Raw, Struct

from proctor.errors import Problem, RunStopped
from proctor.models.answers.playback import Playback, TapeAccount
from proctor.models.settings import Budget
from proctor.models.shared_budget import Permits, PlaceGiven, PlaceReturned, PlaceWanted, Spending
from proctor.project.config import Config
from proctor.results.findings import Finding
from proctor.results.trial import Trial
from proctor.transcripts.transcript import ModelUse

PULSE_SECONDS = 0.25
_MOST_IN_A_WRITE = 16
"""With no limit, the two sides would take turns: one waits while the other works through all the trials in flight."""


class Stage(Enum):
    """Whose code a trial is running, which decides who is to blame if it breaks. The values are for messages."""

    FIXTURE = "the fixture"
    AGENT = "the agent"
    SIMULATED_USER = "the simulated user"
    CHECK = "a check"
    CLEAN_UP = "the clean-up"


class TrialCutShort(RunStopped):
    """The run was stopped in the middle of a trial, which had spent `uses`."""

    def __init__(self, message: str, uses: list[ModelUse]) -> None:
        super().__init__(message)
        self.uses = uses


class _Tagged(Struct, tag=True, omit_defaults=True):
    pass


class Setup(_Tagged, kw_only=True):
    folder: str
    """The project's root."""
    config: Config | None = None
    """Takes the place of the folder's proctor.toml."""
    prompts: dict[str, str] = {}
    """By agent, the texts that take the place of prompt files."""
    budget: Budget = Budget()
    """The run's. If it caps anything, every model call must be asked for."""
    python_path: list[str] = []
    copy_of: tuple[str, str] | None = None
    """For a checkout: the root of the working tree, whose code it must not run, and its own root."""
    is_base: bool = False
    """The checkout is the base commit, so an agent that is not its own code must not run."""
    log_level: int = 0
    placeholder_keys: dict[str, list[str]] = {}
    """By agent, the variables that get a placeholder if they are empty."""


class Job(_Tagged, kw_only=True):
    id: int = 0


class Describe(Job):
    """Load the suites. The result is a `Catalog`."""


class ReadSuites(Job):
    """Load the suites for later jobs."""


class Lint(Job):
    """The result is a `Linted`."""

    advice: bool = False


class Linted(Struct):
    problems: list[Problem]
    sources: list[str]
    """The project's files that have been imported."""


class CheckContract(Job):
    """Hold the workflows against the lanes. The result is a `Contract`."""


class Contract(Struct):
    breaches: list[Problem]
    notes: list[Finding]


class Locate(Job):
    """The result is the file and line of each case, by key."""

    keys: list[str]


class LoadAgent(Job):
    agent: str


class ListTools(Job):
    """The result is a `ToolNames`."""

    agent: str


class ToolNames(Struct):
    names: list[str] | None
    """None if they are unknown."""
    parameters: dict[str, list[str]] = {}
    """The names of each tool's arguments, where those are known."""
    elsewhere: list[str] = []
    """The handoffs, and the tools that the model's provider runs."""
    answers: dict[str, str] = {}
    """The output functions, each with its `AgentTool.answers`."""


class MakeTrial(Job):
    """The result is a `TrialResult`."""

    key: str
    number: int
    agent: str
    hash: str = ""
    """If given, the worker's copy of the case must have it."""
    fresh: bool = False
    """No cached verdict of the judge may be used."""
    alone: bool = False
    """The worker has no other job meanwhile, so whatever its threads do belongs to this trial."""
    stubs: dict[str, Any] | None = None
    """The tools to stub, under today's names. Where the case stubs one itself, its own result holds."""
    unredacted: bool = False
    """Also send the trial as the checks saw it, for another worker to score."""
    playback: Playback | None = None
    notes_requests: bool = False
    """The trial is to say what its model was told, if it may have to be compared with another."""


class Rescore(Job):
    """Score a trial that was made elsewhere with this worker's version of a case. The result is a `TrialResult`."""

    key: str
    trial: Trial
    same_judge: bool = False
    """The trial's own verdicts of the judge hold."""
    fresh: bool = False
    playback: Playback | None = None


class AuditCase(Job):
    """The result is a `CaseFindings`. Its types are in audit/exchange.py, which other commands need not load."""

    key: str
    material: Raw
    """A `Material`."""
    without_code: bool = False
    """Run neither the case's fixture nor its functions, since they have cost a worker."""


class Interference(Enum):
    """Why a trial must be made again with a worker to itself."""

    UNKNOWN_THREAD = "a thread that may be any trial's called a tool or a model"
    SLOWED = "other trials slowed it down"


class TrialResult(Struct, omit_defaults=True):
    trial: Raw
    """A `Trial` with no secret in it."""
    unredacted: Trial | None = None
    interference: Interference | None = None
    left_running: bool = False
    """Code that missed its deadline may still be running, so the worker must be replaced."""
    account: TapeAccount | None = None
    """Set if the job had a playback."""


class Leave(_Tagged):
    pass


class JobDone(_Tagged):
    id: int
    result: Raw


class JobFailed(_Tagged):
    id: int
    stop: str = ""
    problems: list[Problem] = []
    """Given for a `SetupError`."""
    uses: list[ModelUse] = []


class StageBegun(_Tagged):
    """Sent only while a worker has one job, which is when the run can blame that job for a hang or a death."""

    id: int
    stage: Stage
    seconds: float


class Pulse(_Tagged):
    """The worker's event loop is running."""

    is_busy: bool = False
    """Its trials keep a processor busy."""
    computes: bool = False
    """They do so enough to repay the start of another worker."""


class Secrets(_Tagged):
    """For the other side to redact as well. Only a worker sees those that the project's code loads."""

    found: list[tuple[str, str]]
    """Each with the name of its variable first."""


class Logged(_Tagged):
    logger: str
    level: int
    text: str


ToWorker = (
    Setup | Describe | ReadSuites | Lint | CheckContract | Locate | LoadAgent | ListTools | MakeTrial | Rescore
    | Leave | AuditCase | Permits | PlaceGiven | Secrets
)  # fmt: skip
ToRun = JobDone | JobFailed | StageBegun | Pulse | Logged | Spending | PlaceWanted | PlaceReturned | Secrets

encode = msgspec.json.Encoder().encode


class Sender:
    """Writes messages as lines. A few of one turn of the event loop go in one write."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._lines: list[bytes] = []
        self.loop = asyncio.get_running_loop()

    def send(self, message: ToRun | ToWorker | Job) -> None:
        if not self._lines:
            self.loop.call_soon(self.flush)
        self._lines.append(encode(message))
        if len(self._lines) >= _MOST_IN_A_WRITE:
            self.flush()

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            self._write(b"\n".join([*lines, b""]))


class Lines:
    """Cuts a stream of bytes into its whole lines."""

    def __init__(self) -> None:
        self._started: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = b"".join([*self._started, whole[0]])
            self._started = []
        self._started.append(rest)
        return whole
