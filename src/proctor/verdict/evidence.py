"""What the verdict is made from."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from proctor.baselines.acceptances import Acceptance
from proctor.baselines.pooling import Baseline
from proctor.results.findings import Level
from proctor.results.run import CaseResult, CaseStatus
from proctor.results.trial import Outcome
from proctor.stats.protocol import Decision
from proctor.verdict.prices import Prices

Ruling = Literal[
    "fails-when-new", "fails-on-main", "worse-than-accepted", "tool-fails", "errors-more", "errors-unexplained",
    "check-fails", "worse-on-same-answers", "drifted", "undecided",
]  # fmt: skip
"""What trials beyond the regression test's have shown of one case. `gate/confirm.py` and `gate/reuse` make them."""


class Rules(Struct, frozen=True, kw_only=True):
    floor: float
    strict: bool = False
    undecided: Level = "error"
    drift_blocks: bool = False
    cost_blocks: bool = False
    prices: Prices = field(default_factory=Prices)
    reruns: bool = False
    """Suspicions are confirmed by reruns, so a few failures alone blame no ordinary case."""
    is_shard: bool = False
    """Floors, the share of errors and a rise in spending wait for `merge`, which sees every case."""


class Evidence(Struct, dict=True):
    """Each mapping is by selection key."""

    outcomes: Mapping[str, list[Outcome]]
    planned: Mapping[str, int]
    """The trials that each case was due before any rerun. A stopped run has fewer."""
    accepted: Collection[str] = ()
    baselines: Mapping[str, Baseline] = {}
    control: Mapping[str, list[Outcome]] = {}
    """Trials of the base commit, if it could be trusted."""
    decision: Decision | None = None
    fitted: Mapping[str, Acceptance] = {}
    """The cases that an acceptance fits, spent ones too."""
    was_stopped: bool = False
    """A gate was stopped, perhaps before its reruns had shown who is to blame."""
    rulings: Mapping[str, Ruling] = {}
    settled: Collection[str] = ()
    """The cases whose trials are replays of main's kept answers."""
    new: Collection[str] = ()
    """In a gate, the cases of which the base commit has no version to compare with."""
    errors_weighed: Collection[str] = ()
    """The cases whose errors a sound base commit shares."""
    base_rounds: Mapping[str, list[Outcome]] = {}
    """A sound base commit's whole rounds, for the suites that miss a floor."""
    rises_accepted: Mapping[str, datetime] = {}
    """When a rise in each case's spending was last accepted."""
    as_made: Mapping[str, CaseResult] = {}
    """The earlier results of trials that are scored again, whose outcomes have only what the scoring spent."""

    def is_untouched(self, key: str) -> bool:
        """Whether the case makes main's requests, and does no worse on their answers."""
        return key in self.settled and self.rulings.get(key) in (None, "fails-on-main", "fails-when-new")

    @cached_property
    def named(self) -> dict[str, CaseStatus]:
        """What the regression test says of each case that it names. Later entries outrank earlier ones."""
        named: dict[str, CaseStatus] = {key: "drifted" for key, ruling in self.rulings.items() if ruling == "drifted"}
        if self.decision:
            hard, soft = self.decision.hard, self.decision.soft
            named |= dict.fromkeys(hard.fixed, "fixed")
            if soft:
                named |= dict.fromkeys(soft.worse + (soft.suspects if soft.outcome == "worse" else []), "drifted")
            named |= dict.fromkeys(hard.suspects, "undecided")
            named |= dict.fromkeys(hard.base_moved, "base-moved")
            named |= dict.fromkeys(hard.worse, "regressed")
        return named

    @property
    def recorded(self) -> datetime | None:
        """When the newest run in the baseline was made."""
        return max((baseline.recorded for baseline in self.baselines.values()), default=None)

    @property
    def is_complete(self) -> bool:
        """Whether every case had the trials that it was due, and the base commit too."""
        return not self.was_stopped and all(len(self.outcomes[key]) >= wanted for key, wanted in self.planned.items())

    def _compares(self, key: str) -> bool:
        baseline = self.baselines.get(key)
        return baseline is not None and baseline.scores_compare and baseline.checks is None

    def baseline_mean(self, keys: list[str]) -> float | None:
        """None unless every case has a baseline, since a mean over other cases would not compare."""
        if not self.baselines or not all(self._compares(key) for key in keys):
            return None
        return sum(self.baselines[key].mean for key in keys) / len(keys)
