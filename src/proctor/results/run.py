"""The versioned record of a run. Every report is made from it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from proctor.results.causes import Cause
from proctor.results.contrast import Contrast
from proctor.results.findings import Finding
from proctor.results.spending import CaseSpending, SuiteSpending, TrialUse
from proctor.stats.corrected import CorrectedScore
from proctor.stats.exact import fisher_lower_tail
from proctor.stats.summary import Summary
from proctor.transcripts.transcript import ModelUse

FORMAT = 1

Command = Literal["run", "gate", "rescore", "sweep"]
Verdict = Literal["pass", "warn", "not-needed", "fail", "error"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "warn": 0, "not-needed": 0, "fail": 1, "error": 3}

CaseStatus = Literal[
    "passed", "flaky", "fixed", "known-failure", "accepted",
    "drifted", "undecided", "base-moved", "errored", "failed", "regressed",
]  # fmt: skip


class Tally(Struct):
    """Hard-check passes out of scored trials."""

    passes: int
    runs: int

    def __str__(self) -> str:
        return f"{self.passes}/{self.runs}"

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.passes + other.passes, self.runs + other.runs)

    @property
    def failures(self) -> int:
        return self.runs - self.passes

    @property
    def mostly_fails(self) -> bool:
        return self.runs > 0 and 2 * self.passes <= self.runs

    def is_under(self, other: "Tally") -> bool:
        return self.passes * other.runs < other.passes * self.runs

    def chance_of_so_few(self, other: "Tally") -> float:
        """The chance of this few passes if both tallies share one pass rate."""
        return fisher_lower_tail(self.passes, self.runs, other.passes, other.runs)


class BaseRounds(Struct):
    """A case's scores in whole rounds on both sides, by the base commit's checks. They decide a missed floor."""

    base: list[float]
    change: list[float]


class CaseResult(Struct, omit_defaults=True):
    id: str
    mean: float | None
    """Over whole rounds. Reruns go to cases that failed, so they would bias it."""
    runs: int
    """Every trial, reruns and errors included."""
    status: CaseStatus
    key: str
    hash: str
    passes: int
    rounds: str
    """The hard checks of each whole round: "1" passed, "0" failed."""
    errors: int = 0
    soft: tuple[float | None, ...] = ()
    """The soft score of each whole round, if the case has soft checks."""
    unjudged: tuple[float | None, ...] = ()
    """The same without the judge, if the case has both kinds."""
    judged: bool = False
    model: str = ""
    baseline: Tally | None = None
    control: Tally | None = None
    held: bool = False
    """This run found the case worse, so its baseline stays where it was."""
    acceptance: bool = False
    """An acceptance fitted the case, whether or not it was spent."""
    safety: bool = False
    pinned: bool = False
    held_out: bool = False
    kind: str | None = None
    tags: list[str] = []
    reason: str = ""
    """May quote the agent, so a history file leaves it out."""
    error: str = ""
    """Why its first errored trial did, which a history file also leaves out."""
    file: str = ""
    line: int | None = None
    is_new: bool = False
    """In a gate, the base commit has no version of it to compare with."""
    untouched: bool = False
    """In a gate, it makes the requests that main made, and does no worse on main's answers to them."""
    base_rounds: BaseRounds | None = None
    errors_weighed: bool = False
    """Its errors were compared with the base commit's, so they count toward no share of errors."""
    failed_base_checks_only: int = 0
    """The trials that pass the case as it is now, and fail the base commit's version of it."""
    asked: str = ""
    """In a recorded run, a hash of the case without its checks."""
    answers: str = ""
    """In a recorded run, a hash of the file of its kept answers. A gate reuses no other file."""
    always_live: bool = False
    """In a recorded run, its trials left nothing that could be reused, so a top-up has no reason to pay for it."""
    builds_on: str = ""
    """In a top-up, the id of the run whose answers its trials reused. A baseline counts only one of the two."""
    answered: datetime | None = None
    """When the oldest of those answers was given."""
    checks: dict[str, str] = {}
    """In a recorded run, `rounds` for each hard check, by its hash. That of a check which never failed is empty."""
    tools: dict[str, Tally] = {}
    """In a recorded run, the trials in which each tool worked, of those that called it.

    A tool is known by a hash of its name, since a model may have written that.
    """
    used: list[TrialUse] = []
    """What the agent used in its planned trials, for later gates to compare with."""
    rise_accepted: datetime | None = None
    """When a rise in its spending was last accepted. Once a baseline says the same, that acceptance is spent."""
    spending: CaseSpending | None = None

    @property
    def tally(self) -> Tally:
        return Tally(self.passes, self.runs - self.errors)

    @property
    def scores(self) -> list[float]:
        """The score of each whole round."""
        if not self.soft:
            return [float(mark == "1") for mark in self.rounds]
        return [float(mark == "1") if soft is None else soft for mark, soft in zip(self.rounds, self.soft, strict=True)]


class TrialCounts(Struct):
    passed: int = 0
    failed: int = 0
    errored: int = 0


class LabelScores(Struct):
    """A classifier's results. Labels that no case expects are counted as "(other)"."""

    confusion: dict[str, dict[str, int]]
    """Expected label, then given label, then trials."""
    precision: dict[str, float | None]
    recall: dict[str, float]

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """Each expected label with another that was given for it and in how many trials, the commonest first."""
        pairs = [(label, given, count) for label, row in self.confusion.items() for given, count in row.items()]
        return sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: -pair[2])


class GroupScore(Struct):
    """The score of a suite's cases that are of one kind, or have one tag. Held-out cases are in no group."""

    by: Literal["kind", "tag"]
    name: str
    cases: int
    mean: float
    margin: float


class SuiteResult(Struct, omit_defaults=True):
    name: str
    mean: float | None
    margin: float | None
    pass_k: dict[str, float]
    trials: TrialCounts
    cases: list[CaseResult]
    summary: Summary | None = None
    safety: bool = False
    subset: Literal["smoke", "only"] | None = None
    """Set when only some of the suite's cases ran."""
    agents: list[str] = []
    role: str | None = None
    route: str = ""
    """The first route of the role that the agent used, if the role table has one."""
    case_set: str = ""
    """A hash of the cases. Means are comparable only while it stays the same."""
    floor: float | None = None
    baseline_mean: float | None = None
    tuned_mean: float | None = None
    held_out_mean: float | None = None
    corrected: CorrectedScore | None = None
    """The mean, corrected for the judge's error on people's labels."""
    groups: list[GroupScore] = []
    """The lowest first."""
    labels: LabelScores | None = None
    base_labels: LabelScores | None = None
    """The base commit's, where a floor was missed."""
    latency: float | None = None
    """The median trial, in seconds."""
    cost: float | None = None
    trial_cost: float | None = None
    """Dollars a scored trial, without the judge and the simulated user."""
    spending: SuiteSpending | None = None

    @property
    def hard_checks_tell(self) -> bool:
        """False where only soft checks lose marks, so that a pass^k of 1 beside a low mean would mislead."""
        return self.trials.failed > 0 or self.mean == 1


class Comparison(Struct, omit_defaults=True):
    """What a gate compared the change with."""

    base: str | None = None
    recorded: datetime | None = None
    """When the newest run in the baseline was made."""
    controlled: bool = False
    smallest_drop: float | None = None
    net: float | None = None
    cost_blocks: bool = False
    """A rise in spending fails the gate, which `merge` has to know."""


class JudgePolicy(Struct, frozen=True):
    version: int
    hash: str
    route: str


class PromptVersion(Struct, frozen=True, omit_defaults=True):
    file: str
    hash: str
    swapped: bool = False
    """The run tried this text in place of the file's."""


class SuiteShare(Struct):
    """What `merge` needs to know of a shard's part of a suite, beyond its result."""

    place: int
    case_places: list[int]
    """Where the suite and its cases stand among all of them."""
    seconds: list[float]
    min_precision: float | dict[str, float] | None
    min_recall: float | dict[str, float] | None


class ShardNotes(Struct):
    marks: dict[str, str]
    """A hash of each thing that all shards must have alike."""
    suites: dict[str, SuiteShare]


class SweepNotes(Struct):
    """What one route's run knows of the sweep that it is a part of."""

    id: str
    """That of the first route's run."""
    routes: list[str]
    """All that were to be run."""
    incomplete: list[str]
    """The suites in which errors or a stop left out too many of this route's trials."""


class RequestCounts(Struct):
    """Requests to models, by every role and on both sides."""

    live: int = 0
    reused: int = 0
    """Answered from kept answers or recordings."""

    @classmethod
    def of(cls, uses: Sequence[ModelUse]) -> "RequestCounts":
        return cls(sum(use.live_calls for use in uses), sum(use.reused for use in uses))


class Run(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    """Sorts by time."""
    command: Command
    verdict: Verdict
    started: datetime
    seconds: float = 0.0
    commit: str | None = None
    dirty: bool = False
    lane: str | None = None
    route: str | None = None
    """Given in place of the agents' own models, so the scores are not the project's."""
    narrowed_by: list[str] = []
    """The arguments, such as `--tag billing`, that picked its cases out of their suites."""
    rescored: str | None = None
    """The id of the run whose answers these are, and which paid for them."""
    top_up: bool = False
    """It replayed main's kept trials. Its history entry has only the cases in which something changed."""
    watched: bool = False
    """It is a round of `run --watch`. It shares answers with other rounds, so it is no measurement of its own."""
    advisory: bool = False
    """The lane reports its verdict, and never blocks."""
    shard: tuple[int, int] | None = None
    shard_notes: ShardNotes | None = None
    sweep: SweepNotes | None = None
    agent_calls: int = 0
    """Trials of the change and of the base commit."""
    control_calls: int = 0
    judge_calls: int = 0
    uses: list[ModelUse] = []
    model_requests: RequestCounts = field(default_factory=RequestCounts)
    """It follows from `uses`, and is a field so that the JSON has it."""
    replayed: bool = False
    """The models' answers came from recordings."""
    judge: JudgePolicy | None = None
    prompts: dict[str, PromptVersion] = {}
    """By agent."""
    comparison: Comparison | None = None
    findings: list[Finding] = []
    contrasts: list[Contrast] = []
    """In a red gate, what sets the change's trials apart from the base's."""
    suites: list[SuiteResult] = []
    causes: list[Cause] = []
    """The edits behind a red verdict, once `why` has found them."""

    def __post_init__(self) -> None:
        self.model_requests = RequestCounts.of(self.uses)

    @property
    def exit_code(self) -> int:
        return 0 if self.advisory else EXIT_CODES[self.verdict]

    @property
    def is_narrowed(self) -> bool:
        """Only cases that were picked out ran, so its verdict says nothing of the others."""
        return bool(self.narrowed_by) or (not self.top_up and any(suite.subset == "only" for suite in self.suites))

    @property
    def is_cut_short(self) -> bool:
        """Something, such as a spent budget, kept it from making all its trials."""
        return any(finding.kind == "stopped" and finding.level == "error" for finding in self.findings)

    @property
    def cases(self) -> dict[str, CaseResult]:
        """By selection key, so a case that two suites share is here once."""
        return {case.key: case for suite in self.suites for case in suite.cases}

    @property
    def cost(self) -> float | None:
        """What the run paid."""
        costs = [use.cost for use in self.uses if use.cost is not None]
        return sum(costs) if costs and len(costs) == len(self.uses) else None

    def mark_replayed(self) -> None:
        """Reading a file says nothing of a model's speed or price."""
        self.replayed = True
        for suite in self.suites:
            suite.latency = suite.trial_cost = None
